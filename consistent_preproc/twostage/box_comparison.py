"""An application's boxes against the recorded ones."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from ..bundle import Case
from ..models.boxes import SAME_BOX_IOU, Detections, overlap
from ..models.precisions import PRECISIONS
from ..parity.totals import Totals
from ..plan import Size
from ..results.report import Check
from .drift import Drift
from .predictions import PredictionCounts
from .recorded import RecordedRun

_SAME_OBJECT_IOU = 0.3  # under which a box is lost and another gained, rather than moved


class BoxComparison:
    def __init__(self, run: RecordedRun) -> None:
        self._run, self._precision = run, run.finder.parity.judge.precision
        self.counts = PredictionCounts("boxes", run.finder.parity.judge)
        self.drift = Drift(self._precision)
        self._largest_move = 0.0
        self._not_finite = 0
        self._totals = Totals()  # the near ties, for the parity check's rule on them

    def add(self, case: Case, boxes: np.ndarray, flips: Mapping[int, str]) -> None:
        """`flips` says, by a box's row, how its move changed its label."""
        was = self._run.boxes_in(case)
        partners, gained = paired(boxes, was), []
        for row, box in enumerate(boxes):
            name = f"{case.origin} box {row}"
            if row in partners:
                self._add_pair(name, case.decoded_size, was[partners[row]], box, flips.get(row, ""))
            elif np.isfinite(box).all():
                gained.append(box)
            else:
                self._not_finite += 1
                self.counts.total += 1
                self.counts.changed(name, f"the box {_shown(box)} is not four finite numbers")
        lost = [row for row in range(len(was)) if row not in partners.values()]
        self._add_unpaired(case, was, lost, gained)

    def _add_pair(self, name: str, size: Size, was: np.ndarray, now: np.ndarray, flip: str) -> None:
        move, precision = float(np.abs(now - was).max()), self._precision
        room = PRECISIONS["fp32"].typical * max(size)
        if precision.is_reduced:
            room = max(room, precision.typical / 2 * float((was[2:] - was[:2]).max()))
        has_same_pixels = not self._run.classifier.spec.warp and np.array_equal(np.rint(now), np.rint(was))
        self.counts.total += 1
        self.drift.add(was, now, size)
        self._largest_move = max(self._largest_move, move)
        if flip or (move > room and not has_same_pixels):
            self.counts.changed(name, f"moved by {move:.3g} px, from {_shown(was)} to {_shown(now)}{flip}")

    def _add_unpaired(self, case: Case, was: np.ndarray, lost: list[int], gained: list[np.ndarray]) -> None:
        """A box whose recorded score was close to the threshold may come or go."""
        if not lost and not gained:
            return
        finder, tie = self._run.finder, self._precision.score_tie
        outputs, size = self._run.detector.outputs(case), case.decoded_size
        kept = finder.boxes(outputs, size)
        only_just_kept = kept.boxes[kept.scores <= finder.threshold + tie]
        for how, boxes, close_calls in (
            ("lost", was[lost], only_just_kept),
            ("gained", np.reshape(gained, (-1, 4)), finder.runners_up(outputs, size, tie)),
        ):
            near_ties = paired(boxes, close_calls, SAME_BOX_IOU)
            self.counts.total += len(boxes)
            self.counts.near_ties += len(near_ties)
            self._totals.counts[f"ties_{how}"] += len(near_ties)
            for row, box in enumerate(boxes):
                if row not in near_ties:
                    self.counts.changed(case.origin, f"the box {_shown(box)} was {how}")

    def result(self) -> Check:
        """An application shows no scores, so near ties that are too one-sided for noise all count as changes."""
        lost, gained = self._totals.counts["ties_lost"], self._totals.counts["ties_gained"]
        remarks, surplus = [], 0
        if self._totals.one_sided_ties:
            surplus = abs(lost - gained)
            remarks.append(f"those are too one-sided for noise: {lost} lost and {gained} gained")
        if drift := self.drift.found():
            remarks.append(drift)
        if self._not_finite:
            remarks.append(f"{self._not_finite} are NaN or infinite, which no precision allows")
        remarks.append(f"the largest move is {self._largest_move:.2g} px")
        is_over_budget = len(self.counts.changes) + surplus > self.counts.judge.budget(self.counts.total)
        return self.counts.result(remarks, must_fail=bool(is_over_budget or drift or self._not_finite))


def paired(boxes: np.ndarray, others: np.ndarray, least_iou: float = _SAME_OBJECT_IOU) -> dict[int, int]:
    """From a box's row to its partner's. The pairs that overlap most choose first."""
    unused = np.empty(0)
    boxes = np.where(np.isfinite(boxes).all(axis=1, keepdims=True), boxes, 0)  # which overlaps nothing
    ious = overlap(Detections(boxes[:, None], unused, unused), Detections(others[None], unused, unused))
    partners: dict[int, int] = {}
    for row, other in sorted(np.argwhere(ious >= least_iou).tolist(), key=lambda pair: -ious[tuple(pair)]):
        if row not in partners and other not in partners.values():
            partners[row] = other
    return partners


def _shown(box: np.ndarray) -> str:
    return f"({', '.join(f'{edge:.1f}' for edge in box)})"
