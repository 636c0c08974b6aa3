"""The steps between decoding and normalising. They see RGB pixels, so fills are RGB too."""

from typing import Literal, Optional, Tuple, Union

from pydantic import Field, model_validator
from typing_extensions import Annotated

from ..errors import SpecError
from .base import Color, Length, Noted, Offset, Positive, Real, Size
from .kernels import FLOAT_KERNELS, Kernel, WarpKernel
from .sizes import SizeRule
from .warps import WarpRule

BLACK = (0, 0, 0)
CropOffset = Literal["round_half_even", "floor", "ceil"]
IfSmaller = Literal["pad_odd_after", "pad_odd_before", "pad_after", "keep"]
Position = Literal["center", "top_left"]
Floats = Literal["unscaled", "scaled", "normalized"]
BorderMode = Literal["replicate", "reflect", "symmetric"]
RoundedFirst = Literal["offset", "side"]
GrayFormula = Literal["pillow", "opencv", "torchvision_tensor", "torchvision_v2_tensor"]


class Resize(Noted):
    """`enlarge_kernel`, if given, takes the place of `kernel` whenever a side grows.

    A float kernel's result is rounded to bytes, unless `floats` says how far the values are normalised before it.
    """

    op: Literal["resize"] = "resize"
    kernel: Kernel
    to: SizeRule
    enlarge_kernel: Optional[Kernel] = None
    floats: Optional[Floats] = None

    @model_validator(mode="after")
    def _floats_have_a_float_kernel(self) -> "Resize":
        if self.floats:
            for kernel in filter(None, (self.kernel, self.enlarge_kernel)):
                if kernel not in FLOAT_KERNELS:
                    raise SpecError(
                        f"{kernel} works on bytes", ["floats"], advice="remove this key, or choose a float kernel"
                    )
        return self


class Warp(Noted):
    """cv2.warpAffine or cv2.warpPerspective. What lies outside the source is `fill`, unless there is a `border`."""

    op: Literal["warp"] = "warp"
    kernel: WarpKernel
    size: Size
    by: WarpRule
    fill: Color = BLACK
    border: Optional[Literal["replicate"]] = None

    @model_validator(mode="after")
    def _one_fill(self) -> "Warp":
        if self.border and self.fill != BLACK:
            raise SpecError("give either fill or border, not both", ["border"])
        return self


class CenterCrop(Noted):
    """`offset` rounds half of the margin. `if_smaller` says what happens on an axis shorter than the crop."""

    op: Literal["center_crop"] = "center_crop"
    size: Size
    offset: CropOffset = "round_half_even"
    if_smaller: IfSmaller = "pad_odd_after"
    fill: Color = BLACK


class Crop(Noted):
    """A fixed window. What lies outside the image is filled."""

    op: Literal["crop"] = "crop"
    size: Size
    top: Offset = 0
    left: Offset = 0
    fill: Color = BLACK


class RelativeCrop(Noted):
    """A centred square whose side is `share` of the short side. `rounded_first` says how it comes to whole pixels."""

    op: Literal["relative_crop"] = "relative_crop"
    share: Annotated[Positive, Field(le=1)]
    rounded_first: RoundedFirst = "side"

    @property
    def fill(self) -> Tuple[int, int, int]:
        return BLACK  # which never shows


class Padding(Noted):
    """Padding with the pixel `fill`, with the tensor value `tensor_fill`, or with the image's own `border`."""

    op: str
    fill: Color = BLACK
    tensor_fill: Optional[Real] = None
    border: Optional[BorderMode] = None

    @model_validator(mode="after")
    def _one_fill(self) -> "Padding":
        if self.tensor_fill is not None and self.fill != BLACK:
            raise SpecError("give either fill or tensor_fill, not both", ["tensor_fill"])
        if self.border and (self.tensor_fill is not None or self.fill != BLACK):
            raise SpecError("give either a fill or a border, not both", ["border"])
        return self


class Pad(Padding):
    """Fixed margins. A negative one cuts pixels off."""

    op: Literal["pad"] = "pad"
    top: Offset = 0
    bottom: Offset = 0
    left: Offset = 0
    right: Offset = 0

    @model_validator(mode="after")
    def _cuts_only_pixels(self) -> "Pad":
        if self.tensor_fill is not None and min(self.top, self.bottom, self.left, self.right) < 0:
            raise SpecError("can't go with a negative margin", ["tensor_fill"], advice="cut in a step of its own")
        return self


class PadToSize(Padding):
    """Pads up to `size` and never cuts. With `stride`, only the padding's remainder by it is added."""

    op: Literal["pad_to_size"] = "pad_to_size"
    size: Size
    position: Position = "center"
    stride: Optional[Length] = None


class PadToMultiple(Padding):
    """Pads each side up to the next multiple that leaves room for `at_least` so many pixels of padding."""

    op: Literal["pad_to_multiple"] = "pad_to_multiple"
    multiple: Length
    position: Position = "top_left"
    at_least: Optional[Length] = None


class PadToSquare(Padding):
    """Pads the short side up to the long one."""

    op: Literal["pad_to_square"] = "pad_to_square"
    position: Position = "center"


class Grayscale(Noted):
    """Makes the three channels equal. `output.channels` decides whether one or three are written."""

    op: Literal["grayscale"] = "grayscale"
    formula: GrayFormula


PaddingStep = Union[Pad, PadToSize, PadToMultiple, PadToSquare]
WindowStep = Union[CenterCrop, Crop, RelativeCrop, PaddingStep]
Step = Annotated[Union[Resize, WindowStep, Grayscale, Warp], Field(discriminator="op")]
