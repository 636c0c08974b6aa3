"""verify: the options, and the checks that they ask for."""

from __future__ import annotations

import contextlib
import itertools
from pathlib import PurePosixPath
from typing import Callable, Iterable, Iterator, Mapping, Sequence

from ..._support.files import PathLike
from ..._support.plurals import counted
from ...adapters import AdaptedModel, ImageInput, Reading
from ...bundle import Bundle, shipped_bundles
from ...bundle.input_files import check_input_folder
from ...bundle.models import ModelChoice, as_taken_by, inputs_of
from ...bundle.routes import InputCase, Route, all_as_recorded, cases_on, input_of
from ...diagnosis.of_bundle import Explainer
from ...errors import InputError, UnavailableError, without_caveats
from ...inputs.candidate import Candidate, CandidateError, FolderCandidate, FunctionCandidate, Request, UsersFunction
from ...plan import Size
from ...results.report import ByteCheck, Check, Difference, Report, Reports
from ...runtimes import DEFAULT_RUNTIME, Runtime, UsersModel
from ...search import SearchOptions
from ...spec.wording import by
from ..application.checking import ApplicationResult, check_application
from ..application.frames import FrameSource
from ..application.tiles import check_tiles
from ..parity import ModelResult, ParityOptions, check_models, new_report
from .comparing import WholePipeline, check_backend, compare
from .scope import KindCheck, caught_mistakes, notes_on_frames, notes_on_xmp, scope_checks
from .searching import add_search, framing_of, of_sizes, space_of


