"""A kernel worked out for one pair of sizes: which pixels each output reads, and their weights."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Callable, NamedTuple

import numpy as np


class Arithmetic(enum.Enum):
    """How weighted sums become bytes. docs/arithmetic.md defines each."""

    PICK = "one source pixel per output pixel"
    ROUND_EACH_PASS = "integer sums, rounded to bytes after each axis"
    ROUND_ONCE = "integer sums, rounded after both axes"
    TRUNCATE_ROWS = "integer sums along rows, whose two vertical products are each truncated"
    BLOCK_MEAN = "the integer sum of a block, times a float32 reciprocal"
    FLOAT_SUM = "float32 running sums, rounded after both axes"


class FloatArithmetic(enum.Enum):
    """How the float kernels sum, all in float32. The result is not rounded."""

    EACH_AXIS = "a running sum across, and then one down"
    FOUR_CORNERS = "one running sum of four pixels, each with the product of its two weights"
    INTERPOLATE = "a + (b - a) * t across, and then down"


# How TRUNCATE_ROWS sheds the 22 bits of its two 11-bit weights, as OpenCV's 16-bit vector code does.
ROW_BITS = 4  # dropped from a row's sum, which then fits int16: 255 * 2**11 >> 4 < 2**15
PRODUCT_BITS = 16  # dropped from each vertical product, of which the instruction keeps the high half
FINAL_BITS = 2  # rounded away from the sum of the two


class Axis(NamedTuple):
    """One axis of a resize: `source` pixels become `target`, of which only `kept` are computed."""

    source: int
    target: int
    kept: range


@dataclass(frozen=True)
class Taps:
    """Output i is the sum over k of weight[i, k] * source[index[i, k]], scaled by 2**bits.

    Every index lies inside the source. Unused taps have weight 0. Float sums go in the order of k, and
    `is_fused` says which taps are added by a fused multiply-add.
    """

    index: np.ndarray
    weight: np.ndarray
    bits: int = 0
    is_fused: np.ndarray | None = None

    @classmethod
    def picking(cls, index: np.ndarray) -> Taps:
        column = np.asarray(index).astype(np.intp)[:, None]
        return cls(column, np.ones(column.shape, np.int32))

    @classmethod
    def consecutive(cls, first: np.ndarray, weight: np.ndarray, length: int, bits: int = 0) -> Taps:
        """Taps from `first` on, with those beyond an edge moved onto it."""
        index = first.astype(np.intp)[:, None] + np.arange(weight.shape[1])
        return cls(np.clip(index, 0, length - 1), weight, bits)

    @property
    def span(self) -> slice:
        """The source pixels that are read."""
        return slice(int(self.index.min()), int(self.index.max()) + 1)

    def within_span(self) -> Taps:
        """The same taps for a source that was cut to `span`."""
        return Taps(self.index - self.span.start, self.weight, self.bits, self.is_fused)


@dataclass(frozen=True)
class Filter:
    """A kernel worked out for one pair of sizes."""

    arithmetic: Arithmetic | FloatArithmetic
    vertical: Taps
    horizontal: Taps
    vertical_first: bool = False

    @property
    def block_scale(self) -> np.float32:
        return np.float32(1 / (self.vertical.index.shape[1] * self.horizontal.index.shape[1]))


FilterPlanner = Callable[[Axis, Axis], Filter]
"""From the rows and the columns of a resize."""


def alike_on_both_axes(arithmetic: Arithmetic | FloatArithmetic, taps: Callable[[Axis], Taps]) -> FilterPlanner:
    return lambda rows, columns: Filter(arithmetic, taps(rows), taps(columns))
