"""check_parity: the options, and the report."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from ..._support.environment import changes, describe_environment
from ..._support.files import PathLike
from ...adapters import Reading
from ...bundle import Bundle
from ...bundle.manifest import MANIFEST, file_digest
from ...bundle.models import ModelChoice
from ...errors import Error, InputError
from ...inputs.candidate import FolderCandidate
from ...outputs.comparator import Comparator
from ...results.report import Check, Difference, Report
from ...runtimes import Runtime, UsersModel
from .comparing import ParityOptions
from .layers import Run, between_runs
from .running import check_models, check_written_outputs

_NO_LAYERS_FAULT = "runtime-option", "outputs-exchanged"


def check_parity(
    bundle: PathLike,
    *,
    model: UsersModel | None = None,
    model_input: str | None = None,
    model_outputs: Mapping[str, str] | None = None,
    model_boxes: str | None = None,
    runtime: str | None = None,
    provider: str | None = None,
    runtime_options: Mapping[str, str] | None = None,
    precision: str | None = None,
    max_changed: float | None = None,
    task: str | None = None,
    top_k: int = 1,
    variations: int | None = None,
    score_threshold: float | None = None,
    outputs_from: PathLike | None = None,
    trace: bool = True,
) -> Report:
    """Runs the bundle's model, or `model`, on the recorded tensors and compares every output.

    `model` is a file of any runtime, or your function from a batch of one to the outputs. Its layout, type and
    quantisation are read from the file. Where that leaves a doubt, `model_input` says "pixels" or "tensor", "rgb" or
    "bgr", and "chw" or "hwc", with commas between. `model_outputs` has the file's name for each recorded output, and
    `model_boxes` is "shares" of the input or "pixels".
    The runtime has its own defaults. `runtime_options` are the settings that your program gives it.
    The precision follows from the file and the runtime. `precision` (fp32, tf32, fp16, bf16 or int8) takes its place,
    unless both compute in float32, and `max_changed` that of its share of predictions that may change.
    `variations` is how many variations of your images the model runs on.
    `score_threshold` is the one that your application applies to a detector's boxes.
    `outputs_from` is a folder that another engine wrote its outputs to.
    On a failure, `trace` looks for the first node that diverges from the bundle's model on onnxruntime's CPU.
    """
    if outputs_from is not None and (model or provider):
        raise InputError("outputs that were written already can't go with a model or a provider")
    opened = Bundle(bundle)
    options = ParityOptions(precision, task, score_threshold, max_changed, top_k, variations)
    if outputs_from is not None:
        result = check_written_outputs(opened, options, FolderCandidate(outputs_from, "outputs"))
    else:
        reading = Reading.of(model_input, model_outputs, model_boxes)
        result = check_models(opened, options, ModelChoice(model, Runtime(runtime, provider, runtime_options), reading))
    report = new_report(opened, str(bundle), result.engine, [opened.files_check, *result.checks])
    report.differences, report.against_onnx_outputs = result.causes, result.is_against_onnx_outputs
    report.models = result.runs
    report.notes = list(dict.fromkeys([*result.notes, *result.portability_notes]))
    report.precision = result.comparator.precision.name if result.comparator else None
    needs_a_layer = not any(cause.code in _NO_LAYERS_FAULT for cause in result.causes)
    if trace and result.comparator and result.failed_run and needs_a_layer:
        _trace(report, result.comparator, *result.failed_run)
    return report


def _trace(report: Report, comparator: Comparator, recorded: Run, failed: Run) -> None:
    if Path(recorded.model).samefile(failed.model) and failed.runtime.is_default:
        report.notes.append("No layer is named: the bundle's own model on the CPU has nothing to be traced against.")
        return
    try:
        found = between_runs(recorded, failed, comparator.precision)
    except Error as error:
        report.notes.append(f"No layer is named: {error}")
        return
    if found is None:
        report.notes.append("No layer is named: the tensors that both graphs have by name agree, once each is exposed.")
        return
    report.first_layer = found.layer
    report.differences.append(Difference("layer", "model", found.message, found.remedy, found.is_certain))


def new_report(bundle: Bundle, title: str, subject: str, checks: list[Check]) -> Report:
    manifest = bundle.manifest
    moved, digest = changes(manifest.environment, describe_environment()), file_digest(bundle.folder, MANIFEST)
    return Report(title, manifest.fingerprint, subject, checks, moved, bundle_sha256=digest)
