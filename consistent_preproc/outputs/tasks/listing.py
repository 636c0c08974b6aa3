"""Detectors that return a list of their best boxes, whose order and length may change with the last bit of a score."""

from __future__ import annotations

import abc
import dataclasses
from typing import Sequence

import numpy as np

from ..boxes import Detections, overlap, pair_up
from .base import Rules
from .detecting import Detector
from .heads import Head
from .parts import Outputs

_FEW = 0.1  # of a list: the most that a tie for its last place exchanges
_IDENTICAL_IOU = 0.99


class ListDetector(Detector):
    """A row with a score of 0 is padding. Every other row is compared, also if only one side has it."""

    has_fixed_rows = False
    listed_outputs: list[str]  # those with a row for each box

    def __init__(self, head: Head, recorded: Sequence[Outputs]) -> None:
        super().__init__(head, recorded)
        lists = [self._listed(outputs)[1].scores for outputs in recorded]
        self._is_top_k = len({len(scores) for scores in lists}) == 1
        self._faintest = min(float(scores.min(initial=np.inf)) for scores in lists)

    @abc.abstractmethod
    def _joined(self, first: Outputs, first_rows: np.ndarray, second: Outputs, second_rows: np.ndarray) -> Outputs:
        """`first` with a new list: some of its own rows, and then some of `second`'s."""

    def aligned(self, expected: Outputs, actual: Outputs, rules: Rules) -> tuple[Outputs, Outputs]:
        """A row that a list lacks is added to it, with the highest score at which it could have been left out."""
        (old_rows, was), (new_rows, now) = self._listed(expected), self._listed(actual)
        old_paired, new_paired = self._pairs(was, now, rules)
        lost, gained = np.delete(old_rows, old_paired), np.delete(new_rows, new_paired)
        old_rows, new_rows = old_rows[old_paired], new_rows[new_paired]

        pairs, to_the_lost = len(old_rows), len(old_rows) + len(lost)
        full_expected = self._joined(expected, np.append(old_rows, lost), actual, gained)
        with_lost = self._joined(actual, new_rows, expected, lost)
        full_actual = self._joined(with_lost, np.arange(to_the_lost), actual, gained)
        return (
            self._capped(full_expected, slice(to_the_lost, None), self._cut(was, now, len(gained), rules)),
            self._capped(full_actual, slice(pairs, to_the_lost), self._cut(now, was, len(lost), rules)),
        )

    def _listed(self, outputs: Outputs) -> tuple[np.ndarray, Detections]:
        found = self.candidates(outputs).found
        rows = np.flatnonzero(found.scores != 0)
        return rows, found.rows(rows)

    def _pairs(self, was: Detections, now: Detections, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
        old, new = pair_up(was, now, rules.rounding)
        if rules.precision.is_reduced:
            return self._with_other_classes(was, now, old, new, rules)
        if not self._is_top_k:
            return old, new
        # Faint rows that tie for the last place may be neighbours, which float32's tolerance would not take for one.
        is_tied = _tied_for_last(was, rules)[old] & _tied_for_last(now, rules)[new]
        is_faint = was.scores[old] <= self.threshold(rules)
        is_another = is_tied & is_faint & (overlap(was.rows(old), now.rows(new)) < _IDENTICAL_IOU)
        return old[~is_another], new[~is_another]

    def _with_other_classes(
        self, was: Detections, now: Detections, old: np.ndarray, new: np.ndarray, rules: Rules
    ) -> tuple[np.ndarray, np.ndarray]:
        """A box that only changed its class is one changed prediction, and not also a score that fell to nothing."""
        lost, gained = (
            np.setdiff1d(np.flatnonzero(found.scores > self.threshold(rules)), paired)
            for found, paired in ((was, old), (now, new))
        )
        if len({*was.classes[lost].tolist(), *now.classes[gained].tolist()}) < 2:
            return old, new
        first, second = (
            dataclasses.replace(found, classes=0 * found.classes) for found in (was.rows(lost), now.rows(gained))
        )
        more_old, more_new = pair_up(first, second, rules.rounding)
        return np.append(old, lost[more_old]), np.append(new, gained[more_new])

    def _cut(self, own: Detections, other: Detections, lacking: int, rules: Rules) -> float:
        """The score under which `own` lists nothing."""
        if not self._is_top_k:
            return min(self._faintest, self.threshold(rules))
        if len(own.scores) != len(other.scores) or not lacking:
            return 0.0
        if not (rules.precision.is_reduced or _tied_for_last(other, rules).any()):
            return 0.0
        last = float(own.scores.min())
        return last if lacking <= max(_FEW * len(own.scores), 1) else min(last, self.threshold(rules))

    def _capped(self, outputs: Outputs, rows: slice, cut: float) -> Outputs:
        part = self.parts[1]  # the scores
        scores = part.of(outputs).astype(np.float64)
        scores[:, rows] = np.minimum(scores[:, rows], cut)
        return part.replaced(outputs, scores)


def _tied_for_last(found: Detections, rules: Rules) -> np.ndarray:
    reach = rules.precision.score_tie * found.scores.max(initial=0)
    is_last = found.scores <= found.scores.min(initial=np.inf) + reach
    return np.asarray(is_last & (np.count_nonzero(is_last) > 1))
