"""A spec as the C core holds it (csrc/core/cp_spec.h): for the extension, and for the C kit's source."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple, get_args

import numpy as np

from ...plan.color import YUV_MATRICES, YUV_RANGES, yuv_rule
from ...plan.tables import lookup_table
from ...spec import KERNELS, Resize, Spec, Step
from ...spec.base import Rounding
from ...spec.kernels import split_kernel
from ...spec.steps import GrayFormula, Position

# Each in the order of its C enum.
_ENUMS: dict[str, tuple[str, ...]] = {
    "op": ("resize", "center_crop", "crop", "pad", "pad_to_size", "pad_to_multiple", "grayscale"),
    "filter": ("none", *dict.fromkeys(kernel.partition("@")[0] for kernel in KERNELS)),
    "revision": ("none", "12.2", "13", "4.8", "5"),
    "rule": ("exact", "short_side", "detr_short_side", "detectron2_short_side", "fit", "cover"),
    "rounding": get_args(Rounding),
    "ratio": ("target_over_source", "source_over_target"),
    "if_smaller": ("pad_odd_after", "pad_odd_before", "pad_after", "keep"),
    "position": get_args(Position),
    "formula": ("none", *get_args(GrayFormula)),
}
# The fields of cp_step in order, each with its number of int32.
_FIELDS = {
    "op": 1,
    **dict.fromkeys(("size", "kernel", "enlarge_kernel"), 2),
    **dict.fromkeys(("rule", "length", "max_long_side", "rounding", "ratio", "enlarge", "either_orientation"), 1),
    **dict.fromkeys(("clamp", "if_smaller", "top", "bottom", "left", "right", "position", "stride", "multiple"), 1),
    "formula": 1,
    "fill": 3,
    "tensor_fill": 1,
}
YUV_NAMES = {yuv_rule(matrix, kind): f"{matrix}_{kind}" for matrix in YUV_MATRICES for kind in YUV_RANGES}


class Constant(NamedTuple):
    value: int
    source: str


def step_fields(step: Step) -> dict[str, list[Constant]]:
    """The fields of cp_step that this step has."""
    given: dict[str, Any] = {**dict(step), **(dict(step.to) if isinstance(step, Resize) else {})}
    given["rounding"] = given.get("rounding", given.get("offset"))
    given["tensor_fill"] = given.get("tensor_fill") is not None or None
    return {name: _constants(name, given[name]) for name in _FIELDS if given.get(name) is not None}


def _constants(field: str, value: Any) -> list[Constant]:
    if field.endswith("kernel"):
        library, name, revision = split_kernel(value)
        return _constants("filter", f"{library}.{name}") + _constants("revision", revision or "none")
    if field in _ENUMS:
        return [Constant(_ENUMS[field].index(value), f"CP_{field}_{value}".replace(".", "_").upper())]
    return [Constant(int(item), str(int(item))) for item in (value if isinstance(value, tuple) else [value])]


class PackedSpec(NamedTuple):
    steps: bytes
    channels: int
    source_channels: tuple[int, ...]
    planar: bool
    table: bytes
    tensor_fill: bytes


def pack(spec: Spec) -> PackedSpec:
    values = [
        constant.value
        for fields in map(step_fields, spec.steps)
        for name, count in _FIELDS.items()
        for constant in fields.get(name, [Constant(0, "0")] * count)
    ]
    output = spec.output
    return PackedSpec(
        steps=struct.pack(f"={len(values)}i", *values),
        channels=output.channel_count,
        source_channels=(*output.source_channels, 0, 0)[:3],
        planar=output.layout == "chw",
        table=lookup_table(spec.normalize, output).tobytes(),
        tensor_fill=np.array(spec.tensor_fill or 0, output.dtype).tobytes(),
    )
