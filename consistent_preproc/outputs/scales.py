"""The scale of each part of the outputs, from how it varies over the cases, and errors measured against it."""

from __future__ import annotations

import functools
from typing import NamedTuple, Sequence

import numpy as np

from .precisions import Precision
from .tasks import Outputs, Part, Task
from .tasks.parts import UNKNOWN, blocks, column_slices

# Runtimes compute a sigmoid or a sum to a few float32 steps of 1, or of the output's peak, however small the result.
_FLOAT32_NOISE = 2**-21
_VALUES_FOR_A_GAIN = 10


class Errors(NamedTuple):
    """Those of one part on one or more cases, channel by channel. They count only beyond the precision's rounding."""

    values: int  # in each channel
    total: np.ndarray  # of their powers
    largest: np.ndarray
    gaps: np.ndarray  # the largest errors before the rounding is taken off
    lowest: np.ndarray  # of the recorded values, and in a second row of the new ones
    highest: np.ndarray
    products: np.ndarray  # the sums of recorded times recorded, recorded times error, and error times error
    worst: tuple[float, str] = (0.0, "")  # the case with the largest mean

    @classmethod
    def of(cls, part: Part, case: str, expected: Outputs, actual: Outputs, rounding: np.ndarray) -> Errors:
        pieces = (cls._of_block(part, rounding, *pair) for pair in blocks(part.of(expected), part.of(actual)))
        whole = functools.reduce(cls.plus, pieces)
        return whole._replace(worst=(float(whole.total.sum()) / max(whole.values * len(whole.total), 1), case))

    @classmethod
    def _of_block(cls, part: Part, rounding: np.ndarray, expected: np.ndarray, actual: np.ndarray) -> Errors:
        error = actual - expected
        if part.is_whole_numbers:
            excess = (expected != actual).astype(np.float64)
        else:
            excess = np.maximum(np.abs(error) - rounding[:, None], 0)
        with np.errstate(over="ignore"):
            total = (excess**part.meaning.power).sum(axis=1)
            pairs = (expected, expected), (expected, error), (error, error)
            products = np.array([np.einsum("ij,ij->i", *pair) for pair in pairs])
        return cls(
            values=excess.shape[1],
            total=total,
            largest=excess.max(axis=1, initial=0),
            gaps=np.abs(error).max(axis=1, initial=0),
            lowest=np.array([side.min(axis=1, initial=np.inf) for side in (expected, actual)]),
            highest=np.array([side.max(axis=1, initial=-np.inf) for side in (expected, actual)]),
            products=products,
        )

    def plus(self, other: Errors) -> Errors:
        return Errors(
            self.values + other.values,
            self.total + other.total,
            np.maximum(self.largest, other.largest),
            np.maximum(self.gaps, other.gaps),
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.products + other.products,
            max(self.worst, other.worst),
        )


class PartScale(NamedTuple):
    """One number for a whole part, or one for each channel where the layout is unknown."""

    part: Part
    spread: np.ndarray  # the standard deviation of a value over the cases
    reach: np.ndarray  # the widest range of any one value
    rounding: np.ndarray

    def at_least(self, other: np.ndarray | None) -> PartScale:
        """`other` has a spread and a reach that were measured on further cases, if it is of this part's form."""
        if other is None or other.shape != (2, len(self.spread)):
            return self
        return self._replace(spread=np.maximum(self.spread, other[0]), reach=np.maximum(self.reach, other[1]))

    def typical_share(self, errors: Errors) -> np.ndarray:
        """The mean error as a share of the spread. For whole numbers, the share that differ."""
        means = errors.total / max(errors.values, 1)
        if self.part.meaning is not UNKNOWN:
            means = means.mean(keepdims=True)
        return means if self.part.is_whole_numbers else _over(means ** (1 / self.part.meaning.power), self.spread)

    def gains(self, errors: Errors) -> np.ndarray:
        """The factor on the recorded values, where one factor is most of the error, and otherwise 1."""
        is_by_channel = self.part.meaning is UNKNOWN
        signal, shared, noise = errors.products if is_by_channel else errors.products.sum(axis=1, keepdims=True)
        values = errors.values * (1 if is_by_channel else len(errors.total))
        if self.part.is_whole_numbers or values < _VALUES_FOR_A_GAIN:
            return np.ones(len(signal))
        mostly = 0.5 + 4 / values  # over few values, noise may line up with the recording by chance
        with np.errstate(all="ignore"):
            return np.where(shared**2 > mostly * signal * noise, 1 + shared / signal, 1.0)

    def largest_share(self, errors: Errors) -> np.ndarray:
        largest = errors.largest if self.part.meaning is UNKNOWN else errors.largest.max(keepdims=True)
        return _over(largest, self.reach)


