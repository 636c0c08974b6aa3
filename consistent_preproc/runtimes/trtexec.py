"""The outputs that trtexec writes."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from .._support.files import read_bytes
from ..errors import InputError

# For an output whose shape depends on the data, the sentence with the real one stands among the values.
_START = re.compile(
    rb'"name"\s*:\s*"(?P<name>[^"]*)"\s*,\s*"dimensions"\s*:\s*"(?P<declared>[^"]*)"\s*,\s*"values"\s*:\s*\[ ?'
    rb"(?:\s*Final shape is (?P<final>\S*) reported by the output allocator\.\r?\n)?"
)
_NUMBERS = re.compile(rb"([^\]]*)\]")
_SEPARATOR = b", "


def read_trtexec(path: Path) -> dict[str, np.ndarray]:
    """The file of `trtexec --exportOutput`, which looks like JSON, and often is not."""
    content, position, outputs = read_bytes(path), 0, {}
    while entry := _START.search(content, position):
        name = entry["name"].decode("utf-8", "replace")
        sides = entry["declared"] if entry["final"] is None else entry["final"]
        try:
            shape = [int(side) for side in sides.split(b"x") if side not in (b"", b"scalar")]
            values, position = _values(content, entry.end(), math.prod(shape))
            outputs[name] = values.reshape(shape)
        except ValueError:
            problem = f"{name} does not have the values of its dimensions, {sides.decode('ascii', 'replace')!r:.60}"
            raise InputError(problem, "write it again", path) from None
    if not outputs:
        raise InputError("is not a list of name, dimensions and values, as trtexec --exportOutput writes", source=path)
    return outputs


def _values(content: bytes, start: int, count: int) -> tuple[np.ndarray, int]:
    """With the position after them. Up to TensorRT 10.15, bytes are printed as characters and not as numbers."""
    if listed := _NUMBERS.match(content, start):
        try:
            numbers = [float(word) for word in listed[1].split(b",")] if count else []  # nan and inf among them
        except ValueError:
            numbers = []
        if len(numbers) == count:
            return np.array(numbers), listed.end()
    step = 1 + len(_SEPARATOR)
    end = start + step * count - len(_SEPARATOR)
    characters = content[start:end:step]
    if count < 1 or _SEPARATOR.join(bytes([byte]) for byte in characters) + b" ]" != content[start : end + 2]:
        raise ValueError("neither numbers nor characters")
    return np.frombuffer(characters, np.uint8), end
