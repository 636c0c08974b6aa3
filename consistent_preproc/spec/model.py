"""The spec as a whole: the rules between its parts, and its fingerprint."""

import hashlib
import json
from typing import Any, Literal, Optional, Tuple

from pydantic import model_validator

from .._support.bounds import limits
from ..errors import SpecError
from .base import TAG_KEYS, Model
from .kernels import for_pillow_version
from .sections import Decode, Normalize, Output
from .steps import Grayscale, Padding, Resize, Step

NEWEST_FORMAT = 2
_CHANGE_NO_BYTE = ("format", "note", "allow_unusual_scale")
_FLOAT_MAX = {"float16": 65504.0, "float32": 3.4e38}


class Spec(Model):
    """Every choice and rounding rule of one model's preprocessing."""

    format: Literal[1, 2] = 1
    decode: Decode = Decode()
    steps: Tuple[Step, ...] = ()
    normalize: Normalize = Normalize(formula="none")
    output: Output = Output()

    @property
    def fingerprint(self) -> str:
        """SHA-256 of the canonical form, which leaves out notes, the format number and defaults."""
        text = json.dumps(_canonical(self), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def tensor_fill(self) -> Optional[float]:
        """The value of the padding that comes after normalising, if there is any."""
        last = self.steps[-1] if self.steps else None
        return last.tensor_fill if isinstance(last, Padding) else None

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
        """The spec that stops before normalising, and gives uint8 H x W x 3 RGB."""
        steps = self.steps if self.tensor_fill is None else self.steps[:-1]
        return Spec(decode=self.decode, steps=steps, output=Output(layout="hwc", dtype="uint8"))

    @model_validator(mode="before")
    @classmethod
    def _few_enough_steps(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("steps"), (list, tuple)):
            limits.check("steps", len(fields["steps"]), "the number of steps")
        return fields

    @model_validator(mode="after")
    def _oldest_format_that_holds_it(self) -> "Spec":
        """So that devices with an older release go on reading every spec that uses nothing new."""
        self.__dict__["format"] = 2 if self.decode.exif == "apply_with_xmp" else 1
        return self

    @model_validator(mode="after")
    def _parts_agree(self) -> "Spec":
        self._check_channels()
        self._check_dtype()
        for index, step in enumerate(self.steps[:-1]):
            if isinstance(step, Padding) and step.tensor_fill is not None:
                problem = "padding after normalising must be the last step; move it, or use fill"
                raise SpecError(problem, ["steps", index, "tensor_fill"])
        return self

    def _check_channels(self) -> None:
        count = self.output.channel_count
        for name, values in (("mean", self.normalize.mean), ("std", self.normalize.std)):
            if len(values) not in (1, count):
                problem = f"has {len(values)} values for {self.output.channels} output; give one per channel"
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
        if dtype == "uint8":
            if normalize.formula != "none" or self.tensor_fill is not None:
                problem = 'uint8 can\'t hold normalised values; use float32, or formula "none" and no tensor_fill'
                raise SpecError(problem, ["output", "dtype"])
            return
        top = 255 if normalize.on_byte_scale else 1
        reach = max(max(abs(mean), abs(top - mean)) for mean in normalize.mean) / min(map(abs, normalize.std))
        if max(reach, abs(self.tensor_fill or 0)) > _FLOAT_MAX[dtype]:
            raise SpecError(f"the values overflow {dtype}; check std and tensor_fill", ["output", "dtype"])


def _canonical(value: Any) -> Any:
    if isinstance(value, Model):
        fields = {}
        for name, field in type(value).model_fields.items():
            item = _canonical(getattr(value, name))
            if isinstance(value, Normalize) and name in ("mean", "std") and len(set(item)) == 1:
                item = item[:1]  # one number for all channels is the same as three equal ones
            is_default = not field.is_required() and item == _canonical(field.default)
            if name in TAG_KEYS or not (is_default or name in _CHANGE_NO_BYTE):
                fields[name] = item
        return fields
    if isinstance(value, tuple):
        return [_canonical(item) for item in value]
    return value
