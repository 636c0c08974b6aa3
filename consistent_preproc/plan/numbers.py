"""The arithmetic that size rules and windows are written in, so that each is written once.

On plain numbers it gives a plan. On symbols it writes itself down: as the any-size ONNX graph, or as the C kit's
source. All of it is float64, so the three agree to the bit. Use `choose` where an `if` would depend on a size.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, Callable, Tuple, Union, get_args

from .._support.dispatch import exhaustive
from ..spec.base import Rounding


class Symbol:
    """A number, or a comparison's result, that will be known only when an image comes."""

    @abstractmethod
    def __add__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __radd__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __sub__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __rsub__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __mul__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __rmul__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __truediv__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __rtruediv__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __lt__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def __gt__(self, other: Any) -> Symbol: ...
    @abstractmethod
    def floor(self) -> Symbol: ...
    @abstractmethod
    def ceil(self) -> Symbol: ...
    @abstractmethod
    def round(self) -> Symbol: ...
    @abstractmethod
    def at_least(self, bound: Any) -> Symbol: ...
    @abstractmethod
    def at_most(self, bound: Any) -> Symbol: ...
    @abstractmethod
    def choose(self, if_true: Any, if_false: Any) -> Symbol: ...

    # Left to Python, these would quietly give one answer for every size.
    def __bool__(self) -> bool:
        raise TypeError("this value is not known yet; use choose() in place of if, and smaller() or larger()")

    def __eq__(self, other: object) -> bool:
        raise TypeError("this value is not known yet; use are_equal() in place of ==")

    __hash__ = object.__hash__


Number = Union[float, Symbol]
Condition = Union[bool, Symbol]
Pair = Tuple[Number, Number]


def floor(value: Number) -> Number:
    return value.floor() if isinstance(value, Symbol) else math.floor(value)


def ceil(value: Number) -> Number:
    return value.ceil() if isinstance(value, Symbol) else math.ceil(value)


def round_half_even(value: Number) -> Number:
    return value.round() if isinstance(value, Symbol) else round(value)


def round_half_up(value: Number) -> Number:
    return floor(value + 0.5)


ROUND: dict[str, Callable[[Number], Number]] = exhaustive(
    get_args(Rounding),
    {"floor": floor, "round_half_even": round_half_even, "round_half_up": round_half_up, "ceil": ceil},
)


def smaller(a: Number, b: Number) -> Number:
    if isinstance(a, Symbol):
        return a.at_most(b)
    return b.at_most(a) if isinstance(b, Symbol) else min(a, b)


def larger(a: Number, b: Number) -> Number:
    if isinstance(a, Symbol):
        return a.at_least(b)
    return b.at_least(a) if isinstance(b, Symbol) else max(a, b)


def are_equal(a: Number, b: Number) -> Condition:
    """For whole numbers. Older runtimes have no Equal for float64."""
    return larger(a - b, b - a) < 0.5


def choose(condition: Condition, if_true: Number, if_false: Number) -> Number:
    """Both sides are computed, so neither may divide by zero."""
    if isinstance(condition, Symbol):
        return condition.choose(if_true, if_false)
    return if_true if condition else if_false


def choose_pair(condition: Condition, if_true: Pair, if_false: Pair) -> Pair:
    if isinstance(condition, Symbol):
        return condition.choose(if_true[0], if_false[0]), condition.choose(if_true[1], if_false[1])
    return if_true if condition else if_false


def as_whole(pair: Pair) -> tuple[int, int]:
    """The result of a rule that ran on plain numbers."""
    first, second = pair
    assert not isinstance(first, Symbol) and not isinstance(second, Symbol)
    return int(first), int(second)
