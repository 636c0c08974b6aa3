"""A model behind a Python function, for a runtime or a device that we don't run ourselves."""

from __future__ import annotations

import time
from typing import Any, Iterator, Mapping

import numpy as np

from .._support.host import as_host_array
from ..errors import UnavailableError, first_line
from ..inputs.candidate import UsersFunction, imported
from .session import ModelInfo, Session


def function_name(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__) if callable(function) else str(function)


class FunctionSession(Session):
    """It has no ports, and takes the bundle's own inputs for a batch of one: the image, and the others by name."""

    def __init__(self, function: UsersFunction) -> None:
        self._function = function if callable(function) else imported(function)
        self.info = ModelInfo(function_name(function))
        self.description = f"the function {self.info.name}"

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        (_, image), *others = ((name, np.array(values, order="C")) for name, values in inputs.items())
        try:
            started = time.perf_counter()
            outputs = dict(_arrays(self._function(image, **dict(others)), ""))
            self.seconds = time.perf_counter() - started
        except (Exception, SystemExit) as error:  # its sys.exit(0) must not become our verdict
            raise UnavailableError(f"{self.description} raised {type(error).__name__}: {first_line(error)}") from error
        if not outputs:
            advice = "return an array, or a list or dict of them"
            raise UnavailableError(f"{self.description} returned no array of numbers", advice)
        return outputs


def _arrays(result: Any, path: str) -> Iterator[tuple[str, np.ndarray]]:
    """Copies, under the names that `export` gives to nested outputs."""
    if isinstance(result, Mapping):
        for key, item in result.items():
            yield from _arrays(item, f"{path}.{key}" if path else str(key))
    elif isinstance(result, (list, tuple)):
        for index, item in enumerate(result):
            yield from _arrays(item, f"{path or 'output'}.{index}")
    elif hasattr(result, "shape") and (array := as_host_array(result)).dtype.kind in "biuf":
        yield path or "output", np.atleast_1d(array).copy()
