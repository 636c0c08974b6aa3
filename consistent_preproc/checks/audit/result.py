"""The result of an audit. Every interval is at 95%."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ...results import Result
from ...results.distance import Distance
from ...results.report import Check, Finding, exit_status_of

_Z = 1.959963984540054


@dataclass(frozen=True)
class Share:
    """`count` of `total`, with the interval of the share."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int, images: int | None = None) -> Share | None:
        """Wilson's interval, which holds up for few images and for shares near 0 and 1.

        The pixels or boxes of one image are not independent, so they narrow it no more than their `images` do.
        """
        if not total:
            return None
        trials = min(total, images or total)
        hits = count * trials / total
        center, reach = hits + _Z**2 / 2, _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
        low, high = ((center + side * reach) / (trials + _Z**2) for side in (-1, 1))
        return cls(count, total, max(low, 0.0), min(high, 1.0))

    @classmethod
    def of_change(cls, gained: int, lost: int, total: int) -> Share | None:
        """Agresti and Min's interval for two accuracies on the same images, of which only those that differ count."""
        if not total:
            return None
        center = (gained - lost) / (total + 2)
        reach = _Z * math.sqrt(gained + lost + 1 - (gained - lost) * center) / (total + 2)
        return cls(gained - lost, total, max(center - reach, -1.0), min(center + reach, 1.0))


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

    @property
    def exit_status(self) -> int:
        if self.candidate is None:
            return exit_status_of(self.checks) or (4 if self.unreadable else 0)
        (outcome,) = self.outcomes
        return 1 if outcome.tensors else 4 if outcome.missed or self.unreadable else 0
