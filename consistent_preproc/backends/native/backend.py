"""The C core. It gets the plan's sizes and windows, and works out the taps, which the tests hold to the planner's."""

from __future__ import annotations

import functools
from typing import Sequence

import numpy as np

from ..._support.bounds import limits
from ..._support.host import packed_copy
from ...errors import InputError, UnavailableError, choice
from ...inputs import Frame, Memory
from ...plan import Plan, Size
from ...spec import Spec
from ..base import Backend, OwnPlanner, Run
from .any_size import rules_of
from .extension import core, fixed_spec, format_codes

_INSTRUCTION_SETS = ("best", "scalar", "avx2", "neon", "avx512", "neon-dot")  # in the order of cp_isa


class NativeBackend(Backend):
    name = "native"
    options = ("isa",)

    def __init__(self, isa: str = "best") -> None:
        self._isa = _INSTRUCTION_SETS.index(choice("instruction set", isa, _INSTRUCTION_SETS))
        if core.isa_name(self._isa) is None:
            raise UnavailableError(f"this CPU or this build has no {isa}", "leave the choice to the backend")

    @property
    def description(self) -> str:
        return f"native ({core.isa_name(self._isa)})"

    def prepare(self, plan: Plan, memory: Memory) -> Run:
        return functools.partial(_run, core.prepare(fixed_spec(plan)), self._isa)

    def own_planner(self, spec: Spec) -> OwnPlanner | None:
        rules = rules_of(spec)
        return None if rules is None else functools.partial(_run_for, rules, self._isa)


def _run_for(rules: object, isa: int, size: Size) -> Run | None:
    most_pixels = min(limits.value_of("source_pixels"), limits.value_of("step_pixels"))
    prepared = core.prepare_size(rules, size, most_pixels, limits.value_of("side"))
    return None if prepared is None else functools.partial(_run, prepared, isa)


def _run(prepared: object, isa: int, frames: Sequence[Frame], out: np.ndarray) -> None:
    for index, frame in enumerate(frames):
        slot = out[index]
        if not _try(prepared, isa, frame, slot) and not _try(prepared, isa, _with_packed_rows(frame), slot):
            raise InputError(f"these planes are not a {frame.format} image")


def _try(prepared: object, isa: int, frame: Frame, out: np.ndarray) -> bool:
    return core.run(prepared, isa, *format_codes(frame), frame.planes, frame.origin, out)


def _with_packed_rows(frame: Frame) -> Frame:
    """The core takes any row stride, but within a row the pixels must lie side by side."""
    first = frame.planes[0]
    if frame.format in ("rgb", "bgr") and first.strides[1:] == (3, -1):  # frame[..., ::-1] needs no copy
        return frame._replace(format="bgr" if frame.format == "rgb" else "rgb", planes=(first[..., ::-1],))
    if first.ndim == 3 and frame.yuv is None and frame.size != first.shape[:2]:  # copy only the crop
        return Frame.of_pixels(packed_copy(frame.rgb()))
    return frame._replace(planes=tuple(packed_copy(plane) for plane in frame.planes))
