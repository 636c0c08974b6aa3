"""YOLOv5's head: a row for each anchor, of centre and size, objectness and class scores."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ...errors import InputError
from ..boxes import corners_of
from .base import main_output
from .detecting import Candidates, Detector
from .parts import COORDINATES, SCORES, Outputs, Part, span


class YoloV5(Detector):
    nms_iou = 0.45

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        self._output = output = main_output(recorded[0], rank=3)
        classes = recorded[0][output].shape[2] - 5
        if classes < 1:
            raise InputError("the output has no class scores where this task expects them; choose another task")
        return [
            Part(f"{output} coordinates", output, COORDINATES, 2, span(0, 4)),
            Part(f"{output} objectness", output, SCORES, 2, span(4, 1)),
            Part(f"{output} scores", output, SCORES, 2, span(5, classes)),
        ]

    def candidates(self, outputs: Outputs) -> Candidates:
        rows = outputs[self._output][0].astype(np.float64)
        return Candidates.of(corners_of(rows[:, :4]), rows[:, 5:] * rows[:, 4:5])
