"""Model files, and the runtimes that run them. Nothing outside this folder parses such a file."""

from __future__ import annotations

import importlib
from typing import Mapping, NamedTuple

from .._support.extras import require
from .._support.files import PathLike
from ..errors import InputError, UnavailableError, choice
from .session import ModelInfo, Port, Session

__all__ = ["DEFAULT_RUNTIME", "RUNTIMES", "ModelInfo", "Port", "Runtime", "Session", "open_session"]

DEFAULT_RUNTIME = "onnxruntime"
# The class of each, in the module of its name.
RUNTIMES = {"onnxruntime": "OnnxRuntime", "openvino": "OpenVino", "opencv": "OpenCvDnn"}


class Runtime(NamedTuple):
    """What runs a model. It has its own defaults, as in a plain program, but for the `options` that the user names."""

    name: str = DEFAULT_RUNTIME
    provider: str | None = None
    options: Mapping[str, str] | None = None

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_RUNTIME and not (self.provider or self.options)

    @property
    def is_installed(self) -> bool:
        try:
            require(self._session_class().library, "")
        except UnavailableError:
            return False
        return True

    def describe(self, model: PathLike) -> ModelInfo:
        return self._session_class().describe(model)

    def open(self, model: PathLike | bytes) -> Session:
        if not isinstance(self.options or {}, Mapping):
            raise InputError(f"runtime_options must be a dict, not {type(self.options).__name__}")
        options = {str(key): str(value) for key, value in (self.options or {}).items()}
        return self._session_class()(model, self.provider, options)

    def _session_class(self) -> type[Session]:
        name = choice("runtime", self.name, RUNTIMES)
        found: type[Session] = getattr(importlib.import_module(f"{__name__}.{name}"), RUNTIMES[name])
        return found


def open_session(model: PathLike | bytes) -> Session:
    """On the default runtime, as a bundle's own model is run."""
    return Runtime().open(model)
