"""A torch model as ONNX needs it: a private copy in eval mode, whose outputs are a flat list of named tensors."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np
import torch

from .._support.torch_modules import named_tensors
from ..adapters import OtherInput
from ..checks.parity.layers import LayerSample
from ..errors import InputError, UnsupportedError, first_line, suggest
from ..outputs.tasks.base import main_output
from ..plan import Size
from ..spec import Spec
from ..spec.wording import by
from . import frameworks


class Batch(NamedTuple):
    tensors: np.ndarray
    source_size: Size  # of each


class FlatModel(torch.nn.Module):
    """`paths` has the outputs that are kept, by their names: "logits", "aux.0", and "output" for a lone tensor."""

    def __init__(
        self,
        model: torch.nn.Module,
        spec: Spec,
        others: Sequence[OtherInput],
        sample: Batch,
        outputs: Sequence[str] | None,
    ) -> None:
        super().__init__()
        self._spec, self.others = spec, others
        self.model, self.training = model, False
        floats = {parameter.dtype for parameter in model.parameters() if parameter.is_floating_point()}
        self.is_half = floats == {torch.float16}
        self._input_dtype = floats.pop() if floats in ({torch.float16}, {torch.float32}) else None
        found = self._call_model(sample)
        if not found:
            raise UnsupportedError("the model returns no tensor, alone or in a tuple, list, dict or dataclass")
        self._was_chosen = bool(outputs)
        if outputs:
            self.paths = {path: path for path in _chosen(list(found), outputs)}
        else:
            self.paths = frameworks.meant_outputs(model, list(found))
        for path in self.paths.values():
            if (count := len(sample.tensors)) > 1 and found[path].shape[:1] != (count,):
                raise UnsupportedError(
                    f"the output {path!r} has shape {tuple(found[path].shape)} for a batch of {count}, "
                    "so it has no batch axis",
                    "choose others with outputs=, or pass dynamic_batch=False",
                )

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = self._outputs_of(inputs)
        return tuple(found[path] for path in self.paths.values())

    def _outputs_of(self, inputs: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        by_name = {other.name: values for other, values in zip(self.others, inputs[1:])}
        return dict(named_tensors(self.model(inputs[0], **by_name)))

    def as_inputs(self, batch: Batch) -> tuple[torch.Tensor, ...]:
        """The images and the other inputs, with floats in the type of the model's weights."""
        others = (other.of_batch(self._spec, [batch.source_size] * len(batch.tensors)) for other in self.others)
        tensors, dtype = map(torch.tensor, (batch.tensors, *others)), self._input_dtype
        return tuple(each.to(dtype) if dtype and each.is_floating_point() else each for each in tensors)

    def run_one(self, tensor: np.ndarray, source_size: Size) -> dict[str, np.ndarray]:
        found = self._call_model(Batch(tensor[None], source_size))
        return {name: found[path].numpy().copy() for name, path in self.paths.items()}

    def keep_outputs_like(self, theirs: Mapping[str, np.ndarray], tensor: np.ndarray, size: Size, file: str) -> None:
        """Another exporter's file has names of its own. Its outputs are ours of that name, or else of that shape."""
        found = self._call_model(Batch(tensor[None], size))
        # The outputs that users mean come first.
        offered = {**self.paths, **{path: path for path in found if path not in self.paths.values()}}
        paths = {name: offered[name] for name in theirs if name in offered}
        for position, (name, values) in enumerate(theirs.items()):
            free = [path for path in offered.values() if path not in paths.values()]
            fitting = [path for path in free if tuple(found[path].shape or (1,)) == values.shape]
            if len(theirs) == len(self.paths):  # the parity check will name the shape
                fitting += [path for path in free if path == list(self.paths.values())[position]]
            if name not in paths and not fitting:
                own = ", ".join(f"{path} {by(found[path].shape)}" for path in self.paths.values())
                raise InputError(
                    f"its output {name} {by(values.shape)} is like none of the model's: {own}", source=file
                )
            paths[name] = paths.get(name) or fitting[0]
        needed = self.paths if self._was_chosen else [main_output(self.run_one(tensor, size))]
        if lacking := [name for name in needed if self.paths[name] not in paths.values()]:
            raise InputError(f"lacks the model's output {lacking[0]}", "name the ones that you use with outputs=", file)
        self.paths = {name: paths[name] for name in theirs}

    def _call_model(self, batch: Batch) -> dict[str, torch.Tensor]:
        try:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                return self._outputs_of(self.as_inputs(batch))
        except Exception as error:
            given = [f"the spec's {batch.tensors.dtype} batch of shape {batch.tensors.shape}", *map(str, self.others)]
            advice = "inputs= says what it takes beside the image" if isinstance(error, TypeError) else ""
            raise InputError(f"the model fails on {' and '.join(given)}: {first_line(error)}", advice) from error


def _chosen(names: list[str], wanted: Sequence[str]) -> list[str]:
    chosen: list[str] = []
    for path in [wanted] if isinstance(wanted, str) else wanted:
        below = [name for name in names if f"{name}.".startswith((f"{path}.", f"output.{path}."))]
        if not below:
            raise InputError(f"the model has no output {path!r}", suggest(path, names))
        chosen += below
    return list(dict.fromkeys(chosen))


def module_samples(model: FlatModel, image: np.ndarray, source_size: Size) -> list[LayerSample]:
    """What each module takes and gives, in the order of execution."""
    samples: list[LayerSample] = []
    latest: list[torch.Tensor] = []

    def record(name: str, side: str, module: torch.nn.Module, *results: Any) -> None:
        for _, tensor in named_tensors(results[-1]):
            # An exporter folds batch normalisation into the layer before, whose own output then exists nowhere.
            if side == "input" and latest and tensor is latest[0]:
                if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                    samples.pop()
            elif tensor.is_floating_point() and not (latest and tensor is latest[0] and any(module.children())):
                samples.append(LayerSample.of(side, name or "the model itself", tensor.detach().float().numpy()))
                latest[:] = [tensor]

    with contextlib.ExitStack() as hooks:
        for name, module in model.model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(functools.partial(record, name, "input")))
                hooks.enter_context(module.register_forward_hook(functools.partial(record, name, "output")))
        model.run_one(image, source_size)
    return samples
