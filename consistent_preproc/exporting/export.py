"""From a torch model to a bundle that has passed its own parity check."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Sequence

import numpy as np

from ..bundle import Bundle
from ..bundle.recording import Recorder
from ..checks.layers import Run, against_modules
from ..checks.parity import check_parity
from ..checks.report import Report
from ..errors import Caveat, InputError, MismatchError, UnavailableError
from ..extras import require
from ..files import PathLike, as_path
from ..inputs.kinds import chosen_kinds
from ..models.onnxfile import SPEC_KEY, read_model_info
from ..pipeline import Pipeline, as_pipeline, as_size
from ..plan import Size
from ..probes import lossless_probes
from ..results import Result, Rivals
from ..spec.storage import spec_text
from ..verification.scope import rivals_told
from .golden import MODEL, Images, ModelRecording, as_frame_sizes, new_bundle

if TYPE_CHECKING:
    from .torch_model import FlatModel

JOINED = "joined.onnx"


@dataclass(frozen=True)
class Export(Result):
    """What was written. `opset` and `ir_version` are read back from the file."""

    folder: Path
    opset: int
    ir_version: int
    exporter: str
    parity: Report
    notes: tuple[str, ...]
    rivals: Rivals | None = None  # the wrong ports that the bundle tells from the spec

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
    dynamic_batch: bool = True,
    join: bool = False,
    input_size: Size | None = None,
    input_format: str = "rgb",
    frame_sizes: Iterable[Size] = (),
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
    overwrite: bool = False,
) -> Export:
    """Writes a bundle with model.onnx and torch's outputs on the probes and `images`. `model` is left as it was.

    `outputs` chooses among nested outputs by path, such as "logits" or "aux.0". `task` says how predictions are
    compared, where the outputs' names and shapes don't. If ONNX and torch disagree, nothing is written.
    Without `dynamic_batch` the file takes one image, and its outputs need no batch axis, as a list of boxes has none.
    `join` adds joined.onnx, which takes pixels in `input_format` (rgb, bgr or nv12), of `input_size` or any size.
    `frame_sizes`, `file_kinds` and `all_file_kinds` are as in `make_golden`.
    """
    spec = as_pipeline(pipeline, "the second argument of export").spec
    torch = require("torch", "export")
    onnx = require("onnx", "export")
    require("onnxruntime", "export, which checks what it writes,")
    from ..graph import PixelInput
    from .graphs import checked_graph, serialized
    from .torch_model import FlatModel, write_onnx

    pixels = PixelInput(None if input_size is None else as_size(input_size, "input_size"), input_format).checked()
    if not join and pixels != PixelInput(None):
        raise InputError("input_size and input_format describe the joined model; pass join=True as well")
    sizes, kinds = as_frame_sizes(frame_sizes), chosen_kinds(file_kinds, all_file_kinds)

    with new_bundle(folder, images, overwrite) as (scratch, found), torch.random.fork_rng(devices=[]):
        tensor = pipeline(next(lossless_probes(spec)).pixels, format="rgb")
        sample = np.stack([tensor, tensor[:, ::-1]] if dynamic_batch else [tensor])
        flat = FlatModel(model, sample, outputs)
        recording = ModelRecording(flat.run, f"torch {torch.__version__}, CPU", task, precision)
        free_axes = {0: "batch"} if dynamic_batch else {}
        if pipeline.output_shape is None:
            free_axes.update(enumerate(("height", "width"), 1 if spec.output.layout == "hwc" else 2))
        recorder = Recorder(scratch, spec, recording)
        recorder.add_all_probes(sizes)
        if pixels.size:
            recorder.add_probes_of_size(pixels.size, pixels.format)
        recorder.add_images(found)

        exporter = write_onnx(flat, sample, free_axes, scratch / MODEL, opset)
        graph = onnx.load(scratch / MODEL, load_external_data=False)
        graph.metadata_props.add(key=SPEC_KEY, value=spec_text(spec))
        (scratch / MODEL).write_bytes(graph.SerializeToString())
        info = read_model_info(scratch / MODEL)
        if join:
            (scratch / JOINED).write_bytes(serialized(checked_graph(spec, pixels, scratch / MODEL)))
        recorder.finish(recording.record(JOINED if join else None), kinds)

        parity = check_parity(scratch, trace=False)
        parity.bundle = str(folder)
        _require_parity(parity, scratch, flat)
        rivals = rivals_told(Bundle(scratch))
    for note in parity.notes:
        warnings.warn(note, Caveat, stacklevel=2)
    return Export(as_path(folder), info.opset, info.ir_version, exporter, parity, tuple(parity.notes), rivals)


def _require_parity(parity: Report, scratch: Path, model: FlatModel) -> None:
    from .torch_model import module_samples

    for check in parity.checks:
        if check.status not in ("failed", "unavailable"):
            continue
        clues = [f"on {finding.case}, {finding.message}" for finding in check.findings[:1]]
        if (check.name, check.status) == ("model", "failed"):
            bundle = Bundle(scratch)
            batch = bundle.tensor(next(case for case in bundle.cases if case.name == check.findings[0].case))[None]
            found = against_modules(module_samples(model, batch), Run(scratch / MODEL, batch))
            clues.append(found.message if found else "no single module diverges")
        message = "; ".join([f"{parity.bundle} was not written: {check.name} check: {check.summary}", *clues])
        error = MismatchError if check.status == "failed" else UnavailableError
        raise error(message.replace(str(scratch), parity.bundle))
