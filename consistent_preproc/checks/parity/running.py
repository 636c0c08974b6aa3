"""Running a model on a bundle's cases, or reading what another engine made of them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator

import numpy as np

from ..._support.files import PathLike, as_path
from ...bundle import Bundle
from ...errors import BundleError, UnavailableError
from ...inputs.candidate import CandidateError, FolderCandidate
from ...outputs.comparator import Comparator
from ...outputs.controls import negative_controls
from ...outputs.counts import Counts
from ...outputs.excerpts import Excerpt
from ...outputs.tasks import Outputs
from ...outputs.verdict import OutputCheck
from ...results.report import Check, Difference
from ...runtimes import Runtime, Session, open_session
from ...runtimes.onnx_file import read_model_info
from ...runtimes.session import CHECKPOINT_KEY, ModelInfo
from .batches import check_batch
from .cases import cases_for, made_variations, scope_checks, tensor_named
from .comparing import ParityOptions, add_case, chosen_precision, comparator_for, notes_on_layout, recorded_model
from .external import read_outputs, written_variations
from .layers import Run
from .variations import VariationRun, fewest_for

_ONNX_OUTPUTS = (
    "To check the ONNX file against its checkpoint, record the bundle with cp.export(model, ..., onnx=FILE)."
)
_MORE_CASES = "Run more variations, as with --variations 2000, or say with --max-changed what share you accept."


@dataclass
class ModelResult:
    engine: str = ""
    comparator: Comparator | None = None  # that judged the first model
    notes: list[str] = field(default_factory=list)
    is_against_onnx_outputs: bool = False
    checks: list[Check] = field(default_factory=list)
    causes: list[Difference] = field(default_factory=list)
    portability_notes: list[str] = field(default_factory=list)
    session: Session | None = None  # of the model that takes tensors, if it ran
    failed_run: tuple[Run, Run] | None = None  # the worst case, as it was recorded and as it failed


def check_models(bundle: Bundle, options: ParityOptions, model: PathLike | None, runtime: Runtime) -> ModelResult:
    """The checks of `model`, or else of the bundle's own files."""
    own, result = recorded_model(bundle), _new_result(bundle, runtime.name)
    paths = [as_path(model)] if model else filter(None, (own.file, own.joined))
    counts = [_check_file(bundle, options, path, runtime, result) for path in paths]
    return _with_controls(result, counts[0])


def check_written_outputs(bundle: Bundle, options: ParityOptions, folder: FolderCandidate) -> ModelResult:
    result, comparator = _new_result(bundle, f"outputs in {folder.folder}"), comparator_for(bundle, options)
    check, is_list = OutputCheck("model", comparator), not comparator.task.has_fixed_rows
    for case in bundle.model_cases:
        try:
            actual = read_outputs(folder, case.name, bundle.outputs(case), is_list)
        except CandidateError as error:
            check.missed(case.name, f"{error}, and no {case.name}.json")
        else:
            add_case(check, bundle, case, actual)

    def written(name: str, tensor: np.ndarray) -> Outputs:
        """A raw file's shape is that of a recorded case with the same input."""
        like = next((case for case in bundle.model_cases if case.tensor_shape == tensor.shape), None)
        outputs = bundle.outputs(like) if like else open_session(recorded_model(bundle).file).run_one(tensor)
        return read_outputs(folder, name, outputs, is_list)

    variations = VariationRun(bundle, comparator, written_variations(bundle, options.variations), may_add=True)
    variations.add_to(check, written)
    result.comparator = comparator
    result.notes += variations.notes
    _add_result(result, check)
    return _with_controls(result, check.judged)


def _new_result(bundle: Bundle, engine: str) -> ModelResult:
    is_against_onnx = not recorded_model(bundle).has_checkpoints_outputs
    return ModelResult(
        engine, notes=[_ONNX_OUTPUTS] if is_against_onnx else [], is_against_onnx_outputs=is_against_onnx
    )


def _add_result(result: ModelResult, outputs: OutputCheck) -> Check:
    result.checks.append(check := outputs.result())
    if check.status == "failed" and not result.causes:
        result.causes += outputs.causes()
    if check.is_unsure and outputs.judged.variations:
        result.notes.append(_MORE_CASES)
    return check


def _with_controls(result: ModelResult, counts: Counts) -> ModelResult:
    if result.comparator:
        result.notes[:0] = notes_on_layout(result.comparator)
    has_no_fault = all(check.status in ("passed", "skipped") or check.is_unsure for check in result.checks)
    if result.comparator and has_no_fault:
        checks, remedies = negative_controls(result.comparator, counts)
        result.checks += checks
        result.notes += remedies
    return result


