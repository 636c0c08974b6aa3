"""Commands that check a machine or a model against a bundle."""

import collections
import functools
from pathlib import Path
from typing import List, Optional

import typer

from .._support.plurals import counted
from ..bundle.loading import load
from ..checks import parity, stages, verify
from ..checks.parity import external
from ..errors import InputError
from ..plan.wording import describe
from ..report.terminal import say
from ..results import Result
from ..runtimes import RUNTIMES
from . import options
from .common import reporting
from .options import any_given, model_outputs_from, parse_size, runtime_options_from

_WRITING_FLAGS = "--write-inputs --for-results --overwrite --no-model --model --model-input"
_ROUTE_FLAGS = "--candidate-format --matrix --range --crops --warps --perspective"
_SEARCH_FLAGS = "--containers --seed --cases --only-frame-size"


@reporting
def verify_golden(
    context: typer.Context,
    bundle: Optional[Path] = typer.Argument(
        None, metavar="[BUNDLE]", help="The bundle's folder. Default: the bundles that ship with the package."
    ),
    backend: Optional[str] = options.CHECKED_BACKEND,
    candidate: Optional[str] = typer.Option(
        None, metavar="MODULE:FUNCTION", help="Check your own preprocessing: a function from an image to its tensor."
    ),
    tensors: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Check the tensors that your program wrote, as CASE.npy or CASE.raw."
    ),
    application: Optional[str] = typer.Option(
        None, metavar="MODULE:FUNCTION", help="Check your own function from a frame to its prediction."
    ),
    results: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Check the predictions that your program wrote, as CASE.json."
    ),
    candidate_format: Optional[str] = options.FORMAT,
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    crops: bool = typer.Option(False, "--crops", help="Give your code a frame and an xyxy box."),
    warps: bool = typer.Option(False, "--warps", help="Give your code a frame and a 2x3 matrix."),
    perspective: bool = typer.Option(False, "--perspective", help="Give your code a frame and a 3x3 matrix."),
    file_kinds: Optional[str] = options.FILE_KINDS,
    all_file_kinds: bool = options.ALL_FILE_KINDS,
    containers: Optional[str] = options.CONTAINERS,
    seed: int = options.SEED,
    cases: Optional[int] = options.CASES,
    batches: bool = typer.Option(False, "--batches", help="Give your function a list of frames, or of boxes."),
    threads: Optional[int] = typer.Option(None, metavar="N", help="Also call your function from N threads at once."),
    only_frame_size: Optional[List[str]] = typer.Option(
        None, metavar="HxW", help="Give your code only frames of this size. May be repeated."
    ),
    save_input: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Write the smallest input that fails into this folder."
    ),
    write_inputs: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Write the inputs for your program into this folder, and check nothing."
    ),
    for_results: bool = typer.Option(
        False, "--for-results", help="With --write-inputs, write those for --results, and not those for --tensors."
    ),
    model: Optional[Path] = options.model("Check this model in place of the bundle's own."),
    model_input: Optional[str] = options.MODEL_INPUT,
    model_output: Optional[List[str]] = options.MODEL_OUTPUT,
    model_boxes: Optional[str] = options.MODEL_BOXES,
    no_model: bool = typer.Option(False, "--no-model", help="Check the preprocessing alone, and don't run the model."),
    provider: Optional[str] = options.PROVIDER,
    runtime_option: Optional[List[str]] = options.RUNTIME_OPTION,
    device: Optional[str] = typer.Option(
        None, metavar="NAME", help="Run the torch or cuda backend on this device, such as cuda:1."
    ),
    isa: Optional[str] = typer.Option(
        None, metavar="scalar|avx2|avx512|neon|neon-dot", help="Run the native backend with this instruction set."
    ),
    precision: Optional[str] = options.PRECISION,
    task: Optional[str] = options.TASK,
    score_threshold: Optional[float] = options.THRESHOLD,
    variations: Optional[int] = options.VARIATIONS,
    max_changed: Optional[float] = options.MAX_CHANGED,
) -> Optional[Result]:
    """Check that this machine, or your own code, gives a bundle's recorded tensors and predictions.

    \b
    Example:
      verify-golden bundle --candidate deploy:preprocess
    """
    sizes = [parse_size(text, "--only-frame-size") for text in only_frame_size or ()]
    if write_inputs is not None:
        if bundle is None:
            raise InputError("name the bundle whose inputs are to be written")
        if any_given(context, but=f"{_WRITING_FLAGS} {_ROUTE_FLAGS} {_SEARCH_FLAGS}"):
            raise InputError("--write-inputs checks nothing", "run your code on the files, then use --tensors")
        taken = load(bundle, model=model, model_input=model_input) if model else None
        written = verify.write_inputs(
            bundle,
            write_inputs,
            format=candidate_format,
            matrix=matrix,
            range=yuv_range,
            crops=crops,
            warps=warps,
            perspective=perspective,
            containers=containers,
            seed=seed,
            cases=cases,
            only_frame_sizes=sizes,
            for_results=for_results,
            overwrite=context.params["overwrite"],
        )
        say(
            (str(write_inputs), "bold"),
            f": {counted(len(written), 'inputs')}, which cases.csv describes. Nothing was checked yet.",
        )
        what = "prediction as NAME.json" if for_results else "tensor as NAME.npy or NAME.raw"
        option = "--results DIR" if for_results else "--tensors DIR"
        say(f"Write each one's {what}, and run this again with {option} in place of --write-inputs.")
        if taken:
            say(f"For {model}, that tensor is: {describe(taken.spec)}.")
        return None
    if for_results:
        raise InputError("--for-results goes with --write-inputs")
    if model and no_model:
        raise InputError("--model and --no-model contradict each other")
    check = functools.partial(
        verify.verify,
        backend=backend,
        file_kinds=file_kinds,
        all_file_kinds=all_file_kinds,
        containers=containers,
        seed=seed,
        cases=cases,
        batches=batches,
        threads=threads,
        only_frame_sizes=sizes,
        save_input=save_input,
        runtime_options=runtime_options_from(runtime_option),
        device=device,
        isa=isa,
        model_input=model_input,
        model_outputs=model_outputs_from(model_output),
        model_boxes=model_boxes,
        precision=precision,
        task=task,
        score_threshold=score_threshold,
        variations=variations,
        max_changed=max_changed,
    )
    if bundle is None:
        if any(
            (
                candidate,
                tensors,
                application,
                results,
                model,
                candidate_format,
                matrix,
                yuv_range,
                crops,
                warps,
                perspective,
            )
        ):
            raise InputError("name the bundle that was recorded for your code or model")
        return verify.verify_shipped(check, backend, provider, with_models=not no_model)
    return check(
        bundle,
        candidate=candidate,
        tensors=tensors,
        application=application,
        results=results,
        candidate_format=candidate_format,
        matrix=matrix,
        range=yuv_range,
        crops=crops,
        warps=warps,
        perspective=perspective,
        model=model or not no_model,
        provider=provider,
    )


