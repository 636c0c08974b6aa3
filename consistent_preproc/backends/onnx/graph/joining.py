"""The preprocessing graph in front of a model, in one file that takes pixels."""

from __future__ import annotations

from typing import Iterator

import onnx

from ...._support.files import PathLike
from ....errors import InputError, UnsupportedError
from ....runtimes.onnx_file import read_model_info
from ....runtimes.onnx_tensors import load_model
from ....spec import Spec
from .model import INPUT, OUTPUT, PixelInput, build_model

_OLDEST_OPSET, _OLDEST_IR_VERSION = 11, 4


def join(spec: Spec, pixels: PixelInput, path: PathLike) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The preprocessing graph alone, and joined to the model, whose names, opset and metadata are kept."""
    info = read_model_info(path)
    if info.pixel_input:
        raise InputError("does its own preprocessing already", "give the plain model", path)
    if info.has_other_spec_than(spec):
        raise InputError("was exported for another spec", "pass the model itself as the spec to use that one", path)
    if info.opset < _OLDEST_OPSET:
        raise UnsupportedError(f"has opset {info.opset}, and joining needs {_OLDEST_OPSET}", "export it again", path)
    model = load_model(path)
    taken = {
        name for graph in _graphs(model.graph) for node in graph.node for name in (node.name, *node.input, *node.output)
    }
    prefix = "preproc/"
    while any(name.startswith(prefix) for name in taken):
        prefix = "_" + prefix
    alone = build_model(spec, pixels, prefix)
    tensor = read_model_info(alone.SerializeToString()).outputs[0]
    declared = zip((info.input.shape or ())[1:], (tensor.shape or ())[1:])
    needs_cast = info.input.dtype != tensor.dtype and {info.input.dtype, tensor.dtype} == {"float16", "float32"}
    if (
        (info.input.dtype != tensor.dtype and not needs_cast)
        or len(info.input.shape or "nchw") != 4
        or any(need not in (None, given) for need, given in declared)
    ):
        raise InputError(f"{path} takes {info.input}, but the spec gives {tensor}")

    # The pixels take over the input's name, so whatever is configured with that name goes on working.
    front = onnx.GraphProto()
    front.CopyFrom(alone.graph)
    _rename(model.graph, {info.input.name: prefix + ("cast" if needs_cast else OUTPUT)})
    _rename(front, {INPUT: info.input.name, OUTPUT: prefix + OUTPUT})
    (entry,) = (entry for entry in model.graph.input if entry.name == info.input.name)
    if needs_cast:
        element_type = entry.type.tensor_type.elem_type
        front.node.append(onnx.helper.make_node("Cast", [prefix + OUTPUT], [prefix + "cast"], to=element_type))
    sides = front.input[0].type.tensor_type.shape.dim
    for batch in entry.type.tensor_type.shape.dim[:1]:
        sides[0].CopyFrom(batch)
    for side in sides[1:]:  # the model's own "height" is the tensor's
        if side.dim_param:
            side.dim_param = f"image_{side.dim_param}"
    entry.type.CopyFrom(front.input[0].type)
    front.node.extend(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(front.node)
    model.graph.initializer.extend(front.initializer)
    model.ir_version = max(model.ir_version, _OLDEST_IR_VERSION)
    onnx.helper.set_model_props(
        model, {entry.key: entry.value for entry in [*model.metadata_props, *alone.metadata_props]}
    )
    return alone, model


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [*attribute.graphs, *([attribute.g] if attribute.HasField("g") else [])]:
                yield from _graphs(inner)


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for inner in _graphs(graph):
        for node in inner.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        for described in inner.value_info:
            described.name = names.get(described.name, described.name)
