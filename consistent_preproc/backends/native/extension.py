"""The compiled extension, which the native and the cuda backend share, and a plan in the form that it takes."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np
from typing_extensions import assert_never

from ..._support.native import core
from ...errors import UnavailableError
from ...inputs import Frame
from ...plan import Plan
from ...plan.color import YUV_NAMES
from ...plan.stages import (
    CropStage,
    Formula,
    Gray,
    Lookup,
    NormalizeStage,
    PadStage,
    Resample,
    TransposeStage,
    WarpStage,
)
from ...spec import KERNELS
from ...spec.steps import BLACK
from .constants import ENUMS, FixedFloats, FixedForm, FixedSpec, FixedStep, FixedWarp, code_of, filter_and_revision

__all__ = ["core", "fixed_spec", "format_codes"]

if core.enum_lengths() != {enum: len(names) for enum, names in ENUMS.items()}:
    raise UnavailableError("the native backend was built with other kernels or formats", "install it again")

_FORMAT_CODES = {name: code for code, name in enumerate(ENUMS["format"])}
_YUV_CODES = {rule: code_of("yuv", "_".join(names)) for rule, names in [*YUV_NAMES.items(), (None, ["none"])]}
KERNEL_CODES = {
    kernel: (code_of("filter", name), code_of("revision", revision))
    for kernel, (name, revision) in zip(KERNELS, map(filter_and_revision, KERNELS))
}
RESIZE, WINDOW, GRAYSCALE, WARP = (code_of("op", name) for name in ("resize", "window", "grayscale", "warp"))


def format_codes(frame: Frame) -> tuple[int, int]:
    """Its cp_format and cp_yuv."""
    return _FORMAT_CODES[frame.format], _YUV_CODES[frame.yuv]


def fixed_spec(plan: Plan) -> FixedSpec:
    _, lookup, on_values = plan.split()
    tensor_fill, floats = 0.0, fixed_floats(b"", plan.formula, plan.dtype)
    for stage in on_values:
        if isinstance(stage, PadStage) and stage.color is None:
            tensor_fill = stage.fill[0]
        elif isinstance(stage, NormalizeStage):
            floats = fixed_floats(lookup.table.tobytes(), Formula(stage.operations, stage.quantization), plan.dtype)
    form = fixed_form(lookup.source_channels, plan.layout.is_planar, plan.table, tensor_fill, floats)
    return FixedSpec(plan.source_size, list(_steps_of(plan)), form)


def fixed_form(
    channels: Sequence[int], is_planar: bool, table: np.ndarray, tensor_fill: float, floats: FixedFloats
) -> FixedForm:
    fill = np.array(tensor_fill, table.dtype).tobytes()
    return FixedForm(len(channels), (*channels, 0, 0)[:3], is_planar, table.tobytes(), fill, floats)


def fixed_floats(table: bytes, formula: Formula, dtype: str) -> FixedFloats:
    operations = [(code_of("operator", name), (3 * by.tolist())[:3]) for name, by in formula.operations]
    scale, zero_point = (
        (formula.quantization.scale, formula.quantization.zero_point) if formula.quantization else (1, 0)
    )
    return FixedFloats(table, operations, code_of("dtype", dtype), scale, zero_point)


def _steps_of(plan: Plan) -> Iterator[FixedStep]:
    for stage in plan.stages:
        if isinstance(stage, Resample):
            rows, columns = stage.rows, stage.columns
            edges = 0, 0, rows.target, columns.target
            yield FixedStep(RESIZE, edges, KERNEL_CODES[stage.kernel], keeps_floats=stage.dtype != "uint8")
            yield FixedStep(WINDOW, (rows.kept.start, columns.kept.start, rows.kept.stop, columns.kept.stop))
        elif isinstance(stage, CropStage):
            yield FixedStep(WINDOW, (stage.rows.start, stage.columns.start, stage.rows.stop, stage.columns.stop))
        elif isinstance(stage, PadStage):
            height, width = stage.gives.size
            edges = -stage.top, -stage.left, height - stage.top, width - stage.left
            border = code_of("border", stage.mode or "none")
            yield FixedStep(WINDOW, edges, fill=stage.color or BLACK, tensor_fill=stage.color is None, border=border)
        elif isinstance(stage, Gray):
            yield FixedStep(GRAYSCALE, formula=code_of("formula", stage.formula))
        elif isinstance(stage, WarpStage):
            matrix, border = (*stage.matrix, (0, 0, 1))[:3], code_of("border", "none" if stage.fill else "replicate")
            warp = FixedWarp(code_of("warp", stage.kernel), stage.gives.size, matrix, len(stage.matrix) == 3)
            yield FixedStep(WARP, fill=stage.fill or BLACK, border=border, warp=warp)
        elif not isinstance(stage, (Lookup, NormalizeStage, TransposeStage)):  # which are part of the last pass
            assert_never(stage)
