"""The recorded run: two bundles, of which the second holds the crops of the first."""

from __future__ import annotations

import numpy as np

from ..._support.files import PathLike
from ...bundle import Bundle, Case
from ...errors import BundleError, InputError
from ...outputs.tasks.classifier import Classifier
from ...pipeline import Pipeline
from ..parity import ParityOptions, comparator_for
from .crops import BoxFinder, Crops


class RecordedRun:
    def __init__(
        self, detector: PathLike, classifier: PathLike, detector_precision: str | None, classifier_precision: str | None
    ) -> None:
        self.classifier = Bundle(classifier)
        crops, model = self.classifier.manifest.crops, self.classifier.model
        if crops is None or model is None:
            raise InputError(
                f"{classifier}: is not the bundle of a model on a detector's crops",
                "give the detector's first, and "
                "record the classifier's with export(crops=DETECTOR) or make-golden --model M --crops-of DETECTOR",
            )
        self.finder = BoxFinder(Crops(detector, crops.classes, crops.margin), detector_precision)
        self.detector = self.finder.bundle
        if self.finder.record != crops:
            raise BundleError(
                f"{classifier}: holds the crops of another bundle than {detector}",
                "check both paths, or record it again from that one",
            )
        self.comparator = comparator_for(self.classifier, ParityOptions(classifier_precision))
        task = self.comparator.task
        if not isinstance(task, Classifier) or task.unread:
            raise InputError(f"{classifier}: gives no single label for a crop", "check it with verify-golden --crops")
        self.task, self.classifier_file = task, model.file
        self.output_names = model.outputs
        self.reference = Pipeline(self.classifier.spec, backend="reference")
        if self.reference.output_shape is None:
            raise InputError(f"{classifier}: its tensors vary in size", "check it with verify-golden --crops")
        self.crop_shape = self.reference.output_shape

    def crops_in(self, frame: Case) -> list[Case]:
        return [case for case in self.classifier.model_cases if case.found and case.found.case == frame.name]

    def boxes_in(self, frame: Case) -> np.ndarray:
        return np.reshape([crop.found.box for crop in self.crops_in(frame) if crop.found], (-1, 4))

    def label_of(self, crop: Case) -> int:
        return self.task.best_class(self.classifier.outputs(crop))
