"""Decoding and resizing on their own, for use outside a pipeline."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import numpy as np

from ..errors import InputError, choice
from ..inputs import Frame, is_array, to_frame
from ..inputs.arrays import as_bytes, as_size, shape_error
from ..plan import Size
from ..spec import KERNELS, Decode, Exact, Output, Resize, Spec
from . import make_backend
from .runner import Runner


def decode(
    image: Any,
    *,
    exif: str = "ignore",
    alpha: str = "drop",
    background: int | Sequence[int] = 255,
    sixteen_bit: str = "high_byte",
) -> np.ndarray:
    """A path, a file, its bytes or a PIL image as uint8 H x W x 3 RGB. The options are a spec's `decode` section."""
    if is_array(image):
        raise InputError("decode takes a path, bytes or a PIL image; an array is decoded already")
    policy = Decode(exif=exif, alpha=alpha, background=background, sixteen_bit=sixteen_bit)
    return np.array(to_frame(image, policy).rgb(), order="C")


def resize(array: Any, size: Size, *, kernel: str, backend: str | None = None) -> np.ndarray:
    """A uint8 H x W or H x W x C array at (height, width). Its 1, 3 or 4 channels are resized independently."""
    pixels = as_bytes(array)
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4)):
        raise shape_error(pixels, "H x W, or H x W x C with 1, 3 or 4 channels")
    runner = Runner(_resizing(choice("kernel", kernel, KERNELS), as_size(size, "size")), make_backend(backend, {}))
    channels = np.atleast_3d(pixels)
    # A plan works on three channels, so a fourth goes by itself, as gray does.
    groups = [channels[..., :3], channels[..., 3:]] if channels.shape[2] == 4 else [channels]
    results = [runner.run(Frame.of_pixels(group))[..., : group.shape[2]] for group in groups]
    result = np.concatenate(results, axis=2) if len(results) > 1 else np.ascontiguousarray(results[0])
    return result[..., 0] if pixels.ndim == 2 else result


@functools.lru_cache(maxsize=32)
def _resizing(kernel: str, size: Size) -> Spec:
    return Spec(steps=[Resize(kernel=kernel, to=Exact(size=size))], output=Output(layout="hwc", dtype="uint8"))
