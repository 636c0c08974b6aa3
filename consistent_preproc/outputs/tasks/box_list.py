"""Outputs named boxes, scores and labels, as torchvision's detectors have them."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import numpy as np

from ...errors import InputError
from ..boxes import Detections
from .base import Incomparable, named
from .detecting import Candidates
from .listing import ListDetector
from .parts import COORDINATES, INTEGERS, PREDICTIONS, SCORES, UNKNOWN, Outputs, Part

_MOST_CHANNELS = 4  # a longer last axis is a side of a mask


class BoxList(ListDetector):
    usual_threshold = 0.5

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        sample = recorded[0]
        boxes = named({name: values for name, values in sample.items() if values.shape[-1] == 4}, "boxes")
        scores, self._labels = named(sample, "scores"), named(sample, "labels", "classes")
        if boxes is None or scores is None:
            raise InputError("the task 'detector' needs outputs named boxes and logits, or boxes, scores and labels")
        self._boxes, self._scores, self._row_axis = boxes, scores, sample[boxes].ndim - 2
        self.listed_outputs = [name for name in sample if all(self._has_rows(outputs, name) for outputs in recorded)]
        if (
            not {scores, self._labels or scores} <= set(self.listed_outputs)
            or sample[scores].size * 4 != sample[boxes].size
        ):
            raise InputError("the task 'detector' needs one score and one label for each box", "choose another task")

        point_shapes = {name: sample[name].shape[self._row_axis + 2 :] for name in self.listed_outputs}
        self._keypoints = named(
            {name: sample[name] for name, shape in point_shapes.items() if shape in ((2,), (3,))}, "keypoints"
        )

        parts = [Part(boxes, boxes, COORDINATES, axis=-1), Part(scores, scores, SCORES)]
        for name in self.listed_outputs:
            if name == self._labels:
                parts.append(Part(name, name, PREDICTIONS))
            elif name == self._keypoints:
                parts.append(Part(name, name, COORDINATES, axis=-1, channels=(0, 1)))
                if sample[name].shape[-1] == 3:
                    parts.append(Part(f"{name} visibility", name, SCORES, -1, (2,)))
            elif sample[name].dtype.kind != "f":
                parts.append(Part(name, name, INTEGERS))
            elif name not in (boxes, scores):
                has_channels = sample[name].ndim > self._row_axis + 1 and sample[name].shape[-1] <= _MOST_CHANNELS
                parts.append(Part(name, name, UNKNOWN, axis=-1 if has_channels else None))
        return parts

    def candidates(self, outputs: Outputs) -> Candidates:
        for name in self.listed_outputs:
            if outputs[self._boxes].shape[-1] != 4 or not self._has_rows(outputs, name):
                raise Incomparable(f"{name} does not have a row for each box")
        boxes, scores = outputs[self._boxes].reshape(-1, 4), outputs[self._scores].ravel()
        classes = outputs[self._labels].ravel() if self._labels else np.zeros(len(scores), int)
        if not len(boxes) == len(scores) == len(classes):
            raise Incomparable("there is not one score and one label for each box")
        points = outputs[self._keypoints].astype(np.float64) if self._keypoints else None
        keypoints = None if points is None else points.reshape(len(boxes), *points.shape[-2:])
        return Candidates(Detections(boxes.astype(np.float64), scores.astype(np.float64), classes, keypoints=keypoints))

    def detections(
        self, outputs: Outputs, threshold: float, nms_iou: float | None = None, most: int | None = None
    ) -> Detections:
        """Masks are large, so only those of the kept rows are read."""
        found = self.candidates(outputs).found
        rows = self._kept_rows(found, threshold, nms_iou, most)
        maps = {name: outputs[name] for name in self.listed_outputs if outputs[name].ndim > self._row_axis + 2}
        if not (name := named(maps, "masks")):
            return found.rows(rows)
        masks = maps[name].reshape(len(found.scores), *maps[name].shape[-2:])[rows]
        return dataclasses.replace(found.rows(rows), mask_scores=masks)

    def _has_rows(self, outputs: Outputs, name: str) -> bool:
        return outputs[name].shape[: self._row_axis + 1] == outputs[self._boxes].shape[:-1]

    def _joined(self, first: Outputs, first_rows: np.ndarray, second: Outputs, second_rows: np.ndarray) -> Outputs:
        axis, joined = self._row_axis, dict(first)
        for name in self.listed_outputs:
            if first[name].shape[axis + 1 :] != second[name].shape[axis + 1 :]:
                raise Incomparable(f"the rows of {name} have another shape")
            rows = first[name].take(first_rows, axis), second[name].take(second_rows, axis)
            joined[name] = np.concatenate(rows, axis).astype(np.float64)
        return joined
