"""The steps `pad`, `pad_to_size`, `pad_to_multiple` and `pad_to_square`."""

from __future__ import annotations

from typing import TypeVar, get_args

from typing_extensions import assert_never

from ..._support.dispatch import exhaustive
from ...spec import Pad, PadToMultiple, PadToSize, PadToSquare
from ...spec.sizes import SizeRule
from ...spec.steps import BorderMode, Padding, PaddingStep, Position
from ...spec.wording import by, numbers
from ..numbers import Number, Pair, ceil, floor, larger
from ..stages import Size
from .window import WindowOp, fits_inside

OwnPadding = TypeVar("OwnPadding", bound=PaddingStep, covariant=True)

_WHERE = exhaustive(get_args(Position), {"center": "on both sides", "top_left": "below and right"})
BORDER_WORDS = exhaustive(
    get_args(BorderMode),
    {
        "replicate": "the edge pixels repeated (BORDER_REPLICATE)",
        "reflect": "the image mirrored about its edge pixels (BORDER_REFLECT_101)",
        "symmetric": "the image mirrored, edge pixels included (BORDER_REFLECT)",
    },
)


class _PaddingOp(WindowOp[OwnPadding]):
    noun, verb = "padding", "pads"

    def is_after_normalizing(self) -> bool:
        return self.step.tensor_fill is not None

    def border(self) -> BorderMode | None:
        return self.step.border

    def _fill_words(self) -> str:
        return fill_words(self.step)


def fill_words(step: Padding) -> str:
    if step.border:
        return BORDER_WORDS[step.border]
    return numbers(step.fill) if step.tensor_fill is None else f"{step.tensor_fill:g} after normalising"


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

    def span(self, axis: int, size: Pair) -> Pair:
        before, after = (self.step.left, self.step.right) if axis else (self.step.top, self.step.bottom)
        return -before, size[axis] + after


class PadToSizeOp(_PaddingOp[PadToSize]):
    def describe(self) -> str:
        modulo = f" modulo {self.step.stride}" if self.step.stride else ""
        return f"pad to {by(self.step.size)}{modulo} {_WHERE[self.step.position]} with {self._fill_words()}"

    def span(self, axis: int, size: Pair) -> Pair:
        padding = larger(self.step.size[axis] - size[axis], 0)
        if stride := self.step.stride:
            padding = padding - floor(padding / stride) * stride
        return _padded(size[axis], padding, self.step.position)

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

    def span(self, axis: int, size: Pair) -> Pair:
        length, multiple = size[axis], self.step.multiple
        least = length + self.step.at_least if self.step.at_least else length
        return _padded(length, ceil(least / multiple) * multiple - length, self.step.position)

    def is_centered(self) -> bool:
        return self.step.position == "center"

    def multiple(self) -> int:
        return self.step.multiple


class PadToSquareOp(_PaddingOp[PadToSquare]):
    def describe(self) -> str:
        return f"pad to a square {_WHERE[self.step.position]} with {self._fill_words()}"

    def span(self, axis: int, size: Pair) -> Pair:
        return _padded(size[axis], larger(*size) - size[axis], self.step.position)

    def is_centered(self) -> bool:
        return self.step.position == "center"
