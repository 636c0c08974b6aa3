"""The crops that a detector hands to a second model, and the two bundles that record such a run."""

from __future__ import annotations

import dataclasses
import functools
import math
import numbers
from pathlib import PurePosixPath
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ..._support.files import PathLike
from ..._support.plurals import counted
from ...adapters import AdaptedModel
from ...bundle import Bundle, Case
from ...bundle.manifest import MANIFEST, CropsRecord, FoundBox, file_digest
from ...bundle.models import open_model
from ...errors import BundleError, InputError, UnavailableError
from ...inputs import Frame
from ...outputs.boxes import Detections
from ...outputs.tasks import Outputs
from ...outputs.tasks.classifier import Classifier
from ...outputs.tasks.detecting import Detector
from ...pipeline import Pipeline
from ...plan import Size
from ...predicting.prediction import Prediction
from ..application.expected import Expected
from ..parity import ParityOptions, comparator_for


@dataclasses.dataclass(frozen=True)
class Crops:
    """The boxes that a `detector` bundle's model finds over its score threshold, in the image's own pixels.

    `classes` keeps only boxes of those classes. A box is clipped to the image, grown on each side by `margin` times
    its width or height, and clipped again. One that is empty once it is rounded to pixels is dropped.
    In an `audit` of a bundle that was recorded on crops, the classes and the margin default to that bundle's.
    """

    detector: PathLike
    classes: Sequence[int] | None = None
    margin: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.margin or 0, numbers.Real) and 0 <= (self.margin or 0) < math.inf):
            raise InputError(f"a crop's margin is a share of the box's side, from 0, not {self.margin!r}")
        if self.classes is not None:
            classes = np.asarray(self.classes)
            if classes.ndim != 1 or classes.dtype.kind not in "iu":
                raise InputError(f"the classes to crop are a list of class numbers, not {self.classes!r:.60}")


class RecordedCrop(NamedTuple):
    frame: Frame
    origin: str
    found: FoundBox


