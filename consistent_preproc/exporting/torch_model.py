"""A torch model as ONNX needs it: a private copy in eval mode, whose outputs are a flat list of named tensors."""

from __future__ import annotations

import contextlib
import functools
import warnings
from pathlib import Path
from typing import Any, Mapping, Sequence
from unittest import mock

import numpy as np
import torch

from ..checks.layers import Sample
from ..errors import InputError, UnsupportedError, first_line, suggest
from ..models.onnxfile import read_model_info
from ..torch_modules import named_tensors, private_copy

INPUT = "input"
OLDEST_OPSET, _NEWEST_TRACED_OPSET, _OLDEST_DYNAMO_OPSET = 13, 20, 18


class FlatModel(torch.nn.Module):
    """Outputs are named by their path: "logits", "aux.0", and "output" for a lone tensor."""

    def __init__(self, model: Any, sample: np.ndarray, outputs: Sequence[str] | None) -> None:
        super().__init__()
        if not isinstance(model, torch.nn.Module):
            raise InputError(f"export takes a torch.nn.Module, not {type(model).__name__}; for ONNX use make_golden")
        self.model = private_copy(model).cpu()
        for part in self.model.modules():  # .cpu() passes over tensors that are plain attributes
            vars(part).update({key: value.cpu() for key, value in vars(part).items() if torch.is_tensor(value)})
        self.eval()
        found = dict(named_tensors(self._call_model(sample)))
        self.names = _chosen(list(found), outputs)
        for name in self.names:
            if len(sample) > 1 and found[name].shape[:1] != (len(sample),):
                raise UnsupportedError(
                    f"the output {name!r} has shape {tuple(found[name].shape)} for a batch of {len(sample)}, "
                    "so it has no batch axis; choose others with outputs=, or pass dynamic_batch=False"
                )

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = dict(named_tensors(self.model(batch)))
        return tuple(found[name] for name in self.names)

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        found = dict(named_tensors(self._call_model(batch)))
        return {name: found[name].numpy().copy() for name in self.names}

    def _call_model(self, batch: np.ndarray) -> Any:
        try:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                return self.model(torch.tensor(batch))
        except Exception as error:
            raise InputError(
                f"the model fails on the spec's {batch.dtype} batch of shape {batch.shape}: {first_line(error)}"
            ) from error


def _chosen(names: list[str], wanted: Sequence[str] | None) -> list[str]:
    if not names:
        raise UnsupportedError("the model returns no tensor, alone or in a tuple, list, dict or dataclass")
    chosen: list[str] = []
    for path in [wanted] if isinstance(wanted, str) else wanted or names:
        below = [name for name in names if f"{name}.".startswith((f"{path}.", f"output.{path}."))]
        if not below:
            raise InputError(f"the model has no output {path!r}; {suggest(path, names)}")
        chosen += below
    return list(dict.fromkeys(chosen))


def write_onnx(
    model: FlatModel, sample: np.ndarray, free_axes: Mapping[int, str], path: Path, opset: int | None
) -> str:
    """Writes the lowest opset that works, or `opset`. Returns which of torch's exporters wrote it."""
    if opset is not None and (not isinstance(opset, int) or opset < 7):
        raise InputError(f"opset must be a whole number from 7, not {opset!r}")
    attempts = (
        [(False, number) for number in range(OLDEST_OPSET, _NEWEST_TRACED_OPSET + 1)]
        if opset is None
        else [(False, opset)]
    )
    attempts.append((True, opset or _OLDEST_DYNAMO_OPSET))
    failures: dict[bool, str] = {}
    is_hopeless = False
    for dynamo, number in attempts:
        if not dynamo and (is_hopeless or number > _NEWEST_TRACED_OPSET):
            continue
        try:
            _export(model, torch.tensor(sample), free_axes, path, number, dynamo)
        except Exception as error:
            failures[dynamo] = first_line(error)
            is_hopeless = not isinstance(error, torch.onnx.OnnxExporterError)  # a later opset mends only operators
            continue
        # Asked for an old opset, the dynamo exporter writes a newer one and returns normally.
        written = read_model_info(path).opset
        if opset in (None, written):
            return "dynamo" if dynamo else "TorchScript"
        failures[dynamo] = f"it wrote opset {written} instead"
    reasons = "; ".join(f"{'dynamo' if dynamo else 'TorchScript'}: {why}" for dynamo, why in failures.items())
    raise UnsupportedError(f"the model can't be exported at {f'opset {opset}' if opset else 'any opset'} ({reasons})")


def _export(
    model: FlatModel, sample: torch.Tensor, free_axes: Mapping[int, str], path: Path, opset: int, dynamo: bool
) -> None:
    options: dict[str, Any] = {"input_names": [INPUT], "output_names": model.names, "opset_version": opset}
    if dynamo:
        options.update(dynamic_shapes=(dict(free_axes),), verbose=False)
    else:
        batch = {0: free_axes[0]} if 0 in free_axes else {}
        options["dynamic_axes"] = {INPUT: dict(free_axes), **dict.fromkeys(model.names, batch)}
    # An opset that fails would print the whole graph, thousands of lines, before the next one succeeds.
    quietly = mock.patch.object(torch._C, "_jit_onnx_log", create=True)
    with quietly, warnings.catch_warnings(), torch.autocast("cpu", enabled=False):
        warnings.simplefilter("ignore")  # the tracer's guesses at what may go wrong; the parity check finds out
        torch.onnx.export(model, (sample,), str(path), dynamo=dynamo, **options)


def module_samples(model: FlatModel, batch: np.ndarray) -> list[Sample]:
    """What each module takes and gives, in the order of execution."""
    samples: list[Sample] = []
    latest: list[torch.Tensor] = []

    def record(name: str, side: str, module: torch.nn.Module, *results: Any) -> None:
        for _, tensor in named_tensors(results[-1]):
            # An exporter folds batch normalisation into the layer before, whose own output then exists nowhere.
            if side == "input" and latest and tensor is latest[0]:
                if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                    samples.pop()
            elif tensor.is_floating_point() and not (latest and tensor is latest[0] and any(module.children())):
                samples.append(Sample.of(side, name or "the model itself", tensor.detach().float().numpy()))
                latest[:] = [tensor]

    with contextlib.ExitStack() as hooks:
        for name, module in model.model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(functools.partial(record, name, "input")))
                hooks.enter_context(module.register_forward_hook(functools.partial(record, name, "output")))
        model.run(batch)
    return samples
