"""Boxes, masks and keypoints, moved as one sample's crop, resize, padding and flip moved its pixels."""

from __future__ import annotations

import sys
from typing import Any, Literal, Mapping, NamedTuple, Sequence

import numpy as np
import torch

from .._support.plurals import counted
from ..errors import InputError
from ..outputs.boxes import areas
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


def _format_of(boxes: Any) -> str:
    return str(boxes.format.name) if tv_kind(boxes) == "boxes" else "XYXY"


def box_areas(boxes: Any, within: Sequence[float] | None = None) -> np.ndarray:
    edges = as_coordinates(boxes, 4, "boxes") @ _TO_XYXY[_format_of(boxes)]
    return areas(edges if within is None else np.clip(edges, [*within[:2]] * 2, [*within[2:]] * 2))


def rows_of(values: Any, kept: np.ndarray) -> Any:
    """Those of some objects, in the same type."""
    if isinstance(values, (list, tuple)):
        return [values[row] for row in kept]
    if tv_kind(values):
        return sys.modules["torchvision.tv_tensors"].wrap(values[torch.from_numpy(kept)], like=values)
    return values[kept]


class Move(NamedTuple):
    """`crop` is xyxy in an image of `source_size`, and `geometry` leads from that crop to the tensor."""

    source_size: Size
    crop: tuple[int, int, int, int]
    geometry: Geometry
    flip: Literal["none", "crop", "tensor"] = "none"  # a letterbox is padded after its flip

    def all(self, targets: Mapping[str, Any], flip_pairs: Sequence[tuple[int, int]] = ()) -> dict[str, Any]:
        """Each of boxes, mask, keypoints and area that is there."""
        moved: dict[str, Any] = {}
        if targets.get("boxes") is not None:
            moved["boxes"] = self.boxes(targets["boxes"])
        if targets.get("mask") is not None:
            moved["mask"] = self.mask(targets["mask"])
        if targets.get("keypoints") is not None:
            moved["keypoints"] = self.keypoints(targets["keypoints"], flip_pairs)
        if targets.get("area") is not None:
            before, after = (box_areas(each["boxes"]) for each in (targets, moved))
            areas = as_array(targets["area"], "area", np.float64)
            if areas.shape != before.shape:
                raise InputError(
                    f"there are {areas.size} areas for {counted(before.size, 'boxes')}", "give one for each"
                )
            moved["area"] = torch.from_numpy(areas * after / np.where(before, before, 1)).float()
        return moved

    def _points(self, points: np.ndarray, clip: bool = False) -> np.ndarray:
        points = points - self.crop[:2]
        if self.flip == "crop":
            points[..., 0] = self.crop[2] - self.crop[0] - points[..., 0]
        points = self.geometry.points_to_model(points, clip=clip)
        if self.flip == "tensor":
            points[..., 0] = self.geometry.model_size[1] - points[..., 0]
        return points

    def boxes(self, boxes: Any) -> torch.Tensor:
        format = _format_of(boxes)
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
        corners = self._points(edges[..., [[0, 1], [2, 1], [0, 3], [2, 3]]], clip)
        moved = np.concatenate([corners.min(axis=-2), corners.max(axis=-2)], axis=-1)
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
                raise InputError(
                    f"flip_pairs has ({one}, {other}), and an object has {counted(len(order), 'keypoints')}, from 0"
                )
            order[[one, other]] = other, one
        self._check_pixels(keypoints, points[..., :2], "keypoints")

        is_absent = (points == 0).all(axis=-1) & (points.shape[-1] == 3)  # as COCO writes a point that has no label
        points[..., :2] = moved = self._points(points[..., :2])
        shown = self.geometry.image_box
        points[((moved < shown[:2]) | (moved > shown[2:])).any(axis=-1), 2:] = 0
        points[is_absent] = 0
        return self._like(keypoints, points if self.flip == "none" else points[..., order, :])

    def mask(self, mask: Any) -> torch.Tensor:
        labels, (height, width), (left, top, right, bottom) = np.asarray(mask), self.source_size, self.crop
        if labels.shape[-2:] != self.source_size:
            raise InputError(f"the mask must have shape (..., {height}, {width}), not {labels.shape}")
        labels = labels[..., top:bottom, left:right]
        labels = self.geometry.mask_to_model(labels[..., ::-1] if self.flip == "crop" else labels)
        moved = torch.from_numpy(labels[..., ::-1].copy() if self.flip == "tensor" else labels)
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
