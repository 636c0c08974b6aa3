""".mnn files on MNN."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np

from .._support.extras import require
from .._support.files import PathLike, read_bytes
from ..errors import choice
from .session import FileSession, ModelInfo, Port, first_bytes, whole_number

_DTYPES = {"dtype.float": "float32", "dtype.int": "int32", "dtype.uint8": "uint8", "dtype.int8": "int8"}
# By MNN's schema: the places of fields in their tables, and the kinds of operator and of packed weights.
_NET_TENSORS, _NET_OPERATORS, _TENSOR_QUANTIZATION = 1, 3, 4
_OPERATOR_KIND, _OPERATOR_FIELDS, _PACKED_WEIGHTS, _INTEGER_WEIGHTS, _PACKING = 1, 2, 3, 4, 2
_CONVOLUTION, _HALVES = 9, 3


class Mnn(FileSession):
    library = "MNN"
    may_crash = True

    @staticmethod
    def describe(model: PathLike) -> ModelInfo:
        first_bytes(model, 1)  # the format has no signature
        weights = Path(f"{model}.weight")
        return ModelInfo(str(model), side_files={weights.name} if weights.is_file() else set())

    @staticmethod
    def for_bundle(file: Path) -> dict[str, bytes]:
        weights = {".mnn.weight": read_bytes(f"{file}.weight")} if Mnn.describe(file).side_files else {}
        return {".mnn": read_bytes(file), **weights}

    def _load(self, model: str, provider: str | None, options: dict[str, str]) -> None:
        mnn = require(self.library, "running an MNN model")
        self.description, self._expressions = f"MNN {mnn.version()}", mnn.expr
        self._check_settings(provider, options, ["thread_num", "precision_mode"])
        mode = choice("precision_mode", options.get("precision_mode", "Normal"), ("Normal", "High", "Low"))
        threads = {"thread_num": whole_number(options, "thread_num")} if "thread_num" in options else {}
        precisions = set(_precisions_in(read_bytes(model)))
        self._module = mnn.nn.load_module_from_file(
            model, [], [], precision_mode=getattr(mnn.expr.PrecisionMode, mode), **threads
        )
        facts = self._module.get_info()
        self._inputs = dict(zip(facts["inputNames"], facts["inputs"]))
        for name, variable in self._inputs.items():
            shape = tuple(side if side > 0 else None for side in variable.shape)
            self.info.inputs.append(Port(name, _DTYPES.get(str(variable.dtype), "another type"), shape))
        self.info.outputs = [Port(name, "", None) for name in facts["outputNames"]]
        self.info.precision = next((name for name in ("int8", "fp16") if name in precisions), "fp32")
        self.arithmetic = "fp16" if mode == "Low" else "fp32"
        self.description += f", CPU ({self.arithmetic})"

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        expressions, variables = self._expressions, []
        packed, planar = expressions.NC4HW4, expressions.NCHW
        for name, like in self._inputs.items():
            is_packed = like.data_format == packed
            given = inputs[name]
            variable = expressions.const(
                given, list(given.shape), planar if is_packed else like.data_format, like.dtype
            )
            variables.append(expressions.convert(variable, packed) if is_packed else variable)
        results = self._module.forward(variables)
        if len(results) != len(self.info.outputs):
            raise ValueError("it gave no outputs")
        unpacked = [expressions.convert(each, planar) if each.data_format == packed else each for each in results]
        return [np.array(each.read()) for each in unpacked]


def _precisions_in(content: bytes) -> Iterator[str]:
    """MNN's own interface does not tell how the weights are stored."""
    table = require("flatbuffers.table", "running an MNN model").Table

    def place(parent: Any, number: int) -> int:
        return int(parent.Offset(4 + 2 * number))

    def child(parent: Any, number: int) -> Any:
        return place(parent, number) and table(content, parent.Indirect(parent.Pos + place(parent, number)))

    def children(parent: Any, number: int) -> Iterator[Any]:
        offset = place(parent, number)
        for index in range(offset and parent.VectorLen(offset)):
            yield table(content, parent.Indirect(parent.Vector(offset) + 4 * index))

    def small_number(parent: Any, number: int) -> int:
        return place(parent, number) and content[parent.Pos + place(parent, number)]

    net = table(content, int.from_bytes(content[:4], "little"))
    if any(place(tensor, _TENSOR_QUANTIZATION) for tensor in children(net, _NET_TENSORS)):
        yield "int8"
    for operator in children(net, _NET_OPERATORS):
        if small_number(operator, _OPERATOR_KIND) == _CONVOLUTION:
            convolution = child(operator, _OPERATOR_FIELDS)
            if weights := child(convolution, _PACKED_WEIGHTS):
                yield "fp16" if small_number(weights, _PACKING) == _HALVES else "int8"
            elif place(convolution, _INTEGER_WEIGHTS):
                yield "int8"