def verify(
    bundle: PathLike,
    *,
    backend: str | None = None,
    candidate: UsersFunction | None = None,
    tensors: PathLike | None = None,
    application: UsersFunction | None = None,
    results: PathLike | None = None,
    candidate_format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    crops: bool = False,
    warps: bool = False,
    perspective: bool = False,
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
    containers: str | Iterable[str] | None = None,
    seed: int = 0,
    cases: int | None = None,
    batches: bool = False,
    threads: int | None = None,
    only_frame_sizes: Iterable[Size] = (),
    save_input: PathLike | None = None,
    model: UsersModel | bool = True,
    model_input: str | None = None,
    model_outputs: Mapping[str, str] | None = None,
    model_boxes: str | None = None,
    provider: str | None = None,
    runtime_options: Mapping[str, str] | None = None,
    device: str | None = None,
    isa: str | None = None,
    precision: str | None = None,
    task: str | None = None,
    score_threshold: float | None = None,
    variations: int | None = None,
    max_changed: float | None = None,
) -> Report:
    """Checks a bundle. A mismatch is data in the report; bad input and a damaged bundle raise.

    `candidate` is your function from a file's path, or from an array in `candidate_format`, to a tensor. With `crops`
    it takes an array and an xyxy box, and with `warps` an array and a 2 x 3 matrix, and with `perspective` a 3 x 3 one.
    `tensors` is a folder of CASE.npy or CASE.raw files that your code wrote.
    `application` is your function from what a candidate gets to a `Prediction`, or a dict with some of its keys.
    `results` is a folder of the CASE.json files that such a program wrote. Both get your images, and `cases`
    variations of them.
    Without any of those, `backend` is checked. `file_kinds` leaves out the kinds of file that it does not name.
    With `all_file_kinds` your code must read every kind, and may not refuse a rare one.

    Your code also gets cases that are generated from `seed`. `cases` says how many of those are drawn at random, and 0
    leaves them all out. `containers` leaves out the formats of file that it does not name, but for PNG.
    With `batches` your function takes a list of inputs, or a frame and a list of boxes or matrices. `threads` calls it
    from that many threads at once. `only_frame_sizes` is for code that takes only frames of these (height, width).
    `save_input` is a folder for the smallest input that fails.

    `model` is False to leave the bundle's model out, or another one to check in its place. The tensors are then
    those that this file takes. `model_input`, `model_outputs`, `model_boxes`,
    `runtime_options`, `precision`, `task`, `score_threshold`, `variations` and `max_changed` are as in `check_parity`.
    """
    is_theirs = candidate is not None or tensors is not None
    is_application = application is not None or results is not None
    if sum(option is not None for option in (candidate, tensors, backend, application, results)) > 1:
        raise InputError("give one of a backend, a candidate, an application and a folder of results, not several")
    if (candidate_format or matrix or range or crops or warps or perspective) and not (is_theirs or is_application):
        raise InputError(
            "a candidate format, matrix, range, crops and warps go with a candidate or a folder of tensors"
        )
    opened = Bundle(bundle)
    route = Route.of(candidate_format, matrix, range, crops, warps, perspective, opened)
    if route.format and (file_kinds is not None or all_file_kinds):
        raise InputError(f"kinds of file would have no effect on {route}")
    search = SearchOptions.of(route, seed, cases, batches, threads, only_frame_sizes, containers)
    frames = FrameSource(opened, route, search.only_frame_sizes, cases) if is_application else None
    if frames:
        route, cases, search = Route(), None, search._replace(only_frame_sizes=SearchOptions(cases=0).only_frame_sizes)
    if not is_theirs and (search._replace(cases=0) != SearchOptions(cases=0) or cases or save_input is not None):
        raise InputError("generated cases and their options go with a candidate or a folder of tensors")
    if tensors is not None and (search.batches or search.threads > 1):
        raise InputError("batches and threads need a function to call, and not a folder of tensors")
    if save_input is not None:
        check_input_folder(save_input, overwrite=True)
    theirs: Candidate | None = None
    program: Candidate | None = None
    if application is not None:
        program = FunctionCandidate(application, noun="application")
    elif results is not None:
        program = FolderCandidate(results, "results")
    if candidate is not None:
        theirs = FunctionCandidate(candidate, search.batches)
    elif tensors is not None:
        theirs = FolderCandidate(tensors)
    kinds = KindCheck(opened, file_kinds, all_file_kinds)
    options = {name: value for name, value in (("device", device), ("isa", isa)) if value}
    if provider and (str(backend).lower() == "onnx" or model is False or opened.model is None):
        options["provider"] = provider
    if options and theirs:
        raise InputError(f"{' and '.join(options)} would have no effect on a candidate or a folder of tensors")

    runtime, reading = Runtime(None, provider, runtime_options), Reading.of(model_input, model_outputs, model_boxes)
    choice = None if model is False else ModelChoice(None if model is True else model, runtime, reading)
    of_model = _check_model(
        opened, choice, ParityOptions(precision, task, score_threshold, max_changed, variations=variations)
    )
    comparator, adapted = of_model.comparator, of_model.model
    predictions = ApplicationResult([], [], [])
    if frames and program:
        parity = ParityOptions(precision, task, score_threshold)
        predictions = check_application(opened, program, frames, parity, adapted, bool(choice and choice.model))
    if opened.model and opened.model.tiling and adapted and comparator:
        predictions.checks.insert(0, check_tiles(opened, adapted, comparator))
    if choice and choice.model and (image := _input_to_follow(opened, choice, adapted, theirs, route)):
        opened, adapted = as_taken_by(opened, image), adapted and adapted.taking_its_own_tensors()
    whole, explainer = WholePipeline(opened, kinds, comparator, adapted), Explainer(opened)
    notes = [f"The model ran on {of_model.engine}."] if any(check.compared for check in of_model.checks) else []
    notes += dict.fromkeys(of_model.notes)
    if of_model.failed_run and not of_model.causes and choice and choice.model:
        notes.append("To find the layer at which the model goes wrong, run check-parity with the same options.")
    if theirs:
        inputs = of_sizes(opened, cases_on(opened, route), search.only_frame_sizes)
        others = _also_written(opened, theirs, inputs)
        subject = f"{theirs.description}, {'given' if tensors is None else 'of'} {route}"
        checks = [_check_theirs(opened, theirs, kinds.chosen([*inputs, *others]), kinds, whole, explainer)]
        if search.only_frame_sizes and search.cases and not [*inputs, *others]:
            checks = [Check("tensor", "skipped", "the bundle has no frame of that size")]
        if tensors is not None:
            notes += _notes_on_folder(others, route, checks[0])
    else:
        inputs = all_as_recorded(opened)
        subject, checks = check_backend(opened, backend, options, kinds.chosen(inputs), whole)
    if frames and program:
        subject = f"{program.description}, {'given' if results is None else 'of'} {frames.route}"
    if route.format is None:
        checks += kinds.lacking()
    if theirs:
        checks += scope_checks(opened, route, inputs, search)
    checks += [*of_model.checks, *([] if checks[0].status == "skipped" else [whole.result()])]
    report = new_report(opened, str(bundle), subject, [opened.files_check, *checks, *predictions.checks])
    report.notes = [*notes, *predictions.notes, *notes_on_xmp(opened), *kinds.notes(), *notes_on_frames(opened, inputs)]
    report.rivals, report.file_kinds = caught_mistakes(opened, inputs), None if route.format else kinds.result()
    report.models, report.preprocessing_median_ms = of_model.runs, whole.median_ms()
    report.precision = comparator.precision.name if comparator else None
    report.has_model, report.against_onnx_outputs = opened.model is not None, of_model.is_against_onnx_outputs
    if theirs and report.check("tensor").status == "failed":
        explainer.explain(report, lambda given: _is_right_now(opened, theirs, given))
        report.differences = (
            list(_lasting_change(opened, theirs, kinds.chosen(inputs), explainer)) or report.differences
        )
    if theirs and search.cases:
        space = space_of(opened, route, search, kinds.rules, inputs, of_files=tensors is not None)
        suspects = [framing_of(opened, given) for given in explainer.failed if given.route == route]
        add_search(report, opened, theirs, space, suspects, save_input)
    report.differences += [*of_model.causes, *predictions.causes]
    report.rivals = None if frames else report.rivals  # which speak of a candidate's tensors
    return report


