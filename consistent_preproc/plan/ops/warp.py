"""The step `warp`. Its matrices come from `plan/matrices.py`, and its positions from `plan/kernels/warps.py`."""

from __future__ import annotations

from typing_extensions import assert_never

from ...spec import Warp, WholeImage
from ...spec.sizes import SizeRule
from ...spec.wording import by
from ..matrices import Matrix, box_matrix, centered_matrix, inverted
from ..moves import Project
from ..numbers import Number, as_whole, ceil, larger, smaller
from ..stages import Form, Size, Stage, WarpStage
from .base import Op


def whole_image(rule: WholeImage, size: Size, height: Number, width: Number) -> tuple[Number, Number, Number]:
    """The result's height and width, and how many of the source's pixels that width shows."""
    rows, columns = (ceil(side / rule.multiple) * rule.multiple for side in size)
    ratio, pick = width / height, larger if rule.covers else smaller
    image_height, image_width = pick(rows, columns / ratio), pick(columns, rows * ratio)
    if rule.covers:
        rows, columns = (ceil(side / rule.multiple) * rule.multiple for side in (image_height, image_width))
    return rows, columns, width * columns / image_width


class WarpOp(Op[Warp]):
    def describe(self) -> str:
        rule, size = self.step.by, by(self.step.size)
        if rule.rule == "given":
            what = f"to {size} by a given matrix"
        elif rule.rule == "matrix":
            what = f"to {size} by a fixed matrix"
        elif rule.rule == "box":
            what = f"of {rule.padding:g} times the box to {size}" + (" (UDP)" if rule.method != "three_points" else "")
        elif rule.rule == "whole_image":
            what = f"to {'cover' if rule.covers else 'fit'} {size}"
        else:
            assert_never(rule)
        return f"{self.step.kernel} warp {what}"

    def move(self, size: Size) -> Project:
        """For an image that comes with no box or matrix."""
        rule, (height, width) = self.step.by, size
        if rule.rule == "given":
            return self.by_matrix(None)._replace(size=size)
        if rule.rule == "matrix":
            inverted(rule.matrix)
            return self.by_matrix(rule.matrix)
        if rule.rule == "box":
            return self.by_matrix(box_matrix(rule, self.step.size, (0, 0, width, height)))
        if rule.rule == "whole_image":
            rows, columns, shown = whole_image(rule, self.step.size, height, width)
            assert isinstance(shown, float)
            result = as_whole((rows, columns))
            return self.by_matrix(centered_matrix(width / 2, height / 2, shown, result))._replace(size=result)
        assert_never(rule)

    def by_matrix(self, matrix: Matrix | None) -> Project:
        return Project(self.step.kernel, matrix, self.step.size, None if self.step.border else self.step.fill)

    def lower(self, source: Form, given: Matrix | None = None) -> list[Stage]:
        kernel, matrix, size, fill = self.by_matrix(given) if given else self.move(source.size)
        return [WarpStage(kernel, matrix, source.size, fill, Form(size))] if matrix else []

    def natural_size(self) -> Size:
        return self.step.size

    def forced_size(self, resized_by: SizeRule | None) -> Size | None:
        rule = self.step.by
        if rule.rule == "given" or (rule.rule == "whole_image" and rule.covers):
            return None
        return self.move(self.step.size).size
