"""Small objects in a large frame: overlapping tiles, whose boxes are merged. The grid and the rules are SAHI's."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..bundle.manifest import Tiling
from ..errors import InputError
from ..outputs.boxes import Detections, areas, overlap, shared_area
from ..plan import Size
from ..plan.extent import as_size
from .prediction import Prediction

USUAL_OVERLAP = 0.2
_SAME_OBJECT = 0.5  # of the smaller box that lies in the other
_LOW_THRESHOLD = 0.1  # under which merging would let faint boxes grow the sure ones, so they are only suppressed


def tiling_of(tiles: Size | None, overlap: float | None, recorded: Tiling | None = None) -> Tiling | None:
    """From a caller's options, which take the place of the recorded ones."""
    if tiles is None and recorded is None:
        if overlap is not None:
            raise InputError("overlap goes with tiles", "name their size, as with tiles=(640, 640) (--tiles 640x640)")
        return None
    if overlap is None:
        overlap = recorded.overlap if recorded else USUAL_OVERLAP
    return Tiling(size=recorded.size if recorded and tiles is None else as_size(tiles, "tiles"), overlap=overlap)


def grid(frame_size: Size, tiling: Tiling) -> list[tuple[int, int, int, int]]:
    """Row by row, as xyxy. If there are several, the whole frame comes last, for the large objects."""
    tops, lefts = (_starts(length, side, tiling.overlap) for length, side in zip(frame_size, tiling.size))
    height, width = map(min, frame_size, tiling.size)
    tiles = [(left, top, left + width, top + height) for top in tops for left in lefts]
    return [*tiles, (0, 0, frame_size[1], frame_size[0])] if len(tiles) > 1 else tiles


def _starts(length: int, side: int, overlap: float) -> list[int]:
    """The last tile is moved back inside the frame."""
    last = max(length - side, 0)
    return [*range(0, last, side - int(overlap * side)), last]


def merged(parts: Sequence[Prediction], tiles: Sequence[Sequence[int]], size: Size, threshold: float) -> Prediction:
    """Each part is in the pixels of its tile. The best box takes in those of its class that lie mostly inside it."""
    found = _joined([_shifted(part, tile, size) for part, tile in zip(parts, tiles)])
    assert found.boxes is not None and found.scores is not None and found.corners is not None
    upright = found.boxes if found.angles is None else np.hstack([found.corners.min(1), found.corners.max(1)])
    only_suppresses = threshold < _LOW_THRESHOLD
    groups = _groups(upright, found.scores, np.asarray(found.classes), by_union=only_suppresses)

    boxes, members = found.boxes.copy(), []
    for best, *others in groups:
        members.append([best])
        for other in others if found.angles is None and not only_suppresses else ():
            if _share_of_smaller(boxes[best], boxes[other]) >= _SAME_OBJECT:
                boxes[best] = [*np.minimum(boxes[best], boxes[other])[:2], *np.maximum(boxes[best], boxes[other])[2:]]
                members[-1].append(other)
    result = found.replace(boxes=boxes)[[rows[0] for rows in members]]
    if parts[0].masks is None:
        return result
    placed = [(mask, tile) for part, tile in zip(parts, tiles) for mask in np.asarray(part.masks)]
    masks = np.zeros((len(members), *size), bool)
    for whole, rows in zip(masks, members):
        for mask, (left, top, right, bottom) in map(placed.__getitem__, rows):
            whole[top:bottom, left:right] |= mask
    return result.replace(masks=masks)


def _shifted(part: Prediction, tile: Sequence[int], frame_size: Size) -> Prediction:
    """In the frame's pixels, and without its masks, which would be large there."""
    assert part.boxes is not None
    corner, boxes, points = np.tile(tile[:2], 2), part.boxes, part.keypoints
    if points is not None:
        points = points + np.pad(corner[:2], (0, points.shape[-1] - 2))
    if part.angles is None:
        boxes = np.clip(np.maximum(boxes, 0) + corner, 0, np.tile(frame_size[::-1], 2)) - corner
    return part.replace(boxes=boxes + corner, keypoints=points, masks=None)


def _joined(parts: Sequence[Prediction]) -> Prediction:
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].columns() if name != "labels"
    }
    return Prediction(labels=[label for part in parts for label in part.labels or ()], **columns)


def _groups(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, by_union: bool) -> list[list[int]]:
    """The rows of each object, best first. A box with no area is in none."""
    waiting = np.lexsort((*boxes.T[::-1], -scores))
    waiting = waiting[(boxes[waiting, 2:] > boxes[waiting, :2]).all(axis=1)]
    groups = []
    while len(waiting):
        best, rest = waiting[0], waiting[1:]
        if by_union:
            likeness = overlap(Detections.of_boxes(boxes[best]), Detections.of_boxes(boxes[rest]))
        else:
            likeness = _share_of_smaller(boxes[best], boxes[rest])
        is_same = (classes[rest] == classes[best]) & (likeness >= _SAME_OBJECT)
        groups.append([int(best), *rest[is_same].tolist()])
        waiting = rest[~is_same]
    return groups


def _share_of_smaller(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.asarray(shared_area(box, others) / np.minimum(areas(box), areas(others)))
