"""What a model takes beside the image: a mask of the padding, a size, or a constant."""

import math
from typing import Any, Dict, Literal, Mapping, Optional, Sequence, Tuple, get_args

import numpy as np
from pydantic import model_validator

from .._support.host import as_host_array
from ..errors import InputError, SpecError, choice
from ..plan import Size, make_plan
from ..plan.geometry import Geometry
from ..spec import Spec
from ..spec.base import Length, Model

# Sizes are (height, width), and with _wh (width, height).
Derived = Literal["mask", "source_size", "input_size", "source_size_wh", "input_size_wh"]
InputType = Literal["float32", "int64", "int32", "uint8", "bool"]
_MOST_VALUES = 100_000


class OtherInput(Model):
    """Without a `kind` it is a constant, whose `values` have this `shape` for a batch of one."""

    name: str
    kind: Optional[Derived] = None
    dtype: InputType = "int64"
    shape: Optional[Tuple[Length, ...]] = None
    values: Optional[Tuple[float, ...]] = None

    @model_validator(mode="after")
    def _has_kind_or_values(self) -> "OtherInput":
        if not self.kind and (self.shape is None or len(self.values or ()) != math.prod(self.shape)):
            raise SpecError("a constant has a shape, and that many values")
        return self

    @property
    def has_batch_axis(self) -> bool:
        return self.kind is not None or (self.shape or ())[:1] == (1,)

    def of_batch(self, spec: Spec, source_sizes: Sequence[Size]) -> np.ndarray:
        rows = [self._of_one(spec, size).astype(self.dtype) for size in source_sizes]
        return np.concatenate(rows) if self.has_batch_axis else rows[0]

    def _of_one(self, spec: Spec, source_size: Size) -> np.ndarray:
        if self.kind is None:
            return np.reshape(self.values or (), self.shape or ())
        geometry = Geometry(make_plan(spec, source_size))
        if self.kind == "mask":
            return geometry.image_mask()[None]
        size = source_size if self.kind in ("source_size", "source_size_wh") else geometry.model_size
        return np.array([size[::-1] if self.kind in ("source_size_wh", "input_size_wh") else size])

    def __str__(self) -> str:
        return f"{self.name} ({self.kind or 'a constant'})"


def other_inputs_from(inputs: Optional[Mapping[str, Any]], spec: Spec) -> Tuple[OtherInput, ...]:
    """From a caller's option. Without one, the mask that the spec names."""
    if inputs is None:
        inputs = {spec.output.mask_input: "mask"} if spec.output.mask_input else {}
    if not isinstance(inputs, Mapping):
        raise InputError(f"inputs must be a dict by the inputs' names, not {type(inputs).__name__}")
    return tuple(OtherInput(name=str(name), **_fields_of(name, given)) for name, given in inputs.items())


def _fields_of(name: str, given: Any) -> Dict[str, Any]:
    if isinstance(given, str):
        return {"kind": choice("kind of input", given, get_args(Derived))}
    values = as_host_array(given)
    if values.dtype.kind not in "biuf" or not values.size or not np.isfinite(values).all():
        raise InputError(f"the input {name} must be one of {', '.join(get_args(Derived))}, or an array of numbers")
    if values.size > _MOST_VALUES:
        raise InputError(f"the constant {name} has over {_MOST_VALUES:,} values", "make it a buffer of the model")
    usual = "float32" if values.dtype.kind == "f" else "int64"
    dtype = values.dtype.name if values.dtype.name in get_args(InputType) else usual
    return {"dtype": dtype, "shape": values.shape, "values": values.astype(dtype).astype(float).ravel().tolist()}
