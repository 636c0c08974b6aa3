"""Moving boxes, points and masks between a source image and the model's input."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from typing_extensions import assert_never

from ..errors import InputError, first_line
from .kernels.pillow import nearest
from .kernels.taps import Axis
from .planner import Plan
from .stages import Arrange, Border, Cut, Gray, Lookup, Resample, Size


class _Move(NamedTuple):
    """One axis through one stage: `length` pixels are scaled to `scaled`, of which `window` is shown."""

    length: int
    scaled: int
    window: range


class Geometry:
    """Where one source size's pixels end up. Coordinates are pixel edges: the first pixel spans 0 to 1.

    model = source * scale + offset, both as (x, y). The scale is that of the real resize, after its rounding.
    """

    def __init__(self, plan: Plan) -> None:
        self.source_size: Size = plan.source_size
        self.model_size: Size = plan.size
        self._rows, self._columns = _moves(plan, 0), _moves(plan, 1)
        scale, offset, first, last = zip(_affine(self._columns), _affine(self._rows))
        self.scale: tuple[float, float] = scale
        self.offset: tuple[float, float] = offset
        self.image_box: tuple[float, float, float, float] = (*first, *last)
        """The part of the model's input that shows the image and not padding, as xyxy."""

    def points_to_model(self, points: Any, *, clip: bool = False) -> np.ndarray:
        """Points of shape (..., 2), as (x, y)."""
        moved = as_coordinates(points, 2, "points") * self.scale + self.offset
        return np.asarray(np.clip(moved, self.image_box[:2], self.image_box[2:]) if clip else moved)

    def points_to_source(self, points: Any, *, clip: bool = False) -> np.ndarray:
        moved = (as_coordinates(points, 2, "points") - self.offset) / self.scale
        return np.asarray(np.clip(moved, 0, self.source_size[::-1]) if clip else moved)

    def boxes_to_model(self, boxes: Any, *, clip: bool = True) -> np.ndarray:
        """Boxes of shape (..., 4), as xyxy. None is dropped: one that is cropped away has no area."""
        edges = as_coordinates(boxes, 4, "boxes")
        return self.points_to_model(edges.reshape(-1, 2), clip=clip).reshape(edges.shape)

    def boxes_to_source(self, boxes: Any, *, clip: bool = True) -> np.ndarray:
        """A box that reaches into the padding is clipped to the image, unless `clip` is off."""
        edges = as_coordinates(boxes, 4, "boxes")
        return self.points_to_source(edges.reshape(-1, 2), clip=clip).reshape(edges.shape)

    def mask_to_model(self, mask: Any, *, fill: float = 0) -> np.ndarray:
        """A mask of shape (..., H, W) and any dtype, by Pillow's nearest rule. Padding gets `fill`."""
        return _pick(mask, self.source_size, _forward(self._rows), _forward(self._columns), fill)

    def mask_to_source(self, mask: Any, *, fill: float = 0) -> np.ndarray:
        """The way back. What the model did not see gets `fill`."""
        return _pick(mask, self.model_size, _backward(self._rows), _backward(self._columns), fill)

    def __repr__(self) -> str:
        return f"Geometry({self.source_size} -> {self.model_size}, scale={self.scale}, offset={self.offset})"


def as_coordinates(values: Any, width: int, what: str) -> np.ndarray:
    """float64 of shape (..., width), from lists, arrays or tensors on any device."""
    array = _as_array(values, what, np.float64)
    if array.shape == (0,):
        return array.reshape(0, width)
    if array.shape[-1:] != (width,):
        raise InputError(f"{what} must have shape (..., {width}), not {array.shape}; slice off scores and classes")
    return array


def _as_array(values: Any, what: str, dtype: Any = None) -> np.ndarray:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {first_line(error)}") from error


def _moves(plan: Plan, axis: int) -> list[_Move]:
    length = plan.source_size[axis]
    moves = [_Move(length, length, range(length))]
    for stage in plan.stages:
        length = len(moves[-1].window)
        if isinstance(stage, Resample):
            moves.append(_Move(*(stage.rows, stage.columns)[axis]))
        elif isinstance(stage, Cut):
            moves.append(_Move(length, length, (stage.rows, stage.columns)[axis]))
        elif isinstance(stage, Border):
            before, after = ((stage.top, stage.bottom), (stage.left, stage.right))[axis]
            moves.append(_Move(length, length, range(-before, length + after)))
        elif not isinstance(stage, (Gray, Lookup, Arrange)):  # these move no pixel
            assert_never(stage)
    return moves


def _affine(moves: list[_Move]) -> tuple[float, float, float, float]:
    """Scale, offset, and the two edges of what remains of the image."""
    scale, offset, edges = 1.0, 0.0, [0.0, float(moves[0].length)]
    for length, scaled, window in moves:
        scale, offset = scale * scaled / length, offset * scaled / length - window.start
        edges = [min(max(edge * scaled / length - window.start, 0.0), float(len(window))) for edge in edges]
    return scale, offset, edges[0], edges[1]


def _nearest(length: int, target: int) -> np.ndarray:
    return nearest(Axis(length, target, range(target))).index[:, 0]


def _shifted(index: np.ndarray, start: int, count: int) -> np.ndarray:
    position = np.arange(start, start + count)
    return np.where((position >= 0) & (position < len(index)), index.take(position, mode="clip"), -1)


def _forward(moves: list[_Move]) -> np.ndarray:
    """For each model pixel its source pixel, or -1."""
    index = np.arange(moves[0].length)
    for length, scaled, window in moves:
        index = _shifted(index[_nearest(length, scaled)], window.start, len(window))
    return index


def _backward(moves: list[_Move]) -> np.ndarray:
    """For each source pixel its model pixel, or -1."""
    index = np.arange(len(moves[-1].window))
    for length, scaled, window in reversed(moves):
        index = _shifted(index, -window.start, scaled)[_nearest(scaled, length)]
    return index


def _pick(mask: Any, size: Size, rows: np.ndarray, columns: np.ndarray, fill: float) -> np.ndarray:
    array = _as_array(mask, "the mask")
    if array.shape[-2:] != size:
        raise InputError(f"the mask must have shape (..., {size[0]}, {size[1]}), not {array.shape}")
    if array.dtype.kind in "iub" and np.array(fill).astype(array.dtype) != fill:
        raise InputError(f"fill={fill} does not fit the mask's dtype, {array.dtype}")
    picked = array.take(rows, axis=-2).take(columns, axis=-1)
    picked[..., rows < 0, :] = fill
    picked[..., columns < 0] = fill
    return picked
