"""ONNX models on OpenCV's dnn."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._support.extras import require
from .onnx_file import read_model_info
from .session import FileSession


class OpenCvDnn(FileSession):
    library = "cv2"
    describe = staticmethod(read_model_info)

    def _load(self, model: str | bytes, provider: str | None, options: dict[str, str]) -> None:
        cv2 = require(self.library, "--runtime opencv")
        self.description = f"OpenCV {cv2.__version__} dnn"
        self._check_settings(provider, options, ())
        self.description += ", CPU (fp32)"
        self.arithmetic = "fp32"
        self._net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8) if isinstance(model, bytes) else model)

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        for name, values in inputs.items():
            self._net.setInput(values, name)
        return [values.copy() for values in self._net.forward([port.name for port in self.info.outputs])]
