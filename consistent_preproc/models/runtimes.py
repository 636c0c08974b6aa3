"""ONNX models on onnxruntime, OpenVINO or OpenCV's dnn. A runtime that isn't the one asked for is an error."""

from __future__ import annotations

import abc
import collections
import json
import os
import platform
import tempfile
from pathlib import Path
from typing import Any, Mapping, NamedTuple

import numpy as np

from .._support.extras import require
from .._support.files import PathLike
from ..errors import Error, InputError, UnavailableError, choice, first_line
from .onnxfile import PIXELS_KEY, Port, read_model_info
from .tasks import Outputs

_CPU = "CPUExecutionProvider"


class ExactOption(NamedTuple):
    """A setting that turns off a shortcut which the runtime takes by default."""

    key: str
    value: str
    without_it: str


_EXACT_INT8 = ExactOption("session.x64quantprecision", "1", "onnxruntime's INT8 sums saturate on a CPU without VNNI")
_EXACT_FLOATS = ExactOption("INFERENCE_PRECISION_HINT", "f32", "OpenVINO computes in 16 bits on this device")


class Session(abc.ABC):
    """A model with one input, loaded on a runtime. `description` says what runs it, and with which settings."""

    description: str

    def __init__(self, model: PathLike | bytes, provider: str | None, options: dict[str, str]) -> None:
        self.info = read_model_info(model)
        self.input = self.info.input
        self.output_names = [port.name for port in self.info.outputs]
        self.batch_size = (self.input.shape or (None,))[0]  # None if it takes any
        self.exact_option: ExactOption | None = None
        self._options = options
        try:
            # The runtimes take paths as UTF-8 whatever the locale is.
            self._load(model if isinstance(model, bytes) else os.fsencode(model).decode(), provider)
        except Error:
            raise
        except Exception as error:  # each runtime has error types of its own
            raise UnavailableError(
                f"{self.info.name} (opset {self.info.opset}, IR {self.info.ir_version}) does not load on "
                f"{self.description}: {first_line(error)}"
            ) from error
        if options:
            self.description += f", with {', '.join(f'{key}={value}' for key, value in options.items())}"

    def run_one(self, image: np.ndarray) -> Outputs:
        """The outputs for a batch of one. A graph with a larger constant batch gets the image that many times."""
        count = self.batch_size or 1
        outputs = self.run(image[None].repeat(count, axis=0))
        return {
            name: values[:1] if count > 1 and values.shape[:1] == (count,) else values
            for name, values in outputs.items()
        }

    def run(self, batch: np.ndarray) -> Outputs:
        batch = as_input_of(self.input, batch)
        if PIXELS_KEY in self.info.metadata:  # which may take them as floats
            batch = batch.astype(self.input.dtype, copy=False)
        if not self.input.accepts(batch.shape) or batch.dtype.name != self.input.dtype:
            given = "x".join(map(str, batch.shape))
            raise InputError(f"{self.info.name} takes {self.input}, but was given {batch.dtype} {given}")
        try:
            outputs = self._run(np.ascontiguousarray(batch))
            return {name: np.array(values, ndmin=1) for name, values in zip(self.output_names, outputs)}
        except Error:
            raise
        except Exception as error:
            raise UnavailableError(f"{self.info.name} failed on {self.description}: {first_line(error)}") from error

    @abc.abstractmethod
    def _load(self, model: str | bytes, provider: str | None) -> None: ...

    @abc.abstractmethod
    def _run(self, batch: np.ndarray) -> list[Any]: ...


def as_input_of(port: Port, batch: np.ndarray) -> np.ndarray:
    """As the caller of a float16 model has to convert it."""
    is_converted = port.dtype.startswith("float") and batch.dtype.kind == "f"
    return batch.astype(port.dtype, copy=False) if is_converted else batch


