"""Running a model on a bundle's cases, alone and in batches, or reading what another engine made of them."""

from __future__ import annotations

import collections
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

from ..._support.files import PathLike, as_path
from ...bundle import Bundle, Case
from ...bundle.upgrade import RecordedModel
from ...errors import BundleError, UnavailableError
from ...inputs.candidate import CandidateError, FolderCandidate
from ...outputs.comparator import Comparator, Recorded
from ...outputs.controls import negative_controls
from ...outputs.counts import Counts
from ...outputs.precisions import PRECISIONS, precision_named
from ...outputs.tasks import Outputs, chosen_layout
from ...outputs.tasks.parts import UNKNOWN
from ...outputs.verdict import OutputCheck
from ...results.report import Check, Difference
from ...runtimes import Runtime, Session, open_session
from ...runtimes.session import ModelInfo
from ...spec.wording import by
from .cases import ModelCase, cases_for, scope_checks
from .external import read_outputs
from .layers import Run

_ONNX_OUTPUTS = (
    "To check the ONNX file against its checkpoint, record the bundle with cp.export(model, ..., onnx=FILE)."
)


class ParityOptions(NamedTuple):
    """Each takes the place of what the bundle has recorded."""

    precision: str | None = None
    task: str | None = None
    score_threshold: float | None = None
    max_changed: float | None = None
    top_k: int = 1


@dataclass
class ModelResult:
    engine: str = ""
    notes: list[str] = field(default_factory=list)
    is_against_onnx_outputs: bool = False
    checks: list[Check] = field(default_factory=list)
    causes: list[Difference] = field(default_factory=list)
    portability_notes: list[str] = field(default_factory=list)
    session: Session | None = None  # of the model that takes tensors, if it ran
    failed_run: tuple[Run, Run] | None = None  # the worst case, as it was recorded and as it failed


def recorded_model(bundle: Bundle) -> RecordedModel:
    if bundle.model is None:
        advice = "record them with export() or make-golden --model"
        raise UnavailableError("has no recorded model outputs to compare with", advice, bundle.folder)
    return bundle.model


def comparator_for(bundle: Bundle, options: ParityOptions) -> Comparator:
    model, layout = recorded_model(bundle), recorded_model(bundle).layout
    readers = [(case.is_probe, functools.partial(bundle.outputs, case)) for case in bundle.model_cases]
    return Comparator(
        chosen_layout(options.task, layout, bundle.outputs(bundle.model_cases[0])) if options.task else layout,
        Recorded(read for is_probe, read in readers if not is_probe),
        Recorded(read for is_probe, read in readers if is_probe),
        precision_named(options.precision) if options.precision else model.precision,
        max_changed=options.max_changed,
        top_k=options.top_k,
        score_threshold=model.score_threshold if options.score_threshold is None else options.score_threshold,
    )


def add_case(check: OutputCheck, bundle: Bundle, case: Case, actual: Outputs) -> None:
    picture = functools.partial(bundle.pixels, case)
    check.add(case.name, bundle.outputs(case), actual, is_probe=case.is_probe, picture=picture)


def check_models(bundle: Bundle, comparator: Comparator, model: PathLike | None, runtime: Runtime) -> ModelResult:
    """The checks of `model`, or else of the bundle's own files."""
    own, result = recorded_model(bundle), _new_result(bundle, comparator, runtime.name)
    paths = [as_path(model)] if model else filter(None, (own.file, own.joined))
    counts = [_check_file(bundle, comparator, path, runtime, result) for path in paths]
    return _with_controls(result, comparator, counts[0])


def check_written_outputs(bundle: Bundle, comparator: Comparator, folder: FolderCandidate) -> ModelResult:
    result, check = _new_result(bundle, comparator, f"outputs in {folder.folder}"), OutputCheck("model", comparator)
    for case in bundle.model_cases:
        try:
            actual = read_outputs(folder, case.name, bundle.outputs(case), is_list=not comparator.task.has_fixed_rows)
        except CandidateError as error:
            check.missed(case.name, f"{error}, and no {case.name}.json")
        else:
            add_case(check, bundle, case, actual)
    result.checks.append(check.result())
    return _with_controls(result, comparator, check.judged)


