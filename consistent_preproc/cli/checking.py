"""Commands that check a machine or a model against a bundle."""

import importlib.util
from pathlib import Path
from typing import Any, List, Optional

import typer

from .. import parity, twostage, verification
from ..backends import BACKENDS
from ..bundle import shipped_bundles
from ..errors import InputError
from ..models.runtimes import RUNTIMES
from ..parity import engines
from ..results.report import Report, worst_exit_status
from ..views.terminal import say, show_many, show_report
from .common import (
    ALL_FILE_KINDS_OPTION,
    FILE_KINDS_OPTION,
    FORMAT_OPTION,
    HTML_OPTION,
    JSON_OPTION,
    MATRIX_OPTION,
    MAX_CHANGED_OPTION,
    OVERWRITE_OPTION,
    PROVIDER_OPTION,
    RANGE_OPTION,
    RUNTIME_OPTION,
    TASK_OPTION,
    THRESHOLD_OPTION,
    ResultFiles,
    finish,
    runtime_options_from,
)

_PRECISION_OPTION = typer.Option(
    None, metavar="fp32|tf32|fp16|int8", help="In place of the bundle's recorded precision."
)


def verify_golden(
    bundle: Optional[Path] = typer.Argument(None, metavar="[BUNDLE]", help="The default is the shipped bundles."),
    backend: Optional[str] = typer.Option(None, metavar="|".join(BACKENDS), help="Which of ours to check."),
    candidate: Optional[str] = typer.Option(None, metavar="MODULE:FUNCTION", help="Check your own function instead."),
    tensors: Optional[Path] = typer.Option(None, metavar="DIR", help="Check CASE.npy or CASE.raw files instead."),
    candidate_format: Optional[str] = FORMAT_OPTION,
    matrix: Optional[str] = MATRIX_OPTION,
    yuv_range: Optional[str] = RANGE_OPTION,
    crops: bool = typer.Option(False, "--crops", help="Your code takes a frame and an xyxy box."),
    warps: bool = typer.Option(False, "--warps", help="Your code takes a frame and a 2x3 matrix."),
    perspective: bool = typer.Option(False, "--perspective", help="Your code takes a frame and a 3x3 matrix."),
    file_kinds: Optional[str] = FILE_KINDS_OPTION,
    all_file_kinds: bool = ALL_FILE_KINDS_OPTION,
    write_inputs: Optional[Path] = typer.Option(None, metavar="DIR", help="Only write the inputs, for other code."),
    overwrite: bool = OVERWRITE_OPTION,
    model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="Check this model in place of the bundle's."),
    no_model: bool = typer.Option(False, "--no-model", help="Leave the model out."),
    provider: Optional[str] = PROVIDER_OPTION,
    runtime_option: Optional[List[str]] = RUNTIME_OPTION,
    device: Optional[str] = typer.Option(None, metavar="NAME", help="For --backend torch or cuda, such as cuda:1."),
    isa: Optional[str] = typer.Option(None, metavar="scalar|avx2|neon", help="For --backend native."),
    precision: Optional[str] = _PRECISION_OPTION,
    task: Optional[str] = TASK_OPTION,
    score_threshold: Optional[float] = THRESHOLD_OPTION,
    json_file: Optional[Path] = JSON_OPTION,
    html_file: Optional[Path] = HTML_OPTION,
) -> None:
    """Check that this machine, or your own code, gives a bundle's recorded bytes.

    \b
    Example:
      verify-golden bundle --candidate deploy:preprocess
    """
    options: Any = {"backend": backend, "provider": provider, "device": device, "isa": isa, "precision": precision}
    options.update(file_kinds=file_kinds, all_file_kinds=all_file_kinds, task=task, score_threshold=score_threshold)
    options.update(runtime_options=runtime_options_from(runtime_option))
    route: Any = {"matrix": matrix, "range": yuv_range, "crops": crops, "warps": warps, "perspective": perspective}
    if write_inputs is not None:
        if bundle is None:
            raise InputError("name the bundle whose inputs are to be written")
        if any([*options.values(), candidate, tensors, model, json_file, html_file]):
            raise InputError("--write-inputs checks nothing; run your code on the files, then use --tensors")
        written = verification.write_inputs(bundle, write_inputs, format=candidate_format, overwrite=overwrite, **route)
        say(
            (str(write_inputs), "bold"), f": {len(written)} inputs, which cases.csv describes. Nothing was checked yet."
        )
        say(
            "Write each one's tensor as NAME.npy or NAME.raw, and run this again with --tensors DIR for --write-inputs."
        )
        return
    with ResultFiles(json_file, html_file, bundle, model, tensors, overwrite=overwrite) as files:
        if model and no_model:
            raise InputError("--model and --no-model contradict each other")
        if bundle is None:
            if candidate or tensors or model or candidate_format or any(route.values()):
                raise InputError("name the bundle that was recorded for your code or model")
            reports = _verify_shipped(no_model, options)
        else:
            options.update(candidate=candidate, tensors=tensors, candidate_format=candidate_format)
            reports = [verification.verify(bundle, model=model or not no_model, **route, **options)]
    status = worst_exit_status(report.exit_status for report in reports)
    if bundle is None:
        show_many(reports)
        files.write(reports)
    else:
        show_report(reports[0])
        files.write(reports[0])
    finish(status)


