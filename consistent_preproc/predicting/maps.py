"""Enlarging a model's maps to the frame. Scores are interpolated first, and only then become classes or masks.

Every way is linear along each axis, so it is one matrix for the rows and one for the columns:

- bilinear and bicubic take one step, as transformers does.
- via_input goes to the size of the model's input, cuts the padding off, and goes on to the frame. So does
  via_input_by_corners, with the corner pixels aligned. These are Ultralytics' ways with class and depth maps.
- via_whole_pixels is its way with masks. The first step only doubles the map until its padding is whole pixels.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from ..outputs.tasks.heads import Enlargement
from ..plan import Size
from ..plan.geometry import Geometry

_BAND_VALUES = 2**19  # which stay in the cache
_CUBIC_SHARPNESS = -0.75  # torch's


class _Axis(NamedTuple):
    """input = frame * scale + offset, and the input shows the image from `start` to `end`."""

    frame: int
    input: int
    map: int
    scale: float
    offset: float
    start: float
    end: float


class Enlarger:
    """For maps of one size. Behind a warp, it enlarges to the model's input, and the nearest pixel does the rest."""

    def __init__(self, geometry: Geometry, map_size: Size, way: Enlargement) -> None:
        self._geometry = geometry
        self._size = geometry.model_size if geometry.is_warped else geometry.source_size
        scale, offset = ((1, 1), (0, 0)) if geometry.is_warped else (geometry.scale, geometry.offset)
        left, top, right, bottom = geometry.image_box
        down = _Axis(self._size[0], geometry.model_size[0], map_size[0], scale[1], offset[1], top, bottom)
        across = _Axis(self._size[1], geometry.model_size[1], map_size[1], scale[0], offset[0], left, right)
        factor = _doublings(down, across) if way == "via_whole_pixels" else None
        (self._rows, self._down), (self._columns, self._across) = (
            _matrix(each, way, factor) for each in (down, across)
        )

    def values(self, values: np.ndarray) -> np.ndarray:
        """From h x w to H x W."""
        large = np.full(self._size, np.nan, np.float32)
        large[self._seen] = self._down @ values.astype(np.float32) @ self._across.T
        return self._in_frame(large, np.nan)

    def best_classes(self, scores: np.ndarray) -> np.ndarray:
        """From classes x h x w to H x W, a band of rows at a time."""
        large = np.full(self._size, -1, np.int32)
        wide = self._across @ scores.astype(np.float32).transpose(1, 2, 0)  # h x W x classes
        band = max(_BAND_VALUES // max(wide[0].size, 1), 1)
        for top in range(0, len(self._rows), band):
            weights, read = _used_part(self._down[top : top + band])
            large[self._seen][top : top + band] = np.tensordot(weights, wide[read], 1).argmax(axis=2)
        return self._in_frame(large, -1)

    def masks(self, scores: np.ndarray, threshold: float, boxes: np.ndarray | None = None) -> np.ndarray:
        """From N x h x w to N x H x W. Each mask ends at its box, if it has one."""
        large = np.zeros((len(scores), *self._size), bool)
        if boxes is None:
            boxes = np.tile([0, 0, *self._size[::-1]], (len(scores), 1))
        elif self._geometry.is_warped:
            boxes = self._geometry.boxes_to_model(boxes)
        edges = np.maximum(np.ceil(boxes) - np.tile([self._columns.start, self._rows.start], 2), 0).astype(int)
        for mask, small, (left, top, right, bottom) in zip(large, scores, edges.tolist()):
            (down, rows), (across, columns) = _used_part(self._down[top:bottom]), _used_part(self._across[left:right])
            mask[self._seen][top:bottom, left:right] = down @ small[rows, columns] @ across.T > threshold
        return self._in_frame(large, False)

    @property
    def _seen(self) -> tuple[slice, slice]:
        return slice(self._rows.start, self._rows.stop), slice(self._columns.start, self._columns.stop)

    def _in_frame(self, large: np.ndarray, fill: float) -> np.ndarray:
        return self._geometry.mask_to_source(large, fill=fill) if self._geometry.is_warped else large


def _used_part(matrix: np.ndarray) -> tuple[np.ndarray, slice]:
    """Some neighbouring rows of a matrix read only a few of the map's pixels."""
    used = np.flatnonzero(matrix[:1].any(axis=0) | matrix[-1:].any(axis=0))
    read = slice(max(used[0] - 1, 0), used[-1] + 2) if len(used) else slice(0)
    return matrix[:, read], read


def _doublings(*axes: _Axis) -> int:
    factor = 1
    while factor * axes[0].map < axes[0].input and any(
        round(edge) * axis.map * factor % axis.input for axis in axes for edge in (axis.start, axis.end)
    ):
        factor *= 2
    return factor


@functools.lru_cache(maxsize=16)
def _matrix(axis: _Axis, way: Enlargement, factor: int | None) -> tuple[range, np.ndarray]:
    """The frame's pixels that the model saw, and for each the weights of the map's pixels."""
    centers = (np.arange(axis.frame) + 0.5) * axis.scale + axis.offset
    seen = range(*np.searchsorted(centers, [axis.start, axis.end]).tolist())
    shares = centers[seen.start : seen.stop] / axis.input
    if way == "bilinear" or way == "bicubic":
        return seen, _weights(shares * axis.map - 0.5, axis.map, is_cubic=way == "bicubic")
    between = factor * axis.map if factor else axis.input
    start, end = (round(edge * between / axis.input) for edge in (axis.start, axis.end))
    end = max(end, start + 1)
    if way == "via_input_by_corners":
        first, second = np.linspace(0, axis.map - 1, between), np.linspace(0, end - start - 1, len(seen))
    else:
        first, second = (np.arange(between) + 0.5) * axis.map / between - 0.5, shares * between - 0.5 - start
    return seen, _weights(second, end - start) @ _weights(first, axis.map)[start:end]


def _weights(positions: np.ndarray, length: int, is_cubic: bool = False) -> np.ndarray:
    """A tap beyond an edge reads the edge."""
    taps = np.floor(positions)[:, None] + (np.arange(-1, 3) if is_cubic else np.arange(2))
    gaps = np.abs(taps - positions[:, None])
    weights = 1 - gaps
    if is_cubic:
        a = _CUBIC_SHARPNESS
        weights = np.where(gaps <= 1, ((a + 2) * gaps - a - 3) * gaps**2 + 1, (((gaps - 5) * gaps + 8) * gaps - 4) * a)
    matrix = np.zeros((len(positions), length), np.float32)
    np.add.at(matrix, (np.arange(len(positions))[:, None], np.clip(taps, 0, length - 1).astype(int)), weights)
    return matrix
