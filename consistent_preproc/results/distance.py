"""How far two tensors are apart. They are equal only if dtype, shape and every byte are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..plan.ops.normalize import lookup_table
from ..spec import Spec
from ..spec.wording import by


@dataclass(frozen=True)
class Distance:
    """`largest` and `mean` are in pixel levels, of which a byte has 255."""

    differing: int
    total: int
    largest: float = 0.0
    mean: float = 0.0
    form: str = ""  # says how shape or dtype differ, in which case no value was compared

    def __bool__(self) -> bool:
        return self.differing > 0

    def __add__(self, other: Distance) -> Distance:
        total = self.total + other.total
        mean = (self.mean * self.total + other.mean * other.total) / max(total, 1)
        largest = max(self.largest, other.largest)
        return Distance(self.differing + other.differing, total, largest, mean, self.form or other.form)

    def __str__(self) -> str:
        if self.form or not self:
            return self.form or "identical"
        share = f"{100 * self.differing / self.total:.3g}% of values differ"
        if self.largest == np.inf:
            return f"{share}, and some are NaN or infinite"
        return f"{share}, by up to {self.largest:.3g} level{'' if f'{self.largest:.3g}' == '1' else 's'}"


def has_same_values(expected: np.ndarray, actual: np.ndarray) -> bool:
    """Every byte, but for the sign of a zero, which changes nothing that a model computes."""
    return (expected.shape, expected.dtype) == (actual.shape, actual.dtype) and bool((expected == actual).all())


def distance(
    expected: np.ndarray, actual: np.ndarray, spec: Spec | None = None, *, zeros_are_equal: bool = False
) -> Distance:
    """`spec` says how large a level is. Without one, the arrays are taken to be pixels."""
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        form = f"{actual.dtype} {by(actual.shape) or 'scalar'} where {expected.dtype} {by(expected.shape)} is expected"
        return Distance(expected.size, expected.size, form=form)
    bits = f"u{expected.itemsize}"
    differing = int(
        np.count_nonzero(expected != actual if zeros_are_equal else expected.view(bits) != actual.view(bits))
    )
    if not differing:
        return Distance(0, expected.size)
    with np.errstate(all="ignore"):
        gap = np.abs(as_levels(actual, spec) - as_levels(expected, spec))
        gap[np.isnan(gap)] = np.inf
        return Distance(differing, expected.size, float(gap.max()), float(gap.mean()))


def as_levels(tensor: np.ndarray, spec: Spec | None) -> np.ndarray:
    """A tensor with its normalisation undone: float64 H x W x C on the 0-255 scale, in output channel order."""
    if spec is None:
        return tensor.astype(np.float64)
    black, white = lookup_table(spec.normalize, spec.output)[:, [0, 255]].astype(np.float64).T
    return np.asarray((spec.output.as_hwc(tensor) - black) / np.where(white == black, 255, white - black) * 255)
