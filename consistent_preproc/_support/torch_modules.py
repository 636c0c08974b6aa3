"""What export and training both need to do with a torch module."""

from __future__ import annotations

import copy
import dataclasses
import random
import threading
import types
from typing import Any, Iterator, Mapping

import torch

from ..errors import InputError, UnsupportedError, first_line

_STATELESS = (random.SystemRandom, types.ModuleType, type(threading.Lock()))  # can't be copied, and may be shared
_WRAPPERS = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)


def unwrapped(model: Any) -> torch.nn.Module:
    """The model inside DataParallel, DistributedDataParallel or torch.compile."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if isinstance(model, _WRAPPERS):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def private_copy(model: Any) -> torch.nn.Module:
    inner = unwrapped(model)
    # deepcopy refuses tensors that still hang on a graph, as weight_norm and cached activations leave them.
    attributes = [value for part in inner.modules() for value in vars(part).values()]
    attached = [value for value in attributes if isinstance(value, torch.Tensor)]
    copies: dict[int, Any] = {id(tensor): tensor.detach().clone() for tensor in attached}
    copies.update((id(value), value) for value in attributes if isinstance(value, _STATELESS))
    try:
        result = copy.deepcopy(inner, copies)
    except Exception as error:
        raise UnsupportedError(
            f"the model can't be copied, which is done to leave it alone: {first_line(error)}"
        ) from error
    for parameter in result.parameters():
        if not parameter.is_leaf:  # a scripted model's copy would send its gradients to the original
            parameter.detach_().requires_grad_()
    return result


def named_tensors(value: Any, path: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in nested tuples, lists, dicts and dataclasses, by their path."""
    if isinstance(value, torch.Tensor):
        yield path or "output", value
        return
    children: Mapping[Any, Any] = {}
    if isinstance(value, Mapping):
        children = value
    elif hasattr(value, "_asdict"):
        children = value._asdict()
    elif isinstance(value, (tuple, list)):
        children, path = dict(enumerate(value)), path or "output"
    elif dataclasses.is_dataclass(value):
        children = vars(value)
    for key, child in children.items():
        yield from named_tensors(child, f"{path}.{key}" if path else str(key))
