"""The count of boxes or labels that changed, against a precision's budget."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..parity.judge import Judge
from ..results.report import ApplicationStage, Check, Finding, Status


@dataclass
class PredictionCounts:
    stage: ApplicationStage
    judge: Judge
    total: int = 0
    near_ties: int = 0
    missed_frames: int = 0
    changes: list[Finding] = field(default_factory=list)

    def changed(self, name: str, message: str) -> None:
        self.changes.append(Finding(name, self.stage, message))

    def result(self, remarks: list[str], *, must_fail: bool) -> Check:
        if not self.total:
            return Check(self.stage, "unavailable", f"no {self.stage} could be compared")
        allowed, precision = self.judge.budget(self.total), self.judge.precision.name
        parts = [f"{len(self.changes)} of {self.total} {self.stage} changed, and {precision} allows {allowed}"]
        if self.near_ties:
            parts.append(f"{self.near_ties} near ties")
        status: Status = "passed"
        if self.missed_frames:
            status = "unavailable"
            parts.append(f"those of {self.missed_frames} frames could not be compared")
        if must_fail or len(self.changes) > allowed:
            status = "failed"
        figures = {"changed": float(len(self.changes)), "near_ties": float(self.near_ties)}
        return Check(self.stage, status, "; ".join([*parts, *remarks]), self.total, self.changes, figures)
