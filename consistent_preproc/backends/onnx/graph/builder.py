"""Writing graphs as expressions: `(x * 2).floor()` adds a Mul and a Floor node.

Only operator forms that mean the same from opset 11 on are used, so a graph can take on any model's opset.
"""

from __future__ import annotations

import itertools
from typing import Any, Callable, Sequence, Union

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ....plan.numbers import Symbol

Operand = Union["Value", float, np.ndarray]
Count = Union["Value", int]
"""A length or offset: known now, or a whole number that the graph computes, as a float64 scalar."""


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._constants: dict[tuple[Any, ...], Value] = {}

    def constant(self, value: Any, dtype: Any) -> Value:
        if isinstance(value, Value):
            return value
        array = np.asarray(value, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = Value(self, next(self._names), array.dtype)
            self.initializers.append(numpy_helper.from_array(array, self._constants[key].name))
        return self._constants[key]

    def node(self, operator: str, inputs: Sequence[Value], dtype: Any = None, **attributes: Any) -> Value:
        name = next(self._names)
        names = [value.name for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], f"{name}/{operator}", **attributes))
        return Value(self, name, np.dtype(dtype or inputs[0].dtype))

    def integers(self, counts: Sequence[Count]) -> Value:
        """The int64 vector that Reshape, Slice and Pad take."""
        if not any(isinstance(count, Value) for count in counts):
            return self.constant(counts, np.int64)
        parts = [self.constant(count, np.float64).reshape(1).cast(np.int64) for count in counts]
        return self.node("Concat", parts, axis=0)

    def count_to(self, count: Count) -> Value:
        """0, 1, 2... as float64."""
        return self.node("Range", [self.constant(bound, np.float64) for bound in (0, count, 1)])

    def branch(self, condition: Value, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
        """Runs only the side that is chosen."""
        outer, branches = self.nodes, {}
        for attribute, build in (("then_branch", if_true), ("else_branch", if_false)):
            self.nodes = []
            result = build()
            output = helper.make_tensor_value_info(result.name, element_type(result.dtype), None)
            branches[attribute] = helper.make_graph(self.nodes, next(self._names), [], [output])
        self.nodes = outer
        return self.node("If", [condition], result.dtype, **branches)


class Value(Symbol):
    """A tensor in a graph. Numbers and arrays beside it become constants of its type."""

    __array_ufunc__ = None  # so that `array * value` comes here

    def __init__(self, graph: Graph, name: str, dtype: np.dtype[Any]) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def apply(self, operator: str, *others: Operand, dtype: Any = None, **attributes: Any) -> Value:
        inputs = [self, *(self.graph.constant(other, self.dtype) for other in others)]
        return self.graph.node(operator, inputs, dtype, **attributes)

    def __add__(self, other: Operand) -> Value:
        return self if _is(other, 0) else self.apply("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self if _is(other, 0) else self.apply("Sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self if _is(other, 1) else self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("Div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Operand) -> Value:
        return self.graph.constant(other, self.dtype) - self

    def __rtruediv__(self, other: Operand) -> Value:
        # onnxruntime rewrites (1 / a) * b as b / a, which rounds differently. It leaves Reciprocal alone.
        return self.apply("Reciprocal") if _is(other, 1) else self.graph.constant(other, self.dtype) / self

    def __lt__(self, other: Value | float) -> Value:
        return self.apply("Less", other, dtype=bool)

    def __gt__(self, other: Value | float) -> Value:
        return self.apply("Greater", other, dtype=bool)

    def __and__(self, other: Value) -> Value:
        return self.apply("And", other)

    def __or__(self, other: Value) -> Value:
        return self.apply("Or", other)

    def __invert__(self) -> Value:
        return self.apply("Not")

    def __abs__(self) -> Value:
        return self.apply("Abs")

    def choose(self, if_true: Operand, if_false: Operand) -> Value:
        dtype = next((side.dtype for side in (if_true, if_false) if isinstance(side, Value)), np.float64)
        return self.graph.node(
            "Where", [self, *(self.graph.constant(side, dtype) for side in (if_true, if_false))], dtype
        )

    def floor(self) -> Value:
        if self.dtype == np.float32:
            return self.apply("Floor")
        # Older onnxruntimes have no Floor for float64.
        toward_zero = self.cast(np.int64).cast(self.dtype)
        return toward_zero - (toward_zero > self).cast(self.dtype)

    def ceil(self) -> Value:
        return 0 - (0 - self).floor()

    def round(self) -> Value:
        """Half to even."""
        return self.apply("Round")

    def at_least(self, bound: Operand) -> Value:
        return self.apply("Max", bound)

    def at_most(self, bound: Operand) -> Value:
        return self.apply("Min", bound)

    def saturate(self) -> Value:
        return self.apply("Clip", 0, 255)

    def cast(self, dtype: Any) -> Value:
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=element_type(dtype))

    def reshape(self, *shape: Count) -> Value:
        """As in ONNX, 0 keeps an axis as it is."""
        return self.apply("Reshape", self.graph.integers(shape))

    def gather(self, index: Value | np.ndarray, axis: int) -> Value:
        return self.apply("Gather", self.graph.constant(index, np.int32).cast(np.int32), axis=axis)

    def slice(self, spans: dict[int, tuple[Count, Count]]) -> Value:
        """For each axis, its start and stop."""
        starts, stops = zip(*spans.values())
        return self.apply("Slice", *map(self.graph.integers, (starts, stops, list(spans))))


def _is(operand: Operand, number: int) -> bool:
    return isinstance(operand, (int, float)) and operand == number