def _verify_shipped(no_model: bool, options: Any) -> List[Report]:
    # Nobody asked for a model here, so a missing runtime is said and is no failure.
    try:
        importlib.import_module("onnxruntime")
        lacks_runtime = False
    except ImportError:
        lacks_runtime = not options["provider"]
    reports = []
    for folder in shipped_bundles():
        has_use_for_provider = str(options["backend"]).lower() == "onnx" or (folder / "model.onnx").is_file()
        own_options = options if has_use_for_provider else {**options, "provider": None}
        report = verification.verify(folder, model=not (no_model or lacks_runtime), **own_options)
        report.bundle = folder.name
        if lacks_runtime and not no_model and (folder / "model.onnx").is_file():
            report.check("model").summary = "not checked, because onnxruntime is not installed"
        reports.append(report)
    return reports


def check_parity(
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="A bundle with recorded model outputs."),
    model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="In place of the bundle's own model."),
    runtime: str = typer.Option("onnxruntime", metavar="|".join(RUNTIMES), help="What runs the model."),
    provider: Optional[str] = PROVIDER_OPTION,
    runtime_option: Optional[List[str]] = RUNTIME_OPTION,
    precision: Optional[str] = _PRECISION_OPTION,
    max_changed: Optional[float] = MAX_CHANGED_OPTION,
    task: Optional[str] = TASK_OPTION,
    score_threshold: Optional[float] = THRESHOLD_OPTION,
    top_k: int = typer.Option(1, metavar="K", help="A classifier's best K classes must stay the same."),
    write_inputs: Optional[Path] = typer.Option(None, metavar="DIR", help="Only write raw inputs for another engine."),
    outputs: Optional[Path] = typer.Option(None, metavar="DIR", help="Check the outputs that another engine wrote."),
    overwrite: bool = OVERWRITE_OPTION,
    json_file: Optional[Path] = JSON_OPTION,
    html_file: Optional[Path] = HTML_OPTION,
) -> None:
    """Check an ONNX model against the outputs recorded from torch.

    \b
    Example:
      consistent-preproc check-parity bundle --precision fp16 --top-k 3
    """
    if write_inputs is not None:
        if provider or outputs or json_file or html_file:
            raise InputError("--write-inputs checks nothing; run your engine on the files, then use --outputs")
        for case, form in engines.write_inputs(bundle, write_inputs, model).items():
            say(f"{write_inputs / case}.input.raw: {form}")
        say("Nothing was checked yet. Run your engine on each file, then give its results to --outputs.")
        return
    with ResultFiles(json_file, html_file, bundle, model, outputs, overwrite=overwrite) as files:
        report = parity.check_parity(
            bundle,
            model=model,
            runtime=runtime,
            provider=provider,
            runtime_options=runtime_options_from(runtime_option),
            precision=precision,
            max_changed=max_changed,
            task=task,
            top_k=top_k,
            score_threshold=score_threshold,
            outputs_from=outputs,
        )
    show_report(report)
    files.write(report)
    finish(report.exit_status)


def verify_stages(
    detector: Path = typer.Argument(..., metavar="DETECTOR", help="The detector's bundle."),
    classifier: Path = typer.Argument(..., metavar="CLASSIFIER", help="The bundle that was recorded on its crops."),
    candidate: Optional[str] = typer.Option(None, metavar="MODULE:FUNCTION", help="Your function of one frame."),
    candidate_format: Optional[str] = typer.Option(None, metavar="FORMAT", help="Hand it arrays: bgr, nv12, ..."),
    results: Optional[Path] = typer.Option(None, metavar="DIR", help="What your program wrote for each frame."),
    backend: Optional[str] = typer.Option(None, metavar="|".join(BACKENDS), help="Which of ours to check."),
    provider: Optional[str] = PROVIDER_OPTION,
    runtime_option: Optional[List[str]] = RUNTIME_OPTION,
    detector_model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="In place of the bundle's."),
    detector_precision: Optional[str] = _PRECISION_OPTION,
    classifier_model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="In place of the bundle's."),
    classifier_precision: Optional[str] = _PRECISION_OPTION,
    overwrite: bool = OVERWRITE_OPTION,
    json_file: Optional[Path] = JSON_OPTION,
    html_file: Optional[Path] = HTML_OPTION,
) -> None:
    """Check a detector and a classifier as one: from frame to boxes to crops to labels.

    \b
    Example:
      consistent-preproc verify-stages detector classifier
    """
    inputs = detector, classifier, results, detector_model, classifier_model
    with ResultFiles(json_file, html_file, *inputs, overwrite=overwrite) as files:
        report = twostage.verify_stages(
            detector,
            classifier,
            candidate=candidate,
            candidate_format=candidate_format,
            results=results,
            backend=backend,
            provider=provider,
            runtime_options=runtime_options_from(runtime_option),
            detector_model=detector_model,
            detector_precision=detector_precision,
            classifier_model=classifier_model,
            classifier_precision=classifier_precision,
        )
    show_report(report)
    files.write(report)
    finish(report.exit_status)
