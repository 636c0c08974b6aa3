"""An application's boxes against the recorded ones: which changed, and whether they all moved one way."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping

import numpy as np

from ...bundle import Case
from ...outputs.boxes import SAME_BOX_IOU, Detections, is_same_box, paired
from ...outputs.comparator import Comparator
from ...outputs.counts import Counts
from ...outputs.precisions import PRECISIONS, Precision
from ...plan import Size
from ...results.report import ApplicationStage, Check, Finding, Status
from .crops import RecordedRun


@dataclass
class PredictionCheck:
    stage: ApplicationStage
    comparator: Comparator
    counts: Counts = field(default_factory=Counts)
    missed_frames: int = 0
    changes: list[Finding] = field(default_factory=list)

    def add_change(self, name: str, message: str) -> None:
        self.counts.changed += 1
        self.changes.append(Finding(name, self.stage, message))

    def result(self, notes: list[str], *, must_fail: bool = False) -> Check:
        counts, precision = self.counts, self.comparator.precision.name
        if not counts.predictions:
            return Check(self.stage, "unavailable", f"no {self.stage} could be compared")
        allowed = self.comparator.budget(counts.predictions)
        parts = [f"{counts.changed} of {counts.predictions} {self.stage} changed, and {precision} allows {allowed}"]
        if counts.near_ties:
            parts.append(f"{counts.near_ties} near ties")
        if lost := self.comparator.lost_classes(counts):
            parts.append(f"no crop has the label {lost[0]} any more")
        status: Status = "passed"
        if self.missed_frames:
            status = "unavailable"
            parts.append(f"those of {self.missed_frames} frames could not be compared")
        if must_fail or self.comparator.predictions_fail(counts):
            status = "failed"
        figures = {"changed": float(counts.changed), "near_ties": float(counts.near_ties)}
        return Check(self.stage, status, "; ".join([*parts, *notes]), counts.predictions, self.changes, figures)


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


FEWEST_BOXES = 10
_EDGES = ("left", "top", "right", "bottom")
_DIRECTIONS = (("right", "left"), ("down", "up"))
_NEARLY_ALL = 0.9
_OF_THE_TYPICAL = 1 / 16  # 2.2% of a box's side at int8. docs/two-stages.md has the measurement
_ALIKE = 1.5  # the largest of nearly equal moves, over the least


class Drift:
    def __init__(self, precision: Precision) -> None:
        self._precision = precision
        self._moves: list[np.ndarray] = []
        self._sides: list[float] = []
        self._rounding = 0.5  # pixels

    def add(self, was: np.ndarray, now: np.ndarray, frame_size: Size) -> None:
        is_clipped = (was <= 0) | (was >= np.tile(frame_size[::-1], 2))  # such an edge may not show a move
        self._moves.append(np.where(is_clipped, np.nan, now - was))
        self._sides.append(float((was[2:] - was[:2]).max()))
        self._rounding = max(self._rounding, self._precision.rounding * max(frame_size) / 2)

    @property
    def can_tell(self) -> bool:
        """Whether a shift would show, along both axes."""
        counts = np.isfinite(np.reshape(self._moves, (-1, 2, 2))).sum(axis=0)
        return bool((counts.max(axis=0) >= FEWEST_BOXES).all())

    def found(self) -> str:
        """In words, or empty. Noise has a bias too, but a small one, and it differs from box to box."""
        for edge, moves in enumerate(np.reshape(self._moves, (-1, 4)).T):
            is_free = np.isfinite(moves)
            if is_free.sum() < FEWEST_BOXES:
                continue
            for sign, direction in zip((1, -1), _DIRECTIONS[edge % 2]):
                pixels = sign * moves[is_free]
                least, usual, most = np.quantile(pixels, [1 - _NEARLY_ALL, 0.5, _NEARLY_ALL])
                share = np.quantile(pixels / np.array(self._sides)[is_free], 1 - _NEARLY_ALL)
                is_far = share > _OF_THE_TYPICAL * self._precision.typical
                if least > self._rounding and (is_far or most < _ALIKE * least):
                    return f"the {_EDGES[edge]} edge of nearly every box moved {direction}, by about {usual:.2g} px"
        return ""
