"""Where the user's tensors come from: their function, or a folder that their program filled."""

from __future__ import annotations

import contextlib
from pathlib import Path, PurePosixPath
from typing import Any, Callable

import numpy as np

from .._support.tensorfiles import find_tensor, read_tensor
from ..bundle import Bundle
from ..bundle.routes import Given, input_of
from ..errors import without_caveats
from ..inputs.candidates import CandidateError, call_candidate, without_batch_axis


def from_function(bundle: Bundle, function: Callable[..., Any], given: Given) -> np.ndarray:
    with without_caveats() if given.case.kind else contextlib.nullcontext():
        return call_candidate(function, input_of(bundle, given), *given.region)


def tensor_file(folder: Path, given: Given) -> Path | None:
    case = given.case
    return find_tensor(folder, [given.name, *([PurePosixPath(case.input).name] if case.input and case.is_file else [])])


def from_folder(bundle: Bundle, folder: Path, given: Given) -> np.ndarray:
    path = tensor_file(folder, given)
    if path is None:
        source = f"for {given.case.input}" if given.route.format is None else "(--write-inputs writes its input)"
        raise CandidateError(f"there is no {given.name}.npy, .raw or .bin {source}")
    return without_batch_axis(read_tensor(path, bundle.spec.output.dtype, given.case.tensor_shape))
