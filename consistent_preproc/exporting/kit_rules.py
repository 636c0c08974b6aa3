"""The parity check's rules for one model, as the constants that the C kit's compare_outputs.h applies."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from ..outputs.comparator import Comparator
from ..outputs.precisions import PRECISIONS
from ..outputs.tasks import Outputs, Part, Task
from ..outputs.tasks.classifier import Classifier
from ..outputs.tasks.detecting import Detector
from ..outputs.tasks.detr import Detr
from ..outputs.tasks.listing import ListDetector
from ..outputs.tasks.parts import FEATURES, PREDICTIONS, UNKNOWN
from ..outputs.tasks.segmenter import Segmenter
from ..outputs.tasks.yolov5 import YoloV5
from .kit_cases import braced, c_array, c_string


class KitRules:
    """`sample` has the outputs of one case, and `file_names` are those of the outputs in the model's file."""

    def __init__(self, comparator: Comparator, sample: Outputs, file_names: Sequence[str]) -> None:
        self._comparator, self._sample = comparator, sample
        # As in the parity check, the name of an only output does not matter.
        self._names = list(file_names if len(sample) == len(file_names) == 1 else sample)

    def source(self) -> str:
        listed = self._comparator.task.listed_outputs if isinstance(self._comparator.task, ListDetector) else []
        tolerances: list[str] = []
        arrays, ports = "", []
        for number, (name, output) in enumerate(zip(self._names, self._sample)):
            by_channel = np.zeros(self.channels(output, self._sample)[0], int)
            for part in self._parts_of(output):
                own = self._tolerances(part)
                channels = slice(None) if part.channels is None else list(part.channels)
                by_channel[channels] = len(tolerances) + np.arange(len(own))
                tolerances += own
            shortest = by_channel[:1] if (by_channel == by_channel[0]).all() else by_channel
            arrays += f"static const int tolerances_of_{number}[] = {braced(shortest.tolist())};\n"
            ports.append(braced([c_string(name), int(output in listed), len(shortest), f"tolerances_of_{number}"]))
        return "".join(
            [
                c_array("golden_tolerance", "golden_tolerances", tolerances),
                arrays,
                c_array("golden_port", "golden_ports", ports),
                f"\nstatic const golden_predictions golden_scores = {self._predictions()};\n",
            ]
        )

    def channels(self, output: str, outputs: Outputs) -> tuple[int, int]:
        """How many there are, and how many values lie between one and the next."""
        axis, shape = self._parts_of(output)[0].axis, outputs[output].shape
        return (1, 1) if axis is None else (shape[axis], max(math.prod(shape[axis % len(shape) + 1 :]), 1))

    def _parts_of(self, output: str) -> list[Part]:
        """They share one axis."""
        return [part for part in self._comparator.task.parts if part.output == output]

    def _tolerances(self, part: Part) -> list[str]:
        """A golden_tolerance for the whole part, or one for each channel of an unknown one."""
        scale, fp32, meaning = self._comparator.scales[part.name], PRECISIONS["fp32"], part.meaning
        rounding, limit = scale.rounding, self._comparator.largest_allowed(part)
        close = rounding + scale.reach * fp32.largest * meaning.largest
        typical = scale.spread * fp32.typical * meaning.typical
        if part.is_whole_numbers:
            is_prediction = meaning is PREDICTIONS and isinstance(self._comparator.task, (Classifier, Segmenter))
            close = limit = np.array([np.inf if is_prediction else 0])  # predictions are counted apart
            rounding, typical = np.zeros(1), np.array([np.inf])
        rows = np.transpose(np.broadcast_arrays(rounding, typical, close, limit)).tolist()
        names = [f"channel {index} of {part.name}" for index in range(len(rows))] if meaning is UNKNOWN else [part.name]
        return [braced([c_string(name), meaning.power, *map(_c_double, row)]) for name, row in zip(names, rows)]

    def _predictions(self) -> str:
        task, precision, sample = self._comparator.task, self._comparator.precision, self._sample
        part = class_scores(task)
        if part is None:
            return braced(["NO_PREDICTIONS", '""', 0, 0, 0, 0, 0, 0, 0])
        channels = part.channels or range(self.channels(part.output, sample)[0])
        classes = channels[-1] + 1 - channels[0]
        scoring, threshold, unit = "PROBABILITIES", -1.0, self._comparator.unit
        if isinstance(task, Detector):
            threshold, unit = task.threshold(self._comparator.rules), "boxes before NMS" if task.nms_iou else "boxes"
        elif classes == 1:  # a lone score stands against its opposite
            threshold = 0.5

        if isinstance(task, ListDetector):
            scoring = "LISTED"
        elif isinstance(task, YoloV5):
            scoring = "TIMES_OBJECTNESS"
        elif part.meaning is PREDICTIONS:
            scoring = "CLASS_NUMBERS"
        elif part.meaning is FEATURES and (task.head.sigmoid or classes == 1):
            scoring = "SIGMOID"
        elif isinstance(task, Detr):
            scoring, classes = "SOFTMAX_WITH_BACKGROUND", classes - 1
        elif part.meaning is FEATURES:
            scoring = "SOFTMAX"
        place = list(sample).index(part.output), channels[0], classes
        has_logit_tie = part.meaning is FEATURES and not isinstance(task, Detector)
        logit_tie = _c_double(float(self._comparator.rules.logit_tie) if has_logit_tie else math.inf)
        return braced([scoring, f'"{unit}"', *place, threshold, precision.score_tie, logit_tie, precision.changed])


def class_scores(task: Task) -> Part | None:
    """The part that predictions are read from, if the kit knows its layout."""
    if isinstance(task, Detector):
        return task.parts[2 if isinstance(task, YoloV5) else 1]
    is_known = isinstance(task, Segmenter) or (isinstance(task, Classifier) and not task.unread)
    return task.parts[0] if is_known else None


def _c_double(value: float) -> str:
    return "HUGE_VAL" if math.isinf(value) else repr(value)
