"""Ultralytics' heads. After its box and scores, each object may have mask coefficients, keypoints or an angle."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ...errors import InputError
from ..boxes import Detections, corners_of
from .base import Incomparable, NoScores, main_output
from .detecting import Candidates, Detector
from .heads import Layout
from .listing import ListDetector
from .parts import (
    COORDINATES,
    FEATURES,
    PREDICTIONS,
    SCORES,
    UNKNOWN,
    Outputs,
    Part,
    score_channels,
    span,
    within_0_and_1,
)

_COCO_KEYPOINTS = 17, 3
_LISTED = 6  # the numbers of a box, its score and its class


def ultralytics_task(layout: Layout, recorded: Sequence[Outputs]) -> Detector:
    is_listed = all(_is_list(outputs[main_output(outputs, rank=3)]) for outputs in recorded)
    return (EndToEnd if is_listed else RawHead)(layout, recorded)


def _is_list(head: np.ndarray) -> bool:
    """Only a list has a column of scores and then one of class numbers. A raw head has pixels there."""
    if head.shape[2] < _LISTED:
        return False
    scores, classes = head[..., 4], head[..., 5]
    has_more_columns_than_rows = head.shape[2] > head.shape[1]
    if has_more_columns_than_rows and head.any() and not scores.any():  # a raw head with an empty anchor there
        return False
    return bool(within_0_and_1(scores).all() and (classes == np.abs(np.round(classes))).all())


def is_plain_list(outputs: Outputs) -> bool:
    """Whether the only output has rows of corners, score and class, best first. Nothing else looks like that."""
    head, *others = outputs.values()
    if others or head.shape[2:] != (_LISTED,) or not _is_list(head):
        return False
    return bool((head[..., :2] <= head[..., 2:4]).all() and (np.diff(head[..., 4]) <= 0).all())


class _Extras:
    """The last numbers of each object."""

    def __init__(self, layout: Layout, sample: Outputs) -> None:
        self.is_oriented = layout.task == "ultralytics-obb"
        self._keypoints = (layout.head.keypoints or _COCO_KEYPOINTS) if layout.task == "ultralytics-pose" else None
        self.prototypes = main_output(sample, rank=4) if layout.task == "ultralytics-segment" else None
        if self._keypoints:
            self.count = self._keypoints[0] * self._keypoints[1]
        else:
            self.count = sample[self.prototypes].shape[1] if self.prototypes else int(self.is_oriented)

    def parts(self, output: str, axis: int, start: int) -> list[Part]:
        channels = span(start, self.count)
        if self.prototypes:
            return [
                Part(f"{output} mask coefficients", output, FEATURES, axis, channels),
                Part(f"{self.prototypes} mask prototypes", self.prototypes, FEATURES, 1),
            ]
        if self._keypoints:
            scores = channels[2::3] if self._keypoints[1] == 3 else ()
            positions = tuple(channel for channel in channels if channel not in scores)
            parts = [Part(f"{output} keypoints", output, COORDINATES, axis, positions)]
            return [*parts, Part(f"{output} keypoint scores", output, SCORES, axis, scores)] if scores else parts
        return [Part(f"{output} angles", output, FEATURES, axis, channels)] if self.is_oriented else []

    def of(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """As fields of Detections."""
        values = rows[:, rows.shape[1] - self.count :]
        if self.prototypes:
            return {"mask_coefficients": values}
        if self._keypoints:
            return {"keypoints": values.reshape(len(rows), *self._keypoints)}
        return {"angles": values[:, 0]} if self.is_oriented else {}


class RawHead(Detector):
    """A column for each anchor: centre and size, a score for each class, and the extras. RT-DETR has rows."""

    def __init__(self, layout: Layout, recorded: Sequence[Outputs]) -> None:
        self._extras = _Extras(layout, recorded[0])
        self._axis = 2 if layout.head.rt_detr else 1
        self.nms_iou = None if layout.head.rt_detr else 0.7
        super().__init__(layout.head, recorded)

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        self._output = output = main_output(recorded[0], rank=3)
        between = recorded[0][output].shape[self._axis] - 4 - self._extras.count
        self._classes = self._count_classes(recorded, between)
        parts = [
            Part(f"{output} coordinates", output, COORDINATES, self._axis, span(0, 4)),
            Part(f"{output} scores", output, SCORES, self._axis, span(4, self._classes)),
        ]
        if unknown := span(4 + self._classes, between - self._classes):
            parts.append(Part(f"{output} after its scores", output, UNKNOWN, self._axis, unknown))
        return parts + self._extras.parts(output, self._axis, 4 + between)

    def _count_classes(self, recorded: Sequence[Outputs], between: int) -> int:
        """The scores end at the first channel that is no probability, so that keypoints are never taken for them."""
        if between < 1:
            raise InputError("the output has no class scores where this task expects them", "choose another task")
        is_score = score_channels(Part("", self._output, SCORES, self._axis, span(4, between)), recorded)
        if not is_score[0]:
            raise NoScores(self._output)
        return between if is_score.all() else int(is_score.argmin())

    def candidates(self, outputs: Outputs) -> Candidates:
        rows = np.moveaxis(outputs[self._output][0], self._axis - 1, 1).astype(np.float64)
        return Candidates.of(corners_of(rows[:, :4]), rows[:, 4 : 4 + self._classes], **self._extras.of(rows))

    def detections(
        self, outputs: Outputs, threshold: float, nms_iou: float | None = None, most: int | None = None
    ) -> Detections:
        """Few of the anchors are over the threshold, so only those are read."""
        head = outputs[self._output]
        best = np.moveaxis(head[0], self._axis - 1, 0)[4 : 4 + self._classes].max(axis=0)
        over = head.take(np.flatnonzero(best.astype(np.float64) > threshold), axis=3 - self._axis)
        return super().detections({**outputs, self._output: over}, threshold, nms_iou, most)

    def prototypes(self, outputs: Outputs) -> np.ndarray | None:
        return outputs[self._extras.prototypes][0] if self._extras.prototypes else None


class EndToEnd(ListDetector):
    """A row for each of the best objects: its box, score and class number, and the extras. NMS in the graph too."""

    def __init__(self, layout: Layout, recorded: Sequence[Outputs]) -> None:
        self._extras = _Extras(layout, recorded[0])
        super().__init__(layout.head, recorded)

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        self._output = output = main_output(recorded[0], rank=3)
        self.listed_outputs, self._width = [output], recorded[0][output].shape[2]
        between = self._width - _LISTED - self._extras.count
        if between < 0:
            raise InputError(
                f"the output's rows are too short for this task, with {self._width}", "choose another task"
            )
        parts = [
            Part(f"{output} coordinates", output, COORDINATES, 2, span(0, 4)),
            Part(f"{output} scores", output, SCORES, 2, span(4, 1)),
            Part(f"{output} class numbers", output, PREDICTIONS, 2, span(5, 1)),
        ]
        if between:
            parts.append(Part(f"{output} after its class", output, UNKNOWN, 2, span(_LISTED, between)))
            self.unread = parts[-1].name
        return parts + self._extras.parts(output, 2, _LISTED + between)

    def candidates(self, outputs: Outputs) -> Candidates:
        head = outputs[self._output]
        if head.ndim != 3 or head.shape[::2] != (1, self._width):
            raise Incomparable(f"{self._output} is not one list with {self._width} numbers to a row")
        rows = head[0].astype(np.float64)
        boxes = corners_of(rows[:, :4]) if self.head.rt_detr or self._extras.is_oriented else rows[:, :4]
        return Candidates(Detections(boxes, rows[:, 4], rows[:, 5], **self._extras.of(rows)))

    def prototypes(self, outputs: Outputs) -> np.ndarray | None:
        return outputs[self._extras.prototypes][0] if self._extras.prototypes else None

    def _joined(self, first: Outputs, first_rows: np.ndarray, second: Outputs, second_rows: np.ndarray) -> Outputs:
        rows = first[self._output][:, first_rows], second[self._output][:, second_rows]
        return {**first, self._output: np.concatenate(rows, axis=1).astype(np.float64)}
