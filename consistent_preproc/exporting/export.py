"""From a torch model to a bundle that has passed its own parity check."""

from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Mapping, Sequence

import numpy as np

from .._support.extras import require
from .._support.files import PathLike, as_path, check_spares_inputs
from .._support.plurals import counted
from ..adapters import AdaptedModel, other_inputs_from
from ..bundle import Bundle
from ..bundle.models import ModelChoice, inputs_of
from ..bundle.recording import Recorder
from ..checks.parity import check_parity
from ..checks.parity.cases import tensor_named
from ..checks.parity.layers import Run, against_modules
from ..checks.stages.crops import Crops
from ..checks.verify.scope import caught_mistakes, own_images_note
from ..errors import Caveat, InputError, MismatchError, UnavailableError
from ..inputs.kinds import kind_rules
from ..inputs.samples import FRAMES_FOR_A_BUNDLE, Images, Sampler
from ..mistakes.probes import lossless_probes
from ..outputs.precisions import precision_named
from ..pipeline import Pipeline, as_pipeline
from ..plan import Size
from ..plan.color import settled_conversion
from ..plan.extent import as_frame_sizes, as_size
from ..results import CaughtMistakes, Result
from ..results.report import Report
from ..runtimes import open_session
from ..runtimes.onnx_file import read_model_info
from ..runtimes.session import CHECKPOINT_KEY, SPEC_KEY
from ..spec.storage import spec_text
from .golden import OwnImages, new_bundle
from .model_recording import MODEL, ModelRecording, StoredModel, copy_model
from .prediction_recording import ClassNames, PredictionOptions

if TYPE_CHECKING:
    from .torch_model import Batch, FlatModel

JOINED = "joined.onnx"


@dataclass(frozen=True)
class Export(Result):
    """What was written. `opset` and `ir_version` are read back from the file, and `exporter` says what wrote it."""

    folder: Path
    opset: int
    ir_version: int
    exporter: str
    parity: Report
    notes: tuple[str, ...]
    rivals: CaughtMistakes | None = None  # the wrong ports that the bundle tells from the spec

    @property
    def exit_status(self) -> int:
        return self.parity.exit_status

    def __fspath__(self) -> str:
        return str(self.folder)


