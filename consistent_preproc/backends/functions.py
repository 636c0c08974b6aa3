"""Decoding and resizing on their own, for use outside a pipeline."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import numpy as np

from ..errors import InputError, choice
from ..inputs import is_array, to_frame
from ..inputs.arrays import as_bytes, as_size, shape_error
from ..plan import Size, make_plan
from ..spec import KERNELS, Decode, Exact, Output, Resize, Spec
from . import make_backend
from .base import Backend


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
    runner = _resizer(choice("kernel", kernel, KERNELS), as_size(size, "size"), backend)
    result = runner.resize(np.atleast_3d(pixels), make_plan(runner.spec, pixels.shape[:2]))
    return result[..., 0] if pixels.ndim == 2 else result


@functools.lru_cache(maxsize=32)
def _resizer(kernel: str, size: Size, backend: str | None) -> Backend:
    spec = Spec(steps=[Resize(kernel=kernel, to=Exact(size=size))], output=Output(layout="hwc", dtype="uint8"))
    return make_backend(backend, spec, {})
