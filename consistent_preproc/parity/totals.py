"""What the comparison of one case gives, and what several add up to."""

from __future__ import annotations

import collections
import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ..models.tasks import Agreement
from .scales import Errors


class Fault(NamedTuple):
    case: str
    message: str
    severity: float  # how many times the tolerance


@dataclasses.dataclass
class Totals:
    """What some cases have shown. It is plain data, so that ranks can add theirs up."""

    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    errors: dict[str, Errors] = dataclasses.field(default_factory=dict)
    largest_error: float = 0.0
    lowest_cosine: float = np.inf
    classes_now: frozenset[int] = frozenset()
    classes_lost: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)

    @property
    def one_sided_ties(self) -> int:
        """Noise takes boxes over the threshold as often as under it. A surplus beyond three deviations is a change."""
        lost, gained = self.counts["ties_lost"], self.counts["ties_gained"]
        return max(int(abs(lost - gained) - 3 * math.sqrt(lost + gained)), 0)

    def __add__(self, other: Totals) -> Totals:
        in_both = {name: own.plus(other.errors[name]) for name, own in self.errors.items() if name in other.errors}
        return Totals(
            self.counts + other.counts,
            {**self.errors, **other.errors, **in_both},
            max(self.largest_error, other.largest_error),
            min(self.lowest_cosine, other.lowest_cosine),
            self.classes_now | other.classes_now,
            self.classes_lost + other.classes_lost,
        )


class Comparison(NamedTuple):
    """One case. Without an `agreement` it is broken: an output is missing, has another shape, or is not finite."""

    totals: Totals
    agreement: Agreement | None
    faults: list[Fault]

    @classmethod
    def broken(cls, case: str, why: str) -> Comparison:
        return cls(Totals(collections.Counter(cases=1, broken=1)), None, [Fault(case, why, np.inf)])
