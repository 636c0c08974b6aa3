"""An application's results against the recorded run. Each stage is judged on what it was really given.

So a crop must be right for the application's own box, and a label for that crop, and a fault shows in one stage only.
"""

from __future__ import annotations

import collections
import functools

import numpy as np

from ...adapters import AdaptedModel
from ...bundle import Case
from ...bundle.models import open_model
from ...errors import InputError, LimitError
from ...inputs import Frame
from ...outputs.boxes import paired
from ...outputs.comparator import with_names_of
from ...outputs.counts import Counts
from ...outputs.tasks import Outputs
from ...outputs.verdict import FEWEST_IMAGES
from ...predicting.prediction import Prediction
from ...results.distance import distance
from ...results.report import ByteCheck, Check, Finding, tensor_finding
from ..application.causes import Observation, Observations
from ..application.counting import PredictionCount
from ..application.drift import FEWEST_BOXES
from ..application.objects import ObjectComparison, WholePixels
from .application import FrameResult
from .crops import RecordedRun


def box_comparison(run: RecordedRun) -> ObjectComparison:
    whole_pixels: WholePixels = "no rounding" if run.classifier.spec.warp else "same crop"
    return ObjectComparison("boxes", run.finder.comparator, needs_clipping=True, whole_pixels=whole_pixels)


class StageComparison:
    def __init__(self, run: RecordedRun) -> None:
        self._run = run
        self._inputs, self._crops = ByteCheck("input", "detector inputs"), ByteCheck("crops", "crops")
        self.boxes, self.observations = box_comparison(run), Observations()
        self._labels = PredictionCount("labels", "labels", run.comparator)

    def missed(self, case: Case, why: str) -> None:
        """No stage passes on the other frames alone."""
        self._inputs.missed(case.origin, why)
        for crop in self._run.crops_in(case):
            self._crops.missed(crop.origin, "its frame has no result")
        self.boxes.missed_frames += 1
        self._labels.missed_frames += 1

    def add(self, case: Case, frame: Frame, result: FrameResult) -> None:
        spec, expected = self._run.detector.spec, self._run.detector.tensor(case)
        if gap := distance(expected, result.tensor, spec, zeros_are_equal=True):
            self._inputs.add(tensor_finding(case.origin, "input", gap, expected, result.tensor, spec))
        else:
            self._inputs.add(None)

        recorded = self._run.crops_in(case)
        partners, flips = paired(result.boxes, self._run.boxes_in(case)), {}
        for row, box in enumerate(result.boxes):
            name, crop = f"{case.origin} box {row}", recorded[partners[row]] if row in partners else None
            if np.isfinite(box).all():
                flips[row] = self._add_crop(name, frame, box, result.crops[row], int(result.labels[row]), crop)
            else:
                self._crops.missed(name, "its box is not finite")
        ours, theirs, changed = (
            self._run.finder.expected(case),
            Prediction(boxes=result.boxes),
            self.boxes.counts.changed,
        )
        self.boxes.add(case.origin, frame.size, ours, theirs, flips)
        self.observations.add(Observation(case.origin, frame, ours, theirs), self.boxes.counts.changed > changed)

    def _add_crop(
        self, name: str, frame: Frame, box: np.ndarray, tensor: np.ndarray, label: int, recorded: Case | None
    ) -> str:
        """Returns how the label differs from the recorded one, if the box's place alone is the cause."""
        run = self._run
        try:
            part = frame.at_box(run.reference.spec, box.tolist())
            expected = run.reference.run_frame(part)
        except (InputError, LimitError) as error:
            self._crops.add(Finding(name, "crops", str(error)))
            return ""
        if gap := distance(expected, tensor, run.reference.spec, zeros_are_equal=True):
            self._crops.add(tensor_finding(name, "crops", gap, expected, tensor, run.reference.spec))
            return ""
        self._crops.add(None)

        outputs: Outputs
        if recorded and run.classifier.is_recorded_tensor(recorded, expected):
            outputs = run.classifier.outputs(recorded)
        else:
            outputs = with_names_of(
                run.classifier.model_cases[0].outputs, self._classifier.run_one(expected, part.size)
            )
        right = run.task.best_class(outputs)
        self._labels.counts.predictions += 1
        self._labels.counts.classes_now |= {label}
        if label != right and not run.task.is_near_tie(outputs, label, run.comparator.rules):
            self._labels.add_change(
                name, "labels", f"the label is {label}, and the recorded model gives {right} for this crop"
            )
            self._labels.counts.classes_lost[right] += 1
            return ""
        self._labels.counts.near_ties += label != right
        was = run.label_of(recorded) if recorded else right
        return "" if was in (label, right) else f", which turns its label from {was} to {label}"

    @functools.cached_property
    def _classifier(self) -> AdaptedModel:
        return open_model(self._run.classifier)

    def checks(self) -> tuple[Check, Check, Check, Check]:
        """Of the detector's input, the boxes, the crops and the labels."""
        return self._inputs.result(), self.boxes.result(), self._crops.result(), self._labels.result()


_MORE_FRAMES = "record both bundles again on more frames (--images, --frames)"


def control_of_boxes(run: RecordedRun, compared: ObjectComparison) -> str:
    """Why the check could not have failed, and what to add. Empty if it could."""
    precision, cases = run.finder.comparator.precision, run.finder.cases
    if precision.is_reduced and len(cases) < FEWEST_IMAGES:
        return f"{precision.name} needs {FEWEST_IMAGES} frames, and there are {len(cases)}; {_MORE_FRAMES}"
    if precision.is_reduced and not compared.drift.can_tell:
        return f"a shift of all boxes shows only on {FEWEST_BOXES} that are clear of the frame's edges; {_MORE_FRAMES}"
    fullest = max(cases, key=lambda case: len(run.crops_in(case)))
    stuck, constant = box_comparison(run), Prediction(boxes=run.boxes_in(fullest))
    for case in cases:
        stuck.add(case.origin, case.decoded_size, run.finder.expected(case), constant)
    if stuck.result().status == "passed":
        return f"the boxes of {fullest.origin} would pass on every frame; {_MORE_FRAMES}, with objects in other places"
    return ""


def control_of_labels(run: RecordedRun) -> str:
    comparator = run.comparator
    recorded = [run.classifier.outputs(case) for case in run.classifier.model_cases if case.found]
    if comparator.precision.is_reduced and len(recorded) < FEWEST_IMAGES:
        return f"{comparator.precision.name} needs {FEWEST_IMAGES} crops, and there are {len(recorded)}; {_MORE_FRAMES}"
    labels = [run.task.best_class(outputs) for outputs in recorded]
    ((usual, _),) = collections.Counter(labels).most_common(1)
    others = collections.Counter(
        label
        for label, outputs in zip(labels, recorded)
        if label != usual and not run.task.is_near_tie(outputs, usual, comparator.rules)
    )
    stuck = Counts(predictions=len(recorded), changed=sum(others.values()), classes_lost=others)
    if not comparator.predictions_fail(stuck):
        return f"a classifier that always gave the label {usual} would pass; {_MORE_FRAMES}, with other classes in them"
    return ""
