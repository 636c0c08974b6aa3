"""Whether the checks of boxes and labels could have failed. Each function says why not, and what to add."""

from __future__ import annotations

import collections

from ..parity.totals import Totals
from .box_comparison import BoxComparison
from .drift import FEWEST_BOXES
from .recorded import RecordedRun

_FEWEST_IMAGES = 10  # at a reduced precision, whose noise is wide
_MORE_FRAMES = "record both bundles again on more frames (--images, --frames)"


def doubt_about_boxes(run: RecordedRun, compared: BoxComparison) -> str:
    precision, cases = run.finder.parity.judge.precision, run.finder.cases
    if precision.is_reduced and len(cases) < _FEWEST_IMAGES:
        return f"{precision.name} needs {_FEWEST_IMAGES} frames, and there are {len(cases)}; {_MORE_FRAMES}"
    if precision.is_reduced and not compared.drift.can_tell:
        return f"a shift of all boxes shows only on {FEWEST_BOXES} that are clear of the frame's edges; {_MORE_FRAMES}"
    fullest = max(cases, key=lambda case: len(run.crops_in(case)))
    stuck, boxes = BoxComparison(run), run.boxes_in(fullest)
    for case in cases:
        stuck.add(case, boxes, {})
    if stuck.result().status == "passed":
        return f"the boxes of {fullest.origin} would pass on every frame; {_MORE_FRAMES}, with objects in other places"
    return ""


def doubt_about_labels(run: RecordedRun) -> str:
    judge = run.parity.judge
    recorded = [run.classifier.outputs(case) for case in run.classifier.model_cases if case.found]
    if judge.precision.is_reduced and len(recorded) < _FEWEST_IMAGES:
        return f"{judge.precision.name} needs {_FEWEST_IMAGES} crops, and there are {len(recorded)}; {_MORE_FRAMES}"
    labels = [run.task.best_class(outputs) for outputs in recorded]
    ((usual, _),) = collections.Counter(labels).most_common(1)
    others = collections.Counter(
        label
        for label, outputs in zip(labels, recorded)
        if label != usual and not run.task.is_near_tie(outputs, usual, judge.rules)
    )
    if sum(others.values()) <= judge.budget(len(recorded)) and not judge.lost_classes(Totals(classes_lost=others)):
        return f"a classifier that always gave the label {usual} would pass; {_MORE_FRAMES}, with other classes in them"
    return ""
