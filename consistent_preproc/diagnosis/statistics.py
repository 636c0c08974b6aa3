"""The formula, mean and std that give an observed table, bit for bit."""

from __future__ import annotations

import contextlib
import itertools
from typing import Iterator, NamedTuple, get_args

import numpy as np

from ..errors import SpecError
from ..plan.ops.normalize import apply_formula, lookup_table
from ..spec import Normalize, Output, Spec
from ..spec.sections import IN_FLOAT64, ON_BYTE_SCALE, Order, StatisticsFormula
from .reading import LevelScale

_BYTES = np.arange(256, dtype=np.float32)
_ULPS = np.arange(-6, 7)
_DIVIDE_EXACTLY = (
    "divide_and_standardize_in_float64",
    "scale_statistics_then_standardize",
    "scale_statistics_then_multiply",
)
_BY_RECIPROCAL = "standardize_bytes_by_reciprocal", "standardize_bytes_by_float64_reciprocal"


class _Fit(NamedTuple):
    digits: int
    mean: float
    std: float


def exact_normalize(table: np.ndarray, output: Output, expected: Normalize | None) -> Normalize | None:
    """`table` is float64 of shape (channels, 256), with NaN for levels that were not seen."""
    for normalize in [*_with_numbers_of(expected, len(table)), Normalize(formula="none")]:
        if output.dtype != "uint8" or normalize.formula == "none":
            known = ~np.isnan(table)
            with np.errstate(over="ignore"):
                if (lookup_table(normalize, output)[known] == table[known]).all():
                    return normalize
    if output.dtype == "uint8" or (~np.isnan(table)).sum(axis=1).min() < 2:
        return None

    options: list[tuple[int, int, Normalize]] = []
    for formula in get_args(StatisticsFormula):
        fits = [_fit(formula, row, output.dtype) for row in table]
        if all(fits):
            digits, means, stds = zip(*filter(None, fits))
            options.append((sum(digits), len(options), any_normalize(formula, means, stds)))
    return min(options, key=lambda option: (option[2].allow_unusual_scale, *option[:2]))[2] if options else None


def closest_normalize(scale: LevelScale, output: Output, expected: Normalize | None, levels: float) -> Normalize:
    """The expected numbers, or else the shortest, that are within `levels` of the scale at black and at white."""
    if output.dtype == "uint8":
        return Normalize(formula="none")
    ends = np.stack([scale.black, scale.black + 255 * scale.step], axis=1)
    options = [*_with_numbers_of(expected, len(ends)), Normalize(formula="none")]
    formula, unit = ("divide_then_standardize", 255) if scale.step.max() < 0.5 else ("standardize_bytes", 1)
    for decimals in range(10):
        mean, std = np.round([-scale.black / scale.step / unit, 1 / scale.step / unit], decimals)
        if std.all():
            options.append(any_normalize(formula, mean.tolist(), std.tolist()))
    for normalize in options:
        table = lookup_table(normalize, output.replace(dtype="float32"))
        if (abs(table[:, [0, 255]] - ends).max(axis=1) <= levels * scale.step).all():
            return normalize
    return options[-1]


def _with_numbers_of(expected: Normalize | None, channels: int) -> Iterator[Normalize]:
    if expected is not None and {len(values) for _, values in expected if isinstance(values, tuple)} <= {1, channels}:
        yield expected
        for formula in get_args(StatisticsFormula):
            yield any_normalize(formula, expected.mean, expected.std)


def any_normalize(formula: str, mean: object, std: object) -> Normalize:
    try:
        return Normalize(formula=formula, mean=mean, std=std)
    except SpecError:
        return Normalize(formula=formula, mean=mean, std=std, allow_unusual_scale=True)


