"""One check of a model's outputs, case by case."""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..models.tasks import Outputs
from ..results.report import Check, Finding, Findings, Pictures, Status
from .judge import Judge
from .totals import Comparison, Totals

_CHANGE_FIRST = 1e9  # added to a severity, so that a changed prediction is shown before any mere error
FEWEST_IMAGES = 10  # at a reduced precision. Two images passed a model that changed a third of its predictions
MORE_IMAGES = "Record the bundle with ten or more of your images, as varied as those in use (images=, or --images)."


class OutputTally:
    def __init__(self, name: str, judge: Judge) -> None:
        self._name, self._judge = name, judge
        self.judged, self.probes = Totals(), Totals()
        self._findings = Findings()
        self._missed: list[Finding] = []

    def add(
        self,
        case: str,
        expected: Outputs,
        actual: Outputs,
        *,
        is_probe: bool = False,
        picture: Callable[[], np.ndarray] | None = None,
    ) -> None:
        comparison = self._judge.compare(case, expected, actual, is_probe=is_probe)
        if self._judge.is_apart(is_probe):
            self.probes += comparison.totals
            comparison = comparison._replace(agreement=None)
        else:
            self.judged += comparison.totals
        if finding := finding_of(case, comparison):
            is_changed = comparison.agreement and comparison.agreement.changed
            finding.pictures = Pictures(picture()) if picture and is_changed else None
            self._findings.add(finding)

    def missed(self, case: str, why: str) -> None:
        self._missed.append(Finding(case, None, why))

    def result(self) -> Check:
        check = verdict(self._name, self._judge, self.judged, self.probes, self._findings.worst_first())
        if self._missed or not check.compared:
            missed = f"{len(self._missed) or 'the'} cases could not be compared"
            check.summary = f"{check.summary}; {missed}" if check.compared else missed
            check.status, check.is_unsure = "failed" if check.status == "failed" else "unavailable", False
            check.findings += self._missed
        return check


def finding_of(case: str, comparison: Comparison) -> Finding | None:
    messages = [fault.message for fault in comparison.faults]
    severity = max((fault.severity for fault in comparison.faults), default=0.0)
    if (agreement := comparison.agreement) and agreement.message:
        messages.insert(0, agreement.message + ("" if agreement.changed else ", which is a near tie"))
        severity = _CHANGE_FIRST * (1 + agreement.confidence) if agreement.changed else severity
    return Finding(case, "model", "; ".join(messages), severity=severity) if messages else None


def verdict(
    name: str, judge: Judge, judged: Totals, probes: Totals, findings: list[Finding], may_be_off: int = 0
) -> Check:
    """`may_be_off` cases may have a value past the tolerance, as some of a large data set will."""
    everything = judged + probes
    certain = [*judge.flat_channels(everything), *judge.gross_faults(probes)]
    typical = list(judge.typical_faults(judged, judge.scales))
    is_broken = bool(certain or everything.counts["broken"]) or judge.predictions_fail(judged)
    is_off = bool(typical) or judged.counts["off"] > may_be_off
    is_unsure = is_off and not is_broken and judge.images_are_alike and _is_within_overall_scales(judge, judged)
    status: Status = "unavailable" if is_unsure else "failed" if is_broken or is_off else "passed"

    clauses = [_on_judged(judge, judged, is_off or bool(certain), may_be_off)] if judged.counts["cases"] else []
    clauses += [_on_probes(judge, probes)] if probes.counts["cases"] else []
    if is_unsure:
        clauses.append(f"but the images are too much alike to give a scale. {MORE_IMAGES}")
    overall = [Finding(fault.case, "model", fault.message, severity=fault.severity) for fault in (*certain, *typical)]
    findings = sorted([*overall, *findings], key=lambda finding: -finding.severity)
    figures = _figures(judge, judged, probes)
    return Check(name, status, "; ".join(clauses), everything.counts["cases"], findings, figures, is_unsure)


def _is_within_overall_scales(judge: Judge, totals: Totals) -> bool:
    scales = judge.overall_scales
    largest = (judge.times_the_largest(scales[name], errors).max() for name, errors in totals.errors.items())
    return all(times <= 1 for times in largest) and not any(judge.typical_faults(totals, scales))


def _on_judged(judge: Judge, totals: Totals, is_off: bool, may_be_off: int) -> str:
    counts, noun = totals.counts, "images" if judge.precision.is_reduced else "cases"
    if off := counts["off"] + counts["broken"]:
        phrases = [f"{off} of {counts['cases']} {noun} out of tolerance{_allowed(may_be_off)}"]
    else:
        phrases = [f"{counts['cases']} {noun} {'out of tolerance on average' if is_off else 'in tolerance'}"]
    if counts["broken"] == counts["cases"]:
        return phrases[0]
    phrases.append(f"largest error {totals.largest_error:.2g}")
    if np.isfinite(totals.lowest_cosine):
        phrases.append(f"lowest cosine {totals.lowest_cosine:.6g}")
    if judge.unit:
        allowed = _allowed(judge.budget(counts["total"]))
        phrases.append(f"{counts['changed']} of {counts['total']} {judge.unit} changed{allowed}")
    if ties := counts["near_ties"]:
        phrases.append(f"{ties} near {'tie' if ties == 1 else 'ties'}")
    if surplus := totals.one_sided_ties:
        phrases.append(f"{surplus} of which count as changes, since they go one way")
    if lost := judge.lost_classes(totals):
        phrases.append(f"class {', '.join(map(str, lost[:5]))} is never predicted now")
    return ", ".join(phrases)


def _allowed(count: int) -> str:
    return f" ({count} allowed)" if count else ""


def _on_probes(judge: Judge, totals: Totals) -> str:
    counts = totals.counts
    probes = f"{counts['cases']} {'probe' if counts['cases'] == 1 else 'probes'}"
    if counts["broken"] or any(judge.gross_faults(totals)):
        return f"a gross fault on the {probes}"
    changed = f", whose {counts['changed']} changed {judge.unit} don't count" if counts["changed"] else ""
    return f"no gross fault on {probes}{changed}"


def _figures(judge: Judge, judged: Totals, probes: Totals) -> dict[str, float]:
    figures = {
        "largest_error": (judged if judged.counts["cases"] else probes).largest_error,
        "changed": judged.counts["changed"],
        "near_ties": judged.counts["near_ties"],
        "predictions": judged.counts["total"],
    }
    if np.isfinite(judged.lowest_cosine):
        figures["lowest_cosine"] = judged.lowest_cosine
    if probes.counts["cases"]:
        figures.update(probes=probes.counts["cases"], changed_on_probes=probes.counts["changed"])
    for name, errors in judged.errors.items():
        scale = judge.scales[name]
        if not scale.part.is_whole_numbers:
            for kind, shares in (("typical", scale.typical_share(errors)), ("largest", scale.largest_share(errors))):
                figures[f"{kind} share of {name}"] = float(f"{shares.max():.4g}")  # so that no order of sums shows
    return figures
