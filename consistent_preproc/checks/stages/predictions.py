"""An application's boxes or labels that changed. The comparator decides, by the same rule as for a model."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...outputs.comparator import Comparator
from ...outputs.counts import Counts
from ...results.report import ApplicationStage, Check, Finding, Status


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
