"""ONNX models on OpenVINO."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._support.extras import require
from ..errors import UnavailableError
from .onnx_file import read_model_info
from .session import ExactOption, Session

_EXACT_FLOATS = ExactOption("INFERENCE_PRECISION_HINT", "f32", "OpenVINO computes in 16 bits on this device")


class OpenVino(Session):
    library = "openvino"
    describe = staticmethod(read_model_info)

    def _load(self, model: str | bytes, provider: str | None, options: dict[str, str]) -> None:
        openvino = require(self.library, "--runtime openvino")
        core, device = openvino.Core(), (provider or "CPU").upper()
        if device not in core.available_devices:
            raise UnavailableError(f"OpenVINO has no device {device}; it has {', '.join(core.available_devices)}")
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}, {device}"
        self._compiled = core.compile_model(core.read_model(model), device, options)
        precision = self._compiled.get_property(_EXACT_FLOATS.key).get_type_name()
        self.arithmetic = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}.get(precision)
        self.description += f" ({self.arithmetic or precision})"
        if precision != _EXACT_FLOATS.value:
            self.exact_option = _EXACT_FLOATS

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        return list(
            self._compiled.create_infer_request().infer([inputs[port.name] for port in self.info.inputs]).to_tuple()
        )
