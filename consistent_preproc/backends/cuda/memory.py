"""One GPU's memory."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np

from ..._support.gpu import Gpu
from ...errors import InputError
from ...inputs import Memory
from .arrays import DeviceArray, as_device_array, is_tensor, new_device_array

_BYTE, _SIXTEEN_BITS = np.dtype("u1"), np.dtype("<u2")


@dataclass(frozen=True)
class CudaMemory(Memory):
    gpu: Gpu

    def as_bytes(self, image: Any) -> DeviceArray:
        if not isinstance(image, DeviceArray):
            raise InputError(f"a frame's planes must all lie on the GPU, but one is a {type(image).__name__}")
        if image.dtype != _BYTE:
            raise InputError(f"pixels must be uint8, not {image.dtype}", "pass the original 8-bit pixels")
        return image

    def composite(self, pixels: DeviceArray, background: Sequence[int]) -> DeviceArray:
        return pixels.view(background=background)

    def windowed(self, samples: DeviceArray, low: int, high: int) -> DeviceArray:
        if samples.dtype != _SIXTEEN_BITS:
            raise InputError(f"16-bit samples on the GPU must be little-endian, not {samples.dtype.str}")
        return samples.view(dtype=_BYTE, window=(low, high))

    def output(self, out: Any, shape: tuple[int, ...], dtype: str, like: Any) -> DeviceArray:
        if out is None:
            return self._like(like[0] if isinstance(like, (tuple, list)) else like, shape, dtype)
        array = as_device_array(out, is_written=True)
        assert array is not None
        # An engine's input has a batch axis, even for one image.
        if array.shape not in (shape, (1, *shape)) or array.dtype != dtype:
            raise InputError(f"out must be {dtype} of shape {shape}, not {array.dtype} of shape {array.shape}")
        if not array.is_contiguous:
            raise InputError("out must be C-contiguous")
        array.gpu = self.gpu  # whose default stream writes it, and so must copy it
        return array if array.shape == shape else array.view(shape=shape, strides=array.strides[1:])

    def _like(self, like: DeviceArray, shape: tuple[int, ...], dtype: str) -> DeviceArray:
        if not is_tensor(like.owner):
            return self.new(shape, dtype, like.stream)
        tensor: Any = like.owner
        return self.output(tensor.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype)), shape, dtype, like)

    def new(self, shape: tuple[int, ...], dtype: Any, stream: int | None) -> DeviceArray:
        return new_device_array(shape, dtype, stream, self.gpu)

    def check_apart(self, out: DeviceArray, planes: Sequence[DeviceArray]) -> None:
        for start, end in (plane.span() for plane in planes):
            if start < out.pointer + out.nbytes and out.pointer < end:
                raise InputError("out overlaps the image that is being read")

    def handed_back(self, result: DeviceArray) -> Any:
        return result.owner if is_tensor(result.owner) else result

    def stand_in(self, empty_stack: DeviceArray) -> DeviceArray:
        return empty_stack.view(shape=empty_stack.shape[1:], strides=empty_stack.strides[1:])
