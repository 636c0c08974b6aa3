"""Decoding, resizing and warping on their own, for use outside a pipeline."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import numpy as np

from ..errors import InputError, choice
from ..inputs import Frame, is_array, to_frame
from ..inputs.arrays import as_bytes, shape_error
from ..plan import Size
from ..plan.extent import as_size
from ..plan.matrices import Matrix, as_matrix
from ..spec import KERNELS, WARP_KERNELS, Decode, Exact, GivenMatrix, Output, Resize, Spec, Warp
from . import make_backend
from .runner import Runner


def decode(
    image: Any,
    *,
    exif: str = "ignore",
    alpha: str = "drop",
    background: int | Sequence[int] = 255,
    sixteen_bit: str = "high_byte",
    window: tuple[int, int] | None = None,
) -> np.ndarray:
    """A path, a file, its bytes or a PIL image as uint8 H x W x 3 RGB. The options are a spec's `decode` section."""
    if is_array(image):
        raise InputError("decode takes a path, bytes or a PIL image; an array is decoded already")
    policy = Decode(exif=exif, alpha=alpha, background=background, sixteen_bit=sixteen_bit, window=window)
    return np.array(to_frame(image, policy).rgb(), order="C")


def resize(array: Any, size: Size, *, kernel: str, backend: str | None = None) -> np.ndarray:
    """A uint8 H x W or H x W x C array at (height, width). Its 1, 3 or 4 channels are resized independently."""
    pixels = _as_channels(array)
    spec = _resizing(choice("kernel", kernel, KERNELS), as_size(size, "size"))
    return _by_groups(pixels, Runner(spec, make_backend(backend, {})))


def warp(
    array: Any,
    matrix: Any,
    size: Size,
    *,
    kernel: str,
    fill: int | Sequence[int] = 0,
    border: str | None = None,
    backend: str | None = None,
) -> np.ndarray:
    """cv2.warpAffine for a 2 x 3 matrix and cv2.warpPerspective for a 3 x 3 one, to (height, width).

    What lies outside the array is `fill`, one level or one for each of three channels.
    `border="replicate"` repeats the edges instead.
    """
    pixels, levels = _as_channels(array), tuple(np.ravel(fill).tolist())
    if len(levels) > 1 and pixels.shape[2:] != (3,):
        raise InputError(f"fill must be one level for an array of shape {pixels.shape}, not {list(levels)}")
    spec = _warping(choice("kernel", kernel, WARP_KERNELS), as_size(size, "size"), levels, border)
    return _by_groups(pixels, Runner(spec, make_backend(backend, {})), as_matrix(matrix, "the matrix"))


def _as_channels(array: Any) -> np.ndarray:
    pixels: np.ndarray = as_bytes(array)
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4)):
        raise shape_error(pixels, "H x W, or H x W x C with 1, 3 or 4 channels")
    return pixels


def _by_groups(pixels: np.ndarray, runner: Runner, matrix: Matrix | None = None) -> np.ndarray:
    """A plan works on three channels, so a fourth goes by itself, as gray does."""
    channels = np.atleast_3d(pixels)
    groups = [channels[..., :3], channels[..., 3:]] if channels.shape[2] == 4 else [channels]
    results = [runner.run(Frame.of_pixels(group)._replace(matrix=matrix))[..., : group.shape[2]] for group in groups]
    result = np.concatenate(results, axis=2) if len(results) > 1 else np.ascontiguousarray(results[0])
    return result[..., 0] if pixels.ndim == 2 else result


@functools.lru_cache(maxsize=32)
def _resizing(kernel: str, size: Size) -> Spec:
    return Spec(steps=[Resize(kernel=kernel, to=Exact(size=size))], output=Output(layout="hwc", dtype="uint8"))


@functools.lru_cache(maxsize=32)
def _warping(kernel: str, size: Size, fill: tuple[int, ...], border: str | None) -> Spec:
    step = Warp(kernel=kernel, size=size, by=GivenMatrix(), fill=fill, border=border)
    return Spec(steps=[step], output=Output(layout="hwc", dtype="uint8"))
