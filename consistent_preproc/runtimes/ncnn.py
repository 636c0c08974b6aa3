"""A .param file and its .bin on ncnn."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from .._support.extras import require
from .._support.files import PathLike, read_bytes
from ..errors import InputError
from .session import ExactOption, FileSession, ModelInfo, Port, first_bytes, whole_number, with_weights_beside

_MAGIC = b"7767517"
_WEIGHT_TAGS = {"int8": 0x000D4B38, "fp16": 0x01306B47}  # the word before such weights in the .bin
_EXACT_FLOATS = ExactOption("use_fp16_storage", "false", "ncnn keeps values in 16 bits by default")


class Ncnn(FileSession):
    library = "ncnn"
    may_crash = True

    @staticmethod
    def describe(model: PathLike) -> ModelInfo:
        if first_bytes(model, len(_MAGIC)) != _MAGIC:
            raise InputError(f"is not an ncnn model, which starts with {_MAGIC.decode()}", "check the file", model)
        if re.search(rb"^pnnx\.Input ", read_bytes(model), re.MULTILINE):
            raise InputError("is pnnx's own graph", "give the .ncnn.param file that it wrote too", model)
        info = with_weights_beside(model)
        info.has_batch_axis = False
        return info

    @staticmethod
    def for_bundle(file: Path) -> dict[str, bytes]:
        return {suffix: read_bytes(file.with_suffix(suffix)) for suffix in (".param", ".bin")}

    def _load(self, model: str, provider: str | None, options: dict[str, str]) -> None:
        self._ncnn = require(self.library, "running an ncnn model")
        self.description, self._net = f"ncnn {self._ncnn.__version__}", self._ncnn.Net()
        settings, weights = self._net.opt, Path(model).with_suffix(".bin")
        switches = [name for name in dir(settings) if name.startswith("use_") and name != "use_vulkan_compute"]
        self._check_settings(provider, options, ["num_threads", *switches])
        for key in options:
            setattr(settings, key, _switch(options, key) if key in switches else whole_number(options, key))
        if self._net.load_param(model) or self._net.load_model(str(weights)):
            raise ValueError(f"it or {weights.name} is cut short, or has a layer that is not known")
        self.info.inputs = [Port(name, "float32", None) for name in self._net.input_names()]
        self.info.outputs = [Port(name, "float32", None) for name in self._net.output_names()]
        words = np.fromfile(weights, "<u4")
        self.info.precision = next((name for name, tag in _WEIGHT_TAGS.items() if tag in words), "fp32")
        self.arithmetic = "bf16" if settings.use_bf16_storage else "fp16" if settings.use_fp16_storage else "fp32"
        self.exact_option = _EXACT_FLOATS if settings.use_fp16_storage else None
        self.description += f", CPU ({self.arithmetic})"

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        with self._net.create_extractor() as extractor:
            for name, values in inputs.items():
                extractor.input(name, self._ncnn.Mat(values).clone())  # which aligns each channel, as layers expect
            results = [extractor.extract(port.name) for port in self.info.outputs]
            if any(status for status, _ in results):
                raise ValueError("a layer failed on this input")
            return [np.array(values) for _, values in results]


def _switch(options: dict[str, str], key: str) -> bool:
    if options[key].lower() not in ("true", "false", "1", "0"):
        raise InputError(f"the runtime option {key} takes true or false, not {options[key]!r}")
    return options[key].lower() in ("true", "1")
