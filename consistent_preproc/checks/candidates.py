"""The user's own preprocessing: a function to call, or a folder of the tensors that it wrote."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from typing import Any, Callable, Iterator, Union

import numpy as np

from ..bundle import Bundle, Case
from ..bundle.rawframes import from_nv12, from_rgb, raw_array
from ..errors import Error, InputError, choice, first_line
from ..files import read_bytes
from ..inputs import FORMATS
from ..inputs.arrays import YUV_FORMATS
from ..plan.color import YUV_MATRICES, YUV_RANGES

Candidate = Union[str, Callable[[Any], Any]]


class CandidateError(Error):
    """The user's function failed on one input."""

    exit_status = 4


def load_candidate(candidate: Candidate) -> Callable[[Any], Any]:
    """A callable as it is, or "module:function" looked up from the current folder."""
    if callable(candidate):
        return candidate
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
        raise InputError(f"{candidate}: can't be imported from the current folder ({cause})") from error
    if not callable(function):
        raise InputError(f"{candidate}: is a {type(function).__name__}, not a function")
    return function  # type: ignore[no-any-return]


def name_of(candidate: Candidate) -> str:
    return candidate if isinstance(candidate, str) else getattr(candidate, "__name__", type(candidate).__name__)


def call_candidate(function: Callable[[Any], Any], argument: Any) -> np.ndarray:
    """Its result as an array of our own, without a batch axis."""
    try:
        result = function(argument)
    except (Exception, SystemExit) as error:  # its sys.exit(0) must not become our verdict
        raise CandidateError(f"the candidate raised {type(error).__name__}: {first_line(error)}") from error
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        array = np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)
        if array.dtype.kind in "biuf" and not isinstance(result, tuple):
            return without_batch_axis(array.copy())
    kind = f"{getattr(result, 'dtype', '')} {type(result).__name__}".strip()
    raise CandidateError(f"the candidate returned a {kind}, not one array or tensor of a type that NumPy has")


def without_batch_axis(array: np.ndarray) -> np.ndarray:
    return array[0] if array.ndim == 4 and len(array) == 1 else array


def checked_format(format: str | None, matrix: str | None, yuv_range: str | None) -> str | None:
    """The format of the arrays that a candidate takes, or None if it takes files."""
    format = None if format is None else choice("format", format, FORMATS)
    if (matrix or yuv_range) and format not in YUV_FORMATS:
        raise InputError(f"matrix and range apply to the formats {', '.join(YUV_FORMATS)}")
    return format


def cases_as(
    bundle: Bundle, format: str | None, matrix: str | None = None, yuv_range: str | None = None
) -> Iterator[tuple[Case, Any]]:
    """The cases that can be given in `format`, each with its input: a file's path if that is None, else an array.

    The input is None where the recorded pixels can't be had on this machine.
    """
    format = checked_format(format, matrix, yuv_range)
    conversion = choice("matrix", matrix or "bt601", YUV_MATRICES), choice("range", yuv_range or "limited", YUV_RANGES)
    for case in bundle.cases:
        raw = case.raw
        if format is None:
            if case.is_file:
                yield case, os.path.abspath(bundle.folder / case.input)
        elif raw and not case.box and (format in YUV_FORMATS or format == raw.format):
            array = raw_array(read_bytes(bundle.folder / case.input), raw)
            if format == "bgr":
                yield case, array
            elif (raw.matrix, raw.range) == conversion:
                yield case, from_nv12(array, format)
        elif format not in YUV_FORMATS and not (raw and raw.format == "nv12"):
            frame = bundle.recorded_frame(case)
            pixels = None if frame is None else from_rgb(bundle.cropped(case, frame).rgb(), format)
            if frame is None or pixels is not None:
                yield case, pixels
