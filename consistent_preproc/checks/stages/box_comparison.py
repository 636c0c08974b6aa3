"""An application's boxes against the recorded ones."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from ...bundle import Case
from ...outputs.boxes import SAME_BOX_IOU, Detections, is_same_box, paired
from ...outputs.counts import Counts
from ...outputs.precisions import PRECISIONS
from ...plan import Size
from ...results.report import Check
from .drift import Drift
from .predictions import PredictionCheck
from .recorded import RecordedRun


class BoxComparison:
    def __init__(self, run: RecordedRun) -> None:
        self._run, self._precision = run, run.finder.comparator.precision
        self.check = PredictionCheck("boxes", run.finder.comparator)
        self.drift = Drift(self._precision)
        self._largest_move = 0.0
        self._not_finite = 0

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
                self.check.counts.predictions += 1
                self.check.add_change(name, f"the box {_shown(box)} is not four finite numbers")
        lost = [row for row in range(len(was)) if row not in partners.values()]
        self._add_unpaired(case, was, lost, gained)

    def _add_pair(self, name: str, size: Size, was: np.ndarray, now: np.ndarray, flip: str) -> None:
        move, precision = float(np.abs(now - was).max()), self._precision
        room = PRECISIONS["fp32"].typical * max(size)
        if precision.is_reduced:
            room = max(room, precision.typical / 2 * float((was[2:] - was[:2]).max()))
        has_same_pixels = not self._run.classifier.spec.warp and np.array_equal(np.rint(now), np.rint(was))
        self.check.counts.predictions += 1
        self.drift.add(was, now, size)
        self._largest_move = max(self._largest_move, move)
        # An application shows no raw outputs, so the room for a move takes the place of their tolerance.
        is_same = is_same_box(
            Detections.of_boxes(was[None]), Detections.of_boxes(now[None]), precision.rounding * max(size)
        )
        if flip or not (has_same_pixels or (move <= room and is_same.all())):
            self.check.add_change(name, f"moved by {move:.3g} px, from {_shown(was)} to {_shown(now)}{flip}")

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
            self.check.counts.predictions += len(boxes)
            self.check.counts.near_ties += len(near_ties)
            self.check.counts += (
                Counts(ties_lost=len(near_ties)) if how == "lost" else Counts(ties_gained=len(near_ties))
            )
            for row, box in enumerate(boxes):
                if row not in near_ties:
                    self.check.add_change(case.origin, f"the box {_shown(box)} was {how}")

    def result(self) -> Check:
        """An application shows no scores, so near ties that are too one-sided for noise all count as changes."""
        counts, notes, surplus = self.check.counts, [], 0
        if counts.one_sided_ties:
            surplus = abs(counts.ties_lost - counts.ties_gained)
            notes.append(f"those are too one-sided for noise: {counts.ties_lost} lost and {counts.ties_gained} gained")
        if drift := self.drift.found():
            notes.append(drift)
        if self._not_finite:
            notes.append(f"{self._not_finite} are NaN or infinite, which no precision allows")
        notes.append(f"the largest move is {self._largest_move:.2g} px")
        is_over_budget = counts.changed + surplus > self.check.comparator.budget(counts.predictions)
        return self.check.result(notes, must_fail=bool(is_over_budget or drift or self._not_finite))


def _shown(box: np.ndarray) -> str:
    return f"({', '.join(f'{edge:.1f}' for edge in box)})"
