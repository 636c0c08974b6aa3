""".tflite files on LiteRT, which was TensorFlow Lite."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from .._support.extras import require
from .._support.files import PathLike, read_bytes
from ..errors import InputError, UnavailableError, first_line
from .session import FileSession, ModelInfo, Port, first_bytes, whole_number
from .ultralytics_metadata import metadata_in, without_data_set

_METADATA = "metadata.json"  # which Ultralytics appends to the file, in a zip archive


class LiteRt(FileSession):
    library = "ai_edge_litert.interpreter"
    may_crash = True

    @staticmethod
    def describe(model: PathLike) -> ModelInfo:
        if first_bytes(model, 8)[4:] != b"TFL3":
            raise InputError("is not a LiteRT model", "check the file", model)
        found, _ = _appended_metadata(model)
        return ModelInfo(str(model), metadata=found, may_give_shares={"task", "names"} <= found.keys())

    @staticmethod
    def for_bundle(file: Path) -> dict[str, bytes]:
        found, start = _appended_metadata(file)
        stream = io.BytesIO(read_bytes(file)[:start])
        if found:
            with zipfile.ZipFile(stream, "a") as archive:
                private = {key: without_data_set(key, value) for key, value in found.items()}
                archive.writestr(zipfile.ZipInfo(_METADATA), json.dumps(private))
        return {".tflite": stream.getvalue()}

    def _load(self, model: str, provider: str | None, options: dict[str, str]) -> None:
        litert = require(self.library, "running a .tflite file")
        self.description, self.arithmetic = f"LiteRT {metadata.version('ai-edge-litert')}", "fp32"
        self._check_settings(provider, options, ["num_threads"])
        self._interpreter = litert.Interpreter(model, **{key: whole_number(options, key) for key in options})
        self._inputs, self._outputs = self._named_details()
        try:
            self._interpreter.allocate_tensors()
        except RuntimeError as error:
            if "op" not in first_line(error).lower().replace(":", " ").split():
                raise
            advice = "if it needs a delegate, give a function that runs it (--model MODULE:FUNCTION)"
            raise UnavailableError(f"{self.description} can't run {model}: {first_line(error)}", advice) from error
        self.info.inputs = [_port(*pair) for pair in self._inputs.items()]
        self.info.outputs = [_port(*pair) for pair in self._outputs.items()]
        tensors = self._interpreter.get_tensor_details()
        if any(tensor["quantization_parameters"]["scales"].size for tensor in tensors):
            self.info.precision = "int8"
        elif any(tensor["dtype"] == np.float16 for tensor in tensors):
            self.info.precision = "fp16"
        self.description += ", CPU (fp32)"

    def _named_details(self) -> list[dict[str, Any]]:
        """A signature has the names that the model's author gave, and the tensors those of the converter."""
        interpreter, names = self._interpreter, {}
        if len(interpreter.get_signature_list()) == 1:
            runner = interpreter.get_signature_runner()
            for details in (runner.get_input_details(), runner.get_output_details()):
                names.update({tensor["index"]: name for name, tensor in details.items()})
        return [
            {names.get(tensor["index"], tensor["name"]): tensor for tensor in tensors}
            for tensors in (interpreter.get_input_details(), interpreter.get_output_details())
        ]

    def _run(self, inputs: dict[str, np.ndarray]) -> list[Any]:
        interpreter = self._interpreter
        if any(tuple(self._inputs[name]["shape"]) != values.shape for name, values in inputs.items()):
            for name, values in inputs.items():
                interpreter.resize_tensor_input(self._inputs[name]["index"], values.shape)
                self._inputs[name]["shape"] = values.shape
            interpreter.allocate_tensors()
        for name, values in inputs.items():
            interpreter.set_tensor(self._inputs[name]["index"], values)
        interpreter.invoke()
        return [interpreter.get_tensor(tensor["index"]) for tensor in self._outputs.values()]


def _port(name: str, tensor: dict[str, Any]) -> Port:
    scale, zero_point = tensor["quantization"]
    shape = tuple(int(side) if side >= 0 else None for side in tensor["shape_signature"])
    dtype = np.dtype(tensor["dtype"])
    return Port(name, dtype.name, shape, (scale, zero_point) if scale and dtype.kind in "iu" else None)


def _appended_metadata(model: PathLike) -> tuple[dict[str, str], int | None]:
    """With the place in the file where its archive starts."""
    try:
        with zipfile.ZipFile(model) as archive:
            if archive.namelist() == [_METADATA]:
                return metadata_in(archive.read(_METADATA)), archive.getinfo(_METADATA).header_offset
    except (zipfile.BadZipFile, zlib.error, ValueError, OSError):
        pass  # most files have no archive, and the model needs none
    return {}, None
