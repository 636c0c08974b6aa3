"""The sections around the steps: how a file becomes pixels, and how pixels become a tensor."""

from typing import Optional, Tuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from typing_extensions import Annotated, Literal, assert_never, get_args  # Python 3.8's own Literal does not nest

from ..errors import SpecError
from .base import Color, Model, Noted, Offset, Positive, Real, one_or_many

Exif = Literal["ignore", "apply", "apply_with_xmp"]
FileKind = Literal["exif", "gray", "palette", "alpha", "16-bit", "cmyk", "icc", "xmp"]
StatisticsFormula = Literal[
    "divide_then_standardize",
    "multiply_then_standardize",
    "scale_statistics_then_standardize",
    "divide_then_standardize_in_float64",
    "divide_and_standardize_in_float64",
    "standardize_bytes",
    "standardize_bytes_by_reciprocal",
    "standardize_bytes_by_float64_reciprocal",
    "scale_statistics_then_multiply",
]
Formula = Literal["none", StatisticsFormula, "scale_and_offset", "table"]
Order = Literal["chw", "hwc", "hwc_as_chw"]
PerChannel = Annotated[Tuple[Real, ...], Field(min_length=1, max_length=3), BeforeValidator(one_or_many)]
_TableRow = Annotated[Tuple[Real, ...], Field(min_length=256, max_length=256)]
_Sample = Annotated[Offset, Field(ge=0, le=65535)]
_FileKinds = Annotated[Optional[Tuple[FileKind, ...]], AfterValidator(lambda kinds: kinds or None)]

# Keeps every entry of every formula's table a finite float32.
_SMALLEST_STD, _LARGEST_STATISTIC = 1e-12, 1e12


class Decode(Noted):
    """`background` shows through when `alpha` is "composite". `window` has the 16-bit samples for 0 and 255.

    An importer lists the kinds of file for which it `guessed` the loader, and those on which the loader is
    `unmatched` by this spec. Neither list changes a byte. A bundle takes none of the user's images of those kinds, and
    a pipeline refuses an unmatched file.
    """

    exif: Exif = "ignore"
    alpha: Literal["drop", "composite"] = "drop"
    background: Color = (255, 255, 255)
    sixteen_bit: Literal["high_byte", "clip_gray"] = "high_byte"
    window: Optional[Tuple[_Sample, _Sample]] = None
    guessed: _FileKinds = None
    unmatched: _FileKinds = None

    @model_validator(mode="after")
    def _window_is_open(self) -> "Decode":
        if self.window and self.window[0] >= self.window[1]:
            raise SpecError(f"expected [low, high] with low below high, not {list(self.window)}", ["window"])
        if self.window and self.sixteen_bit == "clip_gray":
            raise SpecError('give either a window or sixteen_bit "clip_gray", not both', ["window"])
        return self


_BY_FLOAT64_RECIPROCAL = "standardize_bytes_by_float64_reciprocal"
ON_BYTE_SCALE = "standardize_bytes", "standardize_bytes_by_reciprocal", _BY_FLOAT64_RECIPROCAL
IN_FLOAT64 = "divide_then_standardize_in_float64", "divide_and_standardize_in_float64", _BY_FLOAT64_RECIPROCAL