class BoxFinder:
    """From a detector's outputs to the boxes to crop."""

    def __init__(self, crops: Crops | PathLike, precision: str | None = None) -> None:
        crops = crops if isinstance(crops, Crops) else Crops(crops)
        self.bundle = Bundle(crops.detector)
        if self.bundle.model is None:
            raise InputError("has no model", "record it with export() or make-golden --model", crops.detector)
        if self.bundle.model.tiling:
            raise InputError(
                "is recorded with tiles, and crops are taken only from whole frames", source=crops.detector
            )
        self.comparator = comparator_for(self.bundle, ParityOptions(precision))
        task, layout = self.comparator.task, self.comparator.layout
        if not isinstance(task, Detector) or layout.task == "ultralytics-obb":
            advice = "give the detector's bundle first, and record that with a detector's task"
            raise InputError(f"its task is {layout.task}, which gives no upright boxes to crop", advice, crops.detector)
        self.task, self.threshold = task, task.threshold(self.comparator.rules)
        self.pipeline = Pipeline(self.bundle.spec)
        self.record = CropsRecord(
            detector=file_digest(self.bundle.folder, MANIFEST),
            classes=None if crops.classes is None else sorted(map(int, crops.classes)),
            margin=float(crops.margin or 0),
        )
        self._check_classes(crops)

    def _check_classes(self, crops: Crops) -> None:
        count = self.task.candidates(self.bundle.outputs(self.bundle.model_cases[0])).class_count or math.inf
        for label in self.record.classes or ():
            if not 0 <= label < count:
                raise InputError(f"its model has no class {label}; they are counted from 0", source=crops.detector)

    @property
    def cases(self) -> list[Case]:
        """The user's images and frames."""
        return [case for case in self.bundle.model_cases if not (case.is_probe or case.box)]

    def frame(self, case: Case) -> Frame:
        frame = self.bundle.recorded_frame(case)
        if frame is None:
            raise UnavailableError("decodes differently here than it was recorded", source=self.bundle.path(case))
        return frame

    def boxes(self, outputs: Outputs, size: Size) -> Detections:
        """Best first."""
        return self.to_crop(self._in_frame(self.task.detections(outputs, self.threshold), size), size)

    def runners_up(self, outputs: Outputs, size: Size, by: float) -> np.ndarray:
        """The further boxes that a threshold which is lower by this much would give."""
        kept = self.task.detections(outputs, max(self.threshold - by, 0))
        return self.to_crop(self._in_frame(kept.rows(kept.scores <= self.threshold), size), size).boxes

    def expected(self, case: Case) -> Expected:
        outputs, size = self.bundle.outputs(case), case.decoded_size
        boxes, scores, _ = self.boxes(outputs, size)
        return Expected(
            Prediction(scores=scores, boxes=boxes), self.threshold, functools.partial(self.runners_up, outputs, size)
        )

    def _in_frame(self, found: Detections, size: Size) -> Detections:
        return self.task.in_source(found, self.pipeline.geometry(size), clip=True)

    def to_crop(self, found: Detections, size: Size) -> Detections:
        if self.record.classes is not None:
            found = found.rows(np.isin(found.classes, self.record.classes))
        boxes = np.clip(found.boxes, 0, np.tile(size[::-1], 2))
        growth = self.record.margin * (boxes[:, 2:] - boxes[:, :2])
        boxes = np.clip(boxes + np.hstack([-growth, growth]), 0, np.tile(size[::-1], 2))
        has_pixels = (np.rint(boxes[:, 2:]) > np.rint(boxes[:, :2])).all(axis=1)
        return Detections(boxes, found.scores, found.classes).rows(has_pixels)

    @functools.cached_property
    def _model(self) -> AdaptedModel:
        return open_model(self.bundle)

    def detect(self, frame: Frame) -> Detections:
        return self.boxes(self._model.run_one(self.pipeline.run_frame(frame), frame.size), frame.size)

    def recorded_count(self) -> int:
        count = sum(len(self.boxes(self.bundle.outputs(case), case.decoded_size).scores) for case in self.cases)
        if not count:
            raise InputError(
                f"has no box to crop in its {counted(len(self.cases), 'images')}",
                f"record it with images "
                f"in which the model finds something over {self.threshold:g}, or check the classes",
                self.bundle.folder,
            )
        return count

    def recorded_crops(self) -> Iterator[RecordedCrop]:
        for case in self.cases:
            frame = self.frame(case)
            name = PurePosixPath(case.origin).name  # an older bundle names the folders too
            for number, box in enumerate(self.boxes(self.bundle.outputs(case), frame.size).boxes.tolist()):
                yield RecordedCrop(frame, f"{name} box {number}", FoundBox(case=case.name, box=box))


class RecordedRun:
    def __init__(
        self, detector: PathLike, classifier: PathLike, detector_precision: str | None, classifier_precision: str | None
    ) -> None:
        self.classifier = Bundle(classifier)
        crops, model = self.classifier.manifest.crops, self.classifier.model
        if crops is None or model is None:
            raise InputError(
                "is not the bundle of a model on a detector's crops",
                "give the detector's first, and "
                "record the classifier's with export(crops=DETECTOR) or make-golden --model M --crops-of DETECTOR",
                classifier,
            )
        self.finder = BoxFinder(Crops(detector, crops.classes, crops.margin), detector_precision)
        self.detector = self.finder.bundle
        if self.finder.record != crops:
            advice = "check both paths, or record it again from that one"
            raise BundleError(f"holds the crops of another bundle than {detector}", advice, classifier)
        self.comparator = comparator_for(self.classifier, ParityOptions(classifier_precision))
        task = self.comparator.task
        if not isinstance(task, Classifier) or task.unread:
            raise InputError("gives no single label for a crop", "check it with verify-golden --crops", classifier)
        self.task = task
        self.reference = Pipeline(self.classifier.spec, backend="reference")
        if self.reference.output_shape is None:
            raise InputError("its tensors vary in size", "check it with verify-golden --crops", classifier)
        self.crop_shape = self.reference.output_shape

    def crops_in(self, frame: Case) -> list[Case]:
        return [case for case in self.classifier.model_cases if case.found and case.found.case == frame.name]

    def boxes_in(self, frame: Case) -> np.ndarray:
        return np.reshape([crop.found.box for crop in self.crops_in(frame) if crop.found], (-1, 4))

    def label_of(self, crop: Case) -> int:
        return self.task.best_class(self.classifier.outputs(crop))
