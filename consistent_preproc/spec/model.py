"""The spec as a whole: the rules between its parts, and its fingerprint."""

import hashlib
import json
from typing import Any, Literal, Optional, Sequence, Tuple

from pydantic import model_validator

from .._support.bounds import limits
from .._support.plurals import counted
from ..errors import SpecError
from .base import TAG_KEYS, Model
from .formats import oldest_format
from .kernels import FLOAT_KERNELS, for_pillow_version
from .sections import IN_FLOAT64, Decode, Normalize, Output
from .steps import Floats, Grayscale, Padding, Resize, Step, Warp

_CHANGE_NO_BYTE = ("format", "note", "allow_unusual_scale", "guessed", "unmatched", "mask_input")
_PER_CHANNEL = ("mean", "std", "scale", "offset", "table")
_FLOAT_MAX = {"float16": 65504.0, "float32": 3.4e38}
_SCALING_FORMULAS = ("divide_then_standardize", "multiply_then_standardize", "scale_and_offset")


class Spec(Model):
    """Every choice and rounding rule of one model's preprocessing."""

    format: Literal[1, 2, 3] = 1
    decode: Decode = Decode()
    steps: Tuple[Step, ...] = ()
    normalize: Normalize = Normalize(formula="none")
    output: Output = Output()

    @property
    def fingerprint(self) -> str:
        """SHA-256 of the canonical form, which leaves out notes, the format number and defaults."""
        text = json.dumps(canonical(self), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def tensor_fill(self) -> Optional[float]:
        """The value of the padding that comes after normalising, if there is any."""
        last = self.steps[-1] if self.steps else None
        return last.tensor_fill if isinstance(last, Padding) else None

    @property
    def floats(self) -> Optional[Floats]:
        """What a resize whose result is not rounded to bytes works on, if there is one."""
        return next((step.floats for step in self.steps if isinstance(step, Resize) and step.floats), None)

    @property
    def warp(self) -> Optional[Warp]:
        return self.steps[0] if self.steps and isinstance(self.steps[0], Warp) else None

    def for_pillow(self, version: Optional[str]) -> "Spec":
        """The same spec with the Pillow kernels of that Pillow version."""
        steps = [
            step.replace(
                kernel=for_pillow_version(step.kernel, version),
                enlarge_kernel=step.enlarge_kernel and for_pillow_version(step.enlarge_kernel, version),
            )
            if isinstance(step, Resize)
            else step
            for step in self.steps
        ]
        return self.replace(steps=steps)

    def geometry_only(self) -> "Spec":
        """The spec that stops before normalising, and gives uint8 H x W x 3 RGB. It rounds a float resize's result."""
        steps = self.steps if self.tensor_fill is None else self.steps[:-1]
        return Spec(decode=self.decode, steps=on_floats(steps, None), output=Output(layout="hwc", dtype="uint8"))

    def with_geometry(self, steps: Sequence[Step]) -> "Spec":
        """The way back from `geometry_only`: this spec, with other steps in the place of that one's."""
        padding = self.steps[-1:] if self.tensor_fill is not None else ()
        return self.replace(steps=[*on_floats(steps, self.floats), *padding])

    @model_validator(mode="before")
    @classmethod
    def _few_enough_steps(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("steps"), (list, tuple)):
            limits.check("steps", len(fields["steps"]), "the number of steps")
        return fields

    @model_validator(mode="after")
    def _oldest_format_that_holds_it(self) -> "Spec":
        """So that devices with an older release go on reading every spec that uses nothing new."""
        self.__dict__["format"] = oldest_format(self.decode, self.steps, self.normalize, self.output)
        return self

    @model_validator(mode="after")
    def _parts_agree(self) -> "Spec":
        self._check_channels()
        self._check_dtype()
        for index, step in enumerate(self.steps[:-1]):
            if isinstance(step, Padding) and step.tensor_fill is not None:
                problem = "padding after normalising must be the last step; move it, or use fill"
                raise SpecError(problem, ["steps", index, "tensor_fill"])
        for index, step in enumerate(self.steps):
            if isinstance(step, Warp) and index:
                raise SpecError(
                    "a warp reads the source, so it must be the first step", ["steps", index], advice="move it"
                )
            if isinstance(step, Resize) and step.floats:
                self._check_floats(index, step.floats)
        return self

    def _check_floats(self, index: int, floats: Floats) -> None:
        field, formula, later = ("steps", index, "floats"), self.normalize.formula, self.steps[index + 1 :]
        if len(later) > 1 or any(isinstance(step, (Resize, Grayscale)) for step in later):
            raise SpecError(
                "at most one crop or padding may follow a resize of floats", field, advice="move the other steps"
            )
        if self.output.dtype == "uint8" and not self.output.quantization:
            raise SpecError("uint8 can't hold the result", field, advice="remove this key to have it rounded")
        if floats != "normalized" and formula in ("table", *IN_FLOAT64):
            raise SpecError(f'the formula "{formula}" works on bytes alone, so only "normalized" goes with it', field)
        if floats == "scaled" and formula not in _SCALING_FORMULAS:
            raise SpecError(f'"scaled" goes with a formula that scales first: {", ".join(_SCALING_FORMULAS)}', field)

    def _check_channels(self) -> None:
        count = self.output.channel_count
        for name in _PER_CHANNEL:
            values = getattr(self.normalize, name)
            if values and len(values) not in (1, count):
                problem = (
                    f"has {counted(len(values), 'values')} for {self.output.channels} output; give one per channel"
                )
                raise SpecError(problem, ["normalize", name])
        gray = False
        for step in self.steps:
            if isinstance(step, Grayscale):
                gray = True
            elif not isinstance(step, Resize) and len(set(step.fill)) > 1:
                gray = False
        if count == 1 and not gray:
            problem = 'gray output needs a {"op": "grayscale"} step with no coloured fill after it; add one'
            raise SpecError(problem, ["output", "channels"])

    def _check_dtype(self) -> None:
        dtype, normalize = self.output.dtype, self.normalize
        if self.output.quantization:
            return
        if dtype == "uint8":
            if normalize.formula != "none" or self.tensor_fill is not None:
                problem = 'uint8 can\'t hold normalised values; add a quantization, use float32, or use formula "none"'
                raise SpecError(problem, ["output", "dtype"])
            return
        if max(normalize.reach, abs(self.tensor_fill or 0)) > _FLOAT_MAX[dtype]:
            raise SpecError(f"the values overflow {dtype}", ["output", "dtype"], advice="check std and tensor_fill")


def on_floats(steps: Sequence[Step], floats: Optional[Floats]) -> Tuple[Step, ...]:
    """With the last resize working on these, if its kernels can."""
    for index, step in reversed(list(enumerate(steps))):
        if isinstance(step, Resize):
            if step.floats != floats and {step.kernel, step.enlarge_kernel or step.kernel} <= set(FLOAT_KERNELS):
                return (*steps[:index], step.replace(floats=floats), *steps[index + 1 :])
            break
    return tuple(steps)


def canonical(value: Any) -> Any:
    """Plain data that leaves out defaults, and whatever changes no byte."""
    if isinstance(value, Model):
        fields = {}
        for name, field in type(value).model_fields.items():
            item = canonical(getattr(value, name))
            if isinstance(value, Normalize) and name in _PER_CHANNEL and item and item.count(item[0]) == len(item):
                item = item[:1]  # one number for all channels is the same as three equal ones
            is_default = not field.is_required() and item == canonical(field.default)
            if name in TAG_KEYS or not (is_default or name in _CHANGE_NO_BYTE):
                fields[name] = item
        return fields
    if isinstance(value, tuple):
        return [canonical(item) for item in value]
    return value
