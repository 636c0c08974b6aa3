"""Boxes in NumPy: their overlap, non-maximum suppression, and which of two lists belong together."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator

import numpy as np

SAME_BOX_IOU = 0.75  # COCO's strict threshold
_SAME_OBJECT_IOU = 0.3  # under which a box is lost and another gained, rather than moved
_ROWS_AT_ONCE = 256  # which keeps a table of pairs in the cache
_IN_PLACE = 0.005  # of a box's longer side
_TINY = 1e-12


@dataclasses.dataclass(frozen=True, eq=False)
class Detections:
    """One row for each object. It unpacks as boxes, scores and classes.

    Those that `detections` returns have their boxes in pixels of the model's input.
    """

    boxes: np.ndarray  # xyxy. An oriented box is this one, turned about its centre
    scores: np.ndarray
    classes: np.ndarray
    angles: np.ndarray | None = None  # in radians
    keypoints: np.ndarray | None = None  # for each, x and y, and its score if the model gives one
    mask_coefficients: np.ndarray | None = None
    mask_scores: np.ndarray | None = None  # for each, a probability for every pixel of the model's input

    @classmethod
    def of_boxes(cls, boxes: np.ndarray) -> Detections:
        return cls(boxes, np.empty(0), np.empty(0))

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.boxes, self.scores, self.classes))

    def rows(self, chosen: Any) -> Detections:
        columns: Any = {name: None if values is None else values[chosen] for name, values in vars(self).items()}
        return Detections(**columns)


def corners_of(centered: np.ndarray) -> np.ndarray:
    """From centre and size to xyxy."""
    center, half = centered[:, :2], centered[:, 2:] / 2
    return np.hstack([center - half, center + half])


def overlap(first: Detections, second: Detections) -> np.ndarray:
    """The IoU of each row with its counterpart. It broadcasts, so a column against a row gives a table."""
    if first.angles is not None and second.angles is not None:
        return _probabilistic_iou(first.boxes, first.angles, second.boxes, second.angles)
    shared = shared_area(first.boxes, second.boxes)
    return np.asarray(shared / np.maximum(areas(first.boxes) + areas(second.boxes) - shared, _TINY))


def shared_area(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    width = np.minimum(one[..., 2], other[..., 2]) - np.maximum(one[..., 0], other[..., 0])
    height = np.minimum(one[..., 3], other[..., 3]) - np.maximum(one[..., 1], other[..., 1])
    return np.asarray(np.maximum(width, 0) * np.maximum(height, 0))


def turned_corners(boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """N x 4 x 2: each box's corners in order, once it is turned about its centre."""
    centers, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    along = halves[:, :1] * np.column_stack([np.cos(angles), np.sin(angles)])
    across = halves[:, 1:] * np.column_stack([-np.sin(angles), np.cos(angles)])
    return np.asarray(centers[:, None] + np.stack([along + across, along - across, -along - across, across - along], 1))