def export(
    model: Any,
    pipeline: Pipeline,
    folder: PathLike,
    *,
    images: Images = None,
    frames: int | None = None,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    rotation: str | None = None,
    crops: Crops | PathLike | None = None,
    onnx: PathLike | None = None,
    opset: int | None = None,
    inputs: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    task: str | None = None,
    precision: str | None = None,
    classes: ClassNames | None = None,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    max_detections: int | None = None,
    tiles: Size | None = None,
    overlap: float | None = None,
    compare_predictions: bool = True,
    variations: int | None = None,
    dynamic_batch: bool = True,
    join: bool = False,
    input_size: Size | None = None,
    input_format: str = "rgb",
    frame_sizes: Iterable[Size] = (),
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Export:
    """Writes a bundle with model.onnx and torch's outputs on the probes and `images`. `model` is left as it was.

    If ONNX and torch disagree, or the cases could not have shown it, nothing is written.
    `onnx` is another exporter's file, to check in place of writing one.
    `inputs` has what the model takes beside the image, by the names of its arguments: "mask", "source_size",
    "input_size", or a constant array. A size is (height, width), or with "_wh" after it (width, height).
    `outputs` chooses among nested outputs by path, such as "logits" or "aux.0". `task`, `precision` and
    `score_threshold` are as in `check_parity`, and become the bundle's defaults.
    `classes` are the class names: a list in the model's order, a dict, or a file. A model of timm, transformers or
    Ultralytics brings its own. `iou_threshold`, `max_detections`, `tiles` and `overlap` become those of `Predictor`.
    If the framework has code for a prediction, ours must equal it, unless `compare_predictions` is off.
    Without `dynamic_batch` the file takes one image, and its outputs need no batch axis, as a list of boxes has none.
    `join` adds joined.onnx, which takes pixels in `input_format` (rgb, bgr or nv12), of `input_size` or any size.
    For nv12 it converts by `matrix` and `range`, or else as the frames in `images` say.
    `images`, `frames`, `format`, `matrix`, `range`, `rotation`, `crops`, `variations`, `frame_sizes`, `file_kinds`
    and `all_file_kinds` are as in `make_golden`. `progress` names each step on stderr.
    """
    spec = as_pipeline(pipeline, "the second argument of export").spec
    torch = require("torch", "export")
    require("onnx", "export")
    require("onnxruntime", "export, which checks what it writes,")
    from ..backends.onnx.checking import checked_graph, serialized
    from ..backends.onnx.graph import PixelInput
    from . import frameworks
    from .framework_predictions import Framework, framework_of
    from .prediction_proof import prove_predictions
    from .torch_model import Batch, FlatModel

    prediction = PredictionOptions.of(classes, iou_threshold, max_detections, tiles, overlap)
    pixels = PixelInput(None if input_size is None else as_size(input_size, "input_size"), str(input_format).lower())
    if not join and pixels != PixelInput(None):
        raise InputError("input_size and input_format describe the joined model", "pass join=True as well")
    others = other_inputs_from(inputs, spec)
    if join and others:
        raise InputError(f"a joined model takes only pixels, and this one needs {others[0]} too", "leave out join")
    if onnx is not None and opset is not None:
        raise InputError("opset is for a file that export writes, and onnx= gives one", "leave one of them out")
    sizes, kinds = as_frame_sizes(frame_sizes, "frame_sizes"), kind_rules(spec, file_kinds, all_file_kinds)

    def announce(step: str) -> None:
        if progress:
            print(f"{folder}: {step}", file=sys.stderr, flush=True)

    with new_bundle(folder, overwrite) as scratch, torch.random.fork_rng(devices=[]):
        own = OwnImages(images, Sampler(FRAMES_FOR_A_BUNDLE, frames, format, matrix, range, rotation), crops)
        check_spares_inputs(folder, [onnx, *own.paths])
        if pixels.format == "nv12":
            pixels = PixelInput(pixels.size, pixels.format, *settled_conversion(matrix, range, own.conversions))
        pixels = pixels.checked()
        probe = next(lossless_probes(spec)).pixels
        tensor, size = pipeline(probe, format="rgb"), probe.shape[:2]
        sample = Batch(np.stack([tensor, tensor[:, ::-1]] if dynamic_batch and onnx is None else [tensor]), size)
        their_metadata = {} if onnx is None else read_model_info(onnx).metadata
        network = frameworks.inference_copy(model)
        checkpoint = {CHECKPOINT_KEY: frameworks.checkpoint_hash(network)}
        if not outputs:  # which name those of the model as it is
            frameworks.set_to_deploy(network, has_free_size=pipeline.output_shape is None, like=their_metadata)
        flat = FlatModel(network, spec, others, sample, outputs)
        if onnx is not None:
            copy_model(as_path(onnx), scratch, spec)
            theirs = AdaptedModel(open_session(onnx), spec, others)
            flat.keep_outputs_like(theirs.run_one(tensor, size), tensor, size, str(onnx))
        first_outputs = flat.run_one(tensor, size)
        has_result = not outputs or _has_a_head(first_outputs)
        metadata = frameworks.metadata_of(network, first_outputs, spec) if has_result else {}

        framework = Framework()
        if has_result:
            model_size = pipeline.geometry(size).model_size
            framework = framework_of(model, network, {**their_metadata, **metadata}, first_outputs, model_size)
        announce(f"running the model on the probes and {counted(own.count, 'images')}")
        asked, precision = precision, precision_named(precision or ("fp16" if flat.is_half else "fp32")).name
        recording = ModelRecording(
            flat.run_one,
            f"torch {torch.__version__}, CPU",
            task=task,
            declared=frameworks.declared_layout(network, {**their_metadata, **metadata}, first_outputs),
            precision=precision,
            score_threshold=score_threshold,
            image_count=own.count,
            variations=variations,
            stored=StoredModel(other_inputs=others),
            prediction=prediction.over(framework.classes, framework.head),
        )
        recorder = Recorder(scratch, spec, recording, image_count=own.count)
        recorder.add_all_probes(sizes)
        if pixels.size:
            recorder.add_probes_of_size(pixels.size, pixels.matrix, pixels.range)
        own.add_to(recorder)

        if onnx is None:
            announce(f"writing {MODEL}")
            exporter = _write_model(flat, pipeline, sample, scratch / MODEL, opset, {**metadata, **checkpoint})
            frameworks.adapt_file(network, scratch / MODEL, spec)
        else:
            exporter = f"given as {as_path(onnx).name}"
        if join:
            announce(f"writing {JOINED}")
            (scratch / JOINED).write_bytes(serialized(checked_graph(spec, pixels, scratch / MODEL)))
        announce("running the model on variations of the images")
        recording.finish(recorder, kinds, own.crops, JOINED if join else None)

        announce("checking ONNX against torch")
        parity = check_parity(scratch, precision=asked, trace=False)
        parity.bundle = str(folder)
        _require_parity(parity, scratch, flat, is_ours=onnx is None)
        info, written = read_model_info(scratch / MODEL), Bundle(scratch)
        if framework.name and compare_predictions and not outputs:
            announce(prove_predictions(written, framework, "fp16" if flat.is_half else "fp32", folder))
        rivals = caught_mistakes(written)
    if written.model and (names := written.model.classes):
        announce(f"its classes are {', '.join(map(ascii, names[:3]))}{', ...' if names[3:] else ''}")
    if held := own_images_note(written):
        announce(held)
    notes = [note for note in parity.notes if not any(run.contract in note for run in parity.models)]
    for note in notes:
        warnings.warn(note, Caveat, stacklevel=2)
    return Export(as_path(folder), info.opset, info.ir_version, exporter, parity, tuple(notes), rivals)


def _has_a_head(outputs: dict[str, np.ndarray]) -> bool:
    """Whether the outputs that the user chose begin with the model's result, and not with a feature map."""
    return next(iter(outputs)) in ("logits", "pred_boxes", "output", "output.0", "output.0.0")


def _write_model(
    model: FlatModel, pipeline: Pipeline, sample: Batch, path: Path, opset: int | None, metadata: dict[str, str]
) -> str:
    from .onnx_writing import finish_onnx, write_onnx

    free_axes = {0: "batch"} if len(sample.tensors) > 1 else {}
    if pipeline.output_shape is None:
        free_axes.update(enumerate(("height", "width"), 1 if pipeline.spec.output.channel_axis else 2))
    exporter = write_onnx(model, sample, free_axes, path, opset)
    finish_onnx(path, {SPEC_KEY: spec_text(pipeline.spec), **metadata})
    return exporter


def _require_parity(parity: Report, scratch: Path, model: FlatModel, is_ours: bool) -> None:
    from .torch_model import module_samples

    for check in sorted(parity.checks, key=lambda check: check.status != "failed"):
        if check.status not in ("failed", "unavailable"):
            continue
        clues = [f"on {finding.case}, {finding.message}" for finding in check.findings[:1]]
        if (check.name, check.status) == ("model", "failed") and check.findings and parity.precision == "fp32":
            bundle = Bundle(scratch)
            case = tensor_named(bundle, check.findings[0].case)
            run = Run(scratch / MODEL, inputs_of(bundle, ModelChoice()).of_one(*case))
            found = against_modules(module_samples(model, *case), run)
            clues.append(found.message if found else "no single module diverges")
        message = "; ".join([f"{parity.bundle} was not written: {check.name} check: {check.summary}", *clues])
        advice = [cause.mend for cause in parity.differences] + (parity.notes if check.is_unsure or not is_ours else [])
        if advice:
            message += f". {' '.join(advice)}"
        error = MismatchError if check.status == "failed" else UnavailableError
        raise error(message.replace(str(scratch), parity.bundle))
