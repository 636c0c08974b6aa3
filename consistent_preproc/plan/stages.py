"""What a plan is made of. Backends execute these and decide nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Tuple, Union

import numpy as np
from typing_extensions import assert_never

from ..spec.sections import Order, Quantization
from ..spec.steps import BorderMode, GrayFormula
from .kernels import plan_filter
from .kernels.taps import Axis, Filter
from .kernels.warps import Samples, plan_samples
from .matrices import Matrix

Size = Tuple[int, int]


class Form(NamedTuple):
    """The type of an image between two stages. Each stage says what it `gives`."""

    size: Size
    channels: int = 3
    dtype: str = "uint8"


@dataclass(unsafe_hash=True)  # not frozen, which is three times as slow to make
class Resample:
    """A resize, with any crop that follows it folded into the axes. It gives the dtype that it takes."""

    kernel: str
    rows: Axis
    columns: Axis
    channels: int = 3
    dtype: str = "uint8"

    @property
    def gives(self) -> Form:
        return Form((len(self.rows.kept), len(self.columns.kept)), self.channels, self.dtype)

    @property
    def filter(self) -> Filter:
        """Worked out on first use: sizes and box mapping don't need it."""
        # Not functools.cached_property, whose lock (before Python 3.12) can be inherited, held, by a fork.
        if "_filter" not in self.__dict__:
            self.__dict__["_filter"] = plan_filter(self.kernel, self.rows, self.columns)
        planned: Filter = self.__dict__["_filter"]
        return planned


class WarpStage(NamedTuple):
    """A warp. What lies outside the source is `fill`, or without one the nearest pixel."""

    kernel: str
    matrix: Matrix
    source: Size
    fill: tuple[int, int, int] | None
    gives: Form

    def samples(self) -> Samples:
        return plan_samples(self.kernel, self.matrix, self.gives.size)


class CropStage(NamedTuple):
    """Keeps these rows and columns."""

    rows: range
    columns: range
    gives: Form


class PadStage(NamedTuple):
    """Margins around the image. `fill` has a value of the image's dtype for each channel, unless there is a `mode`."""

    top: int
    bottom: int
    left: int
    right: int
    fill: tuple[float, ...]
    gives: Form
    mode: BorderMode | None = None
    color: tuple[int, int, int] | None = None  # the pixel that `fill` stands for, if it stands for one

    @property
    def margins(self) -> tuple[int, int, int, int]:
        return self.top, self.bottom, self.left, self.right

    def sources(self, mode: BorderMode) -> list[np.ndarray]:
        """For each row, and for each column, the image's own that it shows."""
        axes = zip(self.gives.size, (self.top, self.left), (self.bottom, self.right))
        return [_mirrored(np.arange(length) - before, length - before - after, mode) for length, before, after in axes]


def _mirrored(index: np.ndarray, length: int, mode: BorderMode) -> np.ndarray:
    if mode == "replicate":
        return np.asarray(np.clip(index, 0, length - 1))
    if mode == "reflect":
        index = index % max(2 * length - 2, 1)
        return np.asarray(np.minimum(index, 2 * length - 2 - index))
    if mode == "symmetric":
        index = index % (2 * length)
        return np.asarray(np.minimum(index, 2 * length - 1 - index))
    assert_never(mode)


class Gray(NamedTuple):
    """Makes the three channels equal."""

    formula: GrayFormula
    gives: Form


class Lookup(NamedTuple):
    """Turns bytes into values: channel c is table[c][pixel[source_channels[c]]]."""

    table: np.ndarray
    source_channels: tuple[int, ...]
    gives: Form


OperatorName = Literal["multiply", "divide", "subtract"]


class Operation(NamedTuple):
    """`by` is float32, and has a value for each channel."""

    operator: OperatorName
    by: np.ndarray

    def __call__(self, values: Any, by: Any) -> Any:
        """For arrays of any kind, with `by` as one of that kind."""
        if self.operator == "multiply":
            return values * by
        if self.operator == "divide":
            return values / by
        if self.operator == "subtract":
            return values - by
        assert_never(self.operator)


class Formula(NamedTuple):
    """Operations in float32, and then the quantization of an integer tensor."""

    operations: tuple[Operation, ...]
    quantization: Quantization | None


class NormalizeStage(NamedTuple):
    """What is left of normalising after a float resize, in float32, and then the change to the tensor's dtype."""

    operations: tuple[Operation, ...]
    quantization: Quantization | None
    gives: Form


class TransposeStage(NamedTuple):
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


Stage = Union[Resample, WarpStage, CropStage, PadStage, Gray, Lookup, NormalizeStage, TransposeStage]
