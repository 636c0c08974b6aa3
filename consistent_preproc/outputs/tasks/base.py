"""What every task gives: the parts of the outputs, and whether two runs predict the same."""

from __future__ import annotations

import abc
from typing import ClassVar, NamedTuple, Sequence

from ...errors import InputError
from ..precisions import Precision
from .heads import Head, Layout
from .parts import Outputs, Part, unknown_part

CHANGES_TO_LOSE_A_CLASS = 3  # fewer may go by chance, within the budget
CONFIDENT = 0.5  # a probability that is more than all the others together


class Rules(NamedTuple):
    """`spread` and `rounding` are those of the task's first part, in its own units."""

    precision: Precision
    spread: float = 0.0
    rounding: float = 0.0
    top_k: int = 1
    score_threshold: float | None = None

    @property
    def logit_tie(self) -> float:
        """The widest margin between two logits that noise could close."""
        return self.precision.logit_tie * self.spread + 2 * self.rounding


class Agreement(NamedTuple):
    """The predictions of one case. A near tie is not among the changed."""

    total: int = 0
    changed: int = 0
    near_ties: int = 0
    confident: int = 0
    confident_changed: int = 0
    message: str = ""
    confidence: float = 0.0  # of the surest prediction that changed
    classes_now: frozenset[int] = frozenset()
    classes_lost: tuple[int, ...] = ()  # one for each real change
    ties_lost: int = 0  # boxes that only just fell under the threshold
    ties_gained: int = 0
    cosine: float | None = None
    reports_ties: bool = False  # among many boxes or pixels, some are always near ties

    @property
    def differs(self) -> bool:
        return bool(self.changed or (self.near_ties and self.reports_ties))


class Incomparable(Exception):
    """The outputs don't have the form of the recorded ones."""


class NoScores(InputError):
    """A head has the task's shape, but no probabilities where its scores should be."""

    def __init__(self, output: str) -> None:
        super().__init__(f"{output} has no scores within 0 to 1 where this task expects them; is it transposed?")


class Task(abc.ABC):
    """Reads the outputs of a batch of one. It learns their layout from `recorded`, which has those of some cases."""

    has_fixed_rows: ClassVar[bool] = True  # a position in an output means the same thing on every case
    needs_whole_output: ClassVar[bool] = False  # no sample of its first part gives a prediction
    unread: str | None = None  # a part that holds predictions, in a layout that the task does not know

    def __init__(self, head: Head, recorded: Sequence[Outputs]) -> None:
        self.head = head
        own = self._own_parts(recorded)
        read = {part.output for part in own}
        self.parts = [*own, *(unknown_part(name, recorded) for name in recorded[0] if name not in read)]

    @abc.abstractmethod
    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        """Raises InputError if the outputs don't suit the task."""

    @abc.abstractmethod
    def unit(self, rules: Rules) -> str | None:
        """What its predictions are called, or None if it has none."""

    @abc.abstractmethod
    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        """Both have been aligned, and have equal shapes and finite values."""

    def class_count(self, outputs: Outputs) -> int | None:
        """None if it has no classes, or its outputs don't say how many."""
        return None

    def aligned(self, expected: Outputs, actual: Outputs, rules: Rules) -> tuple[Outputs, Outputs]:
        """Both, in an order in which each value has its counterpart at the same place."""
        return expected, actual


def named(outputs: Outputs, *words: str) -> str | None:
    """The first output whose name holds the first of these words that any does."""
    return next((name for word in words for name in outputs if word in name.lower()), None)


def main_output(outputs: Outputs, rank: int | None = None) -> str:
    fitting = {name: values for name, values in outputs.items() if rank in (None, values.ndim)}
    if not fitting:
        raise InputError(f"this task needs an output with {rank} axes, and the model has none", "choose another task")
    return named(fitting, "logits") or next(iter(fitting))


def are_probabilities(output: str, recorded: Sequence[Outputs]) -> bool:
    return all(
        values.min(initial=0) >= 0 and values.max(initial=0) <= 1 for values in (each[output] for each in recorded)
    )


class Values(Task):
    """Outputs that are the result as they stand, such as a depth map, or whose layout is not known."""

    def __init__(self, layout: Layout, recorded: Sequence[Outputs]) -> None:
        super().__init__(layout.head, recorded)
        # A map or a vector is its own result. A table holds boxes, tokens or keypoints that an application picks from.
        tables = [name for name, values in recorded[0].items() if values.ndim == 3 and values.dtype.kind == "f"]
        if tables and layout.is_guess:
            self.unread = tables[0]

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        return []

    def unit(self, rules: Rules) -> None:
        return None

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        return Agreement()