class _OnnxRuntime(Session):
    def _load(self, model: str | bytes, provider: str | None) -> None:
        self.description = "onnxruntime"
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        runtime = require("onnxruntime", "running an ONNX model")
        self._provider = _available_provider(provider or "cpu", runtime.get_available_providers())
        self.description = f"onnxruntime {runtime.__version__}, {self._provider}"
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # failures reach us as exceptions
        # onnxruntime ignores this variable, by which torchrun keeps its ranks from taking every core each.
        if os.environ.get("OMP_NUM_THREADS", "").isdecimal():
            options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
        for key, value in self._options.items():
            options.add_session_config_entry(key, value)
        is_x86 = self._provider == _CPU and platform.machine().lower() in ("x86_64", "amd64")
        if self.info.is_quantized and is_x86 and _EXACT_INT8.key not in self._options:
            self.exact_option = _EXACT_INT8
        self._profile_folder = None
        if self._provider != _CPU:
            # Only a profile shows where nodes really ran.
            self._profile_folder = tempfile.TemporaryDirectory()
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(self._profile_folder.name, "profile")
        self._session = runtime.InferenceSession(model, options, providers=[self._provider])
        self._session.disable_fallback()
        if self._provider not in self._session.get_providers():
            raise UnavailableError(
                f"{self._provider} is installed but did not start, so onnxruntime fell back to the CPU; "
                "check that its CUDA, cuDNN and TensorRT libraries are on the library path"
            )
        self.description += precision_settings(self._provider, self._session.get_provider_options()[self._provider])
        self._ran_elsewhere = False

    def _run(self, batch: np.ndarray) -> list[Any]:
        outputs = list(self._session.run(self.output_names, {self.input.name: batch}))
        folder, self._profile_folder = self._profile_folder, None
        if folder:
            with folder:
                events = json.loads(Path(self._session.end_profiling()).read_bytes())
            nodes = collections.Counter(event["args"].get("provider") for event in events if event["cat"] == "Node")
            self._ran_elsewhere = not nodes[self._provider]
            if nodes[_CPU]:
                self.description += f", {nodes[_CPU]} of {nodes[_CPU] + nodes[self._provider]} nodes on the CPU"
        if self._ran_elsewhere:
            raise UnavailableError(f"{self._provider} took none of the nodes, so onnxruntime fell back to the CPU")
        return outputs


def _available_provider(wanted: str, available: list[str]) -> str:
    for name in available:
        if wanted.lower() in (name.lower(), name.lower().replace("executionprovider", "")):
            return name
    raise UnavailableError(f"this onnxruntime has no provider {wanted!r}; it has {', '.join(available)}")


def precision_settings(provider: str, options: dict[str, str]) -> str:
    """Whether the provider may cut float32 arithmetic short."""
    if provider == _CPU:
        return " (TF32 off, FP16 off)"
    if provider not in ("CUDAExecutionProvider", "TensorrtExecutionProvider"):
        return " (TF32 and FP16 settings unknown)"
    tf32 = options.get("use_tf32", "1") != "0" and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    fp16 = provider.startswith("Tensorrt") and bool(
        {options.get("trt_fp16_enable"), os.environ.get("ORT_TENSORRT_FP16_ENABLE")} & {"1", "True", "true"}
    )
    return f" (TF32 {'on' if tf32 else 'off'}, FP16 {'on' if fp16 else 'off'})"


class _OpenVino(Session):
    def _load(self, model: str | bytes, provider: str | None) -> None:
        self.description = "OpenVINO"
        openvino = require("openvino", "--runtime openvino")
        core, device = openvino.Core(), (provider or "CPU").upper()
        if device not in core.available_devices:
            raise UnavailableError(f"OpenVINO has no device {device}; it has {', '.join(core.available_devices)}")
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}, {device}"
        self._compiled = core.compile_model(core.read_model(model), device, self._options)
        precision = self._compiled.get_property(_EXACT_FLOATS.key).get_type_name()
        self.description += f" ({precision})"
        if precision != _EXACT_FLOATS.value:
            self.exact_option = _EXACT_FLOATS

    def _run(self, batch: np.ndarray) -> list[Any]:
        return list(self._compiled.create_infer_request().infer([batch]).to_tuple())


class _OpenCvDnn(Session):
    def _load(self, model: str | bytes, provider: str | None) -> None:
        self.description = "OpenCV dnn"
        cv2 = require("cv2", "--runtime opencv")
        if self._options:
            raise InputError("OpenCV's dnn takes no runtime options")
        if (provider or "cpu").lower() != "cpu":
            raise UnavailableError(f"OpenCV's dnn is run on the CPU only, not on {provider!r}")
        self.description = f"OpenCV {cv2.__version__} dnn, CPU (FP16 off)"
        self._net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8) if isinstance(model, bytes) else model)

    def _run(self, batch: np.ndarray) -> list[Any]:
        self._net.setInput(batch)
        return list(self._net.forward(self.output_names))


_SESSIONS: dict[str, type[Session]] = {"onnxruntime": _OnnxRuntime, "openvino": _OpenVino, "opencv": _OpenCvDnn}
RUNTIMES = tuple(_SESSIONS)


class Runtime(NamedTuple):
    """What runs a model. It has its own defaults, as in a plain program, but for the `options` that the user names."""

    name: str = "onnxruntime"
    provider: str | None = None
    options: Mapping[str, str] | None = None

    @property
    def is_default(self) -> bool:
        return self.name == Runtime().name and not (self.provider or self.options)

    def open(self, model: PathLike | bytes) -> Session:
        if not isinstance(self.options or {}, Mapping):
            raise InputError(f"runtime_options must be a dict, not {type(self.options).__name__}")
        options = {str(key): str(value) for key, value in (self.options or {}).items()}
        return _SESSIONS[choice("runtime", self.name, RUNTIMES)](model, self.provider, options)


def open_session(model: PathLike | bytes, runtime: str = "onnxruntime", provider: str | None = None) -> Session:
    return Runtime(runtime, provider).open(model)
