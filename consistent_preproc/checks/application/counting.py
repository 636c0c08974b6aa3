"""The predictions of many frames, counted against a precision's budget."""

from __future__ import annotations

import abc
import re
from typing import Iterable

from ..._support.plurals import counted
from ...outputs.comparator import Comparator
from ...outputs.counts import Counts
from ...plan import Size
from ...predicting.prediction import Prediction
from ...results.report import Check, Finding, Stage, Status
from .expected import Expected

ANY_LABEL = "\0"  # what a mistake gives for a class beyond the list of names


class PredictionCount:
    """`name` is that of the check, and `unit` what its predictions are called."""

    def __init__(self, name: str, unit: str, comparator: Comparator) -> None:
        self.name, self.unit, self.comparator = name, unit, comparator
        self.precision = comparator.precision
        self.counts, self.missed_frames = Counts(), 0
        self.changes: list[Finding] = []
        self.faults: list[str] = []  # which no budget excuses

    def add_change(self, case: str, stage: Stage, message: str) -> None:
        self.counts.changed += 1
        self.changes.append(Finding(case, stage, message))

    def notes(self) -> list[str]:
        return []

    def has_failed(self) -> bool:
        return bool(self.faults) or self.comparator.predictions_fail(self.counts)

    def result(self) -> Check:
        counts = self.counts
        if not (counts.predictions or self.faults):
            return Check(self.name, "unavailable", f"no {self.unit} could be compared")
        allowed = self.comparator.budget(counts.predictions)
        compared = counted(counts.predictions, self.unit)
        parts = [f"{counts.changed} of {compared} changed, and {self.precision.name} allows {allowed}"]
        if counts.near_ties:
            parts.append(counted(counts.near_ties, "near ties"))
        if lost := self.comparator.lost_classes(counts):
            parts.append(f"nothing has the class {lost[0]} any more")
        status: Status = "passed"
        if self.missed_frames:
            status = "unavailable"
            parts.append(f"those of {counted(self.missed_frames, 'frames')} could not be compared")
        summary = "; ".join([*parts, *dict.fromkeys(self.faults), *self.notes()])
        figures = {"changed": float(counts.changed), "near_ties": float(counts.near_ties)}
        status = "failed" if self.has_failed() else status
        return Check(self.name, status, summary, counts.predictions, list(self.changes), figures)


class Comparison(PredictionCount, abc.ABC):
    """One kind of prediction. Only the fields that the application gave are compared."""

    def __init__(self, name: str, unit: str, comparator: Comparator) -> None:
        super().__init__(name, unit, comparator)
        self.class_pairs: set[tuple[int, int]] = set()  # ours, and the application's for the same thing

    @abc.abstractmethod
    def add(self, case: str, size: Size, expected: Expected, actual: Prediction) -> None: ...


def is_same_label(theirs: str, ours: str) -> bool:
    """ImageNet's "tench, Tinca tinca" is also written "tench", and "traffic light" also "Traffic_Light"."""
    return ours == ANY_LABEL or _plain(theirs) in {_plain(name) for name in (ours, *ours.split(","))}


def _plain(label: str) -> str:
    return re.sub(r"[\s_]+", " ", label).strip().casefold()


def shown(values: Iterable[float]) -> str:
    return f"({', '.join(f'{value:.1f}' for value in values)})"
