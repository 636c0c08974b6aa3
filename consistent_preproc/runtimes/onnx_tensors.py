"""The tensors inside a graph that can be compared with another's, seen through quantise and dequantise nodes."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np

from .._support.extras import require
from .._support.files import PathLike
from ..errors import InputError, first_line
from .onnx_file import without_paths

_NODES_PER_RUN = 120  # every output that is exposed stays in memory until the run ends
# onnxruntime's quantiser derives its names from those of the float graph.
_BEFORE_QUANTIZING, _QUANTIZED = "_QuantizeLinear_Input", "_quantized"


class Intermediate(NamedTuple):
    name: str  # as the float graph has it
    layer: str
    source: str  # the tensor to read: for one that is quantised, what the next layer really gets
    element_type: int
    step: float = 0.0  # between quantised values
    joins: tuple[str, ...] = ()  # the inputs of a Concat
    activated: str | None = None  # the output of a ReLU that follows, which a quantiser folds into the range
    operator: str = ""
    settings: tuple[tuple[str, str], ...] = ()  # the node's attributes
    weights: tuple[np.ndarray, ...] = ()  # those of its inputs that are constants of floats
    fed_by: tuple[tuple[str, str], ...] = ()  # for each input that another node computes, its name and that node


def load_model(path: PathLike) -> Any:
    """With the weights from its side files, and without its exporter's notes."""
    onnx = require("onnx", "reading a graph")
    try:
        model = onnx.load_model_from_string(without_paths(path))
        onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(path)))
        return model
    except Exception as error:  # protobuf's and onnx's own types
        raise InputError(f"can't be loaded ({first_line(error)})", source=path) from error


def intermediate_tensors(
    path: PathLike, run: Callable[[bytes], Mapping[str, np.ndarray]]
) -> Iterator[tuple[Intermediate, np.ndarray]]:
    """`run` gets copies of the model that have some of those tensors for their outputs."""
    onnx = require("onnx", "tracing layers")
    model = onnx.shape_inference.infer_shapes(load_model(path))
    tensors = _comparable_tensors(onnx, model)
    for start in range(0, len(tensors), _NODES_PER_RUN):
        chosen = tensors[start : start + _NODES_PER_RUN]
        del model.graph.output[:]
        for source, element_type in {tensor.source: tensor.element_type for tensor in chosen}.items():
            model.graph.output.append(onnx.helper.make_tensor_value_info(source, element_type, None))
        outputs = run(model.SerializeToString())
        yield from ((tensor, outputs[tensor.source]) for tensor in chosen)


def _comparable_tensors(onnx: Any, model: Any) -> list[Intermediate]:
    """Those of floats that depend on the input. An operator that gives integers gets a DequantizeLinear added."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    graph.node.extend(_dequantizers(onnx, graph, constants))
    types = {entry.name: entry.type.tensor_type.elem_type for entry in (*graph.value_info, *graph.output)}
    quantized = {node.input[0]: node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    dequantizers = {node.input[0]: node for node in graph.node if node.op_type == "DequantizeLinear"}

    activated = {node.input[0]: node.output[0] for node in graph.node if node.op_type in ("Relu", "Clip")}

    nodes = _computed_nodes(graph, constants)
    float_names: dict[str, str] = {}
    for node in nodes:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            float_names[node.output[0]] = float_names.get(node.input[0], _float_name(node.input[0]))

    converters = "QuantizeLinear", "DequantizeLinear", "Cast", "Identity"
    layers = {
        name: node.name or node.op_type for node in nodes if node.op_type not in converters for name in node.output
    }
    exposed = []
    for node in nodes:
        for output in () if node.op_type in ("QuantizeLinear", "DequantizeLinear") else node.output:
            layer = node.name or f"{node.op_type} -> {output}"
            tensor = Intermediate(_float_name(output), layer, output, 0, activated=activated.get(output))
            tensor = _with_its_node(onnx, tensor, node, constants, layers)
            if node.op_type in ("Concat", "QLinearConcat"):
                tensor = tensor._replace(joins=tuple(float_names.get(name, _float_name(name)) for name in node.input))
            if last := dequantizers.get(quantized.get(output, output)):
                scale = constants.get(last.input[1])
                step = 0.0 if scale is None else float(onnx.numpy_helper.to_array(scale).max())
                element_type = types.get(last.output[0]) or onnx.TensorProto.FLOAT
                exposed.append(tensor._replace(source=last.output[0], element_type=element_type, step=step))
            elif types.get(output) in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
                exposed.append(tensor._replace(element_type=types[output]))
    return exposed


def _with_its_node(
    onnx: Any, tensor: Intermediate, node: Any, constants: dict[str, Any], layers: dict[str, str]
) -> Intermediate:
    settings = [(each.name, onnx.helper.get_attribute_value(each)) for each in node.attribute]
    arrays = (onnx.numpy_helper.to_array(constants[name]).ravel() for name in node.input if name in constants)
    return tensor._replace(
        operator=node.op_type,
        settings=tuple(
            (name, value.decode() if isinstance(value, bytes) else f"{value!s:.60}") for name, value in settings
        ),
        weights=tuple(array for array in arrays if array.dtype.kind == "f"),
        fed_by=tuple((_float_name(name), layers[name]) for name in node.input if name in layers),
    )


def _computed_nodes(graph: Any, constants: dict[str, Any]) -> list[Any]:
    """Those that depend on the input, each after one that feeds it. Converters leave graphs out of order."""
    computed = {entry.name for entry in graph.input if entry.name not in constants}
    nodes, waiting = [], list(graph.node)
    while True:
        passed_over = []
        for node in waiting:
            if computed.intersection(node.input):
                computed.update(node.output)
                nodes.append(node)
            else:
                passed_over.append(node)
        if len(passed_over) == len(waiting):
            return nodes
        waiting = passed_over


def _dequantizers(onnx: Any, graph: Any, constants: dict[str, Any]) -> list[Any]:
    """For a graph of integer operators, such as QLinearConv, whose tensors stay quantised from one to the next."""
    have_one = {node.input[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    nodes = []
    for output in (output for node in graph.node for output in node.output):
        name = _float_name(output)
        parameters = [f"{name}_scale", f"{name}_zero_point"]
        if output.endswith(_QUANTIZED) and output not in have_one and set(parameters) <= constants.keys():
            nodes.append(onnx.helper.make_node("DequantizeLinear", [output, *parameters], [f"{output}_as_float"]))
    return nodes


def _float_name(name: str) -> str:
    for suffix in (_BEFORE_QUANTIZING, _QUANTIZED):
        if name.endswith(suffix):
            return name[: -len(suffix)]
    return name
