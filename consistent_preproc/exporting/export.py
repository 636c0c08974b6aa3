"""From a torch model to a bundle that has passed its own parity check."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from ..bundle.recording import Recorder
from ..checks.parity import check_parity
from ..checks.report import Report
from ..errors import Caveat, MismatchError, UnavailableError
from ..extras import require
from ..files import PathLike, as_path
from ..models.onnxfile import SPEC_KEY, read_model_info
from ..pipeline import Pipeline, as_pipeline
from ..probes import lossless_probes
from ..spec.storage import spec_text
from .golden import MODEL, Images, ModelRecording, new_bundle

_JETPACK_5_OPSET, _JETPACK_5_IR = 17, 8


@dataclass(frozen=True)
class Export:
    """What was written. `opset` and `ir_version` are read back from the file."""

    folder: Path
    opset: int
    ir_version: int
    exporter: str
    parity: Report
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return self.parity.ok

    def __fspath__(self) -> str:
        return str(self.folder)


def export(
    model: Any,
    pipeline: Pipeline,
    folder: PathLike,
    *,
    images: Images = None,
    opset: int | None = None,
    outputs: Sequence[str] | None = None,
    task: str | None = None,
    precision: str = "fp32",
    overwrite: bool = False,
) -> Export:
    """Writes a bundle with model.onnx and torch's outputs on the probes and `images`. `model` is left as it was.

    `outputs` chooses among nested outputs by path, such as "logits" or "aux.0". `task` says how predictions are
    compared, where the outputs' names and shapes don't. If ONNX and torch disagree, nothing is written.
    """
    spec = as_pipeline(pipeline, "the second argument of export").spec
    torch = require("torch", "export")
    onnx = require("onnx", "export")
    require("onnxruntime", "export, which checks what it writes,")
    from .torch_model import FlatModel, write_onnx

    with new_bundle(folder, images, overwrite) as (scratch, found), torch.random.fork_rng(devices=[]):
        tensor = pipeline(next(lossless_probes(spec)).pixels, format="rgb")
        sample = np.stack([tensor, tensor[:, ::-1]])
        flat = FlatModel(model, sample, outputs)
        recording = ModelRecording(flat.run, f"torch {torch.__version__}, CPU", task, precision)
        free_axes = {0: "batch"}
        if pipeline.output_shape is None:
            free_axes.update(enumerate(("height", "width"), 1 if spec.output.layout == "hwc" else 2))
        recorder = Recorder(scratch, spec, recording)
        recorder.add_all_probes()
        recorder.add_images(found)

        exporter = write_onnx(flat, sample, free_axes, scratch / MODEL, opset)
        graph = onnx.load(scratch / MODEL, load_external_data=False)
        graph.metadata_props.add(key=SPEC_KEY, value=spec_text(spec))
        (scratch / MODEL).write_bytes(graph.SerializeToString())
        info = read_model_info(scratch / MODEL)
        recorder.finish(recording.record())

        parity = check_parity(scratch)
        parity.bundle = str(folder)
        _require_parity(parity, str(scratch))
    notes = []
    if info.opset > _JETPACK_5_OPSET or info.ir_version > _JETPACK_5_IR:
        notes.append(
            f"JetPack 5 won't load this model: it has opset {info.opset} and IR version {info.ir_version}, "
            f"and JetPack 5 takes up to opset {_JETPACK_5_OPSET} and IR version {_JETPACK_5_IR}"
        )
        warnings.warn(notes[0], Caveat, stacklevel=2)
    return Export(as_path(folder), info.opset, info.ir_version, exporter, parity, (*notes, *parity.notes))


def _require_parity(parity: Report, scratch: str) -> None:
    for check in parity.checks:
        if check.status in ("failed", "unavailable"):
            worst = "".join(f"; on {finding.case}, {finding.message}" for finding in check.findings[:1])
            message = f"{parity.bundle} was not written: {check.name} check: {check.summary}{worst}"
            error = MismatchError if check.status == "failed" else UnavailableError
            raise error(message.replace(scratch, parity.bundle))