def verify_shipped(
    check: Callable[..., Report], backend: str | None, provider: str | None, with_models: bool
) -> Reports:
    """The bundles that come with the package. Nobody asked for their model, so a missing runtime is no failure.

    `check` is `verify`, with the options that are the same for all of them.
    """
    lacks_runtime = not (provider or Runtime().is_installed)
    reports = []
    for folder in shipped_bundles():
        takes_provider = provider and (str(backend).lower() == "onnx" or Bundle(folder).model)
        report = check(folder, model=with_models and not lacks_runtime, provider=provider if takes_provider else None)
        report.bundle = folder.name
        if with_models and lacks_runtime and report.has_model:
            report.check("model").summary = f"not checked, because {DEFAULT_RUNTIME} is not installed"
        reports.append(report)
    return Reports(reports)


def _check_model(bundle: Bundle, choice: ModelChoice | None, options: ParityOptions) -> ModelResult:
    if choice is None or (choice.model is None and bundle.model is None):
        check = Check("model", "skipped", "left out on request" if bundle.model else "the bundle has none")
        return ModelResult(checks=[check])
    try:
        return check_models(bundle, options, choice)
    except UnavailableError as error:
        return ModelResult(checks=[Check("model", "unavailable", str(error))])


def _input_to_follow(
    bundle: Bundle, choice: ModelChoice, model: AdaptedModel | None, theirs: Candidate | None, route: Route
) -> ImageInput | None:
    """The chosen file's, if its tensors are not the bundle's. Code may leave a rounding to float16 to its caller."""
    assert choice.model
    if choice.runtime.describe(choice.model).pixel_input:
        return None
    image = (model.inputs if model else inputs_of(bundle, choice)).image
    if image.only_rounds and theirs:
        with contextlib.suppress(CandidateError, IndexError), without_caveats():
            return image if theirs.tensor(_request(bundle, cases_on(bundle, route)[0])).dtype == "float16" else None
    return image if image.is_adapted and not image.only_rounds else None


def _check_theirs(
    bundle: Bundle,
    theirs: Candidate,
    inputs: Sequence[InputCase],
    kinds: KindCheck,
    whole: WholePipeline,
    explainer: Explainer,
) -> Check:
    check = ByteCheck("tensor", "tensors")
    for given in inputs:
        try:
            with without_caveats() if given.case.kind else contextlib.nullcontext():
                tensor = theirs.tensor(_request(bundle, given))
            whole.add_time(given, theirs.seconds)
            finding = whole.add(given, tensor, is_theirs=True)
        except (CandidateError, UnavailableError) as error:
            if not (
                isinstance(error, CandidateError) and kinds.excuses(given, raised=isinstance(theirs, FunctionCandidate))
            ):
                check.missed(given.name, str(error))
                whole.missed(given.name, str(error))
            continue
        explainer.add(given, tensor, differs=finding is not None)
        check.add(finding)
    return check.result()


def _is_right_now(bundle: Bundle, theirs: Candidate, given: InputCase) -> bool:
    with contextlib.suppress(CandidateError), without_caveats():
        return compare(bundle, given, theirs.tensor(_request(bundle, given)), is_theirs=True) is None
    return False


def _lasting_change(
    bundle: Bundle, theirs: Candidate, inputs: Sequence[InputCase], explainer: Explainer
) -> Iterator[Difference]:
    """Code that one input has switched to another mode for good is now wrong, each time, on its first cases too."""
    passed = list(itertools.takewhile(lambda given: given not in explainer.failed, inputs))
    if 3 <= len(passed) < len(inputs) and not any(_is_right_now(bundle, theirs, given) for given in passed[:3] * 4):
        case = inputs[len(passed)].case
        condition = f"from the case {case.name} ({by(case.decoded_size)}) on"
        message = f"it keeps state: {condition} it is wrong, also on inputs on which it was right before"
        fix = "Look for a mode that one input switches on, and nothing switches off."
        yield Difference("state", "calls", message, fix, condition=condition, depends_on=("earlier calls",))


def _request(bundle: Bundle, given: InputCase) -> Request:
    case = given.case
    names = [given.name, PurePosixPath(case.input).name] if case.input and case.is_file else [given.name]
    return Request(names, lambda: [input_of(bundle, given), *given.region], bundle.spec.output.dtype, case.tensor_shape)


def _also_written(bundle: Bundle, theirs: Candidate, inputs: Sequence[InputCase]) -> list[InputCase]:
    """Cases of other routes that have a tensor in the folder. A wrong one must not lie there beside a pass."""
    if not isinstance(theirs, FolderCandidate):
        return []
    names = {given.name for given in inputs}
    others = (given for given in all_as_recorded(bundle) if given.name not in names)
    return [given for given in others if theirs.find(_request(bundle, given).names)]


def _notes_on_folder(others: Sequence[InputCase], route: Route, check: Check) -> Iterator[str]:
    if others:
        yield f"Beside those of {route}, {counted(len(others), 'other tensors')} in the folder got compared too."
    if check.status == "unavailable" and route.format:
        yield "--write-inputs writes the frames that your code must be run on."
    if others and check.status == "unavailable" and route.format is None:
        yield "If your code takes only frames, name their format with --candidate-format."
