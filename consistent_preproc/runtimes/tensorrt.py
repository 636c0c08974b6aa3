"""TensorRT engines, through the Python interface that it has from 8.5 on, in GPU memory of our own."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .._support.extras import require
from .._support.files import PathLike, as_path, read_bytes
from .._support.host import DEFAULT_STREAM
from ..errors import InputError, UnavailableError
from .session import FileSession, ModelInfo, Port, first_bytes, is_on_gpu
from .ultralytics_metadata import metadata_in

# By their names in tensorrt.DataType.
_DTYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BOOL": "bool",
    **{name: name.lower() for name in ("INT8", "UINT8", "INT32", "INT64")},
}
_ELSEWHERE = "run it with trtexec between check-parity --write-inputs and --outputs"


class TensorRt(FileSession):
    library = "tensorrt"
    takes_gpu_arrays = True

    @staticmethod
    def describe(model: PathLike) -> ModelInfo:
        return ModelInfo(str(model), metadata=_header(model)[0])

    def _load(self, model: str, provider: str | None, options: dict[str, str]) -> None:
        trt = require(self.library, "running a TensorRT engine")
        if not hasattr(trt.ICudaEngine, "num_io_tensors"):
            raise UnavailableError(f"TensorRT {trt.__version__} is older than 8.5", _ELSEWHERE)
        if options or (provider or "tensorrt").lower() not in ("tensorrt", "cuda"):
            raise InputError("an engine takes no provider or runtime option", "CUDA_VISIBLE_DEVICES chooses its GPU")
        from .._support.gpu import open_gpu  # which needs the compiled extension

        self._gpu = open_gpu(0)
        self.description = f"TensorRT {trt.__version__}, {self._gpu.name}"
        self._logger = trt.Logger(trt.Logger.ERROR)
        trt.init_libnvinfer_plugins(self._logger, "")
        self._runtime = trt.Runtime(self._logger)
        self._engine = engine = self._runtime.deserialize_cuda_engine(read_bytes(model)[_header(model)[1] :])
        if engine is None:
            problem = f"does not load on {self.description}, so it is damaged, or was built for another GPU or version"
            raise InputError(problem, "build it again on this device", model)
        self._context = engine.create_execution_context()
        if self._context is None:
            raise UnavailableError(f"{self.description} has too little memory for {model}")
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            dtype, shape = _DTYPES.get(engine.get_tensor_dtype(name).name), tuple(engine.get_tensor_shape(name))
            is_plain = engine.get_tensor_format(name) == trt.TensorFormat.LINEAR
            if not (dtype and is_plain and engine.get_tensor_location(name) == trt.TensorLocation.DEVICE):
                raise UnavailableError(f"the engine's tensor {name} is not a plain array on the GPU", _ELSEWHERE)
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            port = Port(name, dtype, tuple(side if side >= 0 else None for side in shape))
            (self.info.inputs if is_input else self.info.outputs).append(port)
        self._read_batch_sizes()
        self._read_precision()

    def _read_batch_sizes(self) -> None:
        for index, port in enumerate(self.info.inputs):
            if port.shape and port.shape[0] is None:
                least, _, most = (shape[0] for shape in self._engine.get_tensor_profile_shape(port.name, 0))
                self.info.largest_batch = most
                if least > 1 or least == most:
                    self.info.inputs[index] = port._replace(shape=(least, *port.shape[1:]))

    def _read_precision(self) -> None:
        """An engine does not tell how it was built, but Ultralytics' header does."""
        if arguments := self.info.metadata.get("args"):
            is_int8 = re.search(r"'int8': True|'quantize': 8\b", arguments)
            is_half = re.search(r"'half': True|'quantize': 16\b", arguments)
            self.info.precision, self.arithmetic = "int8" if is_int8 else "fp16" if is_half else "fp32", "tf32"

    def _run(self, inputs: dict[str, Any]) -> list[Any]:
        """An array on the GPU is read where it lies, and on its stream."""
        gpu, context, blocks = self._gpu, self._context, {}
        stream = next((each.stream for each in inputs.values() if is_on_gpu(each) and each.stream), DEFAULT_STREAM)
        for name, values in inputs.items():
            if not context.set_input_shape(name, values.shape):
                raise ValueError(f"the shape {values.shape} of {name} is outside the engine's profile")
            if not is_on_gpu(values):
                blocks[name] = gpu.upload(values, stream)
            context.set_tensor_address(name, values.pointer if is_on_gpu(values) else blocks[name].address)
        outputs = {}
        for port in self.info.outputs:
            shape = tuple(context.get_tensor_shape(port.name))
            if min(shape, default=0) < 0:
                raise UnavailableError(
                    f"the shape of the engine's output {port.name} depends on its values", _ELSEWHERE
                )
            outputs[port.name] = np.empty(shape, port.dtype)
            blocks[port.name] = gpu.block(max(outputs[port.name].nbytes, 1), stream)
            context.set_tensor_address(port.name, blocks[port.name].address)
        if not context.execute_async_v3(stream):
            raise ValueError("it did not start")
        for name, values in outputs.items():
            gpu.download(blocks[name].address, stream, values)
        return list(outputs.values())


def _header(model: PathLike) -> tuple[dict[str, str], int]:
    """Ultralytics writes a length and that much JSON before the engine. Returns its fields, and where it ends."""
    start = first_bytes(model, 5)
    end = 4 + int.from_bytes(start[:4], "little")
    if start[4:] != b"{" or end > as_path(model).stat().st_size:
        return {}, 0
    try:
        return metadata_in(first_bytes(model, end)[4:]), end
    except ValueError:
        raise InputError("its header is damaged", "export it again", model) from None
