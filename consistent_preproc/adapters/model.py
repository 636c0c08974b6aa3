"""A session behind the bundle's own interface: the spec's tensor goes in, and the recorded outputs' like come out."""

from __future__ import annotations

import collections
import contextlib
import copy
from typing import Any, Iterator, Sequence

import numpy as np

from ..errors import InputError
from ..outputs.tasks import Layout, Outputs, Part, task_of
from ..outputs.tasks.detecting import Detector
from ..outputs.tasks.parts import COORDINATES
from ..plan import Size
from ..runtimes import Session
from ..runtimes.session import first_rows
from ..spec import Spec
from .inputs import ModelInputs
from .other_inputs import OtherInput
from .outputs import Source, sources_of
from .reading import Reading

_LARGEST_SHARE = 2  # a box may reach beyond the input


class AdaptedModel:
    """Until `fit_outputs` is called, its outputs keep their own names and axes."""

    def __init__(
        self, session: Session, spec: Spec, others: Sequence[OtherInput] = (), reading: Reading = Reading()
    ) -> None:
        self.session, self.info, self.reading = session, session.info, reading
        self.inputs = ModelInputs(session.info, spec, others, reading)
        self.seconds: collections.deque[float] = collections.deque(maxlen=1000)  # of the last runs on one image
        self._quantization = {port.name: port.quantization for port in self.info.outputs if port.quantization}
        self._sources: dict[str, Source] = {}
        self._in_shares: list[Part] = []

    @property
    def gives_shares(self) -> bool:
        return bool(self._in_shares)

    @property
    def takes_gpu_arrays(self) -> bool:
        """As they are, and one at a time."""
        image = self.inputs.image
        is_as_taken = not image.is_adapted and image.port.dtype == image.spec.output.dtype
        return self.session.takes_gpu_arrays and is_as_taken and self.inputs.batch_size in (None, 1)

    def fit_outputs(
        self, tensor: np.ndarray, source_size: Size, recorded: Outputs | None, layout: Layout | None
    ) -> None:
        """By one input, and the outputs that were recorded for it, if there are any."""
        outputs = self.run_one(tensor, source_size)
        self.seconds.clear()  # the first run is slow
        if recorded:
            self._sources = sources_of(recorded, outputs, self.reading.outputs, self.info.name)
            outputs = self._renamed(outputs)
        if self.reading.boxes == "shares" or (self.reading.boxes is None and self.info.may_give_shares):
            parts = list(_coordinates(layout, outputs))
            if self.reading.boxes and not parts:
                raise InputError("the model's task has no boxes in pixels, so they can't be read as shares")
            if self.reading.boxes or (parts and 0 < np.abs(parts[0].of(outputs)).max(initial=0) <= _LARGEST_SHARE):
                self._in_shares = parts

    def taking_its_own_tensors(self) -> AdaptedModel:
        same = copy.copy(self)
        same.inputs = self.inputs.taking_its_own_tensors()
        return same

    def run_one(self, tensor: Any, source_size: Size) -> dict[str, np.ndarray]:
        """The outputs for a batch of one."""
        outputs = self._run(self.inputs.of_one(tensor, source_size), tensor.shape)
        self.seconds.append(self.session.seconds)
        return first_rows(outputs, self.inputs.batch_size or 1)

    def run_batch(self, tensors: Sequence[np.ndarray], source_sizes: Sequence[Size]) -> dict[str, np.ndarray]:
        return self._run(self.inputs.of(tensors, source_sizes), tensors[0].shape)

    def run_each(self, tensors: Sequence[Any], source_sizes: Sequence[Size]) -> list[dict[str, np.ndarray]]:
        """Each one's outputs as for a batch of one. Tensors of one shape run together, if the file takes that."""
        constant, most = self.inputs.batch_size, self.inputs.batch_size or self.info.largest_batch or len(tensors)
        are_alike = all(isinstance(tensor, np.ndarray) and tensor.shape == tensors[0].shape for tensor in tensors)
        if min(most, len(tensors)) < 2 or not are_alike:
            return list(map(self.run_one, tensors, source_sizes))
        results = []
        for start in range(0, len(tensors), most):
            rows = list(range(start, min(start + most, len(tensors))))
            filled = rows + rows[-1:] * ((constant or 0) - len(rows))
            outputs = self.run_batch([tensors[row] for row in filled], [source_sizes[row] for row in filled])
            if any(len(values) != len(filled) for values in outputs.values()):  # such as one list of all boxes
                return list(map(self.run_one, tensors, source_sizes))
            results += [{name: values[at : at + 1] for name, values in outputs.items()} for at in range(len(rows))]
        return results

    def _run(self, inputs: dict[str, Any], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        outputs = self.session.run(inputs)
        for name, (scale, zero_point) in self._quantization.items():
            outputs[name] = (outputs[name].astype(np.float32) - zero_point) * np.float32(scale)
        if not self.inputs.has_batch_axis:
            outputs = {name: values[None] for name, values in outputs.items()}
        outputs = self._renamed(outputs)
        for part in self._in_shares:
            height, width = shape[:2] if self.inputs.image.spec.output.channel_axis else shape[1:]
            values = part.of(outputs)
            outputs = dict(part.replaced(outputs, values * np.resize([width, height], len(values))[:, None]))
        return outputs

    def _renamed(self, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        found = {}
        for name, source in self._sources.items():
            found[name] = outputs.get(source.name, np.zeros(0))
            with contextlib.suppress(ValueError):  # an output that changes its form fails its comparison as it is
                found[name] = source.rearranged(found[name])
        used = {*found, *(source.name for source in self._sources.values())}
        return {**found, **{name: values for name, values in outputs.items() if name not in used}}

    @property
    def is_adapted(self) -> bool:
        is_moved = any(any(source.rearranged) for source in self._sources.values())
        is_renamed = len(self._sources) > 1 and any(name != source.name for name, source in self._sources.items())
        image = self.inputs.image
        has_other_input = (image.is_adapted and not image.only_rounds) or not self.inputs.has_batch_axis
        return has_other_input or is_moved or is_renamed or bool(self._quantization or self._in_shares)

    @property
    def contract(self) -> str:
        """What the file takes and gives, in one line."""
        sources = self._sources or {port.name: Source(port.name) for port in self.info.outputs}
        outputs = []
        for name, source in sources.items():
            how = ["transposed"] if source.rearranged.move else []
            if quantization := self._quantization.get(source.name):
                how.append(f"at scale {quantization[0]:.6g} and zero point {quantization[1]}")
            if any(part.output == name for part in self._in_shares):
                how.append("boxes as shares of the input")
            named = name if source.name == name else f"{name} as {source.name}"
            outputs.append(f"{named} ({', '.join(how)})" if how else named)
        return f"takes {self.inputs}, and gives {', '.join(outputs)}"


def _coordinates(layout: Layout | None, outputs: Outputs) -> Iterator[Part]:
    """Those that a detector gives in pixels. In each, x and y take turns."""
    with contextlib.suppress(InputError):  # outputs that don't suit the task fail their comparison
        task = task_of(layout, [outputs]) if layout else None
        if isinstance(task, Detector) and not task.has_relative_boxes:
            yield from (part for part in task.parts if part.meaning is COORDINATES)
