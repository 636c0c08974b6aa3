"""Masks on their way between a source image and the model's input. Each pixel is picked, so labels are never mixed."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .kernels import plan_filter
from .kernels.taps import Axis
from .matrices import as_array
from .stages import Size


class AxisMove(NamedTuple):
    """One axis through one stage: `length` pixels are scaled to `scaled`, of which `window` is shown."""

    length: int
    scaled: int
    window: range


def projected(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(moved[..., :2] / moved[..., 2:])


def _nearest(length: int, target: int, kernel: str) -> np.ndarray:
    axis = Axis(length, target, range(target))
    return plan_filter(kernel, axis, Axis(1, 1, range(1))).vertical.index[:, 0]


def _shifted(index: np.ndarray, start: int, count: int) -> np.ndarray:
    position = np.arange(start, start + count)
    return np.where((position >= 0) & (position < len(index)), index.take(position, mode="clip"), -1)


def forward(moves: list[AxisMove], kernel: str) -> np.ndarray:
    """For each model pixel its source pixel, or -1."""
    index = np.arange(moves[0].length)
    for length, scaled, window in moves:
        index = _shifted(index[_nearest(length, scaled, kernel)], window.start, len(window))
    return index


def backward(moves: list[AxisMove], kernel: str) -> np.ndarray:
    """For each source pixel its model pixel, or -1."""
    index = np.arange(len(moves[-1].window))
    for length, scaled, window in reversed(moves):
        index = _shifted(index, -window.start, scaled)[_nearest(scaled, length, kernel)]
    return index


def as_mask(mask: Any, fill: float) -> np.ndarray:
    array = as_array(mask, "the mask")
    if array.dtype.kind in "iub" and np.array(fill).astype(array.dtype) != fill:
        raise InputError(f"fill={fill} does not fit the mask's dtype, {array.dtype}")
    return array


def stride_of(shape: tuple[int, ...], size: Size) -> int:
    """Layers round a side that is no multiple of the stride up or down. Of strides that fit, powers of two go first."""
    strides = range(1, max(size) + 1) if len(shape) > 1 and 0 not in shape[-2:] else range(0)
    for stride in sorted(strides, key=lambda stride: stride & (stride - 1) != 0):
        if all(length in (side // stride, -(-side // stride)) for length, side in zip(shape[-2:], size)):
            return stride
    raise InputError(f"the mask must have shape (..., {size[0]}, {size[1]}), or that divided by a stride, not {shape}")


def warped(mask: np.ndarray, to_mask: np.ndarray, size: Size, fill: float) -> np.ndarray:
    """Each pixel of the result takes the mask's that is nearest to where the matrix puts it."""
    with np.errstate(all="ignore"):  # on a perspective's horizon
        places = np.floor(projected(to_mask, np.indices(size)[::-1].transpose(1, 2, 0)) + 0.5)
        is_inside = ((places >= 0) & (places < mask.shape[:-3:-1])).all(axis=2)
    columns, rows = np.where(is_inside[..., None], places, 0).astype(np.intp).transpose(2, 0, 1)
    picked = mask[..., rows, columns]
    picked[..., ~is_inside] = fill
    return picked


def pick(array: np.ndarray, rows: np.ndarray, columns: np.ndarray, fill: float) -> np.ndarray:
    picked = array.take(rows, axis=-2).take(columns, axis=-1)
    picked[..., rows < 0, :] = fill
    picked[..., columns < 0] = fill
    return picked