def _fit(formula: str, row: np.ndarray, dtype: str) -> _Fit | None:
    known = ~np.isnan(row)
    values = row[known]
    half_ulp = np.spacing(np.maximum(abs(values), abs(values).max() / 1024).astype(dtype)).astype(np.float64) / 2
    scaled = apply_formula(formula, np.zeros(1), np.ones(1)).astype(np.float64)
    if formula in _DIVIDE_EXACTLY:
        scaled = _BYTES.astype(np.float64) / 255
    slope, intercept = np.polyfit(scaled[known], values, 1, w=1 / half_ulp)
    if not 1e-11 < abs(slope) < 1e11 or abs(intercept / slope) > 1e11:
        return None

    def first_match(means: np.ndarray, stds: np.ndarray) -> tuple[float, float] | None:
        mean, std = (grid.reshape(-1, 1) for grid in np.meshgrid(means, stds[stds != 0]))
        with np.errstate(over="ignore"):
            matches = (apply_formula(formula, mean, std).astype(dtype)[:, known] == values).all(axis=1)
        return (float(mean[matches][0, 0]), float(std[matches][0, 0])) if matches.any() else None

    mean, std = -intercept / slope, 1 / slope
    for decimals in range(9):
        if match := first_match(np.round([mean], decimals), np.round([std], decimals)):
            return _Fit(decimals + 2 * (formula in ON_BYTE_SCALE), *match)  # 0.485 is as short as 123.7
    means = _float32_around(mean)
    stds = 1 / _float32_around(slope) if formula in _BY_RECIPROCAL else _float32_around(std)
    match = first_match(means, stds)
    if match is None and formula in _BY_RECIPROCAL and formula in IN_FLOAT64:
        products = (_BYTES[known] - means.astype(np.float32)[:, None]).astype(np.float64)
        match = first_match(means, np.array([_divisor(product, values, dtype) for product in products]))
    elif match is None and (formula in IN_FLOAT64 or dtype == "float16"):
        slope, intercept = _line_within(scaled[known], values, dtype, slope)
        match = first_match(np.array([-intercept / slope]), np.array([1 / slope]))
    return _Fit(20, *match) if match else None


def _float32_around(value: float) -> np.ndarray:
    """Nearest first, each in the fewest digits that name it."""
    center = np.float32(value)
    return np.array([float(str(center + np.float32(ulps) * np.spacing(center))) for ulps in sorted(_ULPS, key=abs)])


def _rounding_bounds(values: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = (
        (values + np.nextafter(values.astype(dtype), np.array(end, dtype))) / 2 for end in (-np.inf, np.inf)
    )
    return lower, upper


def _divisor(products: np.ndarray, values: np.ndarray, dtype: str) -> float:
    """The middle of the stds by which every product would round to its value."""
    used = products != 0
    factors = np.sort(np.array(_rounding_bounds(values, dtype))[:, used] / products[used], axis=0)
    return float(2 / (factors[0].max() + factors[1].min()))


def _line_within(x: np.ndarray, values: np.ndarray, dtype: str, slope: float) -> tuple[float, float]:
    """The line with the most room to round to every value. That room is concave in the slope."""
    lower, upper = _rounding_bounds(values, dtype)
    reach = 8 * abs(slope) * float(np.finfo(dtype).eps)
    for _ in range(9):
        slopes = slope + np.linspace(-reach, reach, 33)[:, None]
        least, most = (lower - slopes * x).max(axis=1), (upper - slopes * x).min(axis=1)
        best = (most - least).argmax()
        slope, reach = float(slopes[best, 0]), reach / 8
    return slope, float(least[best] + most[best]) / 2


def with_other_values(expected: Spec) -> Iterator[Spec]:
    """The expected steps, with another channel order, layout or formula."""
    normalize, output = expected.normalize, expected.output
    outputs = [output.replace(channels=channels) for channels in ("rgb", "bgr")]
    outputs += [output.replace(layout=layout) for layout in get_args(Order)]
    normalizes = [any_normalize(formula, normalize.mean, normalize.std) for formula in get_args(StatisticsFormula)]
    normalizes += [Normalize(formula="none"), Normalize(formula="divide_then_standardize")]
    for pair in [*itertools.product([normalize], outputs), *itertools.product(normalizes, [output])]:
        with contextlib.suppress(SpecError):
            yield expected.replace(normalize=pair[0], output=pair[1])
