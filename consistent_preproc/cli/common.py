"""What all commands share: one line for an error, the exit status, and the files that a check writes."""

import io
import os
import re
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, List, NoReturn, Optional, Union

import typer

from .._support import jsontext
from .._support.files import check_new_file, write_bytes
from ..errors import Caveat, Error, InputError, UnavailableError
from ..report.html import POLICY, page
from ..report.json import result_as_json
from ..report.results import AnyResult, layout_of
from ..report.terminal import say, show


def run(app: typer.Typer, name: str) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file's name in an ASCII locale
    show_other_warnings = warnings.showwarning

    def show_warning(message: Any, category: Any, *details: Any, **more: Any) -> None:
        if issubclass(category, Caveat):
            say(("note: ", "yellow"), str(message), error=True)
        else:
            show_other_warnings(message, category, *details, **more)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            _withdraw_earlier_results(sys.argv[1:])
            app(prog_name=name)
    except Error as error:
        show_error(error)
        sys.exit(error.exit_status)
    except MemoryError:
        show_error(Error("out of memory", "use smaller images, or lower the limits to refuse such input early"))
        sys.exit(4)
    except Exception:
        # Python's own status for a crash is 1, which here would claim a mismatch.
        traceback.print_exc()
        show_error(Error("this is a fault in consistent-preproc, and nothing was checked", "please report it"))
        sys.exit(4)


def _withdraw_earlier_results(arguments: List[str]) -> None:
    """Before the options are even parsed: neither a mistyped one nor a crash may leave an earlier pass standing."""
    if {"-h", "--help"} & set(arguments):
        return
    words = [word for argument in arguments for word in _option_and_value(argument)]
    unfinished = UnavailableError("the last run did not finish")
    for option, path in zip(words, map(Path, words[1:])):
        if option in ("--json", "--html") and _is_a_result(path):
            ResultFiles(*((path, None) if option == "--json" else (None, path)), overwrite=False).write(unfinished)


def _option_and_value(argument: str) -> List[str]:
    return argument.split("=", 1) if argument.startswith("--") else [argument]


def _is_a_result(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as stream:
            start = stream.read(400)
    except OSError:
        return False
    is_our_json = re.match(rb'{\n  "ok": \w+,\n  "exit_status":', start)
    return bool(is_our_json) or (start.startswith(b"<!doctype html") and POLICY.encode() in start)


def show_error(error: Error) -> None:
    say(("error: ", "bold red"), str(error), error=True)


class ResultFiles:
    """If the check in its block raises, the files say so, rather than go on showing an earlier pass."""

    def __init__(
        self, json_file: Optional[Path], html_file: Optional[Path], *inputs: Union[str, Path, None], overwrite: bool
    ) -> None:
        self._json_file, self._html_file = json_file, html_file
        for result in filter(None, (json_file, html_file)):
            if os.path.isdir(result):
                raise InputError(f"{result}: is a folder", "--json and --html take the name of a file to write")
            if any(_would_destroy(result, Path(source)) for source in filter(None, inputs)):
                raise InputError(f"{result} is an input of this command", "choose another name for the result")
            check_new_file(result, overwrite or _is_a_result(result))

    def __enter__(self) -> "ResultFiles":
        return self

    def __exit__(self, kind: object, error: Optional[BaseException], trace: object) -> None:
        if error is not None:
            known = error if isinstance(error, Error) else UnavailableError(f"stopped by {type(error).__name__}")
            self.write(known)

    def write(self, result: AnyResult) -> None:
        if self._json_file is not None:
            write_bytes(self._json_file, jsontext.dump(result_as_json(result)).encode())
        if self._html_file is not None:
            write_bytes(self._html_file, page(layout_of(result)))

    def finish(self, result: AnyResult) -> NoReturn:
        layout = layout_of(result)
        show(layout)
        self.write(result)
        raise typer.Exit(layout.exit_status or 0)


def _would_destroy(result: Path, source: Path) -> bool:
    target, folder = Path(os.path.realpath(result)), Path(os.path.realpath(source))
    return os.path.isfile(target) and folder in (target, *target.parents) and not _is_a_result(target)
