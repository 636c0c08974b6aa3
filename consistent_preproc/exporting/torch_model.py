"""A torch model as ONNX needs it: a private copy in eval mode, whose outputs are a flat list of named tensors."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Mapping, Sequence

import numpy as np
import torch

from .._support.torch_modules import named_tensors
from ..checks.parity.layers import LayerSample
from ..errors import InputError, UnsupportedError, first_line, suggest
from ..outputs.tasks.base import main_output
from ..spec.wording import by
from . import frameworks


class FlatModel(torch.nn.Module):
    """`paths` has the outputs that are kept, by their names: "logits", "aux.0", and "output" for a lone tensor."""

    def __init__(self, model: torch.nn.Module, sample: np.ndarray, outputs: Sequence[str] | None) -> None:
        super().__init__()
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
            if len(sample) > 1 and found[path].shape[:1] != (len(sample),):
                raise UnsupportedError(
                    f"the output {path!r} has shape {tuple(found[path].shape)} for a batch of {len(sample)}, "
                    "so it has no batch axis",
                    "choose others with outputs=, or pass dynamic_batch=False",
                )

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = dict(named_tensors(self.model(batch)))
        return tuple(found[path] for path in self.paths.values())

    def as_input(self, batch: np.ndarray) -> torch.Tensor:
        """In the float type of the model's weights."""
        tensor = torch.tensor(batch)
        return tensor.to(self._input_dtype) if self._input_dtype and tensor.is_floating_point() else tensor

    def run_one(self, tensor: np.ndarray) -> dict[str, np.ndarray]:
        found = self._call_model(tensor[None])
        return {name: found[path].numpy().copy() for name, path in self.paths.items()}

    def keep_outputs_like(self, theirs: Mapping[str, np.ndarray], tensor: np.ndarray, file: str) -> None:
        """Another exporter's file has names of its own. Its outputs are ours of that name, or else of that shape."""
        found = self._call_model(tensor[None])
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
        needed = self.paths if self._was_chosen else [main_output(self.run_one(tensor))]
        if lacking := [name for name in needed if self.paths[name] not in paths.values()]:
            raise InputError(f"lacks the model's output {lacking[0]}", "name the ones that you use with outputs=", file)
        self.paths = {name: paths[name] for name in theirs}

    def _call_model(self, batch: np.ndarray) -> dict[str, torch.Tensor]:
        try:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                return dict(named_tensors(self.model(self.as_input(batch))))
        except Exception as error:
            raise InputError(
                f"the model fails on the spec's {batch.dtype} batch of shape {batch.shape}: {first_line(error)}"
            ) from error


def _chosen(names: list[str], wanted: Sequence[str]) -> list[str]:
    chosen: list[str] = []
    for path in [wanted] if isinstance(wanted, str) else wanted:
        below = [name for name in names if f"{name}.".startswith((f"{path}.", f"output.{path}."))]
        if not below:
            raise InputError(f"the model has no output {path!r}", suggest(path, names))
        chosen += below
    return list(dict.fromkeys(chosen))


def module_samples(model: FlatModel, image: np.ndarray) -> list[LayerSample]:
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
        model.run_one(image)
    return samples
