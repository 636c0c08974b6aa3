"""Model outputs are floating point, so they get a stated tolerance and must give the same predictions."""

from __future__ import annotations

import contextlib
from typing import Callable

import numpy as np

from ..bundle.manifest import Task, Tolerance
from ..spec.wording import by
from .predictions import Outputs, compare_predictions, detections, is_box_list, matched_rows, unit_of
from .report import Check, Finding, Findings, Pictures, Status

TOLERANCES = {
    "fp32": Tolerance(),
    "tf32": Tolerance(of_peak=0.005, changed_predictions=0.005),
    "fp16": Tolerance(of_peak=0.02, changed_predictions=0.01),
    "int8": Tolerance(of_peak=0.2, changed_predictions=0.05),
}


def excess(expected: np.ndarray, actual: np.ndarray, tolerance: Tolerance) -> tuple[float, float]:
    """The largest error, and the largest ratio of an error to what is allowed for it. NaN counts as infinite."""
    if not expected.size:
        return 0.0, 0.0
    reference = expected.astype(np.float64)
    with np.errstate(all="ignore"):
        error = np.where(expected == actual, 0.0, np.abs(actual.astype(np.float64) - reference))
        size = np.where(np.isfinite(reference), np.abs(reference), 0.0)
        allowed = tolerance.absolute + tolerance.relative * size + tolerance.of_peak * size.max()
        error = np.where(np.isnan(error), np.inf, error)
        return float(error.max()), float(np.where(error == 0, 0.0, error / allowed).max())


class OutputTally:
    """One check of a model's outputs, case by case."""

    def __init__(self, name: str, task: Task, tolerance: Tolerance, top_k: int = 1, sigmoid: bool = False) -> None:
        self._name, self._task, self._tolerance, self._top_k, self._sigmoid = name, task, tolerance, top_k, sigmoid
        self._findings = Findings()
        self._missed: list[Finding] = []
        self._compared = self._off = self._changed = self._predictions = 0
        self._largest = 0.0

    def add(
        self, case: str, expected: Outputs, actual: Outputs, picture: Callable[[], np.ndarray] | None = None
    ) -> None:
        if len(expected) == len(actual) == 1:  # one each, so their names don't matter
            actual = dict(zip(expected, actual.values()))
        problems, severity, comparable = [], 0.0, True
        was, now = self._to_compare(expected, actual)
        for name, values in was.items():
            if name not in now or now[name].shape != values.shape:
                found = f"has shape {by(now[name].shape)}, not {by(values.shape)}" if name in now else "is missing"
                problems.append(f"{name} {found}")
                comparable, severity = False, np.inf
                continue
            error, ratio = excess(values, now[name], self._tolerance)
            self._largest, severity = max(self._largest, error), max(severity, ratio)
            if error == np.inf:
                problems.append(f"{name} has NaN or infinite values")
                comparable = False
            elif ratio > 1:
                problems.append(f"{name} is off by {error:.3g}, {ratio:.3g} times the tolerance")
        self._compared += 1
        self._off += bool(problems)
        pictures = None
        if comparable:
            agreement = compare_predictions(
                self._task, expected, {name: actual[name] for name in expected}, self._top_k, self._sigmoid
            )
            self._changed += agreement.changed
            self._predictions += agreement.total
            if agreement.changed:
                problems.insert(0, agreement.message)
                pictures = Pictures(picture()) if picture else None
                severity += 1e9  # a changed prediction is shown before any mere error
        if problems:
            self._findings.add(Finding(case, "model", "; ".join(problems), severity=severity, pictures=pictures))

    def _to_compare(self, expected: Outputs, actual: Outputs) -> tuple[Outputs, Outputs]:
        """Lists of boxes are compared where they match, if they hold nothing else and half of them do."""
        is_sound = expected.keys() <= actual.keys() and all(np.isfinite(values).all() for values in actual.values())
        if (
            is_sound
            and is_box_list(self._task, expected)
            and all(name.lower().endswith(("boxes", "scores", "labels")) for name in expected)
        ):
            with contextlib.suppress(ValueError, IndexError):  # outputs of unequal lengths
                was, now = matched_rows(expected, actual)
                if 2 * len(was["scores"]) >= len(detections(self._task, expected).scores):
                    return was, now
        return expected, actual

    def failed(self, case: str, why: str) -> None:
        self._compared += 1
        self._off += 1
        self._findings.add(Finding(case, "model", why, severity=np.inf))

    def missed(self, case: str, why: str) -> None:
        self._missed.append(Finding(case, None, why))

    def result(self) -> Check:
        budget = int(self._tolerance.changed_predictions * self._predictions + 1e-9)
        parts = [
            f"{self._off} of {self._compared} cases out of tolerance"
            if self._off
            else f"{self._compared} cases in tolerance"
        ]
        parts.append(f"largest error {self._largest:.2g}")
        if self._task != "values":
            changed = f"{self._changed} of {self._predictions} {unit_of(self._task, self._top_k)} changed"
            parts.append(changed + (f" ({budget} allowed)" if budget else ""))
        status: Status = "failed" if self._off or self._changed > budget else "passed"
        if self._missed or not self._compared:
            status = "failed" if status == "failed" else "unavailable"
            parts = [*(parts if self._compared else []), f"{len(self._missed) or 'the'} cases could not be compared"]
        figures = {"largest_error": self._largest, "changed": self._changed, "predictions": self._predictions}
        findings = self._findings.worst_first() + self._missed
        return Check(self._name, status, ", ".join(parts), self._compared, findings, figures)
