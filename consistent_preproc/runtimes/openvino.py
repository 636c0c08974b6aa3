"""OpenVINO's own IR, an .xml file and its .bin, and ONNX models on OpenVINO."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from .._support.extras import require
from .._support.files import PathLike, as_path, read_bytes
from ..errors import UnavailableError, first_line
from .onnx_file import read_model_info
from .session import ExactOption, FileSession, ModelInfo, Port, with_weights_beside

_EXACT_FLOATS = ExactOption("INFERENCE_PRECISION_HINT", "f32", "OpenVINO computes in 16 bits on this device")
_FLOATS = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}
_QUANTIZERS, _SMALL_WEIGHTS = {"FakeQuantize", "FakeConvert"}, {"i8", "u8", "i4", "u4", "nf4"}


class OpenVino(FileSession):
    library = "openvino"
    may_crash = True

    @staticmethod
    def describe(model: PathLike | bytes) -> ModelInfo:
        if isinstance(model, bytes) or as_path(model).suffix.lower() != ".xml":
            return read_model_info(model)
        return with_weights_beside(model)

    @staticmethod
    def for_bundle(file: Path) -> dict[str, bytes]:
        return {suffix: read_bytes(file.with_suffix(suffix)) for suffix in (".xml", ".bin")}

    def _load(self, model: str | bytes, provider: str | None, options: dict[str, str]) -> None:
        openvino = require(self.library, "running a model on OpenVINO")
        core, device = openvino.Core(), (provider or "CPU").upper()
        if device not in core.available_devices:
            raise UnavailableError(f"OpenVINO has no device {device}; it has {', '.join(core.available_devices)}")
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}, {device}"
        graph = core.read_model(model)
        if not self.info.inputs:
            self.info.precision = _precision_of(graph)
            self.info.outputs = [_port(port, f"out{index}") for index, port in enumerate(graph.outputs)]
            self.info.inputs = [_port(port, f"input{index}") for index, port in enumerate(graph.inputs)]
        try:
            self._compiled = core.compile_model(graph, device, options)
        except RuntimeError as error:  # whose first lines only say where it was raised
            raise RuntimeError(str(error).strip().splitlines()[-1] or first_line(error)) from error
        precision = self._compiled.get_property(_EXACT_FLOATS.key).get_type_name()
        self.arithmetic = _FLOATS.get(precision)
        self.description += f" ({self.arithmetic or precision})"
        if precision != _EXACT_FLOATS.value:
            self.exact_option = _EXACT_FLOATS

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        return list(
            self._compiled.create_infer_request().infer([inputs[port.name] for port in self.info.inputs]).to_tuple()
        )


def _port(port: Any, unnamed: str) -> Port:
    shape = port.get_partial_shape()
    sides = tuple(side.get_length() if side.is_static else None for side in shape) if shape.rank.is_static else None
    return Port(port.get_any_name() if port.get_names() else unnamed, port.get_element_type().to_dtype().name, sides)


def _precision_of(graph: Any) -> str:
    nodes = graph.get_ops()
    constants = {node.get_element_type().get_type_name() for node in nodes if node.get_type_name() == "Constant"}
    if constants & _SMALL_WEIGHTS or _QUANTIZERS & {node.get_type_name() for node in nodes}:
        return "int8"
    return next((_FLOATS[name] for name in ("bf16", "f16") if name in constants), "fp32")
