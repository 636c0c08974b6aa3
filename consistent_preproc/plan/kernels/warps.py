"""cv2.warpAffine and cv2.warpPerspective on bytes: where in the source each output pixel lies."""

from __future__ import annotations

from typing import Callable, NamedTuple, Tuple

import numpy as np

from ..._support.dispatch import exhaustive
from ...spec import WARP_KERNELS
from ..arrays import NUMPY
from ..matrices import Matrix, inverted

f32 = np.float32
Size = Tuple[int, int]

_FRACTIONS = 32  # of a pixel, that OpenCV 4 tells apart
_FINE = 1024  # and those in which it adds up an affine warp's positions
_BLOCK_PIXELS, _BLOCK_ROWS = 1024, 16  # its perspective warp starts afresh in each block
_VECTOR_PIXELS = 16  # OpenCV 5 with AVX2 takes so many at once, and the rest of a row in another order
# Positions further out than any image are held there, so that every conversion to an integer is defined.
FAR = 2.0**25


class Samples(NamedTuple):
    """For each output pixel, the source pixel that it picks, or the upper left of the four that it mixes."""

    rows: np.ndarray
    columns: np.ndarray
    down: np.ndarray | None = None  # float32 fractions of a pixel
    across: np.ndarray | None = None
    is_exact: bool = False  # float32 holds every sum, and the result is rounded half up; else mixes are fused


def _held(positions: np.ndarray, unit: int = 1) -> np.ndarray:
    """NaN, from 0 / 0 on a perspective's horizon, is far out too."""
    return np.asarray(np.fmin(np.fmax(positions, -FAR * unit), FAR * unit), positions.dtype)


def _in_fixed_point(inverse: Matrix, size: Size, steps: int) -> list[np.ndarray]:
    """OpenCV 4's x and y, in units of 1 / steps of a pixel."""
    y, x = np.arange(size[0], dtype=np.float64)[:, None], np.arange(size[1], dtype=np.float64)
    if len(inverse) == 2:
        fine = [
            np.rint(_held(a * x * _FINE, _FINE)) + np.rint(_held((b * y + c) * _FINE, _FINE)) for a, b, c in inverse
        ]
        return [_held(np.floor(position * (steps / _FINE) + 0.5), steps) for position in fine]
    within = x % min(_BLOCK_PIXELS // min(_BLOCK_ROWS, size[0]), size[1])
    *numerators, z = ((a * (x - within) + b * y + c) + a * within for a, b, c in inverse)
    factor = np.where(z == 0, 0.0, steps / z)
    return [np.rint(_held(numerator * factor, steps)) for numerator in numerators]


def _in_float32(inverse: Matrix, size: Size) -> list[np.ndarray]:
    """OpenCV 5's x and y."""
    y, x = np.arange(size[0], dtype=f32)[:, None], np.arange(size[1], dtype=f32)
    in_vectors = x < size[1] // _VECTOR_PIXELS * _VECTOR_PIXELS
    positions = [
        np.where(in_vectors, NUMPY.fma(a, x, y * b + c), NUMPY.fma(a, x, y * b) + c)
        for a, b, c in np.array(inverse, f32)
    ]
    return [_held(position / positions[2] if len(inverse) == 3 else position) for position in positions[:2]]


def _picking(x: np.ndarray, y: np.ndarray) -> Samples:
    return Samples(np.rint(y).astype(np.int64), np.rint(x).astype(np.int64))


def _mixing(x: np.ndarray, y: np.ndarray, is_exact: bool) -> Samples:
    top, left = np.floor(y), np.floor(x)
    return Samples(top.astype(np.int64), left.astype(np.int64), (y - top).astype(f32), (x - left).astype(f32), is_exact)


def _linear_5(inverse: Matrix, size: Size) -> Samples:
    x, y = _in_float32(inverse, size)
    return _mixing(x, y, is_exact=False)


def _linear_4(inverse: Matrix, size: Size) -> Samples:
    x, y = _in_fixed_point(inverse, size, _FRACTIONS)
    return _mixing(x / _FRACTIONS, y / _FRACTIONS, is_exact=True)


_SAMPLERS: dict[str, Callable[[Matrix, Size], Samples]] = exhaustive(
    WARP_KERNELS,
    {
        "opencv.linear@4": _linear_4,
        "opencv.linear@5": _linear_5,
        "opencv.nearest@4": lambda inverse, size: _picking(*_in_fixed_point(inverse, size, 1)),
        "opencv.nearest@5": lambda inverse, size: _picking(*_in_float32(inverse, size)),
    },
)


def plan_samples(kernel: str, matrix: Matrix, size: Size) -> Samples:
    with np.errstate(all="ignore"):
        return _SAMPLERS[kernel](inverted(matrix), size)
