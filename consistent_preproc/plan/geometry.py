"""Moving boxes, points and masks between a source image and the model's input."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np
from typing_extensions import assert_never

from ..errors import InputError, choice
from ..spec.kernels import NEAREST_KERNELS
from . import masks
from .masks import AxisMove, projected
from .matrices import as_array
from .planner import Plan
from .stages import CropStage, Gray, Lookup, NormalizeStage, PadStage, Resample, Size, TransposeStage, WarpStage


class Geometry:
    """Where one source size's pixels end up. Coordinates are pixel edges: the first pixel spans 0 to 1.

    model = source * scale + offset, both as (x, y). The scale is that of the real resize, after its rounding.
    `matrix` is the same as 3 x 3, and the only one of them that says it all after a warp that turns. Through a warp,
    points go by the warp's own matrix, as keypoints do in OpenCV and mmpose.
    """

    def __init__(self, plan: Plan, frame_size: Size | None = None, origin: Size = (0, 0)) -> None:
        """The plan may be that of a crop, which starts at `origin` in a frame."""
        self.source_size: Size = frame_size or plan.source_size
        self.model_size: Size = plan.size
        self._warp = plan.stages[0] if isinstance(plan.stages[0], WarpStage) else None
        crop = [
            AxisMove(length, length, range(start, start + shown))
            for length, start, shown in zip(self.source_size, origin, plan.source_size)
        ]
        self._rows, self._columns = ([*([] if self._warp else [crop[axis]]), *_moves(plan, axis)] for axis in (0, 1))
        scale, offset, first, last = zip(_affine(self._columns), _affine(self._rows))
        self.matrix: np.ndarray = _scaling(scale, offset)
        if self._warp:
            self._into_warp = _as_3x3(self._warp.matrix) @ _as_3x3([[1, 0, -origin[1]], [0, 1, -origin[0]]])
            self.matrix = self.matrix @ self._into_warp
        (x_scale, _, x_offset), (_, y_scale, y_offset), _ = self.matrix.tolist()
        self.scale: tuple[float, float] = x_scale, y_scale
        self.offset: tuple[float, float] = x_offset, y_offset
        self.image_box: tuple[float, float, float, float] = (*first, *last)
        """The part of the model's input that shows the image, or all of a warp's result, and not padding, as xyxy."""

    @property
    def is_warped(self) -> bool:
        """Whether the spec has a warp, which `scale` and `offset` don't describe."""
        return self._warp is not None

    def image_mask(self) -> np.ndarray:
        """True where the model's input shows the image, and False in its padding, as DETR's pixel_mask."""
        left, top, right, bottom = (int(edge + 0.5) for edge in self.image_box)
        mask = np.zeros(self.model_size, bool)
        mask[top:bottom, left:right] = True
        return mask

    def points_to_model(self, points: Any, *, clip: bool = False) -> np.ndarray:
        """Points of shape (..., 2), as (x, y)."""
        given = as_coordinates(points, 2, "points")
        moved = projected(self.matrix, given) if self._warp else given * self.scale + self.offset
        return np.asarray(np.clip(moved, self.image_box[:2], self.image_box[2:]) if clip else moved)

    def points_to_source(self, points: Any, *, clip: bool = False) -> np.ndarray:
        """The way back."""
        given = as_coordinates(points, 2, "points")
        moved = projected(np.linalg.inv(self.matrix), given) if self._warp else (given - self.offset) / self.scale
        return np.asarray(np.clip(moved, *self._shown_part()) if clip else moved)

    def _shown_part(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the source, or of the crop in it, as (x, y)."""
        far_corner = np.array(self.source_size[::-1])
        if self._warp:
            return np.zeros(2), far_corner
        columns, rows = self._columns[0].window, self._rows[0].window
        return np.clip([columns.start, rows.start], 0, far_corner), np.clip([columns.stop, rows.stop], 0, far_corner)

    def boxes_to_model(self, boxes: Any, *, clip: bool = True) -> np.ndarray:
        """Boxes of shape (..., 4), as xyxy. None is dropped: one that is cropped away has no area."""
        return self._boxes(self.points_to_model, boxes, clip)

    def boxes_to_source(self, boxes: Any, *, clip: bool = True) -> np.ndarray:
        """A box that reaches into the padding is clipped to the image, or to the crop, unless `clip` is off."""
        return self._boxes(self.points_to_source, boxes, clip)

    def _boxes(self, move: Callable[..., np.ndarray], boxes: Any, clip: bool) -> np.ndarray:
        """A warp may turn a box, which then gives the box around its four corners."""
        edges = as_coordinates(boxes, 4, "boxes")
        if not self._warp:
            return move(edges.reshape(-1, 2), clip=clip).reshape(edges.shape)
        corners = move(edges[..., [[0, 1], [2, 1], [0, 3], [2, 3]]], clip=clip)
        return np.concatenate([corners.min(axis=-2), corners.max(axis=-2)], axis=-1)

    def mask_to_model(self, mask: Any, *, fill: float = 0, kernel: str = "pillow.nearest") -> np.ndarray:
        """A mask of shape (..., H, W) and any dtype, by a nearest kernel. Padding gets `fill`."""
        array, kernel = masks.as_mask(mask, fill), choice("nearest kernel", kernel, NEAREST_KERNELS)
        if array.shape[-2:] != self.source_size:
            raise InputError(
                f"the mask must have shape (..., {self.source_size[0]}, {self.source_size[1]}), not {array.shape}"
            )
        if self._warp:
            array = masks.warped(array, np.linalg.inv(self._into_warp), self._warp.gives.size, fill)
        return masks.pick(array, masks.forward(self._rows, kernel), masks.forward(self._columns, kernel), fill)

    def mask_to_source(self, mask: Any, *, fill: float = 0, kernel: str = "pillow.nearest") -> np.ndarray:
        """The way back. What the model did not see gets `fill`.

        The mask may be smaller than the model's input by a whole stride, which is found from its shape.
        """
        array, kernel = masks.as_mask(mask, fill), choice("nearest kernel", kernel, NEAREST_KERNELS)
        stride = masks.stride_of(array.shape, self.model_size)
        rows, columns = (
            np.minimum(masks.backward(moves, kernel) // stride, length - 1)
            for moves, length in zip((self._rows, self._columns), array.shape[-2:])
        )
        array = masks.pick(array, rows, columns, fill)
        return masks.warped(array, self._into_warp, self.source_size, fill) if self._warp else array

    def __repr__(self) -> str:
        return f"Geometry({self.source_size} -> {self.model_size}, scale={self.scale}, offset={self.offset})"


def _scaling(scale: Sequence[float], offset: Sequence[float]) -> np.ndarray:
    return _as_3x3([[scale[0], 0, offset[0]], [0, scale[1], offset[1]]])


def _as_3x3(matrix: Any) -> np.ndarray:
    return np.array([*matrix, (0, 0, 1)][:3], np.float64)


def as_coordinates(values: Any, width: int, what: str) -> np.ndarray:
    """float64 of shape (..., width), from lists, arrays or tensors on any device."""
    array = as_array(values, what, np.float64)
    if array.shape == (0,):
        return array.reshape(0, width)
    if array.shape[-1:] != (width,):
        raise InputError(f"{what} must have shape (..., {width}), not {array.shape}", "slice off scores and classes")
    return array


def _moves(plan: Plan, axis: int) -> list[AxisMove]:
    """Those after the warp, if there is one."""
    length = (plan.stages[0].gives.size if isinstance(plan.stages[0], WarpStage) else plan.source_size)[axis]
    moves = [AxisMove(length, length, range(length))]
    for stage in plan.stages:
        length = len(moves[-1].window)
        if isinstance(stage, Resample):
            moves.append(AxisMove(*(stage.rows, stage.columns)[axis]))
        elif isinstance(stage, CropStage):
            moves.append(AxisMove(length, length, (stage.rows, stage.columns)[axis]))
        elif isinstance(stage, PadStage):
            before, after = ((stage.top, stage.bottom), (stage.left, stage.right))[axis]
            moves.append(AxisMove(length, length, range(-before, length + after)))
        elif not isinstance(stage, (WarpStage, Gray, Lookup, NormalizeStage, TransposeStage)):
            assert_never(stage)
    return moves


def _affine(moves: list[AxisMove]) -> tuple[float, float, float, float]:
    """Scale, offset, and the two edges of what remains of the image."""
    scale, offset, edges = 1.0, 0.0, [0.0, float(moves[0].length)]
    for length, scaled, window in moves:
        scale, offset = scale * scaled / length, offset * scaled / length - window.start
        edges = [min(max(edge * scaled / length - window.start, 0.0), float(len(window))) for edge in edges]
    return scale, offset, edges[0], edges[1]
