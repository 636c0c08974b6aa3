"""The result of an audit. Every interval is at 95%."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ...difference import Distance
from ...results import Result
from ..report import Finding

_Z = 1.959963984540054


@dataclass(frozen=True)
class Share:
    """`count` of `total` images, with the interval of the share."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int) -> Share | None:
        """Wilson's interval, which holds up for few images and for shares near 0 and 1."""
        if not total:
            return None
        center, reach = count + _Z**2 / 2, _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
        low, high = ((center + side * reach) / (total + _Z**2) for side in (-1, 1))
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
    """One other pipeline against the spec. A share is None where there is nothing to count."""

    name: str
    tensors: Distance
    changed: Share | None
    confident_changed: Share | None  # of the images whose top class has a probability of 0.5 or more
    accuracy: Share | None
    accuracy_change: Share | None
    changes: list[Finding] = field(default_factory=list)  # the most confident of the changed predictions
    worst: list[Finding] = field(default_factory=list)  # the tensors that differ most
    missed: int = 0
    first_missed: Finding | None = None


@dataclass
class Audit(Result):
    """Without a candidate it only measures, and so is `ok`. With one, every tensor must be the spec's."""

    fingerprint: str
    engine: str
    candidate: str | None
    images: int
    accuracy: Share | None
    outcomes: list[Outcome]
    unreadable: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if self.candidate is None:
            return 0
        (outcome,) = self.outcomes
        return 1 if outcome.tensors else 4 if outcome.missed or self.unreadable else 0

    @property
    def ok(self) -> bool:
        return self.exit_status == 0
