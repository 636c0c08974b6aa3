"""A classifier's or detector's outputs as the C kit's preproc_spec_head, and the cases that check the code for it."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any, Iterator, Sequence

import numpy as np

from ..bundle import Bundle, Case
from ..outputs.tasks import Outputs
from ..outputs.tasks.classifier import Classifier
from ..outputs.tasks.detecting import MOST_DETECTIONS, Detector
from ..outputs.tasks.detr import Detr
from ..outputs.tasks.parts import FEATURES
from ..outputs.tasks.ultralytics import EndToEnd, RawHead
from ..outputs.tasks.yolov5 import YoloV5
from ..pipeline import Pipeline
from ..predicting.postprocessing import PostProcessor
from .kit_cases import braced, c_array, c_string, file_entry

_BEST_CLASSES = 5
_SOME_BOXES = 40  # before NMS, which a lower threshold gives where the model finds nothing
_MOST_CASES = 8


class KitHead:
    """`fields` is empty for outputs that the kit can't read."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._postprocess = bundle, PostProcessor.of(bundle)
        self._task = self._postprocess.task
        self.fields = self._fields(bundle.outputs(bundle.model_cases[0]))

    @property
    def has_boxes(self) -> bool:
        return isinstance(self._task, Detector)

    def _fields(self, sample: Outputs) -> dict[str, Any]:
        task, threshold = self._task, self._postprocess.score_threshold
        if isinstance(task, Classifier):
            fields = _of_classifier(task, sample)
        elif isinstance(task, Detector) and task.candidates(sample).found.angles is None:
            fields = _of_detector(task, sample)
        else:
            return {}
        return fields and {**fields, "score_threshold": -1 if threshold is None else float(threshold)}

    def source(self, symbol: str) -> str:
        fields, names = dict(self.fields), self._postprocess.class_names
        if names:
            fields.update(names="class_names", name_count=len(names))
        lines = "".join(f"    .{name} = {value},\n" for name, value in fields.items())
        listed = c_array("char *const", "class_names", map(c_string, names)) if names else ""
        return f"{listed}\nconst cp_head {symbol} = {{\n{lines}}};\n"

    def write_cases(self, cases: Sequence[Case], folder: Path) -> str:
        """Writes the recorded outputs into `folder`, and returns what must be read from them."""
        arrays = ""
        entries: list[str] = []
        for number, case in enumerate(cases[-_MOST_CASES:]):
            outputs, size = self._bundle.outputs(case), self._bundle.source_size(case)
            parts = self._task.parts[1::-1] if isinstance(self._task, Detr) else self._task.parts[:1]
            files = [
                file_entry(outputs[part.output].astype("<f4").tobytes(), folder, f"prediction-{number}.output-{index}")
                for index, part in enumerate(parts)
            ]
            for threshold in self._thresholds(outputs):
                objects, name = list(self._objects(outputs, size, threshold)), f"objects_{len(entries)}"
                arrays += c_array("cp_object", name, objects) if objects else ""
                known = [*files, "{NULL, 0, 0}"][:2]
                entries.append(braced([*known, braced(size), threshold, name if objects else "NULL", len(objects)]))
        listed = c_array("golden_prediction", "golden_predictions_of_head", entries)
        return (
            f"\n#define GOLDEN_THRESHOLD {self.fields['score_threshold']} /* of the kit's own head */{arrays}{listed}"
        )

    def _thresholds(self, outputs: Outputs) -> Iterator[float]:
        yield self.fields["score_threshold"]
        if isinstance(self._task, Detector):
            scores = np.unique(self._task.candidates(outputs).found.scores)[-_SOME_BOXES:]
            if len(scores) > 1 and scores[1] - scores[0] > 1e-9 * scores[1]:
                yield float(scores[:2].mean())

    def _objects(self, outputs: Outputs, size: tuple[int, int], threshold: float) -> Iterator[str]:
        task = self._task
        if isinstance(task, Detector):
            geometry = Pipeline(self._bundle.spec).geometry(size)
            found = task.in_source(task.detections(outputs, threshold), geometry, self.fields["clips_boxes"])
            rows: Any = zip(found.classes, found.scores, found.boxes)
        else:
            postprocess = dataclasses.replace(self._postprocess, score_threshold=threshold)
            best = postprocess(outputs, Pipeline(self._bundle.spec).geometry(size))[:_BEST_CLASSES].as_json()
            rows = zip(best["classes"], best["scores"], np.zeros((_BEST_CLASSES, 4)))
        for number, score, box in rows:
            yield braced([int(number), "NULL", float(score), braced(box.tolist()), 0])


def _of_classifier(task: Classifier, sample: Outputs) -> dict[str, Any]:
    """A class number needs no reading, and a lone score has no list of classes."""
    probabilities, count = task.probabilities(sample), sample[task.parts[0].output].size
    if task.unread or probabilities is None or len(probabilities) != count:
        return {}
    scoring = "AS_THEY_ARE" if task.parts[0].meaning is not FEATURES else "SIGMOID" if task.head.sigmoid else "SOFTMAX"
    return {"scoring": f"CP_SCORES_{scoring}", "row_length": count, "class_count": count}


def _of_detector(task: Detector, sample: Outputs) -> dict[str, Any]:
    head, scores = task.head, task.parts[2 if isinstance(task, YoloV5) else 1]
    shape, channels = sample[scores.output].shape, scores.channels or ()
    most = head.max_detections or (MOST_DETECTIONS if task.iou_threshold is not None else 0)
    fields: dict[str, Any] = {"box_format": "CENTER_AND_SIZE", "first_score": min(channels, default=0)}
    if isinstance(task, Detr):
        is_sigmoid = head.sigmoid or shape[2] == 1
        scoring, count = ("SIGMOID", shape[2]) if is_sigmoid else ("SOFTMAX_WITH_BACKGROUND", shape[2] - 1)
        fields.update(has_boxes_apart=1)
        most = head.max_detections or (shape[1] if head.sigmoid else most)
    elif isinstance(task, RawHead):
        scoring, count = "AS_THEY_ARE", len(channels)
        fields.update(has_rows_as_columns=int(scores.axis == 1))
    elif isinstance(task, YoloV5) and channels[-1] - channels[0] + 1 == len(channels):
        scoring, count = "TIMES_OBJECTNESS", len(channels)
    elif isinstance(task, EndToEnd):
        scoring, count = "LISTED", 1
        fields.update(box_format="CENTER_AND_SIZE" if head.rt_detr else "CORNERS")
    else:
        return {}
    shares = "SHARES_OF_IMAGE" if head.shares_of_image else "SHARES_OF_INPUT"
    return {
        **fields,
        "scoring": f"CP_SCORES_{scoring}",
        "box_format": f"CP_BOXES_{fields['box_format']}",
        "box_unit": f"CP_UNIT_{shares if task.has_relative_boxes else 'PIXELS'}",
        "row_length": shape[scores.axis or 0],
        "class_count": count,
        "iou_threshold": -1 if task.iou_threshold is None else task.iou_threshold,
        "max_detections": most,
        "is_class_agnostic": int(bool(head.class_agnostic)),
        "clips_boxes": int(head.clips_boxes is not False),
    }
