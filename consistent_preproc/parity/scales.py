"""The scale of each part of the outputs, from how it varies over the cases, and errors measured against it."""

from __future__ import annotations

from typing import Iterable, NamedTuple

import numpy as np

from ..models.precisions import Precision
from ..models.tasks import Outputs, Part, Task
from ..models.tasks.parts import UNKNOWN

# Runtimes compute a sigmoid or a sum to a few float32 steps of 1, or of the output's peak, however small the result.
_FLOAT32_NOISE = 2**-21
_VALUES_FOR_A_GAIN = 10


class Errors(NamedTuple):
    """Those of one part on one or more cases, channel by channel. They count only beyond the precision's rounding."""

    values: int  # in each channel
    total: np.ndarray  # of their powers
    largest: np.ndarray
    lowest: np.ndarray  # of the recorded values, and in a second row of the new ones
    highest: np.ndarray
    products: np.ndarray  # the sums of recorded times recorded, recorded times error, and error times error
    worst: tuple[float, str]  # the case with the largest mean

    @classmethod
    def of(cls, part: Part, case: str, expected: np.ndarray, actual: np.ndarray, rounding: np.ndarray) -> Errors:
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
            lowest=np.array([side.min(axis=1, initial=np.inf) for side in (expected, actual)]),
            highest=np.array([side.max(axis=1, initial=-np.inf) for side in (expected, actual)]),
            products=products,
            worst=(float(total.sum()) / max(excess.size, 1), case),
        )

    def plus(self, other: Errors) -> Errors:
        return Errors(
            self.values + other.values,
            self.total + other.total,
            np.maximum(self.largest, other.largest),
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


def measure_scales(task: Task, cases: Iterable[Outputs], precision: Precision) -> dict[str, PartScale]:
    variations = [_Variation(part, task.has_fixed_rows) for part in task.parts]
    for outputs in cases:
        for variation in variations:
            variation.add(variation.part.of(outputs))
    return {variation.part.name: variation.scale(precision) for variation in variations}


class _Moments:
    """Running totals over the last axis of what is added."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.shape = 0, shape
        self._sum, self._squares = np.zeros(shape), np.zeros(shape)
        self.lowest, self.highest = np.full(shape, np.inf), np.full(shape, -np.inf)

    def add(self, values: np.ndarray) -> None:
        self.count += values.shape[-1]
        self._sum += values.sum(axis=-1)
        self._squares += (values**2).sum(axis=-1)
        np.minimum(self.lowest, values.min(axis=-1, initial=np.inf), out=self.lowest)
        np.maximum(self.highest, values.max(axis=-1, initial=-np.inf), out=self.highest)

    def variance(self) -> np.ndarray:
        count = max(self.count, 1)
        return np.asarray(np.maximum(self._squares / count - (self._sum / count) ** 2, 0))


class _Variation:
    """By position, since a YOLO box's x says more of its anchor than of the image. Failing that, by channel."""

    def __init__(self, part: Part, has_fixed_rows: bool) -> None:
        self.part, self._has_fixed_rows = part, has_fixed_rows
        self._by_position: _Moments | None = None
        self._by_channel: _Moments | None = None
        self._zeros: np.ndarray | int = 0

    def add(self, values: np.ndarray) -> None:
        if self._by_channel is None:
            self._by_channel = _Moments((len(values), 1))
            self._by_position = _Moments(values.shape) if self._has_fixed_rows and values.size else None
        if self._by_position and self._by_position.shape != values.shape:
            self._by_position = None
        if self._by_position:
            self._by_position.add(values[..., None])
        self._by_channel.add(values[:, None])
        self._zeros = self._zeros + np.count_nonzero(values == 0, axis=1)

    def scale(self, precision: Precision) -> PartScale:
        assert self._by_channel is not None, "there is no case"
        moments = self._by_position or self._by_channel
        variance = moments.variance().mean(axis=1)
        reach = (moments.highest - moments.lowest).max(axis=1, initial=0)
        peak = np.maximum(moments.highest, -moments.lowest).max(axis=1, initial=0)
        if self.part.meaning is not UNKNOWN:
            variance, reach, peak = variance.mean(keepdims=True), reach.max(keepdims=True), peak.max(keepdims=True)
        elif reach.any():
            # A channel that a ReLU mostly cuts off shows only the tip of its noise, so it takes the usual scale.
            is_cut_off = (self._zeros > self._by_channel.count / 2) & (moments.lowest.min() >= 0)
            variance, reach = (
                np.where(is_cut_off, np.maximum(own, np.median(own[reach > 0])), own) for own in (variance, reach)
            )
        rounding = np.maximum(precision.rounding * peak, _FLOAT32_NOISE * max(peak.max(), 1))
        return PartScale(self.part, np.sqrt(variance), reach, rounding)
