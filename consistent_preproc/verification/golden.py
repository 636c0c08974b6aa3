"""verify: the options, and the checks that they ask for."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable, Mapping, Sequence

import numpy as np

from .._support.environment import changes, describe_environment
from .._support.files import PathLike, as_path
from ..bundle import Bundle
from ..bundle.routes import Given, Route, all_as_recorded, cases_on
from ..diagnosis.cases import Explainer
from ..errors import InputError, MismatchError, UnavailableError
from ..inputs.candidates import Candidate, CandidateError, load_candidate, name_of
from ..models.runtimes import Runtime
from ..parity import Parity, files_check
from ..pipeline import Pipeline
from ..results.report import Check, Report, Tally
from .comparing import WholePipeline
from .kinds import KindsTally
from .ours import check_ours
from .scope import notes_on_frames, notes_on_xmp, rivals_told, scope_checks
from .sources import from_folder, from_function, tensor_file


def verify(
    bundle: PathLike,
    *,
    backend: str | None = None,
    candidate: Candidate | None = None,
    tensors: PathLike | None = None,
    candidate_format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    crops: bool = False,
    warps: bool = False,
    perspective: bool = False,
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
    model: PathLike | bool = True,
    provider: str | None = None,
    runtime_options: Mapping[str, str] | None = None,
    device: str | None = None,
    isa: str | None = None,
    precision: str | None = None,
    task: str | None = None,
    score_threshold: float | None = None,
) -> Report:
    """Checks a bundle. A mismatch is data in the report; bad input and a damaged bundle raise.

    `candidate` is your function from a file's path, or from an array in `candidate_format`, to a tensor. With `crops`
    it takes an array and an xyxy box, and with `warps` an array and a 2 x 3 matrix, and with `perspective` a 3 x 3 one.
    `tensors` is a folder of CASE.npy or CASE.raw files that your code wrote.
    Without either, `backend` is checked. `file_kinds` leaves out the kinds of file that it does not name.
    With `all_file_kinds` your code must read every kind, and may not refuse a rare one.
    `model` is False to leave the bundle's model out, or the path of another ONNX file to check in its place.
    `runtime_options`, `precision`, `task` and `score_threshold` are as in `check_parity`.
    """
    is_theirs = candidate is not None or tensors is not None
    if sum(option is not None for option in (candidate, tensors, backend)) > 1:
        raise InputError("give one of a backend, a candidate and a folder of tensors, not several")
    if (candidate_format or matrix or range or crops or warps or perspective) and not is_theirs:
        raise InputError(
            "a candidate format, matrix, range, crops and warps go with a candidate or a folder of tensors"
        )
    opened = Bundle(bundle)
    route = Route.of(candidate_format, matrix, range, crops, warps, perspective, opened)
    if route.format and (file_kinds is not None or all_file_kinds):
        raise InputError(f"kinds of file would have no effect on {route}")
    function = None if candidate is None else load_candidate(candidate)
    kinds = KindsTally(opened, file_kinds, all_file_kinds)
    runs_model = model is not False and opened.manifest.model is not None
    options = {name: value for name, value in (("device", device), ("isa", isa)) if value}
    if provider and (str(backend).lower() == "onnx" or not runs_model):
        options["provider"] = provider
    if options and is_theirs:
        raise InputError(f"{' and '.join(options)} would have no effect on a candidate or a folder of tensors")

    rules = {"precision": precision, "task": task, "score_threshold": score_threshold}
    model_checks, parity, notes = _check_model(opened, model, Runtime("onnxruntime", provider, runtime_options), rules)
    whole, explainer = WholePipeline(opened, parity, kinds), Explainer(opened)
    if candidate is not None and function is not None:
        subject, inputs = f"the candidate {name_of(candidate)}, given {route}", cases_on(opened, route)
        checks = _check_theirs(
            inputs, functools.partial(from_function, opened, function), kinds, whole, explainer, is_function=True
        )
    elif tensors is not None:
        subject, inputs = f"the tensors in {tensors}, of {route}", cases_on(opened, route)
        others = _also_written(opened, tensors, inputs)
        tensor_of = functools.partial(from_folder, opened, as_path(tensors))
        checks = _check_theirs([*inputs, *others], tensor_of, kinds, whole, explainer, is_function=False)
        notes += _notes_on_others(others, route, checks[0])
    else:
        inputs = all_as_recorded(opened)
        subject, checks = _check_backend(opened, backend, options, inputs, kinds, whole)
    report = Report(
        bundle=str(bundle),
        fingerprint=opened.manifest.fingerprint,
        backend=subject,
        checks=[
            files_check(opened),
            *checks,
            *([] if route.format else kinds.lacking()),
            *(scope_checks(opened, route, inputs) if is_theirs else []),
            *model_checks,
            whole.result(),
        ],
        environment_changes=changes(opened.manifest.environment, describe_environment()),
        notes=[*notes, *notes_on_xmp(opened)],
        rivals=rivals_told(opened, inputs),
        file_kinds=None if route.format else kinds.result(),
    )
    report.notes += [*kinds.notes(), *notes_on_frames(opened, inputs)]
    if is_theirs and report.check("tensor").status == "failed":
        explainer.explain(report)
    if parity:
        report.differences += parity.causes
        report.against_onnx_outputs = parity.is_against_onnx_outputs
    return report


def _check_model(
    bundle: Bundle, model: PathLike | bool, runtime: Runtime, rules: dict[str, Any]
) -> tuple[list[Check], Parity | None, list[str]]:
    if model is False or (model is True and bundle.manifest.model is None):
        return (
            [Check("model", "skipped", "left out on request" if bundle.manifest.model else "the bundle has none")],
            None,
            [],
        )
    try:
        parity = Parity(bundle, **rules)
    except UnavailableError as error:
        return [Check("model", "unavailable", str(error))], None, []
    checks, engine = parity.of_models(None if isinstance(model, bool) else model, runtime)
    where = [f"The model ran on {engine}."] if any(check.compared for check in checks) else []
    return checks, parity, list(dict.fromkeys([*where, *parity.notes]))


def _check_backend(
    bundle: Bundle,
    backend: str | None,
    options: dict[str, str],
    inputs: Sequence[Given],
    kinds: KindsTally,
    whole: WholePipeline,
) -> tuple[str, list[Check]]:
    try:
        pipeline = Pipeline(bundle.spec, backend=backend, **options)
        return pipeline.backend_description, check_ours(bundle, pipeline, kinds.chosen(inputs), whole)
    except UnavailableError as error:
        return str(backend), [Check("tensor", "unavailable", str(error))]
    except MismatchError as error:  # the backend's check of itself
        return str(backend), [Check("tensor", "failed", str(error))]


def _check_theirs(
    inputs: Sequence[Given],
    tensor_of: Callable[[Given], np.ndarray],
    kinds: KindsTally,
    whole: WholePipeline,
    explainer: Explainer,
    is_function: bool,
) -> list[Check]:
    tally = Tally("tensor", "tensors")
    for given in kinds.chosen(inputs):
        try:
            tensor = tensor_of(given)
            finding = whole.add(given, tensor)
        except (CandidateError, UnavailableError) as error:
            if not (isinstance(error, CandidateError) and kinds.excuses(given, raised=is_function)):
                tally.missed(given.name, str(error))
                whole.missed(given.name, str(error))
            continue
        explainer.add(given, tensor, differs=finding is not None)
        if finding:
            tally.differs(finding)
        else:
            tally.same()
    return [tally.result()]


def _also_written(bundle: Bundle, folder: PathLike, inputs: Sequence[Given]) -> list[Given]:
    """Cases of other routes that have a tensor in the folder. A wrong one must not lie there beside a pass."""
    names = {given.name for given in inputs}
    others = (given for given in all_as_recorded(bundle) if given.name not in names)
    return [given for given in others if tensor_file(as_path(folder), given)]


def _notes_on_others(others: Sequence[Given], route: Route, check: Check) -> list[str]:
    if not others:
        return []
    note = f"Beside those of {route}, the folder has {len(others)} tensors of other cases, which were compared too."
    advice = " If your code takes only frames, name their format with --candidate-format."
    return [note + advice * (check.status == "unavailable" and route.format is None)]
