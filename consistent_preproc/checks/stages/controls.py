"""Whether the checks of boxes and labels could have failed. Each function says why not, and what to add."""

from __future__ import annotations

import collections

from ...outputs.counts import Counts
from ...outputs.verdict import FEWEST_IMAGES
from .box_comparison import FEWEST_BOXES, BoxComparison
from .crops import RecordedRun

_MORE_FRAMES = "record both bundles again on more frames (--images, --frames)"


def control_of_boxes(run: RecordedRun, compared: BoxComparison) -> str:
    precision, cases = run.finder.comparator.precision, run.finder.cases
    if precision.is_reduced and len(cases) < FEWEST_IMAGES:
        return f"{precision.name} needs {FEWEST_IMAGES} frames, and there are {len(cases)}; {_MORE_FRAMES}"
    if precision.is_reduced and not compared.drift.can_tell:
        return f"a shift of all boxes shows only on {FEWEST_BOXES} that are clear of the frame's edges; {_MORE_FRAMES}"
    fullest = max(cases, key=lambda case: len(run.crops_in(case)))
    stuck, boxes = BoxComparison(run), run.boxes_in(fullest)
    for case in cases:
        stuck.add(case, boxes, {})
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
