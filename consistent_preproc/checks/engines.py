"""Any other inference engine: it reads raw inputs from a folder, and we read back what it wrote."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

import numpy as np

from .. import jsontext
from ..bundle import Bundle
from ..errors import InputError
from ..files import PathLike, as_path, decode_text, read_bytes, write_bytes
from ..tensorfiles import SUFFIXES, find_tensor, read_tensor


def write_inputs(bundle: PathLike, folder: PathLike) -> dict[str, tuple[int, ...]]:
    """Writes each case's tensor as CASE.input.raw, which trtexec's --loadInputs takes. Returns their shapes."""
    opened = Bundle(bundle)
    for case in opened.cases:
        write_bytes(as_path(folder) / f"{case.name}.input.raw", opened.tensor(case).tobytes())
    return {case.name: (1, *case.tensor_shape) for case in opened.cases}


def read_outputs(folder: Path, case: str, expected: Mapping[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    """From trtexec's CASE.json, or from CASE.OUTPUT.npy, .raw or .bin. None if a file is missing."""
    if exported := find_tensor(folder, [case], [".json"]):
        return _read_trtexec(exported)
    outputs = {}
    for name, values in expected.items():
        path = find_tensor(folder, [f"{case}.{name}", *([case] if len(expected) == 1 else [])], SUFFIXES)
        if path is None:
            return None
        tensor = read_tensor(path, values.dtype, values.shape)
        outputs[name] = tensor[None] if tensor.shape == values.shape[1:] else tensor
    return outputs


def _read_trtexec(path: Path) -> dict[str, np.ndarray]:
    # C++ streams print these in lower case, which JSON has no word for.
    text = decode_text(read_bytes(path), path)
    for printed, constant in ((" -nan", " NaN"), (" nan", " NaN"), (" -inf", " -Infinity"), (" inf", " Infinity")):
        text = text.replace(printed, constant)
    entries = jsontext.parse(text, path)
    try:
        return {
            entry["name"]: np.array(entry["values"], np.float64).reshape(
                [int(side) for side in entry["dimensions"].split("x")]
            )
            for entry in entries
        }
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path}: is not a list of name, dimensions and values, as trtexec --exportOutput writes"
        ) from error
