"""The C core. It plans for itself, as the C kit must, and the tests hold it to the planner's results."""

from __future__ import annotations

import numpy as np

from ...errors import InputError, UnavailableError, choice, first_line
from ...inputs import FORMATS, Frame
from ...plan import Plan
from ...spec import Spec
from ..base import Backend
from .cspec import YUV_NAMES, pack

try:
    from ... import _native
except ImportError as error:
    raise UnavailableError(
        f"the native backend is not built ({first_line(error)}); "
        "install a C compiler and Python's headers, then install consistent-preproc again"
    ) from error

# Each in the order of its C enum.
_INSTRUCTION_SETS = ("best", "scalar", "avx2", "neon")
_FORMAT_CODES: dict[str, int] = {name: code for code, name in enumerate(FORMATS)}
_YUV_CODES = {rule: code for code, rule in enumerate(YUV_NAMES)}


class NativeBackend(Backend):
    name = "native"
    options = ("isa",)

    def __init__(self, spec: Spec, isa: str = "best") -> None:
        super().__init__(spec)
        self._isa = _INSTRUCTION_SETS.index(choice("instruction set", isa, _INSTRUCTION_SETS))
        if _native.isa_name(self._isa) is None:
            raise UnavailableError(f"this CPU or this build has no {isa}; leave the choice to the backend")
        self._packed = pack(spec)

    @property
    def description(self) -> str:
        return f"native ({_native.isa_name(self._isa)})"

    def run(self, frame: Frame, plan: Plan, out: np.ndarray) -> None:
        if not self._run_in_place(frame, out) and not self._run_in_place(_with_packed_rows(frame), out):
            raise InputError(f"these planes are not a {frame.format} image")

    def _run_in_place(self, frame: Frame, out: np.ndarray) -> bool:
        format, yuv = _FORMAT_CODES[frame.format], _YUV_CODES[frame.yuv] if frame.yuv else 0
        return _native.run(self._packed, self._isa, format, yuv, frame.planes, frame.origin, frame.size, out)


def _with_packed_rows(frame: Frame) -> Frame:
    """The core takes any row stride, but within a row the pixels must lie side by side."""
    first = frame.planes[0]
    if frame.format in ("rgb", "bgr") and first.strides[1:] == (3, -1):  # frame[..., ::-1] needs no copy
        return frame._replace(format=frame.format[::-1], planes=(first[..., ::-1],))
    if frame.yuv is None and frame.size != first.shape[:2]:  # copy only the crop
        return Frame.of_pixels(np.array(frame.rgb(), order="C"))
    return frame._replace(planes=tuple(np.array(plane, order="C") for plane in frame.planes))
