"""What a plan is made of. Backends execute these and decide nothing."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple, Tuple

import numpy as np

Size = Tuple[int, int]


class Arithmetic(enum.Enum):
    """How weighted sums become bytes. docs/arithmetic.md defines each."""

    PICK = "one source pixel per output pixel"
    ROUND_EACH_PASS = "integer sums, rounded to bytes after each axis"
    ROUND_ONCE = "integer sums, rounded after both axes"
    TRUNCATE_ROWS = "integer sums along rows, whose two vertical products are each truncated"
    BLOCK_MEAN = "the integer sum of a block, times a float32 reciprocal"
    FLOAT_SUM = "float32 running sums, rounded after both axes"


class Axis(NamedTuple):
    """One axis of a resize: `source` pixels become `target`, of which only `kept` are computed."""

    source: int
    target: int
    kept: range


@dataclass(frozen=True)
class Taps:
    """Output i is the sum over k of weight[i, k] * source[index[i, k]], scaled by 2**bits.

    Every index lies inside the source. Unused taps have weight 0.
    """

    index: np.ndarray
    weight: np.ndarray
    bits: int = 0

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
        return Taps(self.index - self.span.start, self.weight, self.bits)


@dataclass(frozen=True)
class Filter:
    """A kernel worked out for one pair of sizes."""

    arithmetic: Arithmetic
    vertical: Taps
    horizontal: Taps
    vertical_first: bool = False

    @property
    def block_scale(self) -> np.float32:
        return np.float32(1 / (self.vertical.index.shape[1] * self.horizontal.index.shape[1]))


@dataclass(frozen=True)
class Cut:
    """Keeps these rows and columns of an image of size `source`."""

    source: Size
    rows: range
    columns: range


@dataclass(frozen=True)
class Border:
    """Margins around the image, in one RGB colour."""

    top: int
    bottom: int
    left: int
    right: int
    fill: tuple[int, int, int] = (0, 0, 0)

    @property
    def margins(self) -> tuple[int, int, int, int]:
        return self.top, self.bottom, self.left, self.right


@dataclass(frozen=True)
class Gray:
    formula: str
