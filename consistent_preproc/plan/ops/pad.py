"""The steps `pad`, `pad_to_size` and `pad_to_multiple`."""

from __future__ import annotations

from typing import TypeVar, Union, get_args

import numpy as np
from typing_extensions import assert_never

from ..._support.dispatch import exhaustive
from ...spec import Pad, PadToMultiple, PadToSize
from ...spec.sizes import SizeRule
from ...spec.steps import Position
from ...spec.wording import by, numbers
from ..numbers import Number, Pair, ceil, floor, larger
from ..stages import Size
from .window import WindowOp, fits_inside

OwnPadding = TypeVar("OwnPadding", bound=Union[Pad, PadToSize, PadToMultiple], covariant=True)

_WHERE = exhaustive(get_args(Position), {"center": "on both sides", "top_left": "below and right"})


class _PaddingOp(WindowOp[OwnPadding]):
    noun, verb = "padding", "pads"

    def is_after_normalizing(self) -> bool:
        return self.step.tensor_fill is not None

    def fill(self, channels: int, dtype: str) -> tuple[float, ...]:
        if self.step.tensor_fill is None:
            return self.step.fill
        return (float(np.array(self.step.tensor_fill, dtype)),) * channels

    def _fill_words(self) -> str:
        value = self.step.tensor_fill
        return numbers(self.step.fill) if value is None else f"{value:g} after normalising"


def _padded(length: Number, padding: Number, position: Position) -> Pair:
    if position == "center":
        before = floor(padding * 0.5)
        return 0 - before, length + padding - before
    if position == "top_left":
        return 0, length + padding
    assert_never(position)


class PadOp(_PaddingOp[Pad]):
    def describe(self) -> str:
        step = self.step
        margins = f"{step.top} above, {step.bottom} below, {step.left} left and {step.right} right"
        return f"pad {margins} with {self._fill_words()}"

    def span(self, axis: int, length: Number) -> Pair:
        before, after = (self.step.left, self.step.right) if axis else (self.step.top, self.step.bottom)
        return -before, length + after


class PadToSizeOp(_PaddingOp[PadToSize]):
    def describe(self) -> str:
        modulo = f" modulo {self.step.stride}" if self.step.stride else ""
        return f"pad to {by(self.step.size)}{modulo} {_WHERE[self.step.position]} with {self._fill_words()}"

    def span(self, axis: int, length: Number) -> Pair:
        padding = larger(self.step.size[axis] - length, 0)
        if stride := self.step.stride:
            padding = padding - floor(padding / stride) * stride
        return _padded(length, padding, self.step.position)

    def is_centered(self) -> bool:
        return self.step.position == "center"

    def multiple(self) -> int | None:
        return self.step.stride

    def natural_size(self) -> Size:
        return self.step.size

    def forced_size(self, resized_by: SizeRule | None) -> Size | None:
        most = resized_by.most_size() if resized_by else None
        return self.step.size if most and fits_inside(most, self.step.size) and not self.step.stride else None


class PadToMultipleOp(_PaddingOp[PadToMultiple]):
    def describe(self) -> str:
        return f"pad to a multiple of {self.step.multiple} {_WHERE[self.step.position]} with {self._fill_words()}"

    def span(self, axis: int, length: Number) -> Pair:
        multiple = self.step.multiple
        return _padded(length, ceil(length / multiple) * multiple - length, self.step.position)

    def is_centered(self) -> bool:
        return self.step.position == "center"

    def multiple(self) -> int:
        return self.step.multiple
