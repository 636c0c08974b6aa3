"""One launch for each frame, with all its boxes. The host code in C works out the taps, and keeps them on the GPU."""

from __future__ import annotations

import itertools
import threading
from dataclasses import dataclass
from typing import Any, Sequence, cast

import numpy as np

from ..._support.gpu import open_gpu
from ..._support.host import DEFAULT_STREAM
from ...errors import InputError
from ...inputs import HOST, Array, Frame, Memory
from ...plan import Plan, Size
from ..base import GatheringBackend, Run
from ..native.extension import core, fixed_spec, format_codes
from .arrays import DeviceArray, as_device_array
from .memory import CudaMemory


@dataclass(frozen=True)
class _Launch:
    launcher: _Launcher
    spec: object
    size: Size

    def __call__(self, frames: Sequence[Frame], out: Array) -> None:
        self.launcher.run([self] * len(frames), frames, out, self.size, blank=0)


class CudaBackend(GatheringBackend):
    """Takes host arrays and GPU arrays alike. The result lies where `out` does, or else where the image does."""

    name = "cuda"
    options = ("device",)

    def __init__(self, device: str = "0") -> None:
        number = "0" if str(device) == "cuda" else str(device).replace("cuda:", "", 1)
        if not (number.isdecimal() and len(number) < 5):
            raise InputError(f"the cuda backend's device is a GPU's number, such as 0 or 'cuda:1', not {device!r}")
        self._memory = CudaMemory(open_gpu(int(number)))
        self._launcher = _Launcher(self._memory)

    @property
    def description(self) -> str:
        return f"cuda ({self._memory.gpu.name})"

    def adopt(self, image: Any) -> Any:
        if isinstance(image, (tuple, list)):
            return (list if isinstance(image, list) else tuple)(map(self.adopt, image))
        array = as_device_array(image)
        return image if array is None else array

    def memory_of(self, image: object) -> Memory:
        first = image[0] if isinstance(image, (tuple, list)) and image else image
        return self._memory if isinstance(first, DeviceArray) else HOST

    def memory_for(self, out: object, source: Memory) -> Memory:
        if out is None:
            return source
        return HOST if as_device_array(out) is None else self._memory

    def prepare(self, plan: Plan, memory: Memory) -> Run:
        return _Launch(self._launcher, core.cuda_prepare(fixed_spec(plan)), plan.size)

    def run_together(self, runs: Sequence[Run], frames: Sequence[Frame], out: Array, slot: Size, blank: int) -> None:
        self._launcher.run(cast("Sequence[_Launch]", runs), frames, out, slot, blank)


class _Launcher:
    """Puts work on the caller's streams."""

    def __init__(self, memory: CudaMemory) -> None:
        self._memory, self._gpu = memory, memory.gpu
        self._handle, self._lock = core.cuda_share(self._gpu.handle), threading.Lock()

    def run(self, launches: Sequence[_Launch], frames: Sequence[Frame], out: Array, slot: Size, blank: int) -> None:
        if not frames:
            return
        is_on_gpu = isinstance(out, DeviceArray)
        streams = {
            plane.stream or DEFAULT_STREAM for frame in frames if frame.memory is not HOST for plane in frame.planes
        }
        if is_on_gpu:
            streams.add(out.stream or DEFAULT_STREAM)
        stream = (is_on_gpu and out.stream) or max(streams, default=DEFAULT_STREAM)
        others = streams - {stream}
        tensors = out if is_on_gpu else self._memory.new(out.shape, out.dtype, stream)
        with self._lock:
            for other in others:  # which may still be writing a frame
                core.cuda_order(self._handle, other, stream)
            try:
                self._launch(launches, frames, tensors, slot, blank, stream)
            finally:
                for other in others:  # which may go on to write the next frame there
                    core.cuda_order(self._handle, stream, other)
        if not is_on_gpu:
            self._gpu.download(tensors.pointer, stream, out)
        elif out.stream is None:
            core.cuda_wait(self._gpu.handle, stream)

    def _launch(
        self,
        launches: Sequence[_Launch],
        frames: Sequence[Frame],
        out: DeviceArray,
        slot: Size,
        blank: int,
        stream: int,
    ) -> None:
        address, slot_bytes = out.pointer, out.nbytes // len(frames)
        blank_bits = blank % 256  # only a quantised tensor has a blank that is not zero, and its elements are bytes
        for _, group in itertools.groupby(zip(frames, launches), lambda pair: id(pair[0].planes)):
            on_one_frame = list(group)
            frame = on_one_frame[0][0]
            planes = [self._uploaded(plane, stream) for plane in frame.planes] if frame.memory is HOST else frame.planes
            windows = [(launch.spec, window.origin) for window, launch in on_one_frame]
            bytes = slot_bytes * len(windows)
            core.cuda_run(self._handle, _described(frame, planes), windows, address, bytes, slot, blank_bits, stream)
            address += bytes

    def _uploaded(self, plane: np.ndarray, stream: int) -> DeviceArray:
        block = self._gpu.upload(np.ascontiguousarray(plane), stream)
        array = DeviceArray(block.address, plane.shape)
        array.owner = block
        return array


def _described(frame: Frame, planes: Sequence[DeviceArray]) -> tuple[Any, ...]:
    """As as_frame in csrc/python/cuda.c takes it."""
    first = planes[0]
    layouts = [(plane.pointer, *plane.strides, 0)[:4] for plane in planes]
    # It was given in the order of the array's channels.
    background = first.background[::-1] if first.background and frame.format == "bgr" else first.background
    return (*format_codes(frame), first.shape[:2], layouts, background, first.window)
