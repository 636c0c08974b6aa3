"""The steps `center_crop`, `crop` and `relative_crop`."""

from __future__ import annotations

from typing_extensions import assert_never

from ...spec import CenterCrop, Crop, RelativeCrop
from ...spec.sizes import SizeRule
from ...spec.wording import by
from ..numbers import ROUND, Number, Pair, ceil, choose, floor, round_half_even, smaller
from ..stages import Size
from .window import WindowOp, fits_inside


class CenterCropOp(WindowOp[CenterCrop]):
    noun, verb = "crop", "crops"

    def describe(self) -> str:
        return f"centre crop {by(self.step.size)}"

    def span(self, axis: int, size: Pair) -> Pair:
        length, crop = size[axis], self.step.size[axis]
        half_margin = (length - crop) * 0.5
        start = choose(half_margin < 0, self._start_if_smaller(half_margin), ROUND[self.step.offset](half_margin))
        return start, start + (smaller(length, crop) if self.step.if_smaller == "keep" else crop)

    def _start_if_smaller(self, half_margin: Number) -> Number:
        if_smaller = self.step.if_smaller
        if if_smaller == "pad_odd_after":
            return ceil(half_margin)
        if if_smaller == "pad_odd_before":
            return floor(half_margin)
        if if_smaller == "pad_after" or if_smaller == "keep":
            return 0
        assert_never(if_smaller)

    def is_centered(self) -> bool:
        return True

    def natural_size(self) -> Size:
        return self.step.size

    def forced_size(self, resized_by: SizeRule | None) -> Size | None:
        is_never_smaller = fits_inside(self.step.size, resized_by.least_size() if resized_by else (1, 1))
        return self.step.size if self.step.if_smaller != "keep" or is_never_smaller else None


class CropOp(WindowOp[Crop]):
    noun, verb = "crop", "crops"

    def describe(self) -> str:
        return f"crop {by(self.step.size)} at row {self.step.top} and column {self.step.left}"

    def span(self, axis: int, size: Pair) -> Pair:
        start = (self.step.top, self.step.left)[axis]
        return start, start + self.step.size[axis]

    def natural_size(self) -> Size:
        return self.step.size

    def forced_size(self, resized_by: SizeRule | None) -> Size:
        return self.step.size


class RelativeCropOp(WindowOp[RelativeCrop]):
    noun, verb = "crop", "crops"

    def describe(self) -> str:
        return f"centre square of {self.step.share:g} of the short side"

    def span(self, axis: int, size: Pair) -> Pair:
        side = self.step.share * smaller(*size)
        if self.step.rounded_first == "side":
            start = floor((size[axis] - floor(side)) * 0.5)
            return start, start + floor(side)
        if self.step.rounded_first == "offset":
            start = round_half_even((size[axis] - side) * 0.5)
            return start, floor(start + side - 1) + 1  # as mmpretrain does, it truncates the last pixel's place
        assert_never(self.step.rounded_first)

    def is_centered(self) -> bool:
        return True
