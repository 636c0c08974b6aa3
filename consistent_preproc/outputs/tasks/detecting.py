"""What all detectors share: a threshold, non-maximum suppression, and then matching."""

from __future__ import annotations

import abc
import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from ...plan import Size
from ...plan.geometry import Geometry
from ..boxes import Detections, areas, is_same_box, pair_up, survivors
from .base import CONFIDENT, Agreement, Rules, Task
from .parts import Outputs

MOST_DETECTIONS = 300  # after NMS, as in Ultralytics and YOLOv5
# Of the box's side. At COCO's usual sigma, that is a keypoint similarity of 0.75.
_SAME_POSE = 0.1


class Candidates(NamedTuple):
    """Every box that a detector could report, with its class, and the scores of all classes if only the best counts."""

    found: Detections
    class_scores: np.ndarray | None = None
    class_count: int | None = None  # a list of boxes does not say

    @classmethod
    def of(cls, boxes: np.ndarray, class_scores: np.ndarray, **more: np.ndarray) -> Candidates:
        found = Detections(boxes, class_scores.max(axis=1), class_scores.argmax(axis=1), **more)
        return cls(found, class_scores, class_scores.shape[1])

    def scores_for(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        if self.class_scores is not None:
            return np.asarray(self.class_scores[rows, classes])
        return np.where(self.found.classes[rows] == classes, self.found.scores[rows], 0)


class Detector(Task):
    """Its first part is the boxes."""

    usual_threshold = 0.25
    nms_iou: float | None = None  # None for a model that needs no suppression, or does its own

    @abc.abstractmethod
    def candidates(self, outputs: Outputs) -> Candidates: ...

    @property
    def has_relative_boxes(self) -> bool:
        """From 0 to 1 across the model's input, and not in its pixels."""
        return self.head.rt_detr

    def in_pixels(self, found: Detections, input_size: Size) -> Detections:
        """With its boxes in pixels of the model's input."""
        unit = np.tile(input_size[::-1], 2) if self.has_relative_boxes else 1
        return dataclasses.replace(found, boxes=found.boxes * unit)

    def in_source(self, found: Detections, geometry: Geometry, clip: bool) -> Detections:
        """With its boxes and keypoints in the image's own pixels."""
        boxes, points = self.in_pixels(found, geometry.model_size).boxes, found.keypoints
        if self.has_relative_boxes and self.head.shares_of_image:
            left, top, right, bottom = geometry.image_box
            boxes = found.boxes * np.tile([right - left, bottom - top], 2) + np.tile([left, top], 2)
        if points is not None:
            points = np.concatenate([geometry.points_to_source(points[..., :2], clip=clip), points[..., 2:]], axis=-1)
        return dataclasses.replace(found, boxes=geometry.boxes_to_source(boxes, clip=clip), keypoints=points)

    def class_count(self, outputs: Outputs) -> int | None:
        return self.candidates(outputs).class_count

    def prototypes(self, outputs: Outputs) -> np.ndarray | None:
        """The maps that an object's mask coefficients mix."""
        return None

    @property
    def iou_threshold(self) -> float | None:
        return self.nms_iou if self.head.iou_threshold is None else self.head.iou_threshold

    def unit(self, rules: Rules) -> str:
        return "boxes"

    def threshold(self, rules: Rules) -> float:
        return self.usual_threshold if rules.score_threshold is None else rules.score_threshold

    def _kept_rows(
        self, found: Detections, threshold: float, nms_iou: float | None = None, most: int | None = None
    ) -> np.ndarray:
        rows = np.flatnonzero(found.scores > threshold)
        rows = rows[np.argsort(-found.scores[rows], kind="stable")]
        nms_iou, most = self.iou_threshold if nms_iou is None else nms_iou, most or self.head.max_detections
        if nms_iou is None:
            return rows[:most]
        kept = survivors(found.rows(rows), nms_iou, most or MOST_DETECTIONS, bool(self.head.class_agnostic))
        return np.asarray(rows[kept])

    def detections(
        self, outputs: Outputs, threshold: float, nms_iou: float | None = None, most: int | None = None
    ) -> Detections:
        """The objects that the application sees, best first."""
        found = self.candidates(outputs).found
        return found.rows(self._kept_rows(found, threshold, nms_iou, most))

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        was, now = self.candidates(expected), self.candidates(actual)
        old_rows, new_rows = (self._kept_rows(side.found, self.threshold(rules)) for side in (was, now))
        if not len(old_rows) and not len(new_rows):
            return Agreement()
        lost, gained = _without_partners_in_place(was.found, now.found, old_rows, new_rows, rules.rounding)
        if self.has_fixed_rows:  # another anchor or query may have taken over. Lists were matched as they were aligned
            old_paired, new_paired = pair_up(was.found.rows(lost), now.found.rows(gained), rules.rounding)
            lost, gained = np.delete(lost, old_paired), np.delete(gained, new_paired)
        really_lost = lost[~self._are_near_ties(lost, was, now, rules)]
        really_gained = gained[~self._are_near_ties(gained, now, was, rules)]
        posed = _with_other_pose(was.found, now.found, np.setdiff1d(np.intersect1d(old_rows, new_rows), lost), rules)

        # A box that moved is both lost and gained, and counts once.
        changed = max(len(really_lost), len(really_gained)) + len(posed)
        near_ties = max(len(lost), len(gained)) + len(posed) - changed
        old_scores, new_scores = was.found.scores[np.append(really_lost, posed)], now.found.scores[really_gained]
        confident_changed = max(np.count_nonzero(scores >= CONFIDENT) for scores in (old_scores, new_scores))
        changes = {
            "lost": was.found.classes[really_lost],
            "gained": now.found.classes[really_gained],
            "with moved keypoints": was.found.classes[posed],
        }
        return Agreement(
            total=max(len(old_rows), len(new_rows)),
            changed=changed,
            near_ties=near_ties,
            confident=int(max(np.count_nonzero(was.found.scores[old_rows] >= CONFIDENT), confident_changed)),
            confident_changed=int(confident_changed),
            message=describe_box_changes(changes),
            confidence=float(np.append(old_scores, new_scores).max(initial=0)),
            classes_now=frozenset(now.found.classes[new_rows].astype(int).tolist()),
            classes_lost=tuple(changes["lost"].astype(int).tolist()),
            ties_lost=len(lost) - len(really_lost),
            ties_gained=len(gained) - len(really_gained),
        )

    def _are_near_ties(self, rows: np.ndarray, own: Candidates, other: Candidates, rules: Rules) -> np.ndarray:
        """Whether the other side has these boxes too, and only a close call kept them from its result."""
        found = own.found.rows(rows)
        scores = other.scores_for(rows, found.classes)
        is_close = scores >= found.scores - rules.precision.score_tie
        was_suppressed = scores > self.threshold(rules)
        return np.asarray(is_same_box(found, other.found.rows(rows), rules.rounding) & (is_close | was_suppressed))


def _without_partners_in_place(
    was: Detections, now: Detections, old_rows: np.ndarray, new_rows: np.ndarray, rounding: float
) -> tuple[np.ndarray, np.ndarray]:
    """Most boxes come from the same row on both sides. These are the others."""
    shared = np.intersect1d(old_rows, new_rows)
    is_held = is_same_box(was.rows(shared), now.rows(shared), rounding) & (was.classes[shared] == now.classes[shared])
    return np.setdiff1d(old_rows, shared[is_held]), np.setdiff1d(new_rows, shared[is_held])


def _with_other_pose(was: Detections, now: Detections, rows: np.ndarray, rules: Rules) -> np.ndarray:
    if was.keypoints is None or now.keypoints is None:
        return rows[:0]
    old, new = was.keypoints[rows], now.keypoints[rows]
    is_visible = (old[..., 2:] >= CONFIDENT).all(axis=-1)
    moves = np.linalg.norm(new[..., :2] - old[..., :2], axis=-1)
    mean_move = (moves * is_visible).sum(axis=1) / np.maximum(is_visible.sum(axis=1), 1)
    return np.asarray(rows[mean_move > _SAME_POSE * np.sqrt(np.abs(areas(was.boxes[rows]))) + rules.rounding])


def describe_box_changes(changes: dict[str, np.ndarray]) -> str:
    """From what befell some boxes, such as "lost", to their classes."""
    return "; ".join(f"boxes {how}: {_by_class(labels)}" for how, labels in changes.items() if len(labels))


def _by_class(labels: np.ndarray) -> str:
    counts = collections.Counter(labels.tolist()).most_common()
    return ", ".join(f"{count} of class {label:g}" for label, count in counts[:4]) + (", ..." if counts[4:] else "")