def _over(errors: np.ndarray, scale: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(errors > 0, errors / scale, 0.0)


def measure_scales(task: Task, cases: Sequence[Outputs], precision: Precision) -> dict[str, PartScale]:
    meter = ScaleMeter(task, cases[0])
    for outputs in cases:
        meter.add(outputs)
        del outputs  # before the next case is read
    return meter.scales(precision)


class ScaleMeter:
    """It takes one case after another. `sample` only gives the shapes."""

    def __init__(self, task: Task, sample: Outputs) -> None:
        self._spreads = [_Spread(part, part.of(sample), task.has_fixed_rows) for part in task.parts]

    def add(self, outputs: Outputs) -> None:
        for spread in self._spreads:
            spread.add(spread.part.of(outputs))

    def scales(self, precision: Precision) -> dict[str, PartScale]:
        return {spread.part.name: spread.scale(precision) for spread in self._spreads}


class _ByPosition:
    """How each value varies from case to case. It holds three arrays of the part's size, and no wider than those."""

    def __init__(self, first: np.ndarray) -> None:
        self.shape, self._count = first.shape, 0
        self._mean, self.lowest, self.highest = (first.astype(np.result_type(first, np.float32)) for _ in range(3))
        self._squares = np.zeros(len(first))  # of the deviations, by Welford's method

    def add(self, values: np.ndarray) -> None:
        self._count += 1
        for columns in column_slices(values):
            deviation = values[:, columns].astype(np.float64) - self._mean[:, columns]
            self._squares += np.einsum("ij,ij->i", deviation, deviation) * (1 - 1 / self._count)
            self._mean[:, columns] += deviation / self._count
        np.minimum(self.lowest, values, out=self.lowest)
        np.maximum(self.highest, values, out=self.highest)

    def variance_and_reach(self) -> tuple[np.ndarray, np.ndarray]:
        reaches = [(highest - lowest).max(axis=1) for lowest, highest in blocks(self.lowest, self.highest)]
        return self._squares / (self._count * self.shape[1]), np.max(reaches, axis=0)


class _Spread:
    """By position, since a YOLO box's x says more of its anchor than of the image. Failing that, by channel."""

    def __init__(self, part: Part, first: np.ndarray, has_fixed_rows: bool) -> None:
        self.part, self._count = part, 0
        self._by_position = _ByPosition(first) if has_fixed_rows and first.size else None
        self._sum, self._squares, self._zeros = np.zeros((3, len(first)))
        self._lowest, self._highest = np.full(len(first), np.inf), np.full(len(first), -np.inf)

    def add(self, values: np.ndarray) -> None:
        if self._by_position and self._by_position.shape != values.shape:
            self._by_position = None
        if self._by_position:
            self._by_position.add(values)
        self._count += values.shape[1]
        for (block,) in blocks(values):
            self._sum += block.sum(axis=1)
            self._squares += (block**2).sum(axis=1)
            self._zeros += np.count_nonzero(block == 0, axis=1)
            self._lowest = np.minimum(self._lowest, block.min(axis=1, initial=np.inf))
            self._highest = np.maximum(self._highest, block.max(axis=1, initial=-np.inf))

    def scale(self, precision: Precision) -> PartScale:
        if self._by_position:
            variance, reach = self._by_position.variance_and_reach()
        else:
            count = max(self._count, 1)
            variance = np.maximum(self._squares / count - (self._sum / count) ** 2, 0)
            reach = np.maximum(self._highest - self._lowest, 0)
        peak = np.maximum(np.maximum(self._highest, -self._lowest), 0)
        if self.part.meaning is not UNKNOWN:
            variance, reach, peak = variance.mean(keepdims=True), reach.max(keepdims=True), peak.max(keepdims=True)
        elif reach.any():
            # A channel that a ReLU mostly cuts off shows only the tip of its noise, so it takes the usual scale.
            is_cut_off = (self._zeros > self._count / 2) & (self._lowest.min() >= 0)
            variance, reach = (
                np.where(is_cut_off, np.maximum(own, np.median(own[reach > 0])), own) for own in (variance, reach)
            )
        rounding = np.maximum(precision.rounding * peak, _FLOAT32_NOISE * max(peak.max(), 1))
        return PartScale(self.part, np.sqrt(variance), reach, rounding)
