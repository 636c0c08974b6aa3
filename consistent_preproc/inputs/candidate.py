"""The user's own code, for every check: a function to call, or a folder of the files that their program wrote."""

from __future__ import annotations

import abc
import contextlib
import importlib
import os
import sys
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple, Sequence, Union

import numpy as np

from .._support.files import PathLike, as_path, scratch_folder
from .._support.host import as_host_array
from .._support.tensorfiles import SUFFIXES, read_tensor
from ..errors import Error, InputError, UnavailableError, first_line

UsersFunction = Union[str, Callable[..., Any]]
"""A callable, or "module:function"."""


class CandidateError(Error):
    """The user's code gave no result for one input."""

    exit_status = 4


class Request(NamedTuple):
    """One input. A function is called with its `arguments`, and a folder has a file under one of its `names`."""

    names: Sequence[str]
    arguments: Callable[[], Sequence[Any]] = tuple
    dtype: str = "float32"  # of a raw file
    shape: tuple[int, ...] = ()


class Candidate(abc.ABC):
    description: str
    seconds: float | None = None  # that its last call took

    @abc.abstractmethod
    def tensor(self, request: Request) -> np.ndarray:
        """An array of our own, without a batch axis. Raises CandidateError if there is none."""


class FunctionCandidate(Candidate):
    """One that takes `batches` gets a list of inputs, or one frame and a list of boxes or matrices."""

    def __init__(self, function: UsersFunction, batches: bool = False, noun: str = "candidate") -> None:
        self._function, self._takes_batches = function if callable(function) else imported(function), batches
        self.name = function if isinstance(function, str) else getattr(function, "__name__", type(function).__name__)
        self._noun, self.description = noun, f"the {noun} {self.name}"

    def result(self, *arguments: Any) -> Any:
        try:
            started = time.perf_counter()
            result = self._function(*arguments)
            self.seconds = time.perf_counter() - started
            return result
        except (Exception, SystemExit) as error:  # its sys.exit(0) must not become our verdict
            raise CandidateError(f"the {self._noun} raised {type(error).__name__}: {first_line(error)}") from error

    def tensor(self, request: Request) -> np.ndarray:
        return self.tensor_of(*request.arguments())

    def rows_of(self, *arguments: Any) -> list[Any]:
        """The result of a batch, which may be a list or one stacked array."""
        result = self.result(*arguments)
        if isinstance(result, list) or getattr(result, "ndim", None) == 4:
            return list(result)
        raise CandidateError(f"for a batch the candidate returned {_kind_of(result)}, not a list or a stack of tensors")

    def result_of_one(self, source: Any, *region: Any) -> Any:
        if not self._takes_batches:
            return self.result(source, *region)
        rows = self.rows_of(source, list(region)) if region else self.rows_of([source])
        if len(rows) != 1:
            raise CandidateError(f"for a batch of one the candidate returned {len(rows)} tensors")
        return rows[0]

    def tensor_of(self, *arguments: Any) -> np.ndarray:
        return without_batch_axis(as_tensor(self.result_of_one(*arguments)))

    def tensor_of_file(self, name: str, content: bytes) -> np.ndarray:
        """For an image that lies in no file yet."""
        with scratch_folder() as folder:
            (folder / name).write_bytes(content)
            return self.tensor_of(str(folder / name))


class FolderCandidate(Candidate):
    """What a program in another language wrote."""

    def __init__(self, folder: PathLike, noun: str = "tensors") -> None:
        self.folder, self.description = as_path(folder), f"the {noun} in {folder}"
        if not self.folder.is_dir():
            raise InputError("no such folder", "check the path", folder)

    def find(self, names: Sequence[str], suffixes: Sequence[str] = SUFFIXES) -> Path | None:
        paths = (self.folder / (name + suffix) for name in dict.fromkeys(names) for suffix in suffixes)
        found = [path for path in paths if path.is_file()]
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1].name} are both there", "remove the stale one")
        return found[0] if found else None

    def file(self, names: Sequence[str], suffixes: Sequence[str] = SUFFIXES) -> Path:
        if path := self.find(names, suffixes):
            return path
        raise CandidateError(f"there is no {names[0]}{' or '.join(suffixes)} in {self.folder}")

    def tensor(self, request: Request) -> np.ndarray:
        return without_batch_axis(read_tensor(self.file(request.names), request.dtype, request.shape))


def as_tensor(result: Any) -> np.ndarray:
    """A copy of what the user's function returned."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        array = as_host_array(result)
        if array.dtype.kind in "biuf" and not isinstance(result, tuple):
            return array.copy()
    raise CandidateError(f"the candidate returned {_kind_of(result)}, not one array or tensor of a type that NumPy has")


def _kind_of(result: Any) -> str:
    return "a " + f"{getattr(result, 'dtype', '')} {type(result).__name__}".strip()


def without_batch_axis(array: np.ndarray) -> np.ndarray:
    return array[0] if array.ndim == 4 and len(array) == 1 else array


def imported(candidate: str) -> Callable[..., Any]:
    """Looked up from the current folder."""
    module_name, _, attributes = str(candidate).rpartition(":")
    if not module_name or not attributes:
        raise InputError(f"a candidate is written module:function, not {candidate!r}")
    if module_name.endswith(".py"):
        module_name = os.path.normpath(module_name[:-3]).replace(os.sep, ".")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        function: Any = importlib.import_module(module_name)
        for attribute in attributes.split("."):
            function = getattr(function, attribute)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        if isinstance(error, ModuleNotFoundError) and not f"{module_name}.".startswith(f"{error.name}."):
            raise UnavailableError(f"imports {error.name}, which is not installed", "install it", candidate) from error
        raise InputError(f"can't be imported from the current folder ({cause})", source=candidate) from error
    if not callable(function):
        raise InputError(f"is a {type(function).__name__}, not a function", source=candidate)
    return function  # type: ignore[no-any-return]
