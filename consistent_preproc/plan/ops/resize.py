"""The step `resize`. Its size comes from `sizes.py`, and its weights from `plan/kernels/`."""

from __future__ import annotations

from ...spec import Resize
from ...spec.sizes import SizeRule
from ..kernels.taps import Axis
from ..moves import Scale
from ..numbers import Condition, Number, Pair, larger
from ..stages import Form, Resample, Size, Stage
from .base import Op
from .sizes import new_sides, resized


def grows(source: Pair, target: Pair) -> Condition:
    """Whether `enlarge_kernel` applies."""
    return larger(target[0] - source[0], target[1] - source[1]) > 0


def scale_to(step: Resize, size: Size, target: Size) -> Scale:
    return Scale(step.enlarge_kernel if step.enlarge_kernel and grows(size, target) else step.kernel, target)


class ResizeOp(Op[Resize]):
    def describe(self) -> str:
        to_enlarge = f" ({self.step.enlarge_kernel} to enlarge)" if self.step.enlarge_kernel else ""
        return f"{self.step.kernel}{to_enlarge} {self.step.to.describe()}" + (
            f" on {self.step.floats} floats" if self.step.floats else ""
        )

    def edges(self, height: Number, width: Number) -> tuple[Number, ...]:
        """As the C core takes them: top, left, bottom and right."""
        return (0, 0, *new_sides(self.step.to, height, width))

    def move(self, size: Size) -> Scale:
        return scale_to(self.step, size, resized(self.step.to, size))

    def lower(self, source: Form) -> list[Stage]:
        kernel, (height, width) = self.move(source.size)
        if (height, width) == source.size:
            return []
        rows, columns = Axis(source.size[0], height, range(height)), Axis(source.size[1], width, range(width))
        return [Resample(kernel, rows, columns, source.channels, source.dtype)]

    def natural_size(self) -> Size:
        return self.step.to.natural_size()

    def forced_size(self, resized_by: SizeRule | None) -> Size | None:
        least = self.step.to.least_size()
        return least if least == self.step.to.most_size() else None
