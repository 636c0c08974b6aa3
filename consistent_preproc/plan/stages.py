"""What a plan is made of. Backends execute these and decide nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Tuple, Union

import numpy as np
from typing_extensions import assert_never

from ..spec.sections import Order
from ..spec.steps import GrayFormula
from .kernels import plan_filter
from .kernels.taps import Axis, Filter

Size = Tuple[int, int]


class Form(NamedTuple):
    """The type of an image between two stages. Each stage says what it `gives`."""

    size: Size
    channels: int = 3
    dtype: str = "uint8"


@dataclass(unsafe_hash=True)  # not frozen, which is three times as slow to make
class Resample:
    """A resize, with any crop that follows it folded into the axes."""

    kernel: str
    rows: Axis
    columns: Axis

    @property
    def gives(self) -> Form:
        return Form((len(self.rows.kept), len(self.columns.kept)))

    @property
    def filter(self) -> Filter:
        """Worked out on first use: sizes and box mapping don't need it."""
        # Not functools.cached_property, whose lock (before Python 3.12) can be inherited, held, by a fork.
        if "_filter" not in self.__dict__:
            self.__dict__["_filter"] = plan_filter(self.kernel, self.rows, self.columns)
        planned: Filter = self.__dict__["_filter"]
        return planned


class Cut(NamedTuple):
    """Keeps these rows and columns."""

    rows: range
    columns: range
    gives: Form


class Border(NamedTuple):
    """Margins around the image. `fill` has a value of the image's dtype for each channel."""

    top: int
    bottom: int
    left: int
    right: int
    fill: tuple[float, ...]
    gives: Form

    @property
    def margins(self) -> tuple[int, int, int, int]:
        return self.top, self.bottom, self.left, self.right


class Gray(NamedTuple):
    """Makes the three channels equal."""

    formula: GrayFormula
    gives: Form


class Lookup(NamedTuple):
    """Turns bytes into the tensor's values: channel c is table[c][pixel[source_channels[c]]]."""

    table: np.ndarray
    source_channels: tuple[int, ...]
    gives: Form


class Arrange(NamedTuple):
    """Puts the H x W x C image into the tensor's order and shape."""

    order: Order
    shape: tuple[int, int, int]
    gives: Form

    @property
    def is_planar(self) -> bool:
        return is_planar(self.order)


def is_planar(order: Order) -> bool:
    """Whether each channel has a block of memory to itself."""
    if order == "chw":
        return True
    if order == "hwc" or order == "hwc_as_chw":
        return False
    assert_never(order)


Stage = Union[Resample, Cut, Border, Gray, Lookup, Arrange]
