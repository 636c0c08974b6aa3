"""From a torch model to an ONNX file, by whichever of torch's exporters gives the oldest opset."""

from __future__ import annotations

import importlib.util
import warnings
from pathlib import Path
from typing import Any, Mapping
from unittest import mock

import onnx
import torch

from .._support.extras import require
from ..errors import InputError, UnsupportedError, first_line
from ..runtimes.onnx_file import read_model_info, without_paths
from .torch_model import Batch, FlatModel

INPUT = "input"
OLDEST_OPSET, _NEWEST_TRACED_OPSET, _OLDEST_DYNAMO_OPSET = 13, 20, 18


def write_onnx(model: FlatModel, sample: Batch, free_axes: Mapping[int, str], path: Path, opset: int | None) -> str:
    """Writes the lowest opset that works, or `opset`. Returns which of torch's exporters wrote it."""
    if opset is not None and (not isinstance(opset, int) or opset < 7):
        raise InputError(f"opset must be a whole number from 7, not {opset!r}")
    attempts = (
        [(False, number) for number in range(OLDEST_OPSET, _NEWEST_TRACED_OPSET + 1)]
        if opset is None
        else [(False, opset)]
    )
    attempts.append((True, opset or _OLDEST_DYNAMO_OPSET))
    failures: dict[bool, str] = {}
    is_hopeless = False
    for dynamo, number in attempts:
        if not dynamo and (is_hopeless or number > _NEWEST_TRACED_OPSET):
            continue
        try:
            _export(model, model.as_inputs(sample), free_axes, path, number, dynamo)
        except Exception as error:
            failures[dynamo] = first_line(error)
            is_hopeless = not isinstance(error, torch.onnx.OnnxExporterError)  # a later opset fixes only operators
            continue
        failures[dynamo] = _shortfall(path, free_axes, opset)
        if not failures[dynamo]:
            return "dynamo" if dynamo else "TorchScript"
    reasons = "; ".join(f"{'dynamo' if dynamo else 'TorchScript'}: {why}" for dynamo, why in failures.items())
    raise UnsupportedError(f"the model can't be exported at {f'opset {opset}' if opset else 'any opset'} ({reasons})")


def _export(
    model: FlatModel,
    sample: tuple[torch.Tensor, ...],
    free_axes: Mapping[int, str],
    path: Path,
    opset: int,
    dynamo: bool,
) -> None:
    batch = {0: free_axes[0]} if 0 in free_axes else {}
    sides = dict(enumerate((name for axis, name in free_axes.items() if axis), 1))
    inputs = {INPUT: dict(free_axes)}
    for other in model.others:
        inputs[other.name] = {**(batch if other.has_batch_axis else {}), **(sides if other.kind == "mask" else {})}
    options: dict[str, Any] = {"input_names": list(inputs), "output_names": list(model.paths), "opset_version": opset}
    if dynamo:
        # torch 2.5 takes no names for them, and would fix the axes without a word.
        is_old = torch.__version__ < "2.6"
        dims = {name: torch.export.Dim(name) if is_old else name for name in free_axes.values()}
        shapes = tuple({axis: dims[name] for axis, name in axes.items()} for axes in inputs.values())
        options.update(dynamic_shapes=(shapes,), verbose=False)
    else:
        options["dynamic_axes"] = {**inputs, **dict.fromkeys(model.paths, batch)}
    # An opset that fails would print the whole graph, thousands of lines, before the next one succeeds.
    quietly = mock.patch.object(torch._C, "_jit_onnx_log", create=True)
    with quietly, warnings.catch_warnings(), torch.autocast("cpu", enabled=False):
        warnings.simplefilter("ignore")  # the tracer's guesses at what may go wrong; the parity check finds out
        torch.onnx.export(model, sample, str(path), dynamo=dynamo, **options)


def _shortfall(path: Path, free_axes: Mapping[int, str], opset: int | None) -> str:
    """The dynamo exporter returns normally when it could not write what was asked for."""
    info = read_model_info(path)
    if opset not in (None, info.opset):
        return f"it wrote opset {info.opset} instead"
    shape = info.inputs[0].shape
    if fixed := [name for axis, name in free_axes.items() if shape and shape[axis]]:
        return f"it made the {' and '.join(fixed)} a constant" + (
            "; see dynamic_batch=False" if "batch" in fixed else ""
        )
    return ""


def finish_onnx(path: Path, metadata: Mapping[str, str]) -> None:
    model = onnx.load(path, load_external_data=False)
    # A ViT resizes its position embedding. As the tracer writes that, onnxruntime's CPU can't run it in float16.
    if _has_cubic_resize(model) and not read_model_info(path).side_files and importlib.util.find_spec("onnxscript"):
        optimizer = require("onnxscript.optimizer", "export")
        optimizer.fold_constants(model, onnx_shape_inference=True)
        optimizer.remove_unused_nodes(model)
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    path.write_bytes(model.SerializeToString())
    path.write_bytes(without_paths(path))


def _has_cubic_resize(model: onnx.ModelProto) -> bool:
    resizes = (node for node in model.graph.node if node.op_type == "Resize")
    return any(attribute.s == b"cubic" for node in resizes for attribute in node.attribute)
