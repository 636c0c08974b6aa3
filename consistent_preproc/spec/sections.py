"""The sections around the steps: how a file becomes pixels, and how pixels become a tensor."""

from typing import Literal, Tuple

import numpy as np
from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import Annotated, assert_never

from ..errors import SpecError
from .base import Color, Noted, Real, one_or_many

Exif = Literal["ignore", "apply", "apply_with_xmp"]
Formula = Literal[
    "none",
    "divide_then_standardize",
    "multiply_then_standardize",
    "scale_statistics_then_standardize",
    "divide_then_standardize_in_float64",
    "divide_and_standardize_in_float64",
    "standardize_bytes",
    "standardize_bytes_by_reciprocal",
    "standardize_bytes_by_float64_reciprocal",
]
Order = Literal["chw", "hwc", "hwc_as_chw"]
PerChannel = Annotated[Tuple[Real, ...], Field(min_length=1, max_length=3), BeforeValidator(one_or_many)]

# Keeps every entry of every formula's table a finite float32.
_SMALLEST_STD, _LARGEST_STATISTIC = 1e-12, 1e12


class Decode(Noted):
    """`background` shows through when `alpha` is "composite"."""

    exif: Exif = "ignore"
    alpha: Literal["drop", "composite"] = "drop"
    background: Color = (255, 255, 255)
    sixteen_bit: Literal["high_byte", "clip_gray"] = "high_byte"


class Normalize(Noted):
    """Mean and std are in output channel order: 0 to 255 for the *_bytes formulas, else 0 to 1."""

    formula: Formula
    mean: PerChannel = (0.0,)
    std: PerChannel = (1.0,)
    allow_unusual_scale: bool = False

    @property
    def on_byte_scale(self) -> bool:
        return self.formula.startswith("standardize_bytes")

    @model_validator(mode="after")
    def _usable(self) -> "Normalize":
        if min(map(abs, self.std)) < _SMALLEST_STD:
            raise SpecError(f"can't divide by zero, as {list(self.std)} would; use 1 for no scaling", ["std"])
        for name, values, neutral in (("mean", self.mean, 0), ("std", self.std, 1)):
            if max(map(abs, values)) > _LARGEST_STATISTIC:
                raise SpecError(f"{list(values)} is too large for float32 arithmetic; check the values", [name])
            if self.formula == "none" and set(values) != {neutral}:
                raise SpecError('formula "none" would ignore it; choose a formula or remove it', [name])
        if not self.allow_unusual_scale:
            self._check_scale()
        return self

    def _check_scale(self) -> None:
        escape = "or set allow_unusual_scale if the model was really trained so"
        if self.on_byte_scale:
            for name, values in (("mean", self.mean), ("std", self.std)):
                if all(0 < value < 1 for value in values):
                    problem = f"{list(values)} looks like the 0-1 scale, but {self.formula} takes 0-255"
                    raise SpecError(f"{problem}; multiply by 255, {escape}", [name])
            return
        for name, values, largest in (("mean", self.mean, 1.5), ("std", self.std, 5)):
            if max(map(abs, values)) > largest:
                problem = f"{list(values)} looks like the 0-255 scale, but {self.formula} takes 0-1"
                raise SpecError(f"{problem}; divide by 255, use standardize_bytes, {escape}", [name])


class Output(Noted):
    """The layout "hwc_as_chw" is HWC memory under a CHW shape: a reshape where a transpose was meant."""

    channels: Literal["rgb", "bgr", "gray"] = "rgb"
    layout: Order = "chw"
    dtype: Literal["float32", "float16", "uint8"] = "float32"

    @property
    def channel_count(self) -> int:
        return len(self.source_channels)

    @property
    def source_channels(self) -> Tuple[int, ...]:
        """For each output channel, its place in RGB."""
        return {"rgb": (0, 1, 2), "bgr": (2, 1, 0), "gray": (0,)}[self.channels]

    @property
    def channel_axis(self) -> int:
        if self.layout == "chw" or self.layout == "hwc_as_chw":
            return 0
        if self.layout == "hwc":
            return 2
        assert_never(self.layout)

    def shape(self, size: Tuple[int, int]) -> Tuple[int, int, int]:
        """The tensor's shape for an image of this size."""
        return (*size, self.channel_count) if self.channel_axis else (self.channel_count, *size)

    def as_hwc(self, tensor: np.ndarray) -> np.ndarray:
        """A tensor in this layout, seen as H x W x C."""
        if self.layout == "hwc":
            return tensor
        channels, height, width = tensor.shape
        if self.layout == "chw":
            return tensor.transpose(1, 2, 0)
        if self.layout == "hwc_as_chw":
            return tensor.reshape(height, width, channels)
        assert_never(self.layout)
