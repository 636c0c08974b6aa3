"""YOLOv5's head: a row for each anchor, of centre and size, objectness and class scores."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ...errors import InputError
from ..boxes import corners_of
from .base import NoScores, main_output
from .detecting import Candidates, Detector
from .parts import COORDINATES, SCORES, UNKNOWN, Outputs, Part, score_channels, span


class YoloV5(Detector):
    nms_iou = 0.45

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        self._output = output = main_output(recorded[0], rank=3)
        width = recorded[0][output].shape[2]
        if width <= 5:
            raise InputError("the output has no class scores where this task expects them", "choose another task")
        # Its variants have landmarks before the scores, or mask coefficients after them.
        rest = np.arange(5, width)
        is_score = score_channels(Part(output, output, SCORES, 2, span(4, width - 4)), recorded)
        self._scores, others = rest[is_score[1:]].tolist(), rest[~is_score[1:]].tolist()
        if not (is_score[0] and self._scores):
            raise NoScores(output)
        parts = [
            Part(f"{output} coordinates", output, COORDINATES, 2, span(0, 4)),
            Part(f"{output} objectness", output, SCORES, 2, span(4, 1)),
            Part(f"{output} scores", output, SCORES, 2, tuple(self._scores)),
        ]
        return [*parts, Part(f"{output} beside its scores", output, UNKNOWN, 2, tuple(others))] if others else parts

    def candidates(self, outputs: Outputs) -> Candidates:
        rows = outputs[self._output][0].astype(np.float64)
        return Candidates.of(corners_of(rows[:, :4]), rows[:, self._scores] * rows[:, 4:5])
