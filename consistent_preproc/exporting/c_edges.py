"""Size rules and windows as C functions: the planner's own code runs on numbers that write themselves down."""

from __future__ import annotations

import collections
from typing import Callable, Sequence

from ..plan.expressions import Expression
from ..plan.numbers import Number, Symbol

_IN_C = {
    "height": "height",
    "width": "width",
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "less": "({} < {})",
    "greater": "({} > {})",
    "floor": "floor({})",
    "ceil": "ceil({})",
    "round": "rint({})",
    "larger": "fmax({}, {})",
    "smaller": "fmin({}, {})",
    "choose": "({} ? {} : {})",
}


def edges_function(name: str, edges_for: Callable[[Number, Number], Sequence[Number]]) -> str:
    """The C source of a cp_step's `edges_for`."""
    height, width = Expression("height"), Expression("width")
    edges = edges_for(height, width)
    body = _Body(edges)
    results = ", ".join(map(body.text_of, edges))
    unused = [f"(void){side.operation};" for side in (height, width) if not body.uses[id(side)]]
    lines = [*unused, *body.declarations, f"return (cp_edges){{{results}}};"]
    indented = "".join(f"    {line}\n" for line in lines)
    return f"static cp_edges {name}(double height, double width) {{\n{indented}}}\n"


class _Body:
    """Writes expressions out, with a variable for each that is used twice."""

    def __init__(self, results: Sequence[Number]) -> None:
        self.declarations: list[str] = []
        self.uses: collections.Counter[int] = collections.Counter()
        self._variables: dict[int, str] = {}
        for result in results:
            self._count(result)

    def _count(self, number: Number) -> None:
        if isinstance(number, Expression):
            self.uses[id(number)] += 1
            if self.uses[id(number)] == 1:
                for operand in number.operands:
                    self._count(operand)

    def text_of(self, number: Number) -> str:
        if not isinstance(number, Symbol):
            return repr(float(number))
        assert isinstance(number, Expression)
        if id(number) in self._variables:
            return self._variables[id(number)]
        text = _IN_C[number.operation].format(*map(self.text_of, number.operands))
        is_product = number.operation == "multiply"
        if not is_product and (self.uses[id(number)] == 1 or not number.operands):
            return text
        # A volatile product can't be fused into a multiply-add, whatever flags this file is compiled with.
        variable = self._variables[id(number)] = f"v{len(self.declarations)}"
        self.declarations.append(f"const {'volatile ' if is_product else ''}double {variable} = {text};")
        return variable
