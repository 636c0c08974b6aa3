"""Running the user's code on generated cases, and keeping what came of each."""

from __future__ import annotations

import abc
import enum
from typing import Iterable, Iterator, NamedTuple

import numpy as np

from ..inputs import Frame
from ..pipeline import Pipeline
from ..results.distance import distance, has_same_values
from ..results.report import ByteCheck, Check, Difference, Finding, tensor_finding
from .cases import Framing, GeneratedCase
from .inputs import Input, Inputs
from .sequences import RELATIONS, Relation, Sequences
from .space import Space

PAIRS = 2  # of each relation
_MOST_FINDINGS = 12  # that are measured and pictured. The others are only counted


class Outcome(enum.Enum):
    RIGHT = enum.auto()
    WRONG = enum.auto()
    NO_TENSOR = enum.auto()  # the code raised, or wrote no file
    REFUSED = enum.auto()  # likewise, on a case that is rare enough for that


class Answer(NamedTuple):
    """What the code made of a case. `problem` says why there is no tensor."""

    case: GeneratedCase
    outcome: Outcome
    frame: Frame
    expected: np.ndarray
    tensor: np.ndarray | None
    problem: str = ""


class Call(NamedTuple):
    """A call is `related` to the two before it, which were both of one other case."""

    case: GeneratedCase
    outcome: Outcome
    related: Relation | None = None


def script(space: Space, sequences: Sequences) -> Iterator[tuple[int, GeneratedCase, Relation | None]]:
    """The cases of every search, with their numbers."""
    numbered = ((number, case, relation) for number, (case, relation) in enumerate(_all_cases(space, sequences)))
    return (step for step in numbered if not space.leaves_out(step[1]))


def _all_cases(space: Space, sequences: Sequences) -> Iterator[tuple[GeneratedCase, Relation | None]]:
    """Pairs come first, while no cache has been filled by the others."""
    for relation in RELATIONS:
        for first, second in sequences.pairs(relation, PAIRS):
            again = first._replace(reuses=second.reuses)  # code may hold on to the buffer of either call
            yield from ((first, None), (again, None), (second, relation))
    yield from ((case, None) for case in (*space.one_factor_at_a_time(), *space.random_cases()))


class Search(abc.ABC):
    """`calls` has all that were made, in their order. `differences` has what is wrong beside a single call's tensor."""

    can_experiment: bool

    def __init__(self, space: Space, oracle: Pipeline) -> None:
        self.space, self.spec, self.inputs, self.sequences = space, oracle.spec, Inputs(space, oracle), Sequences(space)
        self.calls: list[Call] = []
        self.differences: list[Difference] = []
        self.notes: list[str] = []
        self._check = ByteCheck("search", "tensors of generated cases")
        self._measured = 0

    @abc.abstractmethod
    def run(self, suspects: Iterable[Framing] = ()) -> Check:
        """`suspects` are framings on which the code has failed before."""

    @abc.abstractmethod
    def ask(self, case: GeneratedCase) -> Answer | None:
        """An experiment, which the check does not count. None if the code can't be asked for this case."""

    def calls_with(self, outcome: Outcome) -> list[Call]:
        return [call for call in self.calls if call.outcome is outcome]

    def _answer(self, case: GeneratedCase, given: Input, tensor: np.ndarray | None, problem: str = "") -> Answer:
        if tensor is None:
            outcome = Outcome.REFUSED if self.can_experiment and self.space.may_refuse(case) else Outcome.NO_TENSOR
        else:
            outcome = Outcome.RIGHT if has_same_values(given.expected, tensor) else Outcome.WRONG
        return Answer(case, outcome, given.frame, given.expected, tensor, problem)

    def _count(self, answer: Answer, name: str = "") -> None:
        name = name or self.space.describe(answer.case)
        if answer.outcome is Outcome.RIGHT:
            self._check.add(None)
        elif answer.outcome is Outcome.NO_TENSOR:
            self._check.missed(name, answer.problem)
        elif answer.tensor is not None and self._measured < _MOST_FINDINGS:
            self._measured += 1
            gap = distance(answer.expected, answer.tensor, self.spec, zeros_are_equal=True)
            self._check.add(tensor_finding(name, None, gap, answer.expected, answer.tensor, self.spec))
        elif answer.tensor is not None:
            self._check.add(Finding(name, None, "its tensor differs"))
