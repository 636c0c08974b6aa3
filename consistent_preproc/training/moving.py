"""Boxes, masks and keypoints, moved as one sample's crop, resize and flip moved its pixels."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

from ..errors import InputError
from ..plan import Size
from ..plan.geometry import Geometry, as_coordinates
from ..plan.matrices import as_array

_TV_TYPES = {"boxes": "BoundingBoxes", "mask": "Mask", "keypoints": "KeyPoints"}
# A box in each of torchvision's upright formats, times its matrix, is xyxy.
_TO_XYXY: dict[str, np.ndarray] = {
    "XYXY": np.eye(4),
    "XYWH": np.kron([[1, 1], [0, 1]], np.eye(2)),
    "CXCYWH": np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)),
}


def tv_kind(value: Any) -> str | None:
    """Which of boxes, mask and keypoints a torchvision tv_tensor is. It never imports torchvision."""
    module = sys.modules.get("torchvision.tv_tensors")
    return next((kind for kind, name in _TV_TYPES.items() if isinstance(value, getattr(module, name, ()))), None)


class Move(NamedTuple):
    """`crop` is xyxy in an image of `source_size`, and `geometry` leads from that crop to the tensor."""

    source_size: Size
    crop: tuple[int, int, int, int]
    geometry: Geometry
    flipped: bool

    def boxes(self, boxes: Any) -> torch.Tensor:
        format = boxes.format.name if tv_kind(boxes) == "boxes" else "XYXY"
        if format not in _TO_XYXY:
            raise InputError(
                f"boxes in the format {format} are rotated, and a crop that is stretched leaves them no rectangles",
                "give their corners as keypoints",
            )
        edges = as_coordinates(boxes, 4, "boxes") @ _TO_XYXY[format]
        self._check_pixels(boxes, edges, "boxes")
        if (edges[..., 2:] < edges[..., :2]).any():
            raise InputError(
                f"a box ends before it starts, so the boxes are not {format}",
                f"name their format, as in "
                f'tv_tensors.BoundingBoxes(boxes, format="XYWH", canvas_size={self.source_size})',
            )
        clip = getattr(boxes, "clamping_mode", "soft") is not None
        moved = self.geometry.boxes_to_model(edges - self.crop[:2] * 2, clip=clip)
        if self.flipped:
            moved[..., [0, 2]] = self.geometry.model_size[1] - moved[..., [2, 0]]
        return self._like(boxes, moved @ np.linalg.inv(_TO_XYXY[format]))

    def keypoints(self, keypoints: Any, flip_pairs: Sequence[tuple[int, int]]) -> torch.Tensor:
        points = as_array(keypoints, "keypoints", np.float64).copy()
        if not points.size:
            return self._like(keypoints, points)
        if points.ndim < 2 or points.shape[-1] not in (2, 3) or not np.isin(points[..., 2:], (0, 1, 2)).all():
            raise InputError(
                f"keypoints must be (..., K, 2), or (..., K, 3) with a visibility of 0, 1 or 2; these have shape "
                f"{points.shape}. For COCO's flat lists, use np.reshape(keypoints, (-1, 17, 3))"
            )
        order = np.arange(points.shape[-2])
        for one, other in flip_pairs:
            if max(one, other) >= len(order):
                raise InputError(f"flip_pairs has ({one}, {other}), and an object has {len(order)} keypoints, from 0")
            order[[one, other]] = other, one
        self._check_pixels(keypoints, points[..., :2], "keypoints")

        is_absent = (points == 0).all(axis=-1) & (points.shape[-1] == 3)  # as COCO writes a point that has no label
        height, width = self.geometry.model_size
        moved = self.geometry.points_to_model(points[..., :2] - self.crop[:2])
        if self.flipped:
            moved[..., 0] = width - moved[..., 0]
        points[..., :2] = moved
        points[((moved < 0) | (moved > (width, height))).any(axis=-1), 2:] = 0
        points[is_absent] = 0
        return self._like(keypoints, points[..., order, :] if self.flipped else points)

    def mask(self, mask: Any) -> torch.Tensor:
        labels, (height, width), (left, top, right, bottom) = np.asarray(mask), self.source_size, self.crop
        if labels.shape[-2:] != self.source_size:
            raise InputError(f"the mask must have shape (..., {height}, {width}), not {labels.shape}")
        labels = self.geometry.mask_to_model(labels[..., top:bottom, left:right])
        moved = torch.from_numpy(labels[..., ::-1].copy() if self.flipped else labels)
        return moved.as_subclass(type(mask)) if tv_kind(mask) else moved

    def _check_pixels(self, given: Any, coordinates: np.ndarray, what: str) -> None:
        canvas = tuple(getattr(given, "canvas_size", self.source_size))
        if canvas != self.source_size:
            raise InputError(
                f"the {what} are for a canvas of {canvas}, and the image is {self.source_size} as the pipeline "
                "decodes it",
                "check the order (height, width), and whether the spec turns it by its EXIF tag",
            )
        if np.abs(coordinates).max(initial=0) <= 1 and (coordinates % 1).any():
            raise InputError(f"the {what} are all within 0 to 1, as shares of the image are", "give them in pixels")

    def _like(self, given: Any, moved: np.ndarray) -> torch.Tensor:
        """A tv_tensor keeps its type and format."""
        tensor = torch.from_numpy(moved).float()
        if tv_kind(given):
            tensor = sys.modules["torchvision.tv_tensors"].wrap(
                tensor, like=given, canvas_size=self.geometry.model_size
            )
        return tensor
