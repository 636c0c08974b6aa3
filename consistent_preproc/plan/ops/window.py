"""What crops and pads share. Each is a window on the image, and what it shows beyond the edges is padding."""

from __future__ import annotations

import abc
from typing import ClassVar, TypeVar

from ...spec.steps import WindowStep
from ..moves import Show
from ..numbers import Number, Pair, as_whole
from ..stages import Border, Cut, Form, Size, Stage
from .base import NothingLeft, Op

OwnWindow = TypeVar("OwnWindow", bound=WindowStep, covariant=True)


def fits_inside(inner: Size, outer: Size) -> bool:
    return inner[0] <= outer[0] and inner[1] <= outer[1]


class WindowOp(Op[OwnWindow]):
    # For messages.
    noun: ClassVar[str]
    verb: ClassVar[str]

    @abc.abstractmethod
    def span(self, axis: int, length: Number) -> Pair:
        """The start and stop of what the result shows, in the input's coordinates. Axis 0 is vertical."""

    def is_centered(self) -> bool:
        return False

    def multiple(self) -> int | None:
        """The number that the padding is counted in, if there is one."""
        return None

    def fill(self, channels: int, dtype: str) -> tuple[float, ...]:
        """One value for each channel."""
        return self.step.fill

    def move(self, size: Size) -> Show:
        return Show(range(*as_whole(self.span(0, size[0]))), range(*as_whole(self.span(1, size[1]))), self.step.fill)

    def lower(self, source: Form) -> list[Stage]:
        rows, columns, _ = self.move(source.size)
        top, bottom = max(rows.start, 0), min(rows.stop, source.size[0])
        left, right = max(columns.start, 0), min(columns.stop, source.size[1])
        if top >= bottom or left >= right:
            raise NothingLeft
        stages: list[Stage] = []
        _, channels, dtype = source
        inside = Form((bottom - top, right - left), channels, dtype)
        if inside != source:
            stages.append(Cut(range(top, bottom), range(left, right), inside))
        margins = top - rows.start, rows.stop - bottom, left - columns.start, columns.stop - right
        if any(margins):
            stages.append(
                Border(*margins, self.fill(channels, dtype), Form((len(rows), len(columns)), channels, dtype))
            )
        return stages
