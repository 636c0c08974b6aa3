"""A session in a process of its own. Several runtimes trust their files, and crash on a damaged one."""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from ..errors import Error, InputError, UnavailableError
from .session import FileSession, Session

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_FACTS = "info", "description", "exact_option", "arithmetic"


class WorkerSession(Session):
    def __init__(self, kind: type[FileSession], model: Path, provider: str | None, options: dict[str, str]) -> None:
        self.info, self.description = kind.describe(model), kind.library
        command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        weakref.finalize(self, _stop, self._process)
        if self._exchange(kind) is None:
            raise UnavailableError(f"{kind.library} crashes when it is imported", "install it again")
        vars(self).update(self._ask((model, provider, options), "while it was loaded"))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        outputs, self.seconds = self._ask(dict(inputs), "while it ran")
        return dict(outputs)

    def _ask(self, request: object, when: str) -> Any:
        answer = self._exchange(request)
        if answer is None:
            problem = f"crashed {self.description} {when}, so it is damaged, or was made for other inputs"
            raise InputError(problem, "copy or convert it again", self.info.name)
        return answer

    def _exchange(self, request: object) -> Any:
        """None if the worker has died."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        if isinstance(answer, Error):
            raise answer
        return answer


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with contextlib.suppress(OSError), process:  # which closes its pipes, and waits for it
        pass


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the runtimes print
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # which would report each import

    def answer(value: object) -> None:
        pickle.dump(value, answers)
        answers.flush()

    kind = pickle.load(sys.stdin.buffer)
    with contextlib.suppress(ImportError):  # loading says how to install it
        importlib.import_module(kind.library)
    answer(True)
    session = None
    while True:
        request = pickle.load(sys.stdin.buffer)
        try:
            if session is None:
                session = kind(*request)
                answer({name: getattr(session, name) for name in _FACTS})
            else:
                answer((session.run(request), session.seconds))
        except Error as error:
            answer(error)
