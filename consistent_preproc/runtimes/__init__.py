"""Model files, and the runtimes that run them. Nothing outside this folder parses such a file."""

from __future__ import annotations

import importlib
import os
import re
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, Union

from .._support.extras import require
from .._support.files import PathLike, as_path
from ..errors import InputError, UnavailableError, choice
from .function import FunctionSession, function_name
from .session import FileSession, ModelInfo, Port, Session
from .worker import WorkerSession

__all__ = [
    "DEFAULT_RUNTIME",
    "RUNTIMES",
    "ModelInfo",
    "Port",
    "Runtime",
    "Session",
    "UsersModel",
    "model_file",
    "open_session",
]

UsersModel = Union[PathLike, Callable[..., Any]]
"""A file, a folder that holds one, a function, or "module:function"."""

DEFAULT_RUNTIME = "onnxruntime"
# The class of each, in the module of its name, and the suffixes of the files that it gets by default.
RUNTIMES = {
    "onnxruntime": ("OnnxRuntime", ".onnx"),
    "litert": ("LiteRt", ".tflite"),
    "tensorrt": ("TensorRt", ".engine .plan .trt"),
    "openvino": ("OpenVino", ".xml"),
    "ncnn": ("Ncnn", ".param"),
    "executorch": ("ExecuTorch", ".pte"),
    "mnn": ("Mnn", ".mnn"),
    "opencv": ("OpenCvDnn", ""),
}
_BY_SUFFIX = {suffix: name for name, (_, suffixes) in RUNTIMES.items() for suffix in suffixes.split()}


class Runtime(NamedTuple):
    """What runs a model: without a `name`, the runtime of the file's suffix.

    It has its own defaults, as in a plain program, but for the `options` that the user names.
    """

    name: str | None = None
    provider: str | None = None
    options: Mapping[str, str] | None = None
    in_process: bool = False  # for speed, also if the runtime could crash on a damaged file

    @property
    def is_default(self) -> bool:
        return self.name in (None, DEFAULT_RUNTIME) and not (self.provider or self.options)

    @property
    def is_installed(self) -> bool:
        try:
            require(self._session_class(b"").library, "")
        except UnavailableError:
            return False
        return True

    def name_for(self, model: UsersModel | bytes) -> str:
        if self.name is not None:
            return choice("runtime", self.name, RUNTIMES)
        if isinstance(model, bytes):
            return DEFAULT_RUNTIME
        file = model_file(model)
        return _BY_SUFFIX.get(file.suffix.lower(), DEFAULT_RUNTIME) if file else "Python"

    def describe(self, model: UsersModel) -> ModelInfo:
        """What can be said without the runtime. Only for an ONNX file does that include its ports."""
        file = model_file(model)
        return self._session_class(file).describe(file) if file else ModelInfo(function_name(model))

    def with_ports(self, model: UsersModel) -> ModelInfo:
        info = self.describe(model)
        return info if info.inputs else self.open(model).info

    def open(self, model: UsersModel | bytes) -> Session:
        if not isinstance(self.options or {}, Mapping):
            raise InputError(f"runtime_options must be a dict, not {type(self.options).__name__}")
        options = {str(key): str(value) for key, value in (self.options or {}).items()}
        source = model if isinstance(model, bytes) else model_file(model)
        if source is None:
            if not self.is_default:
                raise InputError("a function runs its model itself, so it takes no runtime, provider or option")
            return FunctionSession(model if callable(model) else str(model))
        session_class = self._session_class(source)
        needs_a_worker = session_class.may_crash and not self.in_process
        if needs_a_worker and isinstance(source, Path) and not session_class.describe(source).inputs:
            return WorkerSession(session_class, source, self.provider, options)
        return session_class(source, self.provider, options)

    def for_bundle(self, file: Path) -> dict[str, bytes]:
        """The model's files by their suffixes, or none if they may hold compiled code."""
        return self._session_class(file).for_bundle(file)

    def _session_class(self, model: Path | bytes) -> type[FileSession]:
        name = self.name_for(model)
        found: type[FileSession] = getattr(importlib.import_module(f"{__name__}.{name}"), RUNTIMES[name][0])
        return found


def model_file(model: UsersModel) -> Path | None:
    """None for a function. A folder, as Ultralytics writes for ncnn and OpenVINO, stands for its one model."""
    if callable(model):
        return None
    path = as_path(model)
    suffix = path.suffix.lower()
    if suffix not in _BY_SUFFIX and re.fullmatch(r".{2,}:[\w.]+", str(path)) and not os.path.lexists(path):
        return None
    if suffix == ".bin" and (graph := next(filter(os.path.isfile, map(path.with_suffix, (".xml", ".param"))), None)):
        raise InputError("holds only a model's weights", f"give {graph}", path)
    if not os.path.isdir(path):
        return path
    files = sorted(file for file in path.iterdir() if file.suffix.lower() in _BY_SUFFIX)
    if len(files) != 1:
        found = f"{len(files)} models ({', '.join(file.name for file in files[:4])})" if files else "no model"
        raise InputError(f"is a folder with {found}", "give the model's file", path)
    return files[0]


def open_session(model: PathLike | bytes) -> Session:
    """On its usual runtime, as a bundle's own model is run."""
    return Runtime().open(model)
