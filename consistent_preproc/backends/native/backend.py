"""The C core. It gets the plan's sizes and windows, and works out the taps, which the tests hold to the planner's."""

from __future__ import annotations

import functools
from typing import Iterator, Sequence

import numpy as np
from typing_extensions import assert_never

from ...errors import InputError, UnavailableError, choice, first_line
from ...inputs import Frame, Memory
from ...plan import Arrange, Border, Cut, Finish, Gray, Lookup, Plan, Remap, Resample
from ...plan.color import YUV_NAMES
from ...spec import KERNELS
from ...spec.steps import BLACK
from ..base import Backend, Run
from .constants import ENUMS, FixedFloats, FixedStep, FixedWarp, code_of, filter_and_revision

try:
    from ... import _native
except ImportError as error:
    raise UnavailableError(
        f"the native backend is not built ({first_line(error)}); "
        "install a C compiler and Python's headers, then install consistent-preproc again"
    ) from error

if _native.enum_lengths() != {enum: len(names) for enum, names in ENUMS.items()}:
    raise UnavailableError("the native backend was built with other kernels or formats; install it again")

_INSTRUCTION_SETS = ("best", "scalar", "avx2", "neon")  # in the order of cp_isa
_FORMAT_CODES = {name: code for code, name in enumerate(ENUMS["format"])}
_YUV_CODES = {rule: code for code, rule in enumerate(YUV_NAMES)}
_KERNEL_CODES = {
    kernel: (code_of("filter", name), code_of("revision", revision))
    for kernel, (name, revision) in zip(KERNELS, map(filter_and_revision, KERNELS))
}
_RESIZE, _WINDOW, _GRAYSCALE, _WARP = (code_of("op", name) for name in ("resize", "window", "grayscale", "warp"))


class NativeBackend(Backend):
    name = "native"
    options = ("isa",)

    def __init__(self, isa: str = "best") -> None:
        self._isa = _INSTRUCTION_SETS.index(choice("instruction set", isa, _INSTRUCTION_SETS))
        if _native.isa_name(self._isa) is None:
            raise UnavailableError(f"this CPU or this build has no {isa}; leave the choice to the backend")

    @property
    def description(self) -> str:
        return f"native ({_native.isa_name(self._isa)})"

    def prepare(self, plan: Plan, memory: Memory) -> Run:
        _, lookup, on_values = plan.split()
        tensor_fill, floats = 0.0, None
        for stage in on_values:
            if isinstance(stage, Border) and stage.color is None:
                tensor_fill = stage.fill[0]
            elif isinstance(stage, Finish):
                floats = _floats_of(lookup, stage)
        prepared = _native.prepare(
            plan.source_size,
            list(_steps_of(plan)),
            len(lookup.source_channels),
            (*lookup.source_channels, 0, 0)[:3],
            plan.layout.is_planar,
            plan.table.tobytes(),
            np.array(tensor_fill, plan.table.dtype).tobytes(),
            floats,
        )
        return functools.partial(_run, prepared, self._isa)


def _floats_of(lookup: Lookup, finish: Finish) -> FixedFloats:
    operations = [(code_of("operator", name), np.resize(by, 3).tolist()) for name, by in finish.operations]
    scale, zero_point = (finish.quantization.scale, finish.quantization.zero_point) if finish.quantization else (1, 0)
    return FixedFloats(lookup.table.tobytes(), operations, code_of("dtype", finish.gives.dtype), scale, zero_point)


def _steps_of(plan: Plan) -> Iterator[FixedStep]:
    for stage in plan.stages:
        if isinstance(stage, Resample):
            rows, columns = stage.rows, stage.columns
            edges = 0, 0, rows.target, columns.target
            yield FixedStep(_RESIZE, edges, _KERNEL_CODES[stage.kernel], keeps_floats=stage.dtype != "uint8")
            yield FixedStep(_WINDOW, (rows.kept.start, columns.kept.start, rows.kept.stop, columns.kept.stop))
        elif isinstance(stage, Cut):
            yield FixedStep(_WINDOW, (stage.rows.start, stage.columns.start, stage.rows.stop, stage.columns.stop))
        elif isinstance(stage, Border):
            height, width = stage.gives.size
            edges = -stage.top, -stage.left, height - stage.top, width - stage.left
            border = code_of("border", stage.mode or "none")
            yield FixedStep(_WINDOW, edges, fill=stage.color or BLACK, tensor_fill=stage.color is None, border=border)
        elif isinstance(stage, Gray):
            yield FixedStep(_GRAYSCALE, formula=code_of("formula", stage.formula))
        elif isinstance(stage, Remap):
            matrix, border = (*stage.matrix, (0, 0, 1))[:3], code_of("border", "none" if stage.fill else "replicate")
            warp = FixedWarp(code_of("warp", stage.kernel), stage.gives.size, matrix, len(stage.matrix) == 3)
            yield FixedStep(_WARP, fill=stage.fill or BLACK, border=border, warp=warp)
        elif not isinstance(stage, (Lookup, Finish, Arrange)):  # the core does these as it writes its last pass
            assert_never(stage)


def _run(prepared: object, isa: int, frames: Sequence[Frame], out: np.ndarray) -> None:
    for index, frame in enumerate(frames):
        slot = out[index]
        if not _try(prepared, isa, frame, slot) and not _try(prepared, isa, _with_packed_rows(frame), slot):
            raise InputError(f"these planes are not a {frame.format} image")


def _try(prepared: object, isa: int, frame: Frame, out: np.ndarray) -> bool:
    yuv = _YUV_CODES[frame.yuv] if frame.yuv else 0
    return _native.run(prepared, isa, _FORMAT_CODES[frame.format], yuv, frame.planes, frame.origin, out)


def _with_packed_rows(frame: Frame) -> Frame:
    """The core takes any row stride, but within a row the pixels must lie side by side."""
    first = frame.planes[0]
    if frame.format in ("rgb", "bgr") and first.strides[1:] == (3, -1):  # frame[..., ::-1] needs no copy
        return frame._replace(format="bgr" if frame.format == "rgb" else "rgb", planes=(first[..., ::-1],))
    if first.ndim == 3 and frame.yuv is None and frame.size != first.shape[:2]:  # copy only the crop
        return Frame.of_pixels(np.array(frame.rgb(), order="C"))
    return frame._replace(planes=tuple(np.array(plane, order="C") for plane in frame.planes))
