"""Normalisation as one 256-entry table per channel, so that no backend can round it differently.

A float resize stands in the middle of a formula. What comes before it is still a table, and the rest is operations.
"""

from __future__ import annotations

import functools
from typing import Callable, NamedTuple, Sequence, get_args

import numpy as np
from typing_extensions import assert_never

from ..._support.dispatch import exhaustive
from ...spec import Normalize, Output
from ...spec.sections import StatisticsFormula
from ...spec.steps import Floats
from ...spec.wording import numbers
from ..stages import Operation

_BYTES = np.arange(256, dtype=np.float32)


def f32(values: np.ndarray | float) -> np.ndarray:
    return np.asarray(values, np.float32)


def f64(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float64)


class _Formula(NamedTuple):
    """In float32: what brings bytes to the scale of 0 to 1, if anything does, and what follows that."""

    scaling: Sequence[Operation]
    rest: Sequence[Operation]


def _subtract_and_divide(mean: np.ndarray, std: np.ndarray) -> list[Operation]:
    return [Operation("subtract", f32(mean)), Operation("divide", f32(std))]


def _subtract_and_multiply(mean: np.ndarray, factor: np.ndarray) -> list[Operation]:
    return [Operation("subtract", f32(mean)), Operation("multiply", f32(factor))]


def _in_bytes(values: np.ndarray) -> np.ndarray:
    return np.asarray(f32(values) * f32(255))


# Each takes mean and std as float64.
_IN_FLOAT32: dict[str, Callable[[np.ndarray, np.ndarray], _Formula]] = {
    "divide_then_standardize": lambda mean, std: _Formula(
        [Operation("divide", f32(255))], _subtract_and_divide(mean, std)
    ),
    "multiply_then_standardize": lambda mean, std: _Formula(
        [Operation("multiply", f32(1 / 255))], _subtract_and_divide(mean, std)
    ),
    "scale_statistics_then_standardize": lambda mean, std: _Formula(
        [], _subtract_and_divide(_in_bytes(mean), _in_bytes(std))
    ),
    "scale_statistics_then_multiply": lambda mean, std: _Formula(
        [], _subtract_and_multiply(_in_bytes(mean), f32(1) / _in_bytes(std))
    ),
    "standardize_bytes": lambda mean, std: _Formula([], _subtract_and_divide(mean, std)),
    "standardize_bytes_by_reciprocal": lambda mean, std: _Formula([], _subtract_and_multiply(mean, 1 / std)),
}
_WITH_FLOAT64: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "divide_then_standardize_in_float64": lambda mean, std: (f64(_BYTES / f32(255)) - mean) / std,
    "divide_and_standardize_in_float64": lambda mean, std: (f64(_BYTES) / 255 - mean) / std,
    "standardize_bytes_by_float64_reciprocal": lambda mean, std: f64(_BYTES - f32(mean)) * (1 / std),
}
exhaustive(get_args(StatisticsFormula), dict.fromkeys([*_IN_FLOAT32, *_WITH_FLOAT64]))


def _on_bytes(operations: Sequence[Operation]) -> np.ndarray:
    values = _BYTES
    for operation in operations:
        values = operation(values, operation.by)
    return values


def apply_formula(formula: str, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The float32 value of each byte, along the last axis. `mean` and `std` are float64 columns."""
    if formula in _WITH_FLOAT64:
        return f32(_WITH_FLOAT64[formula](mean, std))
    scaling, rest = _IN_FLOAT32[formula](mean, std)
    return _on_bytes([*scaling, *rest])


def _column(values: Sequence[float]) -> np.ndarray:
    return np.array(values)[:, None]


def _float32_formula(normalize: Normalize) -> _Formula:
    if normalize.formula == "none":
        return _Formula([], [])
    if normalize.scale and normalize.offset:
        scale, offset = f32(_column(normalize.scale)), f32(_column(normalize.offset))
        return _Formula([Operation("multiply", scale)], [Operation("subtract", -offset)])
    return _IN_FLOAT32[normalize.formula](_column(normalize.mean), _column(normalize.std))


def _values(normalize: Normalize) -> np.ndarray:
    if normalize.table:
        return np.array(normalize.table, np.float32)
    if normalize.formula in _WITH_FLOAT64:
        return apply_formula(normalize.formula, _column(normalize.mean), _column(normalize.std))
    scaling, rest = _float32_formula(normalize)
    return _on_bytes([*scaling, *rest])


def _as_table(values: np.ndarray, channels: int) -> np.ndarray:
    table = np.array(np.broadcast_to(values, (channels, 256)), order="C")
    table.flags.writeable = False
    return table


@functools.lru_cache(maxsize=64)
def lookup_table(normalize: Normalize, output: Output) -> np.ndarray:
    """Shape (channels, 256), in output channel order and dtype."""
    return _as_table(as_output(_values(normalize), output), output.channel_count)


def as_output(values: np.ndarray, output: Output) -> np.ndarray:
    if output.quantization is None:
        return values.astype(output.dtype)
    bounds = np.iinfo(output.dtype)
    with np.errstate(over="ignore"):
        steps = np.rint(f32(values) / f32(output.quantization.scale)) + output.quantization.zero_point
    return np.asarray(np.clip(steps, bounds.min, bounds.max), output.dtype)


def tensor_value(value: float, output: Output) -> float:
    """As the tensor holds it."""
    return float(as_output(np.array(value), output))


def around_resize(normalize: Normalize, floats: Floats, channels: int) -> tuple[np.ndarray, tuple[Operation, ...]]:
    """The float32 table before a float resize, and the operations after it."""
    if floats == "normalized":
        return _as_table(_values(normalize), channels), ()
    scaling, rest = _float32_formula(normalize)
    if floats == "unscaled":
        scaling, rest = [], [*scaling, *rest]
    elif floats != "scaled":
        assert_never(floats)
    after = tuple(Operation(operator, np.resize(by, channels)) for operator, by in rest)
    return _as_table(_on_bytes(scaling), channels), after


@functools.lru_cache(maxsize=64)
def operations_of(normalize: Normalize, channels: int) -> tuple[Operation, ...]:
    """What leads from a byte to its value in float32. Empty where no such operations do."""
    if normalize.table or normalize.formula in _WITH_FLOAT64:
        return ()
    return around_resize(normalize, "unscaled", channels)[1]


def describe_normalize(normalize: Normalize) -> str:
    if normalize.formula == "none":
        return "values 0-255"
    if normalize.table:
        black, white = ([row[level] for row in normalize.table] for level in (0, 255))
        return f"a table of values from {numbers(black)} to {numbers(white)}"
    if normalize.scale and normalize.offset:
        return f"values times {numbers(normalize.scale)} plus {numbers(normalize.offset)}"
    if not normalize.on_byte_scale and (set(normalize.mean), set(normalize.std)) == ({0}, {1}):
        return "values 0-1"
    scale = "0-255" if normalize.on_byte_scale else "0-1"
    return f"mean {numbers(normalize.mean)} and std {numbers(normalize.std)} on {scale}"