@reporting
def check_parity(
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="A bundle with recorded model outputs."),
    model: Optional[Path] = options.model("Check this model in place of the bundle's own."),
    model_input: Optional[str] = options.MODEL_INPUT,
    model_output: Optional[List[str]] = options.MODEL_OUTPUT,
    model_boxes: Optional[str] = options.MODEL_BOXES,
    runtime: Optional[str] = typer.Option(
        None,
        metavar="NAME",
        help=f"Run the model on this runtime, and not on its file's usual one: {', '.join(RUNTIMES)}.",
    ),
    provider: Optional[str] = options.PROVIDER,
    runtime_option: Optional[List[str]] = options.RUNTIME_OPTION,
    precision: Optional[str] = options.PRECISION,
    max_changed: Optional[float] = options.MAX_CHANGED,
    task: Optional[str] = options.TASK,
    score_threshold: Optional[float] = options.THRESHOLD,
    variations: Optional[int] = options.VARIATIONS,
    top_k: int = typer.Option(1, metavar="K", help="Require that a classifier's best K classes stay the same."),
    write_inputs: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Write the raw inputs for another engine into this folder, and check nothing."
    ),
    outputs: Optional[Path] = typer.Option(None, metavar="DIR", help="Check the outputs that another engine wrote."),
) -> Optional[Result]:
    """Check a converted model, in any format, against the outputs that a bundle recorded.

    \b
    Example:
      consistent-preproc check-parity bundle --model bundle/model.onnx --top-k 3
    """
    if write_inputs is not None:
        if provider or outputs:
            raise InputError("--write-inputs checks nothing", "run your engine on the files, then use --outputs")
        forms = external.write_inputs(bundle, write_inputs, model, variations, model_input)
        for (port, form), count in collections.Counter(forms).most_common():
            say(f"{write_inputs / 'CASE'}.{port}.raw: {form}, for {count} of the cases")
        say("Nothing was checked yet. Run your engine on each file, then give its results to --outputs.")
        return None
    return parity.check_parity(
        bundle,
        model=model,
        runtime=runtime,
        model_input=model_input,
        model_outputs=model_outputs_from(model_output),
        model_boxes=model_boxes,
        provider=provider,
        runtime_options=runtime_options_from(runtime_option),
        precision=precision,
        max_changed=max_changed,
        task=task,
        top_k=top_k,
        variations=variations,
        score_threshold=score_threshold,
        outputs_from=outputs,
    )


@reporting
def verify_stages(
    detector: Path = typer.Argument(..., metavar="DETECTOR", help="The detector's bundle."),
    classifier: Path = typer.Argument(
        ..., metavar="CLASSIFIER", help="The classifier's bundle, recorded on that detector's crops."
    ),
    candidate: Optional[str] = typer.Option(
        None, metavar="MODULE:FUNCTION", help="Check your own function from a frame to its boxes and labels."
    ),
    candidate_format: Optional[str] = typer.Option(
        None, metavar="FORMAT", help="Give your function arrays in this format, such as bgr or nv12."
    ),
    results: Optional[Path] = typer.Option(
        None, metavar="DIR", help="Check the files that your program wrote for each frame."
    ),
    backend: Optional[str] = options.CHECKED_BACKEND,
    provider: Optional[str] = options.PROVIDER,
    runtime_option: Optional[List[str]] = options.RUNTIME_OPTION,
    detector_model: Optional[Path] = options.model("Check this model in place of that stage's own."),
    detector_precision: Optional[str] = options.PRECISION,
    detector_input: Optional[str] = options.MODEL_INPUT,
    classifier_model: Optional[Path] = options.model("Check this model in place of that stage's own."),
    classifier_precision: Optional[str] = options.PRECISION,
    classifier_input: Optional[str] = options.MODEL_INPUT,
) -> Result:
    """Check a detector and a classifier as one: from frame to boxes to crops to labels.

    \b
    Example:
      consistent-preproc verify-stages detector classifier
    """
    return stages.verify_stages(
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
        detector_input=detector_input,
        classifier_input=classifier_input,
        classifier_model=classifier_model,
        classifier_precision=classifier_precision,
    )
