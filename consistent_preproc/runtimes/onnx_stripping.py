"""An ONNX file without what exporters note about the machine that wrote it: paths, stack traces and source lines."""

from __future__ import annotations

import functools
import re

from .._support.files import PathLike, read_bytes
from .protobuf import Message, Pieces, bytes_field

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
# Where Ultralytics names the data set: by the key, the pattern of that place.
_DATA_SET = {
    "description": re.compile(" trained on .*", re.DOTALL),
    "args": re.compile(r"""(?<='data': )(\w*Path\()?('[^']*'|"[^"]*")\)?"""),
}


def without_paths(model: PathLike) -> bytes:
    """Of a file that is known to be ONNX. Its nodes and weights keep every byte."""
    content = read_bytes(model)
    return b"".join(_stripped("model", Message(content, 0, len(content))))


def _stripped(kind: str, message: Message) -> Pieces:
    notes, children = _MESSAGES[kind]
    rewriters = {number: functools.partial(_stripped, child) for number, child in children.items()}
    if kind == "model":
        return message.rewritten(notes, {**rewriters, _MODEL_METADATA: _entry_without_folders})
    return message.rewritten(notes, rewriters)


def _entry_without_folders(entry: Message) -> Pieces:
    if (key := entry.text(1)) not in _DATA_SET:
        return entry.rewritten((), {})
    text = _DATA_SET[key].sub("None" if key == "args" else "", entry.text(2))
    return [*entry.rewritten((2,), {}), *bytes_field(2, [text.encode()])]
