""".pte programs on ExecuTorch. Their delegates are opaque, so the precision is not known."""

from __future__ import annotations

from importlib import metadata
from typing import Any

import numpy as np

from .._support.extras import require
from .._support.files import PathLike
from ..errors import InputError
from .session import FileSession, ModelInfo, Port, first_bytes

# By the numbers of torch's ScalarType.
_DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32", 11: "bool"}


class ExecuTorch(FileSession):
    library = "executorch.runtime"
    may_crash = True

    @staticmethod
    def describe(model: PathLike) -> ModelInfo:
        if first_bytes(model, 6)[4:] != b"ET":
            raise InputError("is not an ExecuTorch program", "check the file", model)
        return ModelInfo(str(model))

    def _load(self, model: str, provider: str | None, options: dict[str, str]) -> None:
        runtime = require(self.library, "running a .pte file").Runtime.get()
        self.description = f"ExecuTorch {metadata.version('executorch')}"
        self._check_settings(provider, options, ["method"])
        self._program, name = runtime.load_program(model), options.get("method", "forward")
        if name not in self._program.method_names:
            methods = ", ".join(sorted(self._program.method_names))
            raise InputError(f"has no method {name!r}", f"name one of {methods} with --runtime-option method=", model)
        self._method = self._program.load_method(name)
        facts = self._method.metadata
        inputs = [_port(f"input{index}", facts.input_tensor_meta(index)) for index in range(facts.num_inputs())]
        outputs = [_port(f"out{index}", facts.output_tensor_meta(index)) for index in range(facts.num_outputs())]
        self.info.inputs, self.info.outputs = inputs, outputs
        self.description += ", CPU"

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        torch = require("torch", "running a .pte file")
        results = self._method.execute([torch.tensor(inputs[port.name]) for port in self.info.inputs])
        return [values.numpy().copy() for values in results]


def _port(name: str, tensor: Any) -> Port:
    return Port(name, _DTYPES.get(tensor.dtype(), "another type"), tuple(tensor.sizes()))
