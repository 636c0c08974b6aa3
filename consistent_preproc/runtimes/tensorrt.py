"""What JetPack 5's TensorRT 8.5 won't run, by its parser's source and not by trial, and what trtexec writes."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from .._support.files import read_bytes
from ..errors import InputError

_NEWEST_OPSET = 17
_UNSUPPORTED = """
    Bernoulli BitShift BlackmanWindow CastLike Compress ConcatFromSequence ConvInteger DFT Det DynamicQuantizeLinear
    HammingWindow HannWindow Hardmax IsInf LayerNormalization MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
    Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement QLinearConv QLinearMatMul
    STFT SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap
    SoftmaxCrossEntropyLoss SplitToSequence StringNormalizer TfIdfVectorizer Unique
"""
_AFTER_OPSET_17 = """
    AffineGrid Attention BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im DeformConv Gelu
    GroupNormalization Mish RMSNormalization RotaryEmbedding Swish
"""
# From opset 18 these take their axes as an input. The parser looks for an attribute, and without one reduces them all.
_AXES_IGNORED = "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd"


def jetpack_5_notes(opset: int, operators: set[str]) -> list[str]:
    notes = []
    if opset > _NEWEST_OPSET:
        misread = ", ".join(name for name in _AXES_IGNORED if name in operators)
        harm = f"ignores the axes of its {misread}, and so gives wrong results" if misread else "may misread it"
        notes.append(
            f"TensorRT 8.5 (JetPack 5) knows opsets up to {_NEWEST_OPSET}. It does not refuse this model's opset "
            f"{opset}, but {harm}. Export it at opset {_NEWEST_OPSET}, or check the engine with --outputs."
        )
    unsupported = {*_UNSUPPORTED.split(), *_AFTER_OPSET_17.split()}
    if lacking := sorted(name for name in operators if name in unsupported or "." in name):
        notes.append(f"TensorRT 8.5 (JetPack 5) lacks these operators of the model: {', '.join(lacking)}.")
    return notes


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
