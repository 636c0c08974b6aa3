"""Batches of torch tensors, on any device. Nothing here is a matrix product, so autocast and TF32 can't reach it."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..._support.extras import require
from ...errors import InputError, UnavailableError, first_line
from ...inputs import Frame
from ...inputs.arrays import frame_from_array
from ...plan import Plan
from ...spec import Decode, Spec
from ..base import Backend, DeviceRequest
from ..batching import common_shape

require("torch", "the torch backend")
import torch  # noqa: E402

from .stages import run_plan, to_rgb  # noqa: E402


class TorchBackend(Backend):
    """Tensors stay on their own device. Arrays and files go to `device`, and come back as arrays."""

    name = "torch"
    options = ("device",)

    def __init__(self, spec: Spec, device: str = "cpu") -> None:
        super().__init__(spec)
        try:
            self._device = torch.zeros(1, device=device).device
        except Exception as error:  # a build without CUDA asserts
            raise UnavailableError(f"torch can't use the device {device!r} here: {first_line(error)}") from error

    @property
    def description(self) -> str:
        return f"torch ({torch.__version__}, {self._device})"

    def run(self, frame: Frame, plan: Plan, out: np.ndarray) -> None:
        pixels = torch.from_numpy(np.array(frame.rgb()[None], order="C")).to(self._device)
        out[...] = run_plan(pixels, plan)[0].cpu().numpy()

    def keeps_on_device(self, images: object) -> bool:
        return isinstance(images, torch.Tensor)

    def run_on_device(self, batches: Sequence[Any], request: DeviceRequest) -> Any:
        tensors = []
        for batch in batches:
            if batch.dtype != torch.uint8:
                raise InputError(f"pixels must be uint8, not {batch.dtype}; pass the original 8-bit pixels")
            # An array of the same shape with no memory, to have it checked as arrays are.
            stand_in = np.broadcast_to(np.uint8(0), tuple(batch.shape[1:]))
            frame = frame_from_array(stand_in, Decode(), request.format, request.matrix, request.range)
            pixels = to_rgb(batch, frame, self.spec.decode)
            for window in [frame] if request.boxes is None else frame.crops(request.boxes):
                (top, left), (height, width) = window.origin, window.size
                plan = request.plan_for(window.size)
                tensors.append(run_plan(pixels if window is frame else _crop(pixels, top, left, height, width), plan))
        if not tensors:
            return batches[0].new_empty((0, *request.empty_shape), dtype=getattr(torch, self.spec.output.dtype))
        noun = "image" if request.boxes is None else "box"
        shape = common_shape([tuple(tensor.shape[1:]) for tensor in tensors], self.spec.output, request.pad, noun)
        margins = [
            [margin for own, full in zip(tensor.shape[:0:-1], shape[::-1]) for margin in (0, full - own)]
            for tensor in tensors
        ]
        result = tensors[0] if len(tensors) == 1 else torch.cat(list(map(torch.nn.functional.pad, tensors, margins)))
        return _into(request.out, result)


def _crop(pixels: torch.Tensor, top: int, left: int, height: int, width: int) -> torch.Tensor:
    inside = pixels[:, max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    canvas = pixels.new_zeros((len(pixels), height, width, 3))
    y, x = max(-top, 0), max(-left, 0)
    canvas[:, y : y + inside.shape[1], x : x + inside.shape[2]] = inside
    return canvas


def _into(out: Any, result: torch.Tensor) -> torch.Tensor:
    if out is None:
        return result
    if not isinstance(out, torch.Tensor) or (out.shape, out.dtype) != (result.shape, result.dtype):
        raise InputError(f"out must be a {result.dtype} tensor of shape {tuple(result.shape)}")
    return out.copy_(result)
