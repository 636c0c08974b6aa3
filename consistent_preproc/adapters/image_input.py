"""The form in which a file takes the image: its layout, its type, and whether it normalises by itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import InputError
from ..plan.extent import fixed_size
from ..plan.ops.normalize import as_output, lookup_table
from ..results.distance import as_levels
from ..runtimes import Port
from ..spec import Normalize, Output, Spec
from ..spec.sections import Quantization
from ..spec.wording import by
from .reading import Reading

_BYTES, _FLOATS = ("uint8", "int8"), ("float32", "float16")
_UNLIKE = 8  # times wider or narrower than the spec's values, for a quantised input's range to be one of other values
_SAY_WHICH = (
    "add --model-input pixels (model_input=) if its normalisation is compiled in, so that it takes the image's bytes, "
    "or --model-input tensor if it takes the spec's values"
)


class ImageInput:
    """`taken` is the spec whose tensors the port takes as they are. Raises InputError where two readings fit."""

    def __init__(self, port: Port, spec: Spec, reading: Reading, source: str) -> None:
        self.port, self.spec, self._source = port, spec, source
        output = spec.output.replace(layout=reading.layout or self._layout())
        has_bare_bytes = port.dtype == "uint8" and not port.quantization and output.dtype != "uint8"
        self.takes_pixels = reading.values == "pixels" or (reading.values is None and has_bare_bytes)
        if self.takes_pixels:
            self.taken = self._for_pixels(output.replace(channels=reading.channels or output.channels))
        elif reading.channels not in (None, output.channels):
            advice = f"if it takes the image's bytes, give --model-input pixels,{reading.channels}"
            raise InputError(f"the spec's tensor is {output.channels}, and only pixels are reordered", advice, source)
        else:
            self.taken = spec.replace(output=self._for_tensor(output, is_said=reading.values == "tensor"))
        self.is_adapted = self.taken.fingerprint != spec.fingerprint

    @property
    def only_rounds(self) -> bool:
        """To float16, as the caller of such a model may do as well as its preprocessing."""
        return self.spec.output.dtype == "float32" and self.taken == self.spec.replace(
            output=self.spec.output.replace(dtype="float16")
        )

    def exact_spec(self) -> Spec:
        """`taken`, for a program that hands its tensors to the file with nothing between."""
        size = fixed_size(self.taken)
        if self.port.dtype != self.taken.output.dtype or not self._fits(self.taken.output):
            gives = by(self.taken.output.shape(size)) if size else "of the image's own size"
            problem = f"takes {self.port}, and the spec gives {self.taken.output.dtype} {gives}"
            raise InputError(problem, "check both paths", self._source)
        return self.taken

    def converted(self, tensor: Any) -> Any:
        """From the spec's tensor to `taken`'s."""
        if not self.is_adapted:
            return tensor
        given, taken = self.spec.output, self.taken.output
        if tensor.ndim != 3 or tensor.shape[given.channel_axis] != given.channel_count:
            raise InputError(f"a tensor of shape {by(tensor.shape)} is not in the spec's layout, {given.layout}")
        values = given.as_hwc(tensor)
        if self.takes_pixels:
            values = np.clip(np.rint(np.nan_to_num(as_levels(tensor, self.spec))), 0, 255)
            values = values if taken.channels == given.channels else values[..., ::-1]
        if self.takes_pixels or taken.dtype != given.dtype:
            values = as_output(values, taken)
        if taken.layout == "chw":
            return np.ascontiguousarray(values.transpose(2, 0, 1))
        return np.ascontiguousarray(values).reshape(taken.shape(values.shape[:2]))

    def __str__(self) -> str:
        output = self.taken.output
        values = "the spec's values"
        if self.takes_pixels:
            values = "pixels from -128 to 127" if output.dtype == "int8" else "pixels from 0 to 255"
        elif output.quantization:
            values += f" at scale {output.quantization.scale:.6g} and zero point {output.quantization.zero_point}"
        return f"{self.port} ({output.layout.upper()}, {output.channels.upper()}, {values})"

    def _fits(self, output: Output) -> bool:
        if self.port.shape is None:
            return True
        height, width = fixed_size(self.spec) or (0, 0)
        sides = zip(self.port.shape[-3:], output.shape((height, width)))
        return len(self.port.shape) in (3, 4) and all(own in (None, given) or not given for own, given in sides)

    def _layout(self) -> str:
        """The spec's own wherever that fits, so that a sound file is never adapted by chance."""
        own = self.spec.output
        other = own.replace(layout="chw" if own.layout == "hwc" else "hwc")
        return other.layout if own.layout != "hwc_as_chw" and self._fits(other) and not self._fits(own) else own.layout

    def _for_pixels(self, output: Output) -> Spec:
        spec, table = self.spec, lookup_table(self.spec.normalize, self.spec.output)
        ramp = table.T[:, None] if spec.output.layout == "hwc" else table[..., None]
        is_reversible = (np.rint(as_levels(ramp, spec)) == np.arange(256)[:, None, None]).all()
        if spec.floats or spec.tensor_fill is not None or not is_reversible:
            problem = f"takes {self.port}, but not every value of this spec's tensor stands for one pixel's byte"
            raise InputError(problem, "convert it with an input of floats, or with a scale", self._source)
        if (output.channels == "gray") != (spec.output.channels == "gray"):
            raise InputError("the spec's tensor is gray, so it has no order of channels", source=self._source)
        dtype = self.port.dtype if self.port.dtype in (*_BYTES, *_FLOATS) else "float32"
        shift = Quantization(scale=1, zero_point=-128) if dtype == "int8" else None
        return spec.replace(normalize=Normalize(formula="none"), output=output.replace(dtype=dtype, quantization=shift))

    def _for_tensor(self, output: Output, is_said: bool) -> Output:
        """A port that the spec can't serve is left to the session, which says what it takes."""
        port, own = self.port, output.quantization
        if port.dtype in _FLOATS:
            return output if own or output.dtype == "float16" else output.replace(dtype=port.dtype)
        if port.dtype not in _BYTES or (port.quantization is None and output.dtype == port.dtype):
            return output
        if port.quantization is None:
            advice = "give the spec that quantization, or add --model-input pixels (model_input=) if it takes bytes"
            raise InputError(f"takes {port}, and does not say by which scale", advice, self._source)
        scale, zero_point = port.quantization
        if output.dtype == port.dtype and own is None:  # the spec gives the image's bytes
            return output
        if own and (str(output.dtype), float(np.float32(own.scale)), own.zero_point) == (port.dtype, scale, zero_point):
            return output
        if own or output.dtype == "float16":
            problem = (
                f"takes {port} at scale {scale:.6g} and zero point {zero_point}, and the spec has rounded otherwise"
            )
            raise InputError(problem, "record the bundle with a spec that gives float32", self._source)
        span = float(np.ptp(lookup_table(self.spec.normalize, output).astype(np.float64)))
        if not is_said and not span / _UNLIKE < 255 * scale < span * _UNLIKE:
            problem = f"takes {port} for values that span {255 * scale:.3g}, and the spec's span {span:.3g}"
            raise InputError(problem, _SAY_WHICH, self._source)
        return output.replace(dtype=port.dtype, quantization=Quantization(scale=scale, zero_point=zero_point))
