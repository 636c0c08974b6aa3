"""Where pixels and tensors lie. The host's memory is here, and a backend may bring a device's."""

from __future__ import annotations

import abc
from typing import Any, Sequence

import numpy as np

from ..errors import InputError, first_line

Array = Any
"""A NumPy array, or a device's: whatever has a shape, and is sliced, reshaped and assigned to as NumPy's are."""


def through_window(samples: Array, low: int, high: int) -> Array:
    """int32 samples as levels: `low` is 0 and `high` is 255, rounded half up."""
    return ((samples.clip(low, high) - low) * 255 + (high - low) // 2) // (high - low)


class Memory(abc.ABC):
    """The little that differs between kinds of array. Two memories are equal if their arrays can be used together."""

    @abc.abstractmethod
    def as_bytes(self, image: Any) -> Array:
        """A uint8 array, without a copy."""

    @abc.abstractmethod
    def composite(self, pixels: Array, background: Sequence[int]) -> Array:
        """Three colour channels and alpha over a plain colour, rounded to nearest as Pillow's paste does."""

    @abc.abstractmethod
    def windowed(self, samples: Any, low: int, high: int) -> Array:
        """16-bit samples as bytes, by `through_window`."""

    @abc.abstractmethod
    def output(self, out: Any, shape: tuple[int, ...], dtype: str, like: Array) -> Array:
        """A new array of the kind of `like`, or `out` once it is known to fit."""

    @abc.abstractmethod
    def check_apart(self, out: Array, planes: Sequence[Array]) -> None:
        """Refuses an `out` that would be written over pixels that are still to be read."""

    def handed_back(self, result: Array) -> Any:
        """A new array of `output` as the caller gets it."""
        return result

    def stand_in(self, empty_stack: Array) -> Array:
        """An array like those that the stack would hold."""
        return empty_stack.sum(0, dtype=empty_stack.dtype)


class HostMemory(Memory):
    def as_bytes(self, image: Any) -> np.ndarray:
        if not isinstance(image, np.ndarray) and hasattr(image, "__cuda_array_interface__"):
            raise InputError(
                f"this {type(image).__name__} lies in GPU memory, which is read only by a pipeline's own calls, "
                "after with_backend('cuda'), and only if the call has no host arrays beside it"
            )
        try:
            array = np.asarray(image)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"can't read this {type(image).__name__} as an array: {first_line(error)}") from error
        if array.dtype != np.uint8:
            fix = {
                "f": "a float array may be scaled or normalised already, so pass the original 8-bit pixels",
                "u": "for 16-bit gray give the spec a decode.window, or else reduce the samples to 8 bits first",
            }.get(array.dtype.kind, "convert it with astype('uint8') if its values are 0 to 255")
            raise InputError(f"pixels must be uint8, not {array.dtype}", fix)
        return array

    def composite(self, pixels: np.ndarray, background: Sequence[int]) -> np.ndarray:
        alpha = pixels[..., 3:].astype(np.uint16)
        blended = pixels[..., :3] * alpha + np.array(background, np.uint16) * (255 - alpha)
        return np.asarray((blended + 127) // 255, np.uint8)

    def windowed(self, samples: Any, low: int, high: int) -> np.ndarray:
        return np.asarray(through_window(np.asarray(samples).astype(np.int32), low, high), np.uint8)

    def output(self, out: Any, shape: tuple[int, ...], dtype: str, like: Array) -> np.ndarray:
        if out is None:
            return np.empty(shape, dtype)
        if not isinstance(out, np.ndarray):
            raise InputError(f"out must be a NumPy array, not {type(out).__name__}", "for a CPU tensor pass .numpy()")
        if out.shape != shape or out.dtype != dtype:
            raise InputError(f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}")
        if not (out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
            raise InputError("out must be writable, aligned and C-contiguous")
        return out

    def check_apart(self, out: np.ndarray, planes: Sequence[np.ndarray]) -> None:
        if any(np.may_share_memory(out, plane) for plane in planes):
            raise InputError("out overlaps the image that is being read")

    def __reduce__(self) -> str:
        return "HOST"  # there is one, also after a Frame is pickled or copied


HOST = HostMemory()