class Normalize(Noted):
    """Values for each channel are in output order. Mean and std are 0 to 255 for the *_bytes formulas, else 0 to 1."""

    formula: Formula
    mean: PerChannel = (0.0,)
    std: PerChannel = (1.0,)
    allow_unusual_scale: bool = False
    scale: Optional[PerChannel] = None
    offset: Optional[PerChannel] = None
    table: Optional[Annotated[Tuple[_TableRow, ...], Field(min_length=1, max_length=3)]] = None

    @property
    def on_byte_scale(self) -> bool:
        return self.formula in ON_BYTE_SCALE

    @property
    def reach(self) -> float:
        """A bound on the magnitude of the values."""
        if self.table:
            return float(np.abs(self.table).max())
        if self.scale and self.offset:
            return 255 * max(map(abs, self.scale)) + max(map(abs, self.offset))
        top = 255 if self.on_byte_scale else 1
        return max(max(abs(mean), abs(top - mean)) for mean in self.mean) / min(map(abs, self.std))

    @model_validator(mode="after")
    def _usable(self) -> "Normalize":
        if min(map(abs, self.std)) < _SMALLEST_STD:
            raise SpecError(f"can't divide by zero, as {list(self.std)} would", ["std"], advice="use 1 for no scaling")
        for name, values, neutral in (("mean", self.mean, 0), ("std", self.std, 1)):
            if max(map(abs, values)) > _LARGEST_STATISTIC:
                raise SpecError(
                    f"{list(values)} is too large for float32 arithmetic", [name], advice="check the values"
                )
            if self.formula not in get_args(StatisticsFormula) and set(values) != {neutral}:
                raise SpecError(
                    f'formula "{self.formula}" would ignore it', [name], advice="choose a formula or remove it"
                )
        for name, formula in (("scale", "scale_and_offset"), ("offset", "scale_and_offset"), ("table", "table")):
            given = getattr(self, name)
            if given is None and self.formula == formula:
                raise SpecError(f'formula "{formula}" needs this key', [name], advice="add it")
            if given is not None and self.formula != formula:
                raise SpecError(f'only the formula "{formula}" uses it', [name], advice="choose that or remove it")
            if given is not None and np.abs(given).max() > _LARGEST_STATISTIC:
                raise SpecError("is too large for float32 arithmetic", [name], advice="check the values")
        if not self.allow_unusual_scale:
            self._check_scale()
        return self

    def _check_scale(self) -> None:
        escape = "or set allow_unusual_scale if the model was really trained so"
        if self.on_byte_scale:
            for name, values in (("mean", self.mean), ("std", self.std)):
                if all(0 < value < 1 for value in values):
                    problem = f"{list(values)} looks like the 0-1 scale, but {self.formula} takes 0-255"
                    raise SpecError(problem, [name], advice=f"multiply by 255, {escape}")
            return
        for name, values, largest in (("mean", self.mean, 1.5), ("std", self.std, 5)):
            if max(map(abs, values)) > largest:
                problem = f"{list(values)} looks like the 0-255 scale, but {self.formula} takes 0-1"
                raise SpecError(problem, [name], advice=f"divide by 255, use standardize_bytes, {escape}")


class Quantization(Model):
    """As ONNX's QuantizeLinear: value / scale in float32, rounded half to even, plus zero_point, saturated."""

    scale: Annotated[Positive, Field(ge=_SMALLEST_STD, le=_LARGEST_STATISTIC)]
    zero_point: Offset = 0


class Output(Noted):
    """The layout "hwc_as_chw" is HWC memory under a CHW shape: a reshape where a transpose was meant.

    `mask_input` names the input by which the model gets a mask of the padding. It changes no byte of the tensor.
    """

    channels: Literal["rgb", "bgr", "gray"] = "rgb"
    layout: Order = "chw"
    dtype: Literal["float32", "float16", "uint8", "int8"] = "float32"
    quantization: Optional[Quantization] = None
    mask_input: Optional[str] = None

    @model_validator(mode="after")
    def _quantization_fits(self) -> "Output":
        if self.quantization is None:
            if self.dtype == "int8":
                raise SpecError(
                    "int8 needs the model's input scale and zero_point", ["quantization"], advice="add them"
                )
        elif self.dtype not in ("uint8", "int8"):
            raise SpecError(f"goes with the dtype int8 or uint8, not {self.dtype}", ["quantization"])
        elif not np.iinfo(self.dtype).min <= self.quantization.zero_point <= np.iinfo(self.dtype).max:
            raise SpecError(
                f"{self.quantization.zero_point} is not a value of {self.dtype}", ["quantization", "zero_point"]
            )
        return self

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
