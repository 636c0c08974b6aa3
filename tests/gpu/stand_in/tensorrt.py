"""A stand-in for TensorRT under scripts/emulate-gpu. Its engine is an ONNX file, which onnxruntime runs.

It reads and writes the emulated GPU's memory on the stream that it is given, so a wrong address or stream shows.
tests/runtimes/test_tensorrt.py holds every public name and argument here to TensorRT's own bindings.
"""

import enum

import numpy as np

from consistent_preproc._support.gpu import open_gpu
from consistent_preproc._support.native import core
from consistent_preproc.runtimes import open_session

__version__ = "stand-in"
_SIGNATURE, _LARGEST_BATCH = b"ftrt", 4
_TYPES = {"float32": "FLOAT", "float16": "HALF", "int8": "INT8", "int32": "INT32", "uint8": "UINT8", "bool": "BOOL"}
DataType = enum.Enum("DataType", list(_TYPES.values()))
TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
TensorFormat = enum.Enum("TensorFormat", "LINEAR")
TensorLocation = enum.Enum("TensorLocation", "DEVICE")


class Logger:
    ERROR = 1

    def __init__(self, min_severity):
        assert min_severity == self.ERROR


def init_libnvinfer_plugins(logger, namespace):
    return isinstance(logger, Logger) and isinstance(namespace, str)


class Runtime:
    def __init__(self, logger):
        assert isinstance(logger, Logger)

    def deserialize_cuda_engine(self, serialized_engine):
        is_whole = serialized_engine.startswith(_SIGNATURE) and serialized_engine.endswith(_SIGNATURE)
        return ICudaEngine(open_session(serialized_engine[4:-4])) if is_whole else None


class ICudaEngine:
    def __init__(self, session):
        self._session, self._ports = session, {port.name: port for port in session.info.inputs + session.info.outputs}

    @property
    def num_io_tensors(self):
        return len(self._ports)

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if self._ports[name] in self._session.info.inputs else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType[_TYPES[self._ports[name].dtype]]

    def get_tensor_shape(self, name):
        return [side or -1 for side in self._ports[name].shape]

    def get_tensor_profile_shape(self, name, profile_index):
        return [(count, *self._ports[name].shape[1:]) for count in (1, 2, _LARGEST_BATCH)]

    def get_tensor_format(self, name):
        return TensorFormat.LINEAR

    def get_tensor_location(self, name):
        return TensorLocation.DEVICE

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses = engine, {}, {}

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return self._engine._ports[name].accepts(shape) and shape[0] <= _LARGEST_BATCH

    def get_tensor_shape(self, name):
        (batch, *_), *_ = self._shapes.values()
        return [batch, *self._engine.get_tensor_shape(name)[1:]]

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return isinstance(memory, int)

    def execute_async_v3(self, stream_handle):
        gpu, session = open_gpu(0), self._engine._session
        inputs = {port.name: np.empty(self._shapes[port.name], port.dtype) for port in session.info.inputs}
        for name, values in inputs.items():
            gpu.download(self._addresses[name], stream_handle, values)
        for name, values in session.run(inputs).items():
            core.cuda_upload(gpu.handle, self._addresses[name], stream_handle, values)
        return True
