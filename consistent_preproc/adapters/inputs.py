"""Which of a file's inputs gets the image, and which get the others. Converters rename them all."""

from __future__ import annotations

import copy
from typing import Any, Sequence

import numpy as np

from ..errors import InputError
from ..plan import Size
from ..runtimes import ModelInfo, Port
from ..spec import Spec
from .image_input import ImageInput
from .other_inputs import OtherInput
from .reading import Reading


class ModelInputs:
    """`others` has the port of each other input that the file takes. A converter may have folded a constant in."""

    def __init__(self, info: ModelInfo, spec: Spec, others: Sequence[OtherInput], reading: Reading) -> None:
        self._info = info
        ports = info.inputs or [Port("", spec.output.dtype, (1, None, None, None))]  # a function has none
        image, self.others = _matched(ports, others, info.name)
        if not info.inputs:
            self.others = {other: Port(other.name, other.dtype, None) for other in others}
        if info.pixel_input:  # a joined model takes frames, which are no tensors of the spec
            self.image = ImageInput(Port(image.name, "", None), spec, Reading(), info.name)
        else:
            self.image = ImageInput(image, spec, reading, info.name)
        self._port = image
        self.has_batch_axis = info.has_batch_axis and (bool(info.pixel_input) or len(image.shape or "nchw") != 3)

    @property
    def batch_size(self) -> int | None:
        """None if it takes any."""
        return (self._port.shape or (None,))[0] if self.has_batch_axis else 1

    def taking_its_own_tensors(self) -> ModelInputs:
        """For tensors that have been made for this file already."""
        same = copy.copy(self)
        same.image = copy.copy(self.image)
        same.image.spec, same.image.is_adapted = self.image.taken, False
        return same

    def of_one(self, tensor: Any, source_size: Size) -> dict[str, Any]:
        """A file with a constant batch of over one gets the image that many times."""
        count = self.batch_size or 1
        return self.of([tensor] * count, [source_size] * count)

    def of(self, tensors: Sequence[Any], source_sizes: Sequence[Size]) -> dict[str, Any]:
        """The image comes first."""
        images = [self.image.converted(tensor) for tensor in tensors]
        batch = images[0][None] if len(images) == 1 else np.stack(images)
        if self._info.pixel_input:
            batch = batch.astype(self._port.dtype, copy=False)
        inputs = {self._port.name: batch if self.has_batch_axis else images[0]}
        for other, port in self.others.items():
            values = other.of_batch(self.image.spec, source_sizes)
            inputs[port.name] = _as_taken(
                values if self.has_batch_axis or not other.has_batch_axis else values[0], port
            )
        return inputs

    def __str__(self) -> str:
        if self._info.pixel_input:
            return f"{self._port} ({' '.join(self._info.pixel_input.values())} frames)"
        no_batch = "" if self.has_batch_axis else " with no batch axis"
        return ", ".join([f"{self.image}{no_batch}", *map(str, self.others)])


def _matched(ports: Sequence[Port], others: Sequence[OtherInput], source: str) -> tuple[Port, dict[OtherInput, Port]]:
    """By name, and else in their order. If that order is wrong, the outputs differ."""
    by_name = {port.name: port for port in ports}
    matched = {other: by_name.pop(other.name) for other in others if other.name in by_name}
    left, unmatched = list(by_name.values()), [other for other in others if other not in matched]
    images = [port for port in left if len(port.shape or "nchw") == 4] or list(left)
    if images and len(left) > 1 and len(left) - 1 != len(unmatched):
        names = [port.name for port in left if port is not images[0]]
        advice = f'say what it gets when you record the bundle, as with inputs={{"{names[0]}": "mask"}} (--input)'
        raise InputError(f"takes {', '.join(names)} beside the image", advice, source)
    if not images:
        raise InputError("has no input that is left for the image", source=source)
    left.remove(images[0])
    for other in unmatched if left else ():
        matched[other] = next((port for port in left if _could_hold(port, other)), left[0])
        left.remove(matched[other])
    return images[0], matched


def _could_hold(port: Port, other: OtherInput) -> bool:
    if port.shape is None or other.kind is None:
        return port.accepts(other.shape or ())
    return len(port.shape) > 2 if other.kind == "mask" else port.shape[-1:] == (2,)


def _as_taken(values: np.ndarray, port: Port) -> np.ndarray:
    if port.quantization:
        scale, zero_point = port.quantization
        bounds = np.iinfo(port.dtype)
        values = np.clip(np.rint(values / scale) + zero_point, bounds.min, bounds.max)
    if port.shape and len(port.shape) == values.ndim + 1:  # a mask with an axis for its one channel
        values = np.expand_dims(values, -1 if port.shape[-1] == 1 else -3 if values.ndim > 1 else 0)
    return values.astype(port.dtype)