def _new_result(bundle: Bundle, comparator: Comparator, engine: str) -> ModelResult:
    result = ModelResult(engine, [*notes_on_layout(comparator)], not recorded_model(bundle).has_checkpoints_outputs)
    if result.is_against_onnx_outputs:
        result.notes.append(_ONNX_OUTPUTS)
    return result


def _with_controls(result: ModelResult, comparator: Comparator, counts: Counts) -> ModelResult:
    if not any(check.status in ("failed", "unavailable") for check in result.checks):
        checks, remedies = negative_controls(comparator, counts)
        result.checks += checks
        result.notes += remedies
    return result


def _check_file(bundle: Bundle, comparator: Comparator, path: Path, runtime: Runtime, result: ModelResult) -> Counts:
    """Adds the file's checks to `result`, and returns what its cases showed."""
    info = runtime.describe(path)
    if info.has_other_spec_than(bundle.spec):
        raise BundleError(f"was exported for another spec than {bundle.folder} holds", "check both paths", path)
    result.portability_notes += info.portability_notes
    name = "joined" if info.pixel_input else "model"
    if cause := training_mode(info):
        result.causes.append(cause)
        result.checks.append(Check(name, "failed", cause.message))
        return Counts()
    try:
        session = runtime.open(path)
        outputs = _run(name, bundle, comparator, session, result.notes)
        checks = [outputs.result()]
        if info.pixel_input:
            checks += scope_checks(bundle, info)
        else:
            checks.append(check_batch(session, bundle, comparator))
            result.session = session
    except UnavailableError as error:
        result.checks.append(Check(name, "unavailable", str(error)))
        return Counts()
    if checks[0].status == "failed" and checks[0].findings and not result.failed_run:
        worst = _worst_case(bundle, comparator, session, checks[0])
        assert worst.given is not None, "a case that was missed is not chosen"
        result.failed_run = Run(recorded_model(bundle).file, worst.tensor), Run(path, worst.given, runtime)
        result.notes += notes_on_precision(info, comparator)
        result.causes += _shortcut_of_the_runtime(bundle, comparator, path, runtime, session)
    result.checks += checks
    result.engine = session.description
    return outputs.judged


def _run(name: str, bundle: Bundle, comparator: Comparator, session: Session, notes: list[str]) -> OutputCheck:
    check, plain = OutputCheck(name, comparator), None
    for case in cases_for(bundle, session.info, needs_images=comparator.precision.is_reduced):
        if case.given is None:
            check.missed(case.name, "its file decodes differently here")
        elif case.recorded:
            add_case(check, bundle, case.recorded, session.run_one(case.given))
        else:
            plain = plain or open_session(recorded_model(bundle).file)
            check.add(case.name, plain.run_one(case.tensor), session.run_one(case.given), is_probe=case.is_probe)
    if plain:
        made = "probes and images" if comparator.precision.is_reduced else "probes"
        notes.append(f"It was compared with the bundle's model on {made} of its own size and format.")
    return check


def _shortcut_of_the_runtime(
    bundle: Bundle, comparator: Comparator, path: Path, runtime: Runtime, failed: Session
) -> Iterator[Difference]:
    """Some runtimes cut their arithmetic short by default. If the model passes without that, it is the cause."""
    if failed.exact_option:
        key, value, without_it = failed.exact_option
        exact = runtime._replace(options={**(runtime.options or {}), key: value}).open(path)
        if _run("model", bundle, comparator, exact, []).result().status == "passed":
            fix = f"Set {key} to {value} in your program, and check with --runtime-option {key}={value}."
            yield Difference("runtime-option", "model", f"{without_it}; with {key}={value} the model passes", fix)


