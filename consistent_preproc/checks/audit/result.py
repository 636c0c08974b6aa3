"""The result of an audit, and the running totals that lead to it."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Callable, Iterable, Mapping

from ...outputs.counts import Comparison, Counts
from ...outputs.intervals import Share
from ...outputs.tasks import Agreement
from ...outputs.verdict import finding_of
from ...results import Result
from ...results.distance import Distance
from ...results.report import Check, Finding, ModelRun, Pictures, exit_status_of


@dataclass
class Outcome:
    """Another pipeline or model against the original. A share is None where there is nothing to count."""

    name: str
    tensors: Distance
    changed: Share | None
    confident_changed: Share | None  # of the images whose top class has a probability of 0.5 or more
    accuracy: Share | None
    accuracy_change: Share | None
    changes: list[Finding] = field(default_factory=list)  # the most confident of the changed predictions
    worst: list[Finding] = field(default_factory=list)  # the tensors, or another model's outputs, that differ most
    missed: int = 0
    first_missed: Finding | None = None
    near_ties: int = 0  # of another model. They are not among the changed


@dataclass
class Audit(Result):
    """A `candidate` must give the spec's tensors, and `against` must pass the `checks`. Else it only measures.

    It is never `ok` if an image could not be read.
    """

    fingerprint: str
    engine: str
    candidate: str | None
    images: int
    accuracy: Share | None
    outcomes: list[Outcome]
    unreadable: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    model: str | None = None
    against: str | None = None
    precision: str | None = None
    checks: list[Check] = field(default_factory=list)
    models: list[ModelRun] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if self.candidate is None:
            return exit_status_of(self.checks) or (4 if self.unreadable else 0)
        (outcome,) = self.outcomes
        return 1 if outcome.tensors else 4 if outcome.missed or self.unreadable else 0


_LISTED_CHANGES, _LISTED_WORST = 48, 3
_PICTURED = 12
_UNIT = 2**40  # the mean is summed in whole numbers, since float sums depend on their order


@dataclass
class Statistics:
    """Totals that add up to the same in any order, and so for any number of ranks."""

    values: int = 0  # of the tensors
    differing: int = 0
    error: int = 0  # their sum, in `_UNIT`s of a level
    images: Counts = field(default_factory=Counts)  # with one prediction for each image
    missed_images: int = 0
    largest: float = 0.0
    changes: list[Finding] = field(default_factory=list)
    worst: list[Finding] = field(default_factory=list)
    missed: list[Finding] = field(default_factory=list)
    totals: Counts = field(default_factory=Counts)  # of a second model
    # Each label with the original's class and this one's. Which class a label is may be known only at the end.
    answers: collections.Counter[tuple[str, int | None, int | None]] = field(default_factory=collections.Counter)

    def add_tensor(self, image: str, gap: Distance) -> Finding | None:
        """Returns the finding, if this tensor is now among the worst."""
        total_error = round(min(gap.mean, 1e9) * _UNIT) * gap.total
        self.values += gap.total
        self.differing += gap.differing
        self.error += total_error
        self.largest = max(self.largest, gap.largest)
        if not gap:
            return None
        finding = Finding(image, None, str(gap), gap, float("inf") if gap.form else gap.mean)
        self.worst = _first([*self.worst, finding], _LISTED_WORST)
        return finding if finding in self.worst else None

    def add_prediction(self, image: str, agreement: Agreement) -> None:
        """An image counts as changed if any of its predictions does."""
        changed, confident, both = (
            int(bool(each)) for each in (agreement.differs, agreement.confident, agreement.confident_changed)
        )
        self.images += Counts(predictions=1, changed=changed, confident=confident, confident_changed=both)
        if agreement.differs:
            finding = Finding(image, None, agreement.message, severity=agreement.confidence)
            self.changes = _first([*self.changes, finding], _LISTED_CHANGES)

    def add_comparison(self, image: str, comparison: Comparison) -> None:
        self.totals += comparison.counts
        if finding := finding_of(image, comparison):
            self.changes = _first([*self.changes, finding], _LISTED_CHANGES)
        elif error := comparison.counts.largest_error:
            finding = Finding(image, None, f"no prediction changed; largest error {error:.3g}", severity=error)
            self.worst = _first([*self.worst, finding], _LISTED_WORST)

    def add_pictures(self, image: str, draw: Callable[[], Pictures]) -> None:
        """While the image is at hand, since a frame could only be read again by decoding its video again."""
        for findings in (self.changes, self.worst):
            for finding in findings[:_PICTURED]:
                if finding.case == image and not finding.distance:
                    finding.pictures = draw()

    def add_missed(self, image: str, why: str) -> None:
        self.missed_images += 1
        self.missed = _first([*self.missed, Finding(image, None, why)], 1)

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.values + other.values,
            self.differing + other.differing,
            self.error + other.error,
            self.images + other.images,
            self.missed_images + other.missed_images,
            max(self.largest, other.largest),
            _first([*self.changes, *other.changes], _LISTED_CHANGES),
            _first([*self.worst, *other.worst], _LISTED_WORST),
            _first([*self.missed, *other.missed], 1),
            self.totals + other.totals,
            self.answers + other.answers,
        )

    def outcome(self, name: str, classes: Mapping[str, int] | None) -> Outcome:
        """`classes` has the class of each label. Without it there is no accuracy."""
        labelled = right = gained = lost = 0
        if classes is not None:
            for (label, was, now), count in self.answers.items():
                was_right, is_right = was == classes[label], now == classes[label]
                labelled += count
                right += count if is_right else 0
                gained += count if is_right and not was_right else 0
                lost += count if was_right and not is_right else 0
        form = next((finding.distance.form for finding in self.worst[:1] if finding.distance), "")
        return Outcome(
            name,
            tensors=Distance(self.differing, self.values, self.largest, self.error / _UNIT / max(self.values, 1), form),
            changed=Share.of(self.images.changed, self.images.predictions),
            confident_changed=Share.of(self.images.confident_changed, self.images.confident),
            accuracy=Share.of(right, labelled),
            accuracy_change=Share.of_change(gained, lost, labelled),
            changes=self.changes,
            worst=self.worst,
            missed=self.missed_images,
            first_missed=next(iter(self.missed), None),
        )


def _first(findings: Iterable[Finding], count: int) -> list[Finding]:
    first = sorted(findings, key=lambda finding: (-finding.severity, finding.case))[:count]
    for finding in first[_PICTURED:]:
        finding.pictures = None
    return first
