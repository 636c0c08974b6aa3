"""Numbers that write down how they were computed, so that C can follow a size rule without knowing it."""

from __future__ import annotations

from .numbers import Number, Symbol


class Expression(Symbol):
    """An operation on its operands. With none, it is the number that `operation` names, such as "height"."""

    def __init__(self, operation: str, *operands: Number) -> None:
        self.operation, self.operands = operation, operands

    def __add__(self, other: Number) -> Expression:
        return Expression("add", self, other)

    def __radd__(self, other: Number) -> Expression:
        return Expression("add", other, self)

    def __sub__(self, other: Number) -> Expression:
        return Expression("subtract", self, other)

    def __rsub__(self, other: Number) -> Expression:
        return Expression("subtract", other, self)

    def __mul__(self, other: Number) -> Expression:
        return Expression("multiply", self, other)

    def __rmul__(self, other: Number) -> Expression:
        return Expression("multiply", other, self)

    def __truediv__(self, other: Number) -> Expression:
        return Expression("divide", self, other)

    def __rtruediv__(self, other: Number) -> Expression:
        return Expression("divide", other, self)

    def __lt__(self, other: Number) -> Expression:
        return Expression("less", self, other)

    def __gt__(self, other: Number) -> Expression:
        return Expression("greater", self, other)

    def floor(self) -> Expression:
        return Expression("floor", self)

    def ceil(self) -> Expression:
        return Expression("ceil", self)

    def round(self) -> Expression:
        return Expression("round", self)

    def at_least(self, bound: Number) -> Expression:
        return Expression("larger", self, bound)

    def at_most(self, bound: Number) -> Expression:
        return Expression("smaller", self, bound)

    def choose(self, if_true: Number, if_false: Number) -> Expression:
        return Expression("choose", self, if_true, if_false)
