"""ONNX files, read straight from their protobuf: a device has a runtime but not the onnx package."""

from __future__ import annotations

import functools
import mmap
import posixpath
import re
from dataclasses import dataclass, field
from typing import Any, Iterator

from .._support.files import PathLike, as_path, read_bytes
from ..errors import InputError, first_line
from .jetpack import jetpack_5_notes
from .protobuf import Message, Pieces, bytes_field
from .session import ModelInfo, Port
from .ultralytics_metadata import without_data_set

_DTYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32", 7: "int64", 9: "bool", 10: "float16", 11: "float64"}
# By their numbers in onnx.proto. The coarsest come first, and floats of 8 bits or fewer count as int8.
_REDUCED_TYPES = {"int8": {17, 18, 19, 20, 23}, "bf16": {16}, "fp16": {10}}
_OTHER_FORMATS = (
    (4, b"TFL3", "a TFLite file"),
    (4, b"ORTM", "in onnxruntime's own .ort format"),
    (0, b"ftrt", "a TensorRT engine"),
    (0, b"PK\x03\x04", "a zip archive, such as a torch checkpoint"),
    (0, b"version https://", "a Git LFS pointer"),
)
_OTHER_FORMAT = "a model's format goes by its suffix: .onnx, .tflite, .xml, .param, .pte, .mnn or .engine"
# For each message of onnx.proto, the fields through which a tensor or a node can be reached.
_CHILDREN = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}


@dataclass
class OnnxInfo(ModelInfo):
    ir_version: int = 0
    opset: int = 0
    operators: set[str] = field(default_factory=set)

    @property
    def loads_code(self) -> bool:
        """That operator's attributes name files for the runtime to load, which could be anywhere and hold any code."""
        return "com.microsoft.EPContext" in self.operators

    def __str__(self) -> str:
        return f"{self.name} (opset {self.opset}, IR {self.ir_version})"


def read_model_info(model: PathLike | bytes) -> OnnxInfo:
    if isinstance(model, bytes):
        return _parse(model, "the ONNX model")
    try:
        with as_path(model).open("rb") as stream:
            if not stream.read(1):
                raise InputError("is empty", "export the model again", model)
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return _parse(content, str(model))
    except OSError as error:
        raise InputError(f"can't be read ({first_line(error)})", "check the path", model) from error


def graph_digest(model: PathLike) -> str:
    """Of the graph, its functions and the weights in the file, which `read_model_info` has read. Not of metadata."""
    with as_path(model).open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return Message(content, 0, len(content)).digest(7, 8, 25)


def _parse(content: Any, name: str) -> OnnxInfo:
    info = OnnxInfo(name)
    for start, signature, what in _OTHER_FORMATS:
        if content[start : start + len(signature)] == signature:
            raise InputError(f"is {what}, not an ONNX model", _OTHER_FORMAT, name)
    try:
        model = Message(content, 0, len(content))
        (graph,) = model.messages(7)
        info.ir_version = model.number(1) or 0
        info.opset = max(entry.number(2) or 0 for entry in model.messages(8) if entry.text(1) in ("", "ai.onnx"))
        info.metadata = {entry.text(1): entry.text(2) for entry in model.messages(14)}
        weights = {tensor.text(8) for tensor in graph.messages(5)}
        info.inputs = [port for port in map(_port, graph.messages(11)) if port.name not in weights]
        info.outputs = list(map(_port, graph.messages(12)))
        _collect(list(_walk(model, "model")), info)
    except (IndexError, ValueError, RecursionError):
        raise InputError("is not an ONNX model, or is cut short", "check the file", name) from None
    if any(re.search("quantize|QLinear|Integer$|NBits$", operator, re.IGNORECASE) for operator in info.operators):
        info.precision = "int8"
    info.portability_notes = jetpack_5_notes(info.opset, info.operators)
    return info


def _walk(message: Message, kind: str) -> Iterator[tuple[str, Message]]:
    yield kind, message
    for number, child_kind in _CHILDREN[kind].items():
        for child in message.messages(number):
            yield from _walk(child, child_kind)


