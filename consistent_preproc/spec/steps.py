"""The steps between decoding and normalising. They see RGB pixels, so fills are RGB too."""

from typing import Literal, Optional, Union

from pydantic import Field, model_validator
from typing_extensions import Annotated

from ..errors import SpecError
from .base import Color, Length, Noted, Offset, Real, Size
from .kernels import Kernel
from .sizes import SizeRule

BLACK = (0, 0, 0)
CropOffset = Literal["round_half_even", "floor", "ceil"]
IfSmaller = Literal["pad_odd_after", "pad_odd_before", "pad_after", "keep"]
Position = Literal["center", "top_left"]
GrayFormula = Literal["pillow", "opencv", "torchvision_tensor", "torchvision_v2_tensor"]


class Resize(Noted):
    """`enlarge_kernel`, if given, takes the place of `kernel` whenever a side grows."""

    op: Literal["resize"] = "resize"
    kernel: Kernel
    to: SizeRule
    enlarge_kernel: Optional[Kernel] = None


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


class Padding(Noted):
    """Padding with the pixel `fill`, or after normalising with the tensor value `tensor_fill`."""

    op: str
    fill: Color = BLACK
    tensor_fill: Optional[Real] = None

    @model_validator(mode="after")
    def _one_fill(self) -> "Padding":
        if self.tensor_fill is not None and self.fill != BLACK:
            raise SpecError("give either fill or tensor_fill, not both", ["tensor_fill"])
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
            raise SpecError("can't go with a negative margin; cut in a step of its own", ["tensor_fill"])
        return self


class PadToSize(Padding):
    """Pads up to `size` and never cuts. With `stride`, only the padding's remainder by it is added."""

    op: Literal["pad_to_size"] = "pad_to_size"
    size: Size
    position: Position = "center"
    stride: Optional[Length] = None


class PadToMultiple(Padding):
    """Pads each side up to the next multiple."""

    op: Literal["pad_to_multiple"] = "pad_to_multiple"
    multiple: Length
    position: Position = "top_left"


class Grayscale(Noted):
    """Makes the three channels equal. `output.channels` decides whether one or three are written."""

    op: Literal["grayscale"] = "grayscale"
    formula: GrayFormula


WindowStep = Union[CenterCrop, Crop, Pad, PadToSize, PadToMultiple]
Step = Annotated[Union[Resize, WindowStep, Grayscale], Field(discriminator="op")]
