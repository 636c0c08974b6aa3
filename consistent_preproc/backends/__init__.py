"""Backends by name. Each is imported only when it is asked for."""

from __future__ import annotations

import functools
import importlib.util
from typing import Mapping

from ..errors import InputError, choice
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
    return "native" if importlib.util.find_spec("consistent_preproc._native") else "reference"


def make_backend(name: str | None, options: Mapping[str, str]) -> Backend:
    name = default_backend() if name is None else choice("backend", name, BACKENDS)
    module, class_name = _CLASSES[name]
    backend_class = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)
    for option in options:
        if option not in backend_class.options:
            raise InputError(f"the {name} backend has no option {option!r}", "choose the backend that has it")
    backend: Backend = backend_class(**options)
    return backend
