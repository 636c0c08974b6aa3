"""One check of a model's outputs, case by case."""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..results.report import Check, Finding, Findings, Pictures, Status
from .comparator import Comparator
from .counts import Comparison, Counts
from .tasks import Outputs

_CHANGE_FIRST = 1e9  # added to a severity, so that a changed prediction is shown before any mere error
FEWEST_IMAGES = 10  # at a reduced precision. Two images passed a model that changed a third of its predictions
MORE_IMAGES = "Record the bundle with ten or more of your images, as varied as those in use (images=, or --images)."


class OutputCheck:
    def __init__(self, name: str, comparator: Comparator) -> None:
        self._name, self._comparator = name, comparator
        self.judged, self.probes = Counts(), Counts()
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
        comparison = self._comparator.compare(case, expected, actual, is_probe=is_probe)
        if self._comparator.is_apart(is_probe):
            self.probes += comparison.counts
            comparison = comparison._replace(agreement=None)
        else:
            self.judged += comparison.counts
        if finding := finding_of(case, comparison):
            is_changed = comparison.agreement and comparison.agreement.changed
            finding.pictures = Pictures(picture()) if picture and is_changed else None
            self._findings.add(finding)

    def missed(self, case: str, why: str) -> None:
        self._missed.append(Finding(case, None, why))

    def result(self) -> Check:
        check = verdict(self._name, self._comparator, self.judged, self.probes, self._findings.worst_first())
        if self._missed or not check.compared:
            missed = f"{len(self._missed) or 'the'} cases could not be compared"
            check.summary = f"{check.summary}; {missed}" if check.compared else missed
            check.status, check.is_unsure = "failed" if check.status == "failed" else "unavailable", False
            check.findings += self._missed
        return check


def finding_of(case: str, comparison: Comparison) -> Finding | None:
    messages = [fault.message for fault in comparison.faults]
    severity = max((fault.severity for fault in comparison.faults), default=0.0)
    if (agreement := comparison.agreement) and agreement.differs:
        messages.insert(0, agreement.message + ("" if agreement.changed else ", which is a near tie"))
        severity = _CHANGE_FIRST * (1 + agreement.confidence) if agreement.changed else severity
    return Finding(case, "model", "; ".join(messages), severity=severity) if messages else None


def verdict(
    name: str, comparator: Comparator, judged: Counts, probes: Counts, findings: list[Finding], may_be_off: int = 0
) -> Check:
    """`may_be_off` cases may have a value past the tolerance, as some of a large data set will."""
    everything = judged + probes
    certain = [*comparator.flat_channels(everything), *comparator.gross_faults(probes)]
    typical = list(comparator.typical_faults(judged, comparator.scales))
    is_broken = bool(certain or everything.broken) or comparator.predictions_fail(judged)
    is_off = bool(typical) or judged.off > may_be_off
    is_unsure = (
        is_off and not is_broken and comparator.images_are_alike and _is_within_overall_scales(comparator, judged)
    )
    status: Status = "unavailable" if is_unsure else "failed" if is_broken or is_off else "passed"

    clauses = [_on_judged(comparator, judged, is_off or bool(certain), may_be_off)] if judged.cases else []
    clauses += [_on_probes(comparator, probes)] if probes.cases else []
    if is_unsure:
        clauses.append(f"but the images are too much alike to give a scale. {MORE_IMAGES}")
    overall = [Finding(fault.case, "model", fault.message, severity=fault.severity) for fault in (*certain, *typical)]
    findings = sorted([*overall, *findings], key=lambda finding: -finding.severity)
    figures = _figures(comparator, judged, probes)
    return Check(name, status, "; ".join(clauses), everything.cases, findings, figures, is_unsure)


def _is_within_overall_scales(comparator: Comparator, counts: Counts) -> bool:
    scales = comparator.overall_scales
    largest = (comparator.times_the_largest(scales[name], errors).max() for name, errors in counts.errors.items())
    return all(times <= 1 for times in largest) and not any(comparator.typical_faults(counts, scales))


def _on_judged(comparator: Comparator, counts: Counts, is_off: bool, may_be_off: int) -> str:
    noun = "images" if comparator.precision.is_reduced else "cases"
    if off := counts.off + counts.broken:
        phrases = [f"{off} of {counts.cases} {noun} out of tolerance{_allowed(may_be_off)}"]
    else:
        phrases = [f"{counts.cases} {noun} {'out of tolerance on average' if is_off else 'in tolerance'}"]
    if counts.broken == counts.cases:
        return phrases[0]
    phrases.append(f"largest error {counts.largest_error:.2g}")
    if np.isfinite(counts.lowest_cosine):
        phrases.append(f"lowest cosine {counts.lowest_cosine:.6g}")
    if comparator.unit:
        allowed = _allowed(comparator.budget(counts.predictions))
        phrases.append(f"{counts.changed} of {counts.predictions} {comparator.unit} changed{allowed}")
    if ties := counts.near_ties:
        phrases.append(f"{ties} near {'tie' if ties == 1 else 'ties'}")
    if surplus := counts.one_sided_ties:
        phrases.append(f"{surplus} of which count as changes, since they go one way")
    if lost := comparator.lost_classes(counts):
        phrases.append(f"class {', '.join(map(str, lost[:5]))} is never predicted now")
    return ", ".join(phrases)


def _allowed(count: int) -> str:
    return f" ({count} allowed)" if count else ""


def _on_probes(comparator: Comparator, counts: Counts) -> str:
    probes = f"{counts.cases} {'probe' if counts.cases == 1 else 'probes'}"
    if counts.broken or any(comparator.gross_faults(counts)):
        return f"a gross fault on the {probes}"
    changed = f", whose {counts.changed} changed {comparator.unit} don't count" if counts.changed else ""
    return f"no gross fault on {probes}{changed}"


def _figures(comparator: Comparator, judged: Counts, probes: Counts) -> dict[str, float]:
    figures = {
        "largest_error": (judged if judged.cases else probes).largest_error,
        "changed": judged.changed,
        "near_ties": judged.near_ties,
        "predictions": judged.predictions,
    }
    if np.isfinite(judged.lowest_cosine):
        figures["lowest_cosine"] = judged.lowest_cosine
    if probes.cases:
        figures.update(probes=probes.cases, changed_on_probes=probes.changed)
    for name, errors in judged.errors.items():
        scale = comparator.scales[name]
        if not scale.part.is_whole_numbers:
            for kind, shares in (("typical", scale.typical_share(errors)), ("largest", scale.largest_share(errors))):
                figures[f"{kind} share of {name}"] = float(f"{shares.max():.4g}")  # so that no order of sums shows
    return figures
