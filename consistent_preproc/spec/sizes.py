"""The rules by which a resize finds its output size. `plan/ops/sizes.py` holds their arithmetic."""

import abc
import inspect
from typing import Literal, Optional, Tuple, Union

from pydantic import Field
from typing_extensions import Annotated, get_args

from .base import Length, Model, Rounding, Size
from .wording import by

__all__ = [
    "Cover",
    "Detectron2ShortSide",
    "DetrShortSide",
    "Exact",
    "Fit",
    "FixedHeight",
    "LeastChange",
    "LimitSides",
    "MmsegShortSide",
    "ShortSide",
    "SizeRule",
    "Snap",
]

Ratio = Literal["target_over_source", "source_over_target", "aspect"]


class _Rule(Model):
    @abc.abstractmethod
    def describe(self) -> str: ...

    @abc.abstractmethod
    def natural_size(self) -> Tuple[int, int]:
        """The source size that the rule changes least. Probe images are sized by it."""

    def least_size(self) -> Tuple[int, int]:
        """A size that no result falls below."""
        return 1, 1

    def most_size(self) -> Optional[Tuple[int, int]]:
        """A size that no result exceeds, if one is known."""
        return None


class Exact(_Rule):
    """This size, whatever the aspect ratio."""

    rule: Literal["exact"] = "exact"
    size: Size

    def describe(self) -> str:
        return f"stretch to {by(self.size)}"

    def natural_size(self) -> Tuple[int, int]:
        return self.size

    def least_size(self) -> Tuple[int, int]:
        return self.size

    def most_size(self) -> Tuple[int, int]:
        return self.size


class _ByShortSide(_Rule):
    rule: str
    length: Length
    max_long_side: Optional[Length] = None

    def describe(self) -> str:
        cap = f" (long side up to {self.max_long_side})" if self.max_long_side else ""
        return f"short side {self.length}{cap}"

    def natural_size(self) -> Tuple[int, int]:
        return self.length, self.length


class ShortSide(_ByShortSide):
    """The short side becomes `length`; the long side follows in exact integer arithmetic."""

    rule: Literal["short_side"] = "short_side"
    rounding: Rounding = "floor"

    def least_size(self) -> Tuple[int, int]:
        return (self.length, self.length) if self.max_long_side is None else (1, 1)


class DetrShortSide(_ByShortSide):
    """As DETR does it: under the cap the short side is rounded, and the long side can fall one short."""

    rule: Literal["detr_short_side"] = "detr_short_side"


class Detectron2ShortSide(_ByShortSide):
    """As detectron2 does it: both sides are scaled and capped as reals, then rounded half up."""

    rule: Literal["detectron2_short_side"] = "detectron2_short_side"


class MmsegShortSide(_ByShortSide):
    """As mmseg's ResizeShortestEdge does it: the source is fitted inside the size that detectron2's rule gives."""

    rule: Literal["mmseg_short_side"] = "mmseg_short_side"


class _ByRatio(_Rule):
    rule: str
    size: Size
    rounding: Rounding = "round_half_even"
    ratio: Ratio = "target_over_source"
    enlarge: bool = True
    either_orientation: bool = False

    def describe(self) -> str:
        return f"{self.rule} {by(self.size)}"

    def natural_size(self) -> Tuple[int, int]:
        return self.size


class Fit(_ByRatio):
    """The largest size with the source's aspect ratio inside `size`."""

    rule: Literal["fit"] = "fit"
    clamp: bool = False

    def most_size(self) -> Tuple[int, int]:
        height, width = (max(self.size), max(self.size)) if self.either_orientation else self.size
        overshoot = int(self.rounding == "ceil" and not self.clamp)  # 1050 * (640 / 1050) is just over 640
        return height + overshoot, width + overshoot


class Cover(_ByRatio):
    """The smallest size with the source's aspect ratio that covers `size`."""

    rule: Literal["cover"] = "cover"


class FixedHeight(_Rule):
    """For a line of text. The width follows, and is squeezed at `max_width`. Above `floor_above` it is rounded down."""

    rule: Literal["fixed_height"] = "fixed_height"
    height: Length
    max_width: Optional[Length] = None
    rounding: Rounding = "ceil"
    floor_above: Optional[Length] = None

    def describe(self) -> str:
        return f"height {self.height}" + (f" (width up to {self.max_width})" if self.max_width else "")

    def natural_size(self) -> Tuple[int, int]:
        return self.height, self.floor_above or self.max_width or 4 * self.height

    def least_size(self) -> Tuple[int, int]:
        return self.height, 1

    def most_size(self) -> Optional[Tuple[int, int]]:
        return (self.height, self.max_width) if self.max_width else None


class LeastChange(_Rule):
    """As DPT does it: of the ratios that give `size` its height or its width, the one nearer to 1."""

    rule: Literal["least_change"] = "least_change"
    size: Size
    multiple: Length = 1

    def describe(self) -> str:
        return f"the nearer side to {by(self.size)}, in multiples of {self.multiple}"

    def natural_size(self) -> Tuple[int, int]:
        return self.size


class LimitSides(_Rule):
    """As PaddleOCR does it: the size stays, unless the short side is too short or the long side then too long."""

    rule: Literal["limit_sides"] = "limit_sides"
    min_short_side: Length
    max_long_side: Optional[Length] = None

    def describe(self) -> str:
        cap = f" (long side up to {self.max_long_side})" if self.max_long_side else ""
        return f"short side at least {self.min_short_side}{cap}"

    def natural_size(self) -> Tuple[int, int]:
        return self.min_short_side, self.min_short_side


_PlainRule = Union[
    Exact,
    ShortSide,
    DetrShortSide,
    Detectron2ShortSide,
    MmsegShortSide,
    Fit,
    Cover,
    FixedHeight,
    LeastChange,
    LimitSides,
]


class Snap(_Rule):
    """The size that the rule `first` gives, or else the source's, with each side rounded to a multiple."""

    rule: Literal["snap"] = "snap"
    first: Optional[Annotated[_PlainRule, Field(discriminator="rule")]] = None
    multiple: Length
    rounding: Rounding = "round_half_even"
    min_side: Optional[Length] = None

    def describe(self) -> str:
        first = self.first.describe() if self.first else "the same size"
        least = f" from {self.min_side}" if self.min_side else ""
        return f"{first}, in multiples of {self.multiple}{least}"

    def natural_size(self) -> Tuple[int, int]:
        return self.first.natural_size() if self.first else self._rounded_up((96, 96))

    def least_size(self) -> Tuple[int, int]:
        return self.min_side or self.multiple, self.min_side or self.multiple

    def most_size(self) -> Optional[Tuple[int, int]]:
        most = self.first.most_size() if self.first else None
        return self._rounded_up(most) if most else None

    def _rounded_up(self, size: Tuple[int, int]) -> Tuple[int, int]:
        height, width = (max(side + -side % self.multiple, self.min_side or 1) for side in size)
        return height, width


SizeRule = Annotated[Union[_PlainRule, Snap], Field(discriminator="rule")]
RULES = get_args(get_args(SizeRule)[0])
if unfinished := [rule.__name__ for rule in RULES if inspect.isabstract(rule)]:
    raise NotImplementedError(f"{', '.join(unfinished)} must have describe() and natural_size()")
