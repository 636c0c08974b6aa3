"""Any other inference engine: it reads raw inputs from a folder, and we read back what it wrote."""

from __future__ import annotations

import itertools
import math
import re
from pathlib import Path
from typing import Iterator

import numpy as np

from ..._support.files import PathLike, as_path, read_bytes, write_bytes
from ..._support.tensorfiles import read_npy
from ...adapters import Reading
from ...bundle import Bundle
from ...bundle.models import ModelChoice, inputs_of, recorded_model
from ...bundle.variations import RecordedVariations, Variator, name_of
from ...errors import InputError
from ...inputs.candidate import FolderCandidate
from ...outputs.tasks import Outputs
from ...plan import Size
from ...runtimes.trtexec import read_trtexec
from ...spec.wording import by
from .variations import all_variations, check_variations


def write_inputs(
    bundle: PathLike,
    folder: PathLike,
    model: PathLike | None = None,
    variations: int | None = None,
    model_input: str | None = None,
) -> list[tuple[str, str]]:
    """Writes each case's tensor as CASE.input.raw, which trtexec's --loadInputs takes, and others as CASE.NAME.raw.

    They are as `model` takes them, or else the bundle's model. Returns each file's name between its dots, and its form.
    """
    opened = Bundle(bundle)
    recorded_model(opened)  # without whose outputs nothing could come of the inputs
    inputs = inputs_of(opened, ModelChoice(model, reading=Reading.of(model_input)))
    names = ["input", *(re.sub(r"[^\w-]", "_", other.name) for other in inputs.others)]
    forms = []
    for case, tensor, size in _tensors(opened, written_variations(opened, variations)):
        image, *others = inputs.of([tensor], [size]).values()
        for name, values in zip(names, [inputs.image.port.converted(image), *others]):
            write_bytes(as_path(folder) / f"{case}.{name}.raw", values.tobytes())
            forms.append((name, f"{values.dtype} {by(values.shape)}"))
    return forms


def written_variations(bundle: Bundle, asked: int | None) -> int:
    """Writing the inputs and reading the outputs must agree on them, whatever the precision."""
    check_variations(asked)
    return len(RecordedVariations(bundle).cases) if asked is None else asked


def _tensors(bundle: Bundle, count: int) -> Iterator[tuple[str, np.ndarray, Size]]:
    yield from ((case.name, bundle.tensor(case), bundle.source_size(case)) for case in bundle.model_cases)
    variator = Variator(bundle)
    for number, variation in enumerate(itertools.islice(all_variations(bundle), count)):
        yield name_of(number, variation), variator.tensor(variation), variation.size


def read_outputs(folder: FolderCandidate, case: str, expected: Outputs, is_list: bool = False) -> Outputs:
    """From trtexec's CASE.json, or from CASE.OUTPUT.npy, .raw or .bin."""
    if exported := folder.find([case], [".json"]):
        return {name: _signed_as(expected.get(name), values) for name, values in read_trtexec(exported).items()}
    outputs = {}
    for name, values in expected.items():
        path = folder.file([f"{case}.{name}", case] if len(expected) == 1 else [f"{case}.{name}"])
        tensor = read_npy(path) if path.suffix.lower() == ".npy" else _read_raw(path, values, is_list)
        outputs[name] = tensor[None] if tensor.shape == values.shape[1:] else tensor
    return outputs


def _signed_as(expected: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    are_signed_bytes = expected is not None and (expected.dtype.name, values.dtype.name) == ("int8", "uint8")
    return values.view(np.int8) if are_signed_bytes else values


def _read_raw(path: Path, expected: np.ndarray, is_list: bool) -> np.ndarray:
    """An FP16 engine may write halves, and TensorRT before 10 writes int64 as int32. The file's size tells."""
    content = read_bytes(path)
    narrower = {"float32": ["<f2"], "float16": ["<f4"], "int64": ["<i4"]}.get(expected.dtype.name, [])
    # A list of half or twice the length would look the same.
    for dtype in [expected.dtype.newbyteorder("<"), *map(np.dtype, [] if is_list else narrower)]:
        if len(content) == dtype.itemsize * math.prod(expected.shape):
            return np.frombuffer(content, dtype).reshape(expected.shape)
    advice = "; a list of another length needs a .npy file" if is_list else "; check the engine's output"
    raise InputError(f"has {len(content)} bytes, and the recorded output has {expected.nbytes}{advice}", source=path)
