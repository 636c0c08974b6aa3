"""What two models predicted for the same input, from their recorded outputs."""

from __future__ import annotations

import numpy as np

from ...bundle import Bundle
from ...bundle.manifest import Case
from ...outputs.boxes import Detections, pair_up
from ...outputs.tasks import Incomparable, Outputs
from ...outputs.tasks.classifier import Classifier
from ...outputs.tasks.detecting import Detector, describe_box_changes
from ...outputs.tasks.embedding import Embedding
from ...plan import make_plan
from ...plan.geometry import Geometry
from ..parity import ParityOptions, comparator_for


class Predictions:
    """Those of one bundle."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.comparator = bundle, comparator_for(bundle, ParityOptions(precision="fp32"))
        self.task = self.comparator.task

    def geometry(self, case: Case) -> Geometry:
        return Geometry(make_plan(self.bundle.spec, self.bundle.source_size(case), case.warp))

    def boxes(self, detector: Detector, outputs: Outputs, geometry: Geometry) -> Detections:
        """In the image's own pixels, where those of two input sizes can meet."""
        kept = detector.detections(outputs, detector.threshold(self.comparator.rules))
        return detector.in_source(kept, geometry, clip=False)


def prediction_change(old: Predictions, old_case: Case, new: Predictions, new_case: Case) -> str:
    """Empty if the prediction is the same. Raises Incomparable if that can't be told."""
    was, now = old.bundle.outputs(old_case), new.bundle.outputs(new_case)
    if type(old.task) is not type(new.task):
        raise Incomparable("the models have different tasks")
    before, after = old.geometry(old_case), new.geometry(new_case)
    has_same_shapes = [values.shape for values in was.values()] == [values.shape for values in now.values()]
    has_same_view = before.model_size == after.model_size and np.array_equal(before.matrix, after.matrix)
    has_same_rules = (old.task.head, old.comparator.rules.score_threshold) == (
        new.task.head,
        new.comparator.rules.score_threshold,
    )

    if has_same_shapes and has_same_rules and (has_same_view or isinstance(old.task, (Classifier, Embedding))):
        comparison = old.comparator.compare(new_case.name, was, dict(zip(was, now.values())))
        if comparison.agreement is None:
            raise Incomparable(comparison.faults[0].message)
        if old.comparator.unit is None or old.task.unread:  # its values are all that is known of its predictions
            return next((fault.message for fault in comparison.faults), "")
        return comparison.agreement.message if comparison.agreement.changed else ""
    if isinstance(old.task, Classifier) and isinstance(new.task, Classifier) and not old.task.unread:
        first, second = old.task.best_class(was), new.task.best_class(now)
        return "" if first == second else f"top-1 changed from {first} to {second}"
    if isinstance(old.task, Detector) and isinstance(new.task, Detector):
        return _box_change(old.boxes(old.task, was, before), new.boxes(new.task, now, after))
    raise Incomparable("the outputs have another shape, or show another part of the image")


def _box_change(was: Detections, now: Detections) -> str:
    old_rows, new_rows = pair_up(was, now, rounding=0)
    unpaired = {"lost": np.delete(was.classes, old_rows), "gained": np.delete(now.classes, new_rows)}
    return describe_box_changes(unpaired)
