"""One check of a model's outputs, case by case."""

from __future__ import annotations

import collections
from typing import Callable, Iterator

import numpy as np

from .._support.plurals import counted
from ..results.report import Check, Difference, Finding, Findings, Pictures, Status
from .causes import OutputSamples
from .comparator import Comparator, with_names_of
from .counts import Comparison, Counts
from .excerpts import Excerpt, with_counterpart
from .intervals import Share
from .tasks import Incomparable, Outputs

_CHANGE_FIRST = 1e9  # added to a severity, so that a changed prediction is shown before any mere error
FEWEST_IMAGES = 10  # at a reduced precision. Two images passed a model that changed a third of its predictions
MORE_IMAGES = "Record the bundle with ten or more of your images, as varied as those in use (images=, or --images)."


_FAR_OVER = 3  # times the budget, for the images of one shape to fail a check by themselves


class OutputCheck:
    """A check that is `partial` is only there to find faults, so too few cases leave it passed."""

    def __init__(self, name: str, comparator: Comparator, is_partial: bool = False) -> None:
        self._name, self._comparator, self._is_partial = name, comparator, is_partial
        self.judged, self.probes = Counts(), Counts()
        self._by_shape: dict[str, Counts] = collections.defaultdict(Counts)
        self._samples = OutputSamples(comparator)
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
        self._add(case, self._comparator.compare(case, expected, actual, is_probe=is_probe), is_probe, picture)

    def add_variation(
        self,
        case: str,
        excerpt: Excerpt,
        actual: Outputs,
        is_probe: bool,
        shape: str,
        picture: Callable[[], np.ndarray],
    ) -> None:
        """`shape` names the shape of its tensor, if those vary."""
        comparator = self._comparator
        try:
            pair = with_counterpart(comparator.task, excerpt, with_names_of(excerpt.values, actual), comparator.rules)
            comparison = comparator.compare(case, *pair, is_probe=is_probe)
        except Incomparable as error:
            comparison = Comparison.broken(case, str(error))
        counts = comparison.counts
        counts.variations = 1
        counts.classes_lost.clear()  # variations of one image would all lose the same doubtful class
        if excerpt.floor is not None:  # its best rows are no fair sample of a detector's errors
            counts.errors.clear()
        if is_probe and not comparator.precision.is_reduced:  # a long sum of equal values rounds the same way each time
            counts.errors.clear()
        if shape and not is_probe:
            self._by_shape[shape] += counts
        self._add(case, comparison, is_probe, picture)

    def _add(self, case: str, comparison: Comparison, is_probe: bool, picture: Callable[[], np.ndarray] | None) -> None:
        if self._comparator.is_apart(is_probe):
            self.probes += comparison.counts
            comparison = comparison._replace(agreement=None)
        else:
            self.judged += comparison.counts
            if comparison.aligned and not self._is_partial:
                self._samples.add(*comparison.aligned)
        if finding := finding_of(case, comparison):
            is_changed = comparison.agreement and comparison.agreement.changed
            finding.pictures = Pictures(picture()) if picture and is_changed else None
            self._findings.add(finding)

    def missed(self, case: str, why: str) -> None:
        self._missed.append(Finding(case, None, why))

    def result(self) -> Check:
        findings = self._findings.worst_first()
        check = verdict(self._name, self._comparator, self.judged, self.probes, findings, self._is_partial)
        if check.status != "failed" and (faults := self._faults_within_tolerance()):
            check.status, check.is_unsure = "failed", False
            check.summary += f"; but {faults[0].message}"
        if self._missed or not check.compared:
            missed = f"{len(self._missed) or 'the'} cases could not be compared"
            check.summary = f"{check.summary}; {missed}" if check.compared else missed
            check.status, check.is_unsure = "failed" if check.status == "failed" else "unavailable", False
            check.findings += self._missed
        return check

    def has_clearly_failed(self) -> bool:
        """By so much that no further case could change it."""
        comparator, counts = self._comparator, self.judged
        shares = counts.share_changed, Share.of(counts.off, counts.cases)
        typical = comparator.typical_faults(counts, comparator.overall_scales)
        is_far_off = any(comparator.is_over_budget(share, 2 * _FAR_OVER) for share in shares)
        is_certain = is_far_off or counts.broken or any(fault.severity > 1.5 for fault in typical)
        return bool(is_certain or self._samples.reordered()) and self.result().status == "failed"

    @property
    def may_name_a_shape(self) -> bool:
        """Whether further variations could show that only inputs of one shape fail."""
        return bool(self._by_shape) and 2 * self.judged.off < self.judged.cases

    def causes(self) -> list[Difference]:
        """For a check that has failed."""
        return self._samples.reordered() or self._samples.changed_values() or self._faults_within_tolerance()

    def _faults_within_tolerance(self) -> list[Difference]:
        return [*self._samples.reordered(), *self._samples.clipped_peaks(), *self._faults_of_one_shape()]

    def _faults_of_one_shape(self) -> Iterator[Difference]:
        def is_far_off(counts: Counts) -> bool:
            shares = counts.share_changed, Share.of(counts.off + counts.broken, counts.cases)
            return any(self._comparator.is_over_budget(share, _FAR_OVER) for share in shares)

        wrong = [shape for shape, counts in self._by_shape.items() if is_far_off(counts)]
        if wrong and len(wrong) < len(self._by_shape):
            condition = f"when the input is {' or '.join(wrong)}"
            fix = "Convert the model with a free height and width, and look for a size that is a constant in it."
            yield Difference("input-shape", "model", f"it is wrong {condition}", fix, condition=condition)


