"""The rules by which a resize finds its output size. `plan/sizes.py` holds their arithmetic."""

from typing import Literal, Optional, Union

from pydantic import Field
from typing_extensions import Annotated

from .base import Length, Model, Rounding, Size


class Exact(Model):
    """This size, whatever the aspect ratio."""

    rule: Literal["exact"] = "exact"
    size: Size


class _ByShortSide(Model):
    rule: str
    length: Length
    max_long_side: Optional[Length] = None


class ShortSide(_ByShortSide):
    """The short side becomes `length`; the long side follows in exact integer arithmetic."""

    rule: Literal["short_side"] = "short_side"
    rounding: Rounding = "floor"


class DetrShortSide(_ByShortSide):
    """As DETR does it: under the cap the short side is rounded, and the long side can fall one short."""

    rule: Literal["detr_short_side"] = "detr_short_side"


class Detectron2ShortSide(_ByShortSide):
    """As detectron2 does it: both sides are scaled and capped as reals, then rounded half up."""

    rule: Literal["detectron2_short_side"] = "detectron2_short_side"


class _ByRatio(Model):
    rule: str
    size: Size
    rounding: Rounding = "round_half_even"
    ratio: Literal["target_over_source", "source_over_target"] = "target_over_source"
    enlarge: bool = True
    either_orientation: bool = False


class Fit(_ByRatio):
    """The largest size with the source's aspect ratio inside `size`."""

    rule: Literal["fit"] = "fit"
    clamp: bool = False


class Cover(_ByRatio):
    """The smallest size with the source's aspect ratio that covers `size`."""

    rule: Literal["cover"] = "cover"


SizeRule = Annotated[
    Union[Exact, ShortSide, DetrShortSide, Detectron2ShortSide, Fit, Cover], Field(discriminator="rule")
]
