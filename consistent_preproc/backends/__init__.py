"""Backends by name. Each is imported only when it is asked for."""

from __future__ import annotations

import functools
import importlib.util
import warnings
from typing import Mapping

from .._support.extras import HOW_TO_GET_NATIVE
from ..errors import Caveat, InputError, choice
from .base import Backend

_CLASSES = {
    "native": ("native.backend", "NativeBackend"),
    "reference": ("reference", "ReferenceBackend"),
    "torch": ("torch.backend", "TorchBackend"),
    "onnx": ("onnx.backend", "OnnxBackend"),
    "cuda": ("cuda.backend", "CudaBackend"),
}
BACKENDS = tuple(_CLASSES)


@functools.lru_cache(maxsize=None)
def default_backend() -> str:
    """Native wherever it was built. One that is there but does not load is an error, not a reason to slow down."""
    if importlib.util.find_spec("consistent_preproc._native"):
        return "native"
    problem = "This install has no native backend, so the reference one runs: the same bytes, but many times slower."
    warnings.warn(f"{problem} To fix that, {HOW_TO_GET_NATIVE}.", Caveat, stacklevel=1)
    return "reference"


def make_backend(name: str | None, options: Mapping[str, str]) -> Backend:
    name = default_backend() if name is None else choice("backend", name, BACKENDS)
    module, class_name = _CLASSES[name]
    backend_class = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)
    for option in options:
        if option not in backend_class.options:
            raise InputError(f"the {name} backend has no option {option!r}", "choose the backend that has it")
    backend: Backend = backend_class(**options)
    return backend
