"""What the comparison of one case gives, and what several add up to."""

from __future__ import annotations

import collections
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from .intervals import Share
from .scales import Errors
from .tasks import Agreement, Outputs


class Fault(NamedTuple):
    case: str
    message: str
    severity: float  # how many times the tolerance


@dataclasses.dataclass
class Counts:
    """What some cases have shown. It is plain data, so that ranks can add theirs up."""

    cases: int = 0
    variations: int = 0  # which are among the cases
    broken: int = 0  # cases with an output that is missing, has another shape, or is not finite
    off: int = 0  # cases with a value past the tolerance
    predictions: int = 0
    cases_with_predictions: int = 0
    changed: int = 0
    near_ties: int = 0  # which are not among the changed
    confident: int = 0
    confident_changed: int = 0
    ties_lost: int = 0  # boxes that only just fell under the threshold
    ties_gained: int = 0
    classes_lost: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    classes_now: frozenset[int] = frozenset()
    errors: dict[str, Errors] = dataclasses.field(default_factory=dict)
    largest_error: float = 0.0
    lowest_cosine: float = np.inf

    @classmethod
    def of_one_case(cls, agreement: Agreement) -> Counts:
        return cls(
            cases=1,
            predictions=agreement.total,
            cases_with_predictions=int(agreement.total > 0),
            changed=agreement.changed,
            near_ties=agreement.near_ties,
            confident=agreement.confident,
            confident_changed=agreement.confident_changed,
            ties_lost=agreement.ties_lost,
            ties_gained=agreement.ties_gained,
            classes_lost=collections.Counter(agreement.classes_lost),
            classes_now=agreement.classes_now,
            lowest_cosine=np.inf if agreement.cosine is None else agreement.cosine,
        )

    @property
    def one_sided_ties(self) -> int:
        """Noise takes boxes over the threshold as often as under it. A surplus beyond three deviations is a change."""
        lost, gained = self.ties_lost, self.ties_gained
        return max(int(abs(lost - gained) - 3 * math.sqrt(lost + gained)), 0)

    @property
    def share_changed(self) -> Share | None:
        return Share.of(self.changed + self.one_sided_ties, self.predictions, self.cases_with_predictions)

    def __add__(self, other: Counts) -> Counts:
        in_both = {name: own.plus(other.errors[name]) for name, own in self.errors.items() if name in other.errors}
        combined: dict[str, Any] = {
            "classes_now": self.classes_now | other.classes_now,
            "errors": {**self.errors, **other.errors, **in_both},
            "largest_error": max(self.largest_error, other.largest_error),
            "lowest_cosine": min(self.lowest_cosine, other.lowest_cosine),
        }
        sums = {name: own + getattr(other, name) for name, own in vars(self).items() if name not in combined}
        return Counts(**sums, **combined)


class Comparison(NamedTuple):
    """One case. Without an `agreement` it is broken: an output is missing, has another shape, or is not finite."""

    counts: Counts
    agreement: Agreement | None
    faults: list[Fault]
    aligned: tuple[Outputs, Outputs] | None = None  # the recorded outputs and the new ones, as they were compared

    @classmethod
    def broken(cls, case: str, why: str) -> Comparison:
        return cls(Counts(cases=1, broken=1), None, [Fault(case, why, np.inf)])