def _worst_case(bundle: Bundle, comparator: Comparator, session: Session, check: Check) -> ModelCase:
    """An image if any failed. A probe lies outside a quantised model's ranges, so it diverges early anyway."""
    ranks = {finding.case: rank for rank, finding in reversed(list(enumerate(check.findings)))}
    cases = cases_for(bundle, session.info, needs_images=comparator.precision.is_reduced)
    failed = (case for case in cases if case.name in ranks and case.given is not None)
    return min(failed, key=lambda case: (comparator.is_apart(case.is_probe), ranks[case.name]))


_BATCH, _BATCH_OF_LARGE_OUTPUTS, _LARGE_OUTPUT_BYTES = 4, 2, 16 * 2**20
_CONSTANT = "the batch size is a constant in the graph, though its input takes any"
_REMEDY = "use -1 or x.shape[0] where the model reshapes, and not len(x) or int(...), or export it for a batch of one"


def check_batch(session: Session, bundle: Bundle, comparator: Comparator) -> Check:
    if session.batch_size:
        return Check("batch", "skipped", f"the graph has a constant batch of {session.batch_size}")
    ((usual_shape, _),) = collections.Counter(case.tensor_shape for case in bundle.model_cases).most_common(1)
    cases = [case for case in bundle.model_cases if case.tensor_shape == usual_shape]
    is_large = sum(values.nbytes for values in bundle.outputs(cases[0]).values()) > _LARGE_OUTPUT_BYTES
    cases = sorted(cases, key=lambda case: case.is_probe)[: _BATCH_OF_LARGE_OUTPUTS if is_large else _BATCH]
    rows = [(case.name, case, bundle.tensor(case)) for case in cases]
    if len(rows) == 1:
        rows.append((f"{cases[0].name}, mirrored", cases[0], rows[0][2][:, ::-1]))
    shapes = ([values.shape for values in session.run_one(tensor).values()] for _, _, tensor in rows)
    if any(shape[:1] != (1,) for of_one in shapes for shape in of_one):
        return Check("batch", "skipped", "an output has no batch axis, so the model is for one image at a time")

    try:
        together = session.run_batch(np.stack([tensor for _, _, tensor in rows]))
    except UnavailableError as error:
        summary = f"it runs alone, but not in a batch of {len(rows)}: {error}; probably {_CONSTANT}: {_REMEDY}"
        return Check("batch", "failed", summary, 1)
    for name, values in together.items():
        if values.shape[:1] != (len(rows),):
            found = f"for a batch of {len(rows)}, {name} has shape {by(values.shape)}"
            return Check("batch", "failed", f"{_CONSTANT}: {found}; {_REMEDY}", 1)

    check = OutputCheck("batch", comparator)
    for row, (name, case, tensor) in enumerate(rows):  # each is run alone again, so that only one is held at a time
        own = {output: values[row : row + 1] for output, values in together.items()}
        picture = functools.partial(bundle.pixels, case)
        check.add(name, session.run_one(tensor), own, is_probe=case.is_probe, picture=picture)
    return check.result()


def training_mode(info: ModelInfo) -> Difference | None:
    if not info.training_nodes:
        return None
    message = f"the graph is in training mode, at {', '.join(info.training_nodes[:3])}"
    return Difference("training-mode", "model", message, "Call model.eval(), and export it again without training=.")


def notes_on_layout(comparator: Comparator) -> Iterator[str]:
    if comparator.layout.is_guess and comparator.unit and comparator.precision.is_reduced:
        yield f"No task was named, so the outputs were read as {comparator.unit} by their names and shapes. See --task."
    if unknown := [part.name for part in comparator.task.parts if part.meaning is UNKNOWN]:
        note = f"Judged channel by channel, since no task gives the layout: {', '.join(unknown)}."
        if not comparator.unit:
            note += f" No predictions are compared{'; see --task' if comparator.layout.is_guess else ''}."
        yield note


def notes_on_precision(info: ModelInfo, comparator: Comparator) -> Iterator[str]:
    """For a model that has failed."""
    own = "int8" if info.is_quantized else "fp16" if info.has_float16 else "fp32"
    if PRECISIONS[own].typical > comparator.precision.typical:
        yield f"This model computes in {own}, and was judged at {comparator.precision.name}. See --precision {own}."
