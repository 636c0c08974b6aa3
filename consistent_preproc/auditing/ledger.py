"""Running totals that add up to the same in any order, and so for any number of ranks."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Callable, Iterable, Mapping

from ..models.tasks import Agreement
from ..parity.tally import finding_of
from ..parity.totals import Comparison, Totals
from ..results.distance import Distance
from ..results.report import Finding, Pictures
from .result import Outcome, Share

_LISTED_CHANGES, _LISTED_WORST = 48, 3
_PICTURED = 12
_UNIT = 2**40  # the mean is summed in whole numbers, since float sums depend on their order


@dataclass
class Ledger:
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    largest: float = 0.0
    changes: list[Finding] = field(default_factory=list)
    worst: list[Finding] = field(default_factory=list)
    missed: list[Finding] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)  # of a second model
    # Each label with the original's class and this one's. Which class a label is may be known only at the end.
    answers: collections.Counter[tuple[str, int | None, int | None]] = field(default_factory=collections.Counter)

    def add_tensor(self, image: str, gap: Distance) -> Finding | None:
        """Returns the finding, if this tensor is now among the worst."""
        total_error = round(min(gap.mean, 1e9) * _UNIT) * gap.total
        self.counts.update(values=gap.total, differing=gap.differing, error=total_error)
        self.largest = max(self.largest, gap.largest)
        if not gap:
            return None
        finding = Finding(image, None, str(gap), gap, float("inf") if gap.form else gap.mean)
        self.worst = _first([*self.worst, finding], _LISTED_WORST)
        return finding if finding in self.worst else None

    def add_prediction(self, image: str, agreement: Agreement) -> None:
        """An image counts as changed if any of its predictions does."""
        self.counts.update(
            predicted=1,
            changed=bool(agreement.message),
            confident=bool(agreement.confident),
            sure_changed=bool(agreement.confident_changed),
        )
        if agreement.message:
            finding = Finding(image, None, agreement.message, severity=agreement.confidence)
            self.changes = _first([*self.changes, finding], _LISTED_CHANGES)

    def add_comparison(self, image: str, comparison: Comparison) -> None:
        self.totals += comparison.totals
        if finding := finding_of(image, comparison):
            self.changes = _first([*self.changes, finding], _LISTED_CHANGES)
        elif error := comparison.totals.largest_error:
            finding = Finding(image, None, f"no prediction changed; largest error {error:.3g}", severity=error)
            self.worst = _first([*self.worst, finding], _LISTED_WORST)

    def add_pictures(self, image: str, draw: Callable[[], Pictures]) -> None:
        """While the image is at hand, since a frame could only be read again by decoding its video again."""
        for findings in (self.changes, self.worst):
            for finding in findings[:_PICTURED]:
                if finding.case == image and not finding.distance:
                    finding.pictures = draw()

    def add_missed(self, image: str, why: str) -> None:
        self.counts.update(missed=1)
        self.missed = _first([*self.missed, Finding(image, None, why)], 1)

    def __add__(self, other: Ledger) -> Ledger:
        return Ledger(
            self.counts + other.counts,
            max(self.largest, other.largest),
            _first([*self.changes, *other.changes], _LISTED_CHANGES),
            _first([*self.worst, *other.worst], _LISTED_WORST),
            _first([*self.missed, *other.missed], 1),
            self.totals + other.totals,
            self.answers + other.answers,
        )

    def outcome(self, name: str, classes: Mapping[str, int] | None) -> Outcome:
        """`classes` has the class of each label. Without it there is no accuracy."""
        counts = collections.Counter({key: int(count) for key, count in self.counts.items()})
        if classes is not None:
            for (label, was, now), count in self.answers.items():
                was_right, is_right = was == classes[label], now == classes[label]
                counts["labelled"] += count
                counts["right"] += count if is_right else 0
                if is_right != was_right:
                    counts["gained" if is_right else "lost"] += count
        mean = counts["error"] / _UNIT / max(counts["values"], 1)
        form = next((finding.distance.form for finding in self.worst[:1] if finding.distance), "")
        return Outcome(
            name,
            tensors=Distance(counts["differing"], counts["values"], self.largest, mean, form),
            changed=Share.of(counts["changed"], counts["predicted"]),
            confident_changed=Share.of(counts["sure_changed"], counts["confident"]),
            accuracy=Share.of(counts["right"], counts["labelled"]),
            accuracy_change=Share.of_change(counts["gained"], counts["lost"], counts["labelled"]),
            changes=self.changes,
            worst=self.worst,
            missed=counts["missed"],
            first_missed=next(iter(self.missed), None),
        )


def _first(findings: Iterable[Finding], count: int) -> list[Finding]:
    first = sorted(findings, key=lambda finding: (-finding.severity, finding.case))[:count]
    for finding in first[_PICTURED:]:
        finding.pictures = None
    return first