def _collect(messages: list[tuple[str, Message]], info: OnnxInfo) -> None:
    nodes, tensors = ([message for kind, message in messages if kind == wanted] for wanted in ("node", "tensor"))
    for tensor in tensors:
        locations = [entry.text(2) for entry in tensor.messages(13) if entry.text(1) == "location"]
        info.side_files.update(map(posixpath.normpath, locations))
    casts = (attribute for node in nodes if node.text(4) == "Cast" for attribute in node.messages(5))
    types = {*(tensor.number(2) for tensor in tensors), *(cast.number(3) for cast in casts if cast.text(1) == "to")}
    info.precision = next((name for name, numbers in _REDUCED_TYPES.items() if types & numbers), "fp32")
    true_constants = {tensor.text(8) for tensor in tensors if _is_true(tensor)} - {""}
    for node in nodes:
        domain, operator = node.text(7), node.text(4)
        info.operators.add(operator if domain in ("", "ai.onnx") else f"{domain}.{operator}")
        inputs, outputs, attributes = node.texts(1), node.texts(2), node.messages(5)
        is_true_constant = any(_is_true(tensor) for attribute in attributes for tensor in attribute.messages(5))
        if (operator == "Constant" and is_true_constant) or (operator == "Identity" and true_constants & set(inputs)):
            true_constants.update(outputs)
        # Before opset 14, only the outputs for its running statistics show that a BatchNormalization trains.
        has_flag = any(attribute.text(1) == "training_mode" and attribute.number(3) for attribute in attributes)
        is_training = operator == "BatchNormalization" and (has_flag or any(outputs[1:]))
        if is_training or (operator == "Dropout" and true_constants & set(inputs[2:])):
            info.training_nodes.append(node.text(3) or operator)


def _is_true(tensor: Message) -> bool:
    """As raw data, or as a packed integer."""
    return _DTYPES.get(tensor.number(2) or 0) == "bool" and (tensor.holds(9, b"\1") or tensor.holds(5, b"\1"))


def _port(value: Message) -> Port:
    tensors = [tensor for kind in value.messages(2) for tensor in kind.messages(1)]
    if not tensors:
        return Port(value.text(1), "not a tensor", None)
    shapes = [tuple(side.number(1) or None for side in shape.messages(1)) for shape in tensors[0].messages(2)]
    # Some exporters write -1 for a dimension that may vary.
    shape = tuple(side if side and side < 2**63 else None for side in shapes[0]) if shapes else None
    return Port(value.text(1), _DTYPES.get(tensors[0].number(1) or 0, "another type"), shape)


# For each message of onnx.proto: the fields doc_string and metadata_props, and the fields that lead to other messages.
_MESSAGES: dict[str, tuple[tuple[int, ...], dict[int, str]]] = {
    "model": ((6,), {7: "graph", 25: "function"}),
    "function": ((8, 14), {7: "node", 12: "value"}),
    "graph": ((10, 16), {1: "node", 5: "tensor", 11: "value", 12: "value", 13: "value"}),
    "node": ((6, 9), {5: "attribute"}),
    "attribute": ((13,), {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"}),
    "tensor": ((12, 16), {}),
    "value": ((3, 4), {}),
}
_MODEL_METADATA = 14  # which runtimes and Ultralytics read, so it stays


def without_paths(model: PathLike) -> bytes:
    """A valid file, less the paths, stack traces and source lines that exporters leave. Nothing else changes."""
    content = read_bytes(model)
    return b"".join(_stripped("model", Message(content, 0, len(content))))


def _stripped(kind: str, message: Message) -> Pieces:
    notes, children = _MESSAGES[kind]
    rewriters = {number: functools.partial(_stripped, child) for number, child in children.items()}
    if kind == "model":
        return message.rewritten(notes, {**rewriters, _MODEL_METADATA: _entry_without_folders})
    return message.rewritten(notes, rewriters)


def _entry_without_folders(entry: Message) -> Pieces:
    text = without_data_set(entry.text(1), entry.text(2))
    if text == entry.text(2):
        return entry.rewritten((), {})
    return [*entry.rewritten((2,), {}), *bytes_field(2, [text.encode()])]
