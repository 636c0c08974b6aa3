"""Outputs named logits and boxes, with a row for each query, and boxes as centre and size."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ...errors import InputError
from ..boxes import Detections, corners_of
from .base import named
from .classifier import sigmoid, softmax
from .detecting import Candidates, Detector
from .parts import COORDINATES, FEATURES, Outputs, Part

# A query that finds nothing has no reason to stay in place. One jumped by 0.6 of the image in a sound FP16 DETR.
_QUERY_BOXES = COORDINATES._replace(may_jump=True)


class Detr(Detector):
    usual_threshold = 0.5

    @property
    def has_relative_boxes(self) -> bool:
        return True

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        sample = {name: values for name, values in recorded[0].items() if values.ndim == 3}
        boxes, logits = named(sample, "boxes"), named(sample, "logits")
        if not boxes or not logits or sample[boxes].shape != (*sample[logits].shape[:2], 4):
            raise InputError("the task 'detector' needs logits and boxes with a row for each query", "choose another")
        self._boxes, self._logits, self.logit_count = boxes, logits, sample[logits].shape[2]
        return [Part(boxes, boxes, _QUERY_BOXES, axis=2), Part(logits, logits, FEATURES, axis=2)]

    def candidates(self, outputs: Outputs) -> Candidates:
        logits = outputs[self._logits][0].astype(np.float64)
        boxes = corners_of(outputs[self._boxes][0].astype(np.float64))
        if not self.head.sigmoid and self.logit_count > 1:
            return Candidates.of(boxes, softmax(logits, axis=1)[:, :-1])  # the last class is "no object"
        # As in transformers, a query gives its box once for each class, and not just for its best.
        queries, classes = np.indices(logits.shape).reshape(2, -1)
        found = Detections(boxes[queries], sigmoid(logits.ravel()), classes)
        return Candidates(found, class_count=self.logit_count)

    def _kept_rows(
        self, found: Detections, threshold: float, nms_iou: float | None = None, most: int | None = None
    ) -> np.ndarray:
        """RT-DETR keeps no more boxes than it has queries."""
        if self.head.sigmoid and most is None:
            most = self.head.max_detections or len(found.scores) // self.logit_count
        return super()._kept_rows(found, threshold, nms_iou, most)
