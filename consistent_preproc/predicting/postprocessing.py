"""From a model's outputs to the prediction. It knows no runtime and no pixel."""

from __future__ import annotations

import copy
import dataclasses
import functools
from typing import Any, Sequence

import numpy as np

from ..bundle import Bundle
from ..bundle.models import recorded_model
from ..errors import InputError, UnsupportedError
from ..outputs.boxes import Detections
from ..outputs.comparator import Recorded
from ..outputs.precisions import check_share
from ..outputs.tasks import Outputs, Task, chosen_layout, task_of
from ..outputs.tasks.classifier import Classifier
from ..outputs.tasks.detecting import Detector
from ..outputs.tasks.embedding import Embedding
from ..outputs.tasks.segmenter import Segmenter
from ..plan.geometry import Geometry
from .maps import Enlarger
from .prediction import Prediction

_LARGEST_STRETCH = 0.05  # that rounding a letterbox's side can explain


@dataclasses.dataclass(frozen=True)
class PostProcessor:
    task: Task
    class_names: Sequence[str] | None = None
    score_threshold: float | None = None  # without one, a classifier keeps every class

    @classmethod
    def of(cls, bundle: Bundle, score_threshold: float | None = None, task: str | None = None) -> PostProcessor:
        """The arguments take the place of what was recorded."""
        check_share("score_threshold", score_threshold)
        model = recorded_model(bundle)
        recorded = Recorded(functools.partial(bundle.outputs, case) for case in bundle.model_cases)
        own = task_of(chosen_layout(task, model.layout, recorded[0]), recorded)
        if score_threshold is None and (isinstance(own, Detector) or own.head.sigmoid):
            score_threshold = model.score_threshold
        if score_threshold is None and isinstance(own, Detector):
            score_threshold = own.usual_threshold
        return cls(own, model.classes, score_threshold)

    def check_readable(self, source: object) -> None:
        if self.task.unread:
            advice = "record the bundle with its task (task=, --task), or with 'values' if it is a map or a raw result"
            raise InputError(f"nothing says what its output {self.task.unread} means", advice, source)

    def with_head(self, **fields: Any) -> PostProcessor:
        """With other settings. A field that is None stays as it is."""
        task = copy.copy(self.task)
        task.head = task.head.replace(**{name: value for name, value in fields.items() if value is not None})
        return dataclasses.replace(self, task=task)

    def __call__(self, outputs: Outputs, geometry: Geometry) -> Prediction:
        task = self.task
        if isinstance(task, Detector):
            return self._objects(task, outputs, geometry)
        if isinstance(task, Classifier):
            return self._classes(task, outputs)
        if isinstance(task, Segmenter):
            return Prediction(map=self._class_map(task, outputs, geometry))
        if isinstance(task, Embedding):
            return Prediction(embedding=task.vector(outputs))
        values = outputs[task.parts[0].output]
        plane = values.squeeze()
        if values.ndim < 3 or plane.ndim != 2 or not _is_shaped_like(plane, geometry):
            return Prediction()
        return Prediction(map=self._enlarger(geometry, plane).values(plane))

    def labels_of(self, classes: np.ndarray) -> list[str]:
        names = self.class_names or ()
        return [names[number] if 0 <= number < len(names) else str(number) for number in classes.tolist()]

    def _classes(self, task: Classifier, outputs: Outputs) -> Prediction:
        scores = task.probabilities(outputs)
        if scores is None:
            best = np.array([task.best_class(outputs)])
            return Prediction(best, self.labels_of(best))
        classes = np.argsort(-scores, kind="stable")
        if self.score_threshold is not None:
            classes = classes[scores[classes] > self.score_threshold]
        return Prediction(classes, self.labels_of(classes), scores[classes])

    def _objects(self, task: Detector, outputs: Outputs, geometry: Geometry) -> Prediction:
        assert self.score_threshold is not None, "a detector always has one"
        found = task.detections(outputs, self.score_threshold)
        if found.angles is not None:
            _check_keeps_angles(geometry)
        found = task.in_source(found, geometry, clip=task.head.clips_boxes is not False and found.angles is None)
        classes, masks = found.classes.astype(np.int64), self._masks(task, found, outputs, geometry)
        objects = Prediction(
            classes, self.labels_of(classes), found.scores, found.boxes, found.angles, found.keypoints, masks
        )
        if found.mask_coefficients is None or masks is None:
            return objects
        has_pixels = [bool(mask.any()) for mask in masks]  # Ultralytics drops the others
        return objects if all(has_pixels) else objects[has_pixels]

    def _masks(self, task: Detector, found: Detections, outputs: Outputs, geometry: Geometry) -> np.ndarray | None:
        if found.mask_scores is not None:
            return self._enlarger(geometry, found.mask_scores).masks(found.mask_scores, 0.5)
        prototypes = task.prototypes(outputs)
        if prototypes is None or found.mask_coefficients is None:
            return None
        logits = np.tensordot(found.mask_coefficients.astype(np.float32), prototypes.astype(np.float32, copy=False), 1)
        way = task.head.enlargement or "via_whole_pixels"
        return Enlarger(geometry, logits.shape[1:], way).masks(logits, 0, found.boxes)

    def _class_map(self, task: Segmenter, outputs: Outputs, geometry: Geometry) -> np.ndarray:
        numbers = task.class_numbers(outputs)
        if numbers is None:
            scores = task.class_scores(outputs)
            return self._enlarger(geometry, scores).best_classes(scores)
        kernel = "torch.nearest" if task.head.enlargement == "via_input" else "pillow.nearest"
        return geometry.mask_to_source(numbers, fill=-1, kernel=kernel)

    def _enlarger(self, geometry: Geometry, maps: np.ndarray) -> Enlarger:
        return Enlarger(geometry, (maps.shape[-2], maps.shape[-1]), self.task.head.enlargement or "bilinear")


def _is_shaped_like(values: np.ndarray, geometry: Geometry) -> bool:
    """A map has about the shape of the model's input. A table of tokens or boxes does not."""
    down, across = np.divide(values.shape, geometry.model_size)
    return bool(0.75 < down / across < 1 / 0.75)


def _check_keeps_angles(geometry: Geometry) -> None:
    across, down = geometry.scale
    if geometry.is_warped or abs(across / down - 1) > _LARGEST_STRETCH:
        problem = "this spec stretches or warps the frame, so an oriented box would be no rectangle there"
        raise UnsupportedError(problem, "use a letterbox, or map the corners with the geometry's points_to_source")