def areas(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def _probabilistic_iou(
    first: np.ndarray, first_angles: np.ndarray, second: np.ndarray, second_angles: np.ndarray
) -> np.ndarray:
    """ProbIoU: one minus the Hellinger distance between the two boxes, each taken as a Gaussian."""
    first_covariance, second_covariance = _covariance(first, first_angles), _covariance(second, second_angles)
    xx, yy, xy = ((one + other) / 2 for one, other in zip(first_covariance, second_covariance))
    determinant = np.maximum(xx * yy - xy**2, _TINY)
    dx, dy = ((first[..., at] + first[..., at + 2]) / 2 - (second[..., at] + second[..., at + 2]) / 2 for at in (0, 1))
    mahalanobis_squared = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant
    root_of_determinants = np.abs(areas(first) * areas(second)) / 12**2
    likeness = np.exp(-np.abs(mahalanobis_squared) / 8) * np.sqrt(root_of_determinants / determinant)
    return np.asarray(1 - np.sqrt(np.maximum(1 - likeness, 0)))


def _covariance(boxes: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The xx, yy and xy moments of points spread evenly over each box."""
    along, across = ((boxes[..., at + 2] - boxes[..., at]) ** 2 / 12 for at in (0, 1))
    cos, sin = np.cos(angles), np.sin(angles)
    return along * cos**2 + across * sin**2, along * sin**2 + across * cos**2, (along - across) * cos * sin


def survivors(ranked: Detections, iou_threshold: float, most: int, class_agnostic: bool = False) -> np.ndarray:
    """Non-maximum suppression. The rows come best first, and the first `most` survivors return."""
    classes = np.zeros_like(ranked.classes) if class_agnostic else ranked.classes
    shapes = Detections(ranked.boxes, ranked.scores, classes, ranked.angles)

    def beats(winners: np.ndarray, losers: np.ndarray) -> np.ndarray:
        """A table with a row for each winner."""
        one, other = shapes.rows(winners[:, None]), shapes.rows(losers)
        is_rival = (winners[:, None] < losers) & (one.classes == other.classes)
        return np.asarray(is_rival & (overlap(one, other) > iou_threshold))

    kept, count = np.zeros(0, int), len(ranked.scores)
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, count))
        if len(kept):
            rows = rows[~beats(kept, rows).any(axis=0)]
        if ranked.angles is not None:
            # As Ultralytics has it for oriented boxes: one that is suppressed still suppresses others.
            for first in range(start, -1, -_ROWS_AT_ONCE):
                rows = rows[~beats(np.arange(first, min(first + _ROWS_AT_ONCE, count)), rows).any(axis=0)]
        else:
            is_beaten = np.zeros(len(rows), bool)
            for index, losers in enumerate(beats(rows, rows)):
                if not is_beaten[index]:
                    is_beaten |= losers
            rows = rows[~is_beaten]
        kept = np.append(kept, rows)
        if len(kept) >= most:
            break
    return kept[:most]


def is_same_box(first: Detections, second: Detections, rounding: float) -> np.ndarray:
    """Row by row. A box that is tiny or thin loses its overlap to noise alone, so it need only stay in place."""
    room = rounding + _IN_PLACE * _longer_sides(first)
    is_in_place = np.abs(first.boxes - second.boxes).max(axis=1, initial=0) <= room
    if first.angles is not None and second.angles is not None:
        is_in_place &= np.abs(first.angles - second.angles) * _longer_sides(first) / 2 <= room
    return np.asarray(is_in_place | (overlap(first, second) >= SAME_BOX_IOU))


def _longer_sides(found: Detections) -> np.ndarray:
    return np.asarray(np.abs(found.boxes[:, 2:] - found.boxes[:, :2]).max(axis=1, initial=0))


def pair_up(first: Detections, second: Detections, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows of each that are the same box of the same class. No row is used twice, and the closest choose first."""
    partners = np.full(len(first.scores), -1)
    is_free = np.ones(len(second.scores), bool)
    if len(partners) == len(is_free):
        is_unchanged = (first.boxes == second.boxes).all(axis=1) & (first.classes == second.classes)
        is_unchanged &= first.scores == second.scores
        partners[is_unchanged], is_free[is_unchanged] = np.flatnonzero(is_unchanged), False

    # How far a side can move while the box stays the same. At an IoU of 0.75 that is a third of its length.
    reaches = rounding + _longer_sides(first) / (3 if first.angles is None else 1)

    def pair_nearest(label: float, score_weight: float) -> None:
        waiting = np.flatnonzero((first.classes == label) & (partners < 0))
        while len(waiting) and len(offered := np.flatnonzero((second.classes == label) & is_free)):
            points, others = (_as_points(some, score_weight) for some in (first.rows(waiting), second.rows(offered)))
            nearest, distances = _nearest(points, others, reaches[waiting])
            wanted = offered[nearest]
            fits = np.flatnonzero(is_same_box(first.rows(waiting), second.rows(wanted), rounding))
            fits = fits[np.argsort(distances[fits], kind="stable")]
            taken, winners = np.unique(wanted[fits], return_index=True)
            partners[waiting[fits[winners]]], is_free[taken] = taken, False
            waiting = waiting[np.delete(fits, winners)]

    usual_side = _longer_sides(first).sum() / max(len(partners), 1)
    for label in np.unique(first.classes[partners < 0]):
        # Without NMS, one object has several rows with almost the same box, and only their scores tell them apart.
        pair_nearest(label, score_weight=float(usual_side))
        pair_nearest(label, score_weight=0)
    paired = np.flatnonzero(partners >= 0)
    return paired, partners[paired]


def _as_points(found: Detections, score_weight: float) -> np.ndarray:
    return np.column_stack([found.boxes, score_weight * found.scores]).astype(np.float64)


def _nearest(points: np.ndarray, others: np.ndarray, reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest other and its squared distance, if any is in reach. A matrix product, for long lists."""
    nearest = np.zeros(len(points), int)
    # Band by band, and from left to right in each, so that the points of one block lie close together.
    bands = np.argsort(np.argsort(points[:, 1])) // (6 * _ROWS_AT_ONCE)
    order = np.lexsort((points[:, 0], bands))
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        corners, reach = points[rows, :2], reaches[rows, None]
        is_near = (others[:, :2] >= (corners - reach).min(axis=0)) & (others[:, :2] <= (corners + reach).max(axis=0))
        if len(near := np.flatnonzero(is_near[:, 0] & is_near[:, 1])):
            weights = np.vstack([-2 * others[near].T, (others[near] ** 2).sum(axis=1)])
            nearest[rows] = near[(np.column_stack([points[rows], np.ones(len(rows))]) @ weights).argmin(axis=1)]
    return nearest, ((points - others[nearest]) ** 2).sum(axis=1)


def paired(
    boxes: np.ndarray, others: np.ndarray, least_iou: float = _SAME_OBJECT_IOU, penalties: np.ndarray | float = 0
) -> dict[int, int]:
    """Which object is which, among boxes with no class: from a row to its partner's.

    The closest choose first, once `penalties` are taken off the table of IoUs.
    """
    is_finite = np.isfinite(boxes).all(axis=1, keepdims=True)
    boxes = np.where(is_finite, boxes, 0)  # which overlaps nothing
    ious = overlap(Detections.of_boxes(boxes[:, None]), Detections.of_boxes(others[None]))
    is_in_place = is_finite & (np.abs(boxes[:, None] - others).max(axis=2) < 1)  # as a box with no area may be
    ious = np.where(is_in_place, np.maximum(ious, least_iou), ious)
    likeness = ious - penalties
    partners: dict[int, int] = {}
    for row, other in sorted(np.argwhere(ious >= least_iou).tolist(), key=lambda pair: -likeness[tuple(pair)]):
        if row not in partners and other not in partners.values():
            partners[row] = other
    return partners
