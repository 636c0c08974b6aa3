"""Commands that say why two pipelines, bundles or training runs differ, and what that costs."""

import os
from pathlib import Path
from typing import Any, List, Optional

import typer

from .. import auditing, changes, diagnosis
from .._support import ranks
from ..bundle import Bundle
from ..bundle.loading import load
from ..errors import Error, InputError
from ..inputs.samples import FRAMES_FOR_A_DATA_SET
from ..runs import comparing
from ..views.terminal import progress_bar, say, show_audit, show_changes, show_diagnosis, show_runs
from .common import (
    ALL_FILE_KINDS_OPTION,
    ARRAY_FORMAT_OPTION,
    CROP_CLASS_OPTION,
    CROP_MARGIN_OPTION,
    CROPS_OF_OPTION,
    FILE_KINDS_OPTION,
    FORMAT_OPTION,
    HTML_OPTION,
    JSON_OPTION,
    MATRIX_OPTION,
    MAX_CHANGED_OPTION,
    OVERWRITE_OPTION,
    PROVIDER_OPTION,
    RANGE_OPTION,
    ROTATION_OPTION,
    RUNTIME_OPTION,
    SPEC_ARGUMENT,
    TASK_OPTION,
    THRESHOLD_OPTION,
    ResultFiles,
    crops_from,
    finish,
    frames_option,
    parse_shape,
    runtime_options_from,
)


def diagnose(
    candidate: Optional[str] = typer.Argument(None, metavar="[MODULE:FUNCTION]", help="The candidate: your own code."),
    expected: Optional[Path] = typer.Option(None, metavar="SPEC", help="The spec or bundle to compare with."),
    candidate_format: Optional[str] = FORMAT_OPTION,
    matrix: Optional[str] = MATRIX_OPTION,
    yuv_range: Optional[str] = RANGE_OPTION,
    file_kinds: Optional[str] = FILE_KINDS_OPTION,
    all_file_kinds: bool = ALL_FILE_KINDS_OPTION,
    write_probes: Optional[Path] = typer.Option(None, metavar="DIR", help="Only write the images, for other code."),
    probes: Optional[Path] = typer.Option(None, metavar="DIR", help="The images that --write-probes wrote."),
    tensors: Optional[Path] = typer.Option(None, metavar="DIR", help="The NAME.npy or NAME.raw made of them."),
    shape: Optional[str] = typer.Option(None, metavar="CxHxW", help="Of raw tensors, if not the expected one."),
    dtype: Optional[str] = typer.Option(None, metavar="NAME", help="Of raw tensors, if not the expected one."),
    overwrite: bool = OVERWRITE_OPTION,
    json_file: Optional[Path] = JSON_OPTION,
    html_file: Optional[Path] = HTML_OPTION,
) -> None:
    """Work out what your preprocessing does, and how it differs from a spec.

    \b
    Example:
      consistent-preproc diagnose deploy:preprocess --expected bundle --html report.html
    """
    with ResultFiles(json_file, html_file, expected, probes, tensors, overwrite=overwrite) as files:
        if sum(option is not None for option in (candidate, write_probes, probes or tensors)) != 1:
            raise InputError("give one of MODULE:FUNCTION, --write-probes, and --probes with --tensors")
        pipeline = None if expected is None else load(expected)
        if (shape or dtype) and not (probes or tensors):
            raise InputError("--shape and --dtype go with --tensors")
        if (candidate_format or matrix or yuv_range) and not candidate:
            raise InputError("--candidate-format, --matrix and --range go with a function")
        if write_probes is not None:
            if json_file or html_file or file_kinds or all_file_kinds:
                raise InputError("--write-probes checks nothing; run your code on the files, then use --tensors")
            count = len(diagnosis.write_probes(write_probes, pipeline, overwrite=overwrite))
            say((str(write_probes), "bold"), f": {count} images. Write each one's tensor as NAME.npy or NAME.raw,")
            say(f"and then run diagnose again with --probes {write_probes} --tensors DIR.")
            return
        kinds: Any = {"file_kinds": file_kinds, "all_file_kinds": all_file_kinds}
        if candidate is not None:
            result = diagnosis.diagnose(
                candidate, pipeline, format=candidate_format, matrix=matrix, range=yuv_range, **kinds
            )
        else:
            folder = probes or tensors
            assert folder is not None
            sides = parse_shape(shape, "--shape", "CxHxW, such as 3x224x224") if shape else None
            result = diagnosis.diagnose_recorded(folder, tensors or folder, pipeline, shape=sides, dtype=dtype, **kinds)
    show_diagnosis(result)
    files.write(result)
    finish(result.exit_status)


