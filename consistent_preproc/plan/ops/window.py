"""What crops and pads share. Each is a window on the image, and what it shows beyond the edges is padding."""

from __future__ import annotations

import abc
from typing import ClassVar, TypeVar

from ...spec.steps import BorderMode, WindowStep
from ..moves import Window
from ..numbers import Number, Pair, as_whole
from ..stages import CropStage, Form, PadStage, Size, Stage
from .base import NothingLeft, Op

OwnWindow = TypeVar("OwnWindow", bound=WindowStep, covariant=True)


def fits_inside(inner: Size, outer: Size) -> bool:
    return inner[0] <= outer[0] and inner[1] <= outer[1]


class WindowOp(Op[OwnWindow]):
    # For messages.
    noun: ClassVar[str]
    verb: ClassVar[str]

    @abc.abstractmethod
    def span(self, axis: int, size: Pair) -> Pair:
        """The start and stop of what the result shows, in the input's coordinates. Axis 0 is vertical."""

    def edges(self, height: Number, width: Number) -> tuple[Number, ...]:
        """As the C core takes them: top, left, bottom and right."""
        (top, bottom), (left, right) = self.span(0, (height, width)), self.span(1, (height, width))
        return top, left, bottom, right

    def is_centered(self) -> bool:
        return False

    def multiple(self) -> int | None:
        """The number that the padding is counted in, if there is one."""
        return None

    def border(self) -> BorderMode | None:
        return None

    def move(self, size: Size) -> Window:
        rows, columns = range(*as_whole(self.span(0, size))), range(*as_whole(self.span(1, size)))
        return Window(rows, columns, self.step.fill, self.border())

    def lower(self, source: Form) -> list[Stage]:
        rows, columns, fill, border = self.move(source.size)
        top, bottom = max(rows.start, 0), min(rows.stop, source.size[0])
        left, right = max(columns.start, 0), min(columns.stop, source.size[1])
        if top >= bottom or left >= right:
            raise NothingLeft
        stages: list[Stage] = []
        _, channels, dtype = source
        inside = Form((bottom - top, right - left), channels, dtype)
        if inside != source:
            stages.append(CropStage(range(top, bottom), range(left, right), inside))
        margins = top - rows.start, rows.stop - bottom, left - columns.start, columns.stop - right
        if any(margins):
            gives = Form((len(rows), len(columns)), channels, dtype)
            stages.append(PadStage(*margins, fill, gives, border, None if self.is_after_normalizing() else fill))
        return stages
