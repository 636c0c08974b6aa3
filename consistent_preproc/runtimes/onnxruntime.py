"""ONNX models on onnxruntime. A provider that is not the one asked for is an error."""

from __future__ import annotations

import collections
import json
import os
import platform
import tempfile
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from .._support.extras import require
from ..errors import UnavailableError
from .onnx_file import read_model_info
from .session import ExactOption, FileSession

_CPU = "CPUExecutionProvider"
_EXACT_INT8 = ExactOption("session.x64quantprecision", "1", "onnxruntime's INT8 sums saturate on a CPU without VNNI")


class OnnxRuntime(FileSession):
    library = "onnxruntime"
    describe = staticmethod(read_model_info)

    def _load(self, model: str | bytes, provider: str | None, options: dict[str, str]) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        runtime = require(self.library, "running an ONNX model")
        self._provider = _available_provider(provider or "cpu", runtime.get_available_providers())
        self.description = f"onnxruntime {runtime.__version__}, {self._provider}"
        settings = runtime.SessionOptions()
        settings.log_severity_level = 4  # failures reach us as exceptions
        settings.enable_cpu_mem_arena = False  # which changes no result, and would keep the largest batch's memory
        # onnxruntime ignores this variable, by which torchrun keeps its ranks from taking every core each.
        if os.environ.get("OMP_NUM_THREADS", "").isdecimal():
            settings.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
        for key, value in options.items():
            settings.add_session_config_entry(key, value)
        is_x86 = self._provider == _CPU and platform.machine().lower() in ("x86_64", "amd64")
        if self.info.precision == "int8" and is_x86 and _EXACT_INT8.key not in options:
            self.exact_option = _EXACT_INT8
        self._profile_folder = None
        if self._provider != _CPU:
            # Only a profile shows where nodes really ran.
            self._profile_folder = tempfile.TemporaryDirectory()
            settings.enable_profiling = True
            settings.profile_file_prefix = os.path.join(self._profile_folder.name, "profile")
        self._session = runtime.InferenceSession(model, settings, providers=[self._provider])
        self._session.disable_fallback()
        if self._provider not in self._session.get_providers():
            problem = f"{self._provider} is installed but did not start, so onnxruntime fell back to the CPU"
            raise UnavailableError(problem, "check that its CUDA, cuDNN and TensorRT libraries are on the library path")
        self.arithmetic = arithmetic_of(self._provider, self._session.get_provider_options()[self._provider], options)
        self.description += f" ({self.arithmetic or 'its precision is not known'})"
        self._ran_elsewhere = False

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        outputs = list(self._session.run(None, inputs))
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


def arithmetic_of(provider: str, provider_options: Mapping[str, str], options: Mapping[str, str]) -> str | None:
    """The precision to which the provider may cut float32 arithmetic short."""

    def is_on(option: str, variable: str) -> bool:
        return bool({provider_options.get(option), os.environ.get(variable)} & {"1", "True", "true"})

    if provider == _CPU:
        return "bf16" if options.get("mlas.enable_gemm_fastmath_arm64_bfloat16") == "1" else "fp32"
    if provider not in ("CUDAExecutionProvider", "TensorrtExecutionProvider"):
        return None
    for precision in ("int8", "bf16", "fp16") if provider.startswith("Tensorrt") else ():
        if is_on(f"trt_{precision}_enable", f"ORT_TENSORRT_{precision.upper()}_ENABLE"):
            return precision
    has_tf32 = provider_options.get("use_tf32", "1") != "0" and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    return "tf32" if has_tf32 else "fp32"