def finding_of(case: str, comparison: Comparison) -> Finding | None:
    messages = [fault.message for fault in comparison.faults]
    severity = max((fault.severity for fault in comparison.faults), default=0.0)
    if (agreement := comparison.agreement) and agreement.differs:
        messages.insert(0, agreement.message + ("" if agreement.changed else ", which is a near tie"))
        severity = _CHANGE_FIRST * (1 + agreement.confidence) if agreement.changed else severity
    return Finding(case, "model", "; ".join(messages), severity=severity) if messages else None


def verdict(
    name: str, comparator: Comparator, judged: Counts, probes: Counts, findings: list[Finding], is_partial: bool = False
) -> Check:
    """As large a share of the cases may have a value past the tolerance as of the predictions may change."""
    everything, changed, off = judged + probes, judged.share_changed, Share.of(judged.off, judged.cases)
    certain = [*comparator.flat_channels(everything), *comparator.gross_faults(probes)]
    typical = list(comparator.typical_faults(judged, comparator.scales))
    is_broken = bool(certain or everything.broken or comparator.lost_classes(judged))
    is_broken = is_broken or comparator.is_over_budget(changed)
    is_off = bool(typical) or comparator.is_over_budget(off)

    clauses = [_on_judged(comparator, judged, bool(typical or certain))] if judged.cases else []
    clauses += [_on_probes(comparator, probes)] if probes.cases else []
    doubt = ""
    if is_off and not is_broken and comparator.images_are_alike and _is_within_overall_scales(comparator, judged):
        doubt = f"but the images are too much alike to give a scale. {MORE_IMAGES}"
    is_decided = comparator.is_within_budget(changed) and judged.off <= comparator.budget(judged.cases)
    if not (is_broken or is_off or is_decided or is_partial):
        what = "the share out of tolerance" if comparator.is_within_budget(changed) else "that"
        allowed = f"{comparator.precision.changed:.1%}"
        doubt = f"these cases can't tell whether {what} is within the {allowed} that is allowed"
    status: Status = "unavailable" if doubt else "failed" if is_broken or is_off else "passed"

    overall = [Finding(fault.case, "model", fault.message, severity=fault.severity) for fault in (*certain, *typical)]
    findings = sorted([*overall, *findings], key=lambda finding: -finding.severity)
    figures = _figures(comparator, judged, probes)
    return Check(
        name, status, "; ".join(filter(None, [*clauses, doubt])), everything.cases, findings, figures, bool(doubt)
    )


def _is_within_overall_scales(comparator: Comparator, counts: Counts) -> bool:
    scales = comparator.overall_scales
    largest = (comparator.times_the_largest(scales[name], errors).max() for name, errors in counts.errors.items())
    return all(times <= 1 for times in largest) and not any(comparator.typical_faults(counts, scales))


def _on_judged(comparator: Comparator, counts: Counts, is_off: bool) -> str:
    cases = f"{counts.cases} {'images' if comparator.precision.is_reduced else 'cases'}"
    if counts.variations:
        cases += f" ({counts.variations} of them variations)"
    if off := counts.off + counts.broken:
        phrases = [f"{off} of {cases} out of tolerance{_allowed(comparator.budget(counts.cases))}"]
    else:
        phrases = [f"{cases} {'out of tolerance on average' if is_off else 'in tolerance'}"]
    if counts.broken == counts.cases:
        return phrases[0]
    phrases.append(f"largest error {counts.largest_error:.2g}")
    if np.isfinite(counts.lowest_cosine):
        phrases.append(f"lowest cosine {counts.lowest_cosine:.6g}")
    if comparator.unit:
        phrases.append(f"{counts.changed} of {counted(counts.predictions, comparator.unit)} changed")
    if comparator.precision.changed and (share := counts.share_changed):
        with_ties = " with the near ties that count" if counts.one_sided_ties else ""
        phrases[-1] += f" ({share.count / share.total:.1%}{with_ties}, between {share.low:.1%} and {share.high:.1%})"
    if ties := counts.near_ties:
        phrases.append(counted(ties, "near ties"))
    if surplus := counts.one_sided_ties:
        phrases.append(f"{surplus} of them counted, since they go one way")
    if lost := comparator.lost_classes(counts):
        numbers = ", ".join(map(str, lost[:5]))
        phrases.append(f"{f'classes {numbers} are' if lost[1:] else f'class {numbers} is'} never predicted now")
    return ", ".join(phrases)


def _allowed(count: int) -> str:
    return f" ({count} allowed)" if count else ""


def _on_probes(comparator: Comparator, counts: Counts) -> str:
    probes = counted(counts.cases, "probes")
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
    if share := judged.share_changed:
        figures.update(share_changed=share.count / share.total, share_low=share.low, share_high=share.high)
    if judged.variations:
        figures["variations"] = judged.variations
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
