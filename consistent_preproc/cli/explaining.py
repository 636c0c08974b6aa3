"""Commands that say why two pipelines, bundles or training runs differ, and what that costs."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any, List, Optional

import typer

from .. import diagnosis
from .._support import ranks
from ..bundle.loading import load
from ..checks import compare, runs
from ..checks.audit import audit as run_audit
from ..errors import Error, InputError
from ..inputs.samples import FRAMES_FOR_A_DATA_SET
from ..report.terminal import progress_bar, say
from ..results import Result
from . import options
from .common import reporting
from .options import any_given, crops_from, model_outputs_from, parse_shape, runtime_options_from


@reporting
def diagnose(
    context: typer.Context,
    candidate: Optional[str] = typer.Argument(
        None, metavar="[MODULE:FUNCTION]", help="Your own preprocessing: a function from an image to its tensor."
    ),
    expected: Optional[Path] = typer.Option(None, metavar="SPEC", help="Compare your code with this spec or bundle."),
    candidate_format: Optional[str] = options.FORMAT,
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    file_kinds: Optional[str] = options.FILE_KINDS,
    all_file_kinds: bool = options.ALL_FILE_KINDS,
    containers: Optional[str] = options.CONTAINERS,
    seed: int = options.SEED,
    cases: Optional[int] = options.CASES,
    write_probes: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Write the test images for your program into this folder, and check nothing."
    ),
    probes: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Read the test images that --write-probes wrote from this folder."
    ),
    tensors: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Read your program's tensors, as NAME.npy or NAME.raw, from this folder."
    ),
    shape: Optional[str] = typer.Option(
        None, metavar="CxHxW", help="Read raw tensors in this shape. Default: the expected one."
    ),
    dtype: Optional[str] = typer.Option(
        None, metavar="NAME", help="Read raw tensors in this dtype. Default: the expected one."
    ),
) -> Optional[Result]:
    """Work out what your preprocessing does, and how it differs from a spec.

    \b
    Example:
      consistent-preproc diagnose deploy:preprocess --expected bundle --html report.html
    """
    if sum(option is not None for option in (candidate, write_probes, probes or tensors)) != 1:
        raise InputError("give one of MODULE:FUNCTION, --write-probes, and --probes with --tensors")
    pipeline = None if expected is None else load(expected)
    if (shape or dtype) and not (probes or tensors):
        raise InputError("--shape and --dtype go with --tensors")
    if (candidate_format or matrix or yuv_range or containers or seed or cases is not None) and not candidate:
        raise InputError("--candidate-format, --matrix, --range, --containers, --seed and --cases go with a function")
    kinds: Any = {"file_kinds": file_kinds, "all_file_kinds": all_file_kinds}
    if candidate is not None:
        search: Any = {"containers": containers, "seed": seed, "cases": cases}
        return diagnosis.diagnose(
            candidate, pipeline, format=candidate_format, matrix=matrix, range=yuv_range, **kinds, **search
        )
    if folder := probes or tensors:
        sides = parse_shape(shape, "--shape", "CxHxW, such as 3x224x224") if shape else None
        return diagnosis.diagnose_recorded(folder, tensors or folder, pipeline, shape=sides, dtype=dtype, **kinds)
    assert write_probes is not None
    if any_given(context, but="--write-probes --expected --overwrite"):
        raise InputError("--write-probes checks nothing", "run your code on the files, then use --tensors")
    count = len(diagnosis.write_probes(write_probes, pipeline, overwrite=context.params["overwrite"]))
    say((str(write_probes), "bold"), f": {count} images. Write each one's tensor as NAME.npy or NAME.raw,")
    say(f"and then run diagnose again with --probes {write_probes} --tensors DIR.")
    return None


def _speaks() -> bool:
    return not ranks.is_launched_by_torchrun() or os.environ["RANK"] == "0"


@functools.partial(reporting, speaks=_speaks)
def audit(
    spec: Path = options.SPEC,
    images: List[Path] = typer.Argument(..., metavar="IMAGES", help="Folders, images, videos or .npy arrays."),
    model: Path = options.model("Run this model on each image.", default=...),
    candidate: Optional[str] = typer.Option(
        None,
        metavar="MODULE:FUNCTION",
        help="Measure your own preprocessing. Default: the usual OpenCV and Pillow ports.",
    ),
    candidate_format: Optional[str] = options.FORMAT,
    frames: Optional[int] = options.frames(FRAMES_FOR_A_DATA_SET),
    format: Optional[str] = options.ARRAY_FORMAT,
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    rotation: Optional[str] = options.ROTATION,
    crops_of: Optional[Path] = options.CROPS_OF,
    crop_class: Optional[List[int]] = options.CROP_CLASS,
    crop_margin: Optional[float] = options.CROP_MARGIN,
    against: Optional[Path] = options.model("Compare this converted model with --model."),
    model_input: Optional[str] = options.MODEL_INPUT,
    model_output: Optional[List[str]] = options.MODEL_OUTPUT,
    model_boxes: Optional[str] = options.MODEL_BOXES,
    precision: Optional[str] = options.PRECISION,
    max_changed: Optional[float] = options.MAX_CHANGED,
    labels: Optional[str] = typer.Option(
        None,
        metavar="CSV|folders",
        help="Read the labels from a table with the columns file and label, or from class folders.",
    ),
    classes: Optional[Path] = typer.Option(
        None, metavar="FILE", help="Read the model's class names from this file, as lines or JSON."
    ),
    first_label: Optional[int] = typer.Option(
        None, metavar="N", help="Say which number the labels give to the model's class 0."
    ),
    task: Optional[str] = options.TASK,
    score_threshold: Optional[float] = options.THRESHOLD,
    provider: Optional[str] = options.PROVIDER,
    runtime_option: Optional[List[str]] = options.RUNTIME_OPTION,
) -> Optional[Result]:
    """Measure what other preprocessing, or a converted model, does to the predictions on a data set.

    Under torchrun the ranks share the images.

    \b
    Example:
      consistent-preproc audit bundle photos --model bundle/model.onnx --html audit.html
    """
    speaks = _speaks()
    # The other ranks leave quietly, since torchrun would stop rank 0 as soon as one of them failed.
    with contextlib.nullcontext() if speaks else contextlib.suppress(Error), progress_bar("audit", speaks) as progress:
        result = run_audit(
            spec,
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
            model_input=model_input,
            model_outputs=model_outputs_from(model_output),
            model_boxes=model_boxes,
            precision=precision,
            max_changed=max_changed,
            task=task,
            score_threshold=score_threshold,
            provider=provider,
            runtime_options=runtime_options_from(runtime_option),
            distributed=ranks.is_launched_by_torchrun(),
            progress=progress,
        )
    return result if speaks else None


@reporting
def compare_runs(
    first: Path = typer.Argument(..., metavar="A", help="The folder that a RunTrace wrote, or one rank's file."),
    second: Path = typer.Argument(..., metavar="B", help="The folder or file of the other run."),
) -> Result:
    """Find the first step where two training runs diverge, and whether data, weights or arithmetic did first.

    \b
    Example:
      consistent-preproc compare-runs run-a/trace run-b/trace
    """
    return runs.compare_runs(first, second)


@reporting
def compare_bundles(
    first: Path = typer.Argument(..., metavar="A", help="The earlier bundle."),
    second: Path = typer.Argument(..., metavar="B", help="The later bundle."),
) -> Result:
    """Say what changed between two bundles: in the spec, the model or the recorded predictions.

    The exit status is 1 if anything did.

    \b
    Example:
      consistent-preproc compare-bundles bundle retrained
    """
    return compare.compare_bundles(first, second)