def audit(
    spec: Path = SPEC_ARGUMENT,
    images: List[Path] = typer.Argument(..., metavar="IMAGES", help="Folders, images, videos or .npy arrays."),
    model: Path = typer.Option(..., metavar="M.onnx", help="The model, which takes the spec's tensors."),
    candidate: Optional[str] = typer.Option(None, metavar="MODULE:FUNCTION", help="In place of the usual rewrites."),
    candidate_format: Optional[str] = FORMAT_OPTION,
    frames: Optional[int] = frames_option(FRAMES_FOR_A_DATA_SET),
    format: Optional[str] = ARRAY_FORMAT_OPTION,
    matrix: Optional[str] = MATRIX_OPTION,
    yuv_range: Optional[str] = RANGE_OPTION,
    rotation: Optional[str] = ROTATION_OPTION,
    crops_of: Optional[Path] = CROPS_OF_OPTION,
    crop_class: Optional[List[int]] = CROP_CLASS_OPTION,
    crop_margin: Optional[float] = CROP_MARGIN_OPTION,
    against: Optional[Path] = typer.Option(None, metavar="M.onnx", help="A converted model to compare with --model."),
    precision: Optional[str] = typer.Option(None, metavar="fp32|tf32|fp16|int8", help="That of --against."),
    max_changed: Optional[float] = MAX_CHANGED_OPTION,
    labels: Optional[str] = typer.Option(None, metavar="CSV|folders", help="Columns file and label, or class folders."),
    classes: Optional[Path] = typer.Option(None, metavar="FILE", help="The model's class names, in lines or JSON."),
    first_label: Optional[int] = typer.Option(None, metavar="N", help="The number that the labels give to class 0."),
    task: Optional[str] = TASK_OPTION,
    score_threshold: Optional[float] = THRESHOLD_OPTION,
    provider: Optional[str] = PROVIDER_OPTION,
    runtime_option: Optional[List[str]] = RUNTIME_OPTION,
    overwrite: bool = OVERWRITE_OPTION,
    json_file: Optional[Path] = JSON_OPTION,
    html_file: Optional[Path] = HTML_OPTION,
) -> None:
    """Measure what other preprocessing, or a converted model, does to the predictions on a data set.

    Under torchrun the ranks share the images.

    \b
    Example:
      consistent-preproc audit bundle photos --model bundle/model.onnx --html audit.html
    """
    is_shared = ranks.is_launched_by_torchrun()
    speaks = not is_shared or os.environ["RANK"] == "0"
    inputs = spec, model, against, labels, classes, crops_of, *images
    files = ResultFiles(json_file if speaks else None, html_file if speaks else None, *inputs, overwrite=overwrite)
    try:
        with files, progress_bar("audit", speaks) as progress:
            pipeline = load(spec)
            manifest = Bundle(spec).manifest if spec.is_dir() else None
            if manifest and manifest.crops and crops_of:
                crop_class = crop_class or list(manifest.crops.classes or ())
                crop_margin = manifest.crops.margin if crop_margin is None else crop_margin
            if recorded := manifest and manifest.model:
                task = task or recorded.named_task
                score_threshold = recorded.score_threshold if score_threshold is None else score_threshold
                precision = precision or (recorded.recorded_precision.name if against else None)
            result = auditing.audit(
                pipeline,
                images,
                model,
                frames=frames,
                format=format,
                matrix=matrix,
                range=yuv_range,
                rotation=rotation,
                crops=crops_from(crops_of, crop_class, crop_margin),
                candidate=candidate,
                candidate_format=candidate_format,
                labels=labels,
                classes=classes,
                first_label=first_label,
                against=against,
                precision=precision,
                max_changed=max_changed,
                task=task,
                score_threshold=score_threshold,
                provider=provider,
                runtime_options=runtime_options_from(runtime_option),
                distributed=is_shared,
                progress=progress,
            )
    except Error:
        if speaks:
            raise
    # The others leave quietly, since torchrun would stop rank 0 as soon as one of them failed.
    if speaks:
        show_audit(result)
        files.write(result)
        finish(result.exit_status)


def compare_runs(
    first: Path = typer.Argument(..., metavar="A", help="The folder that a RunTrace wrote, or one rank's file."),
    second: Path = typer.Argument(..., metavar="B", help="The same of another run."),
    overwrite: bool = OVERWRITE_OPTION,
    json_file: Optional[Path] = JSON_OPTION,
) -> None:
    """Find the first step where two training runs diverge, and whether data, weights or arithmetic did first.

    \b
    Example:
      consistent-preproc compare-runs run-a/trace run-b/trace
    """
    with ResultFiles(json_file, None, first, second, overwrite=overwrite) as files:
        result = comparing.compare_runs(first, second)
    show_runs(result)
    files.write(result)
    finish(result.exit_status)


def compare_bundles(
    first: Path = typer.Argument(..., metavar="A", help="The earlier bundle."),
    second: Path = typer.Argument(..., metavar="B", help="The later one."),
    overwrite: bool = OVERWRITE_OPTION,
    json_file: Optional[Path] = JSON_OPTION,
) -> None:
    """Say what changed in the spec, the model and the recorded predictions. Exits 1 if anything did.

    \b
    Example:
      consistent-preproc compare-bundles bundle retrained
    """
    with ResultFiles(json_file, None, first, second, overwrite=overwrite) as files:
        result = changes.compare_bundles(first, second)
    show_changes(result)
    files.write(result)
    finish(result.exit_status)