def _check_file(bundle: Bundle, options: ParityOptions, path: Path, runtime: Runtime, result: ModelResult) -> Counts:
    """Adds the file's checks to `result`, and returns what its cases showed."""
    own, info = recorded_model(bundle), runtime.describe(path)
    own_info = info if path == own.file else read_model_info(own.file)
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
        chosen = chosen_precision(options.precision, own.precision, session, _precision_of_recording(bundle, own_info))
        comparator = comparator_for(bundle, options, chosen.precision)
        result.comparator = result.comparator or comparator
        result.notes += chosen.notes
        is_own_model = path.samefile(own.file) and runtime.is_default
        outputs = _run(name, bundle, comparator, session, options, result.notes, may_add=not is_own_model)
        more = list(scope_checks(bundle, info)) if info.pixel_input else [check_batch(session, bundle, comparator)]
    except UnavailableError as error:
        result.checks.append(Check(name, "unavailable", str(error)))
        return Counts()
    check = _add_result(result, outputs)
    if check.status == "failed" and check.findings and not result.failed_run:
        result.failed_run = _worst_run(bundle, comparator, session, check, path, runtime)
        result.causes[:0] = _shortcut_of_the_runtime(bundle, comparator, options, path, runtime, session)
    if cause := _other_checkpoint(info, own_info):
        result.causes.insert(0, cause)
        more.append(Check("checkpoint", "failed", cause.message))
    result.checks += more
    result.engine, result.session = session.description, result.session if info.pixel_input else session
    return outputs.judged


def _precision_of_recording(bundle: Bundle, own_file: ModelInfo) -> str:
    if not recorded_model(bundle).has_checkpoints_outputs:
        return own_file.precision
    is_half = any(values.dtype == np.float16 for values in bundle.outputs(bundle.model_cases[0]).values())
    return "fp16" if is_half else "fp32"


def _run(
    name: str,
    bundle: Bundle,
    comparator: Comparator,
    session: Session,
    options: ParityOptions,
    notes: list[str],
    may_add: bool = True,
) -> OutputCheck:
    check, plain, precision = OutputCheck(name, comparator), None, comparator.precision
    cases = cases_for(bundle, session.info, needs_images=precision.is_reduced)
    if session.info.pixel_input and precision.is_reduced:
        count = max(fewest_for(precision), 100) if options.variations is None else options.variations
        cases = itertools.chain(cases, made_variations(bundle, session.info, count))
    for case in cases:
        if case.given is None:
            check.missed(case.name, "its file decodes differently here")
        elif case.recorded:
            add_case(check, bundle, case.recorded, session.run_one(case.given))
        else:
            plain = plain or open_session(recorded_model(bundle).file)
            expected, actual = plain.run_one(case.tensor), session.run_one(case.given)
            if case.picture:
                check.add_variation(case.name, Excerpt.whole(expected), actual, case.is_probe, "", case.picture)
            else:
                check.add(case.name, expected, actual, is_probe=case.is_probe)
    if plain:
        made = "probes and images" if precision.is_reduced else "probes"
        notes.append(f"It was compared with the bundle's model on {made} of its own size and format.")
    if not session.info.pixel_input:
        variations = VariationRun(bundle, comparator, options.variations, may_add)
        variations.add_to(check, lambda name, tensor: session.run_one(tensor))
        notes += variations.notes
    return check


def _shortcut_of_the_runtime(
    bundle: Bundle, comparator: Comparator, options: ParityOptions, path: Path, runtime: Runtime, failed: Session
) -> Iterator[Difference]:
    """Some runtimes cut their arithmetic short by default. If the model passes without that, it is the cause."""
    if failed.exact_option:
        key, value, without_it = failed.exact_option
        exact = runtime._replace(options={**(runtime.options or {}), key: value}).open(path)
        if _run("model", bundle, comparator, exact, options, []).result().status == "passed":
            fix = f"Set {key} to {value} in your program, and check with --runtime-option {key}={value}."
            yield Difference("runtime-option", "model", f"{without_it}; with {key}={value} the model passes", fix)


def _worst_run(
    bundle: Bundle, comparator: Comparator, session: Session, check: Check, path: Path, runtime: Runtime
) -> tuple[Run, Run] | None:
    """On an image if any failed. A probe lies outside a quantised model's ranges, so it diverges early anyway."""
    ranks = {finding.case: rank for rank, finding in reversed(list(enumerate(check.findings)))}
    cases = cases_for(bundle, session.info, needs_images=comparator.precision.is_reduced)
    failed = (case for case in cases if case.name in ranks and case.given is not None)
    worst = min(failed, key=lambda case: (comparator.is_apart(case.is_probe), ranks[case.name]), default=None)
    own = recorded_model(bundle).file
    if worst and worst.given is not None:
        return Run(own, worst.tensor), Run(path, worst.given, runtime)
    if session.info.pixel_input or check.findings[0].stage is None:  # the finding of a case that was missed
        return None
    tensor = tensor_named(bundle, check.findings[0].case)
    return Run(own, tensor), Run(path, tensor, runtime)


def training_mode(info: ModelInfo) -> Difference | None:
    if not info.training_nodes:
        return None
    message = f"the graph is in training mode, at {', '.join(info.training_nodes[:3])}"
    return Difference("training-mode", "model", message, "Call model.eval(), and export it again without training=.")


def _other_checkpoint(info: ModelInfo, own: ModelInfo) -> Difference | None:
    theirs, ours = (each.metadata.get(CHECKPOINT_KEY) for each in (info, own))
    if not (theirs and ours) or theirs == ours:
        return None
    message = f"it was exported from the checkpoint {theirs[:12]}, and the bundle from {ours[:12]}"
    return Difference("checkpoint", "model", message, "Convert the bundle's model.onnx, or export a new bundle.")
