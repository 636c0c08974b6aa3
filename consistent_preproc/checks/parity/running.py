"""Running a model on a bundle's cases, or reading what another engine made of them."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np

from ...adapters import AdaptedModel
from ...bundle import Bundle
from ...bundle.models import ModelChoice, check_spec, inputs_of, is_own, open_model, own_file, recorded_model
from ...errors import UnavailableError
from ...inputs.candidate import CandidateError, FolderCandidate
from ...outputs.comparator import Comparator
from ...outputs.controls import negative_controls
from ...outputs.counts import Counts
from ...outputs.excerpts import Excerpt
from ...outputs.tasks import Outputs
from ...outputs.verdict import OutputCheck
from ...plan import Size
from ...results.report import Check, Difference, ModelRun
from ...runtimes import Runtime
from ...runtimes.onnx_file import OnnxInfo
from ...runtimes.session import CHECKPOINT_KEY, ModelInfo
from ..model_runs import notes_on_contract, run_of
from .batches import check_batch
from .cases import cases_for, made_variations, scope_checks, tensor_named
from .comparing import ParityOptions, add_case, chosen_precision, comparator_for, notes_on_layout
from .external import read_outputs, written_variations
from .layers import Run
from .readings import other_reading, shortcut_of_the_runtime
from .variations import VariationRun, fewest_for

_OWN_OUTPUTS = "To check the file against its checkpoint, record the bundle with cp.export(model, ...)."
_FIRST_LOOK = 4  # cases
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
    model: AdaptedModel | None = None  # the one that takes tensors, if it ran
    runs: list[ModelRun] = field(default_factory=list)
    failed_run: tuple[Run, Run] | None = None  # the worst case, as it was recorded and as it failed


def check_models(bundle: Bundle, options: ParityOptions, choice: ModelChoice) -> ModelResult:
    """The checks of the chosen model, or else of the bundle's own files."""
    own = recorded_model(bundle)
    models = [choice.model] if choice.model else [own_file(bundle), *filter(None, [own.joined])]
    result = _new_result(bundle, choice.runtime.name_for(models[0]))
    counts = [_check_model(bundle, options, choice._replace(model=model), result) for model in models]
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

    def written(name: str, tensor: np.ndarray, size: Size) -> Outputs:
        """A raw file's shape is that of a recorded case with the same input."""
        like = next((case for case in bundle.model_cases if case.tensor_shape == tensor.shape), None)
        outputs = bundle.outputs(like) if like else open_model(bundle).run_one(tensor, size)
        return read_outputs(folder, name, outputs, is_list)

    variations = VariationRun(bundle, comparator, written_variations(bundle, options.variations), may_add=True)
    variations.add_to(check, written)
    result.comparator = comparator
    result.notes += variations.notes
    _add_result(result, check)
    return _with_controls(result, check.judged)


def _new_result(bundle: Bundle, engine: str) -> ModelResult:
    is_against_onnx = not recorded_model(bundle).has_checkpoints_outputs
    return ModelResult(engine, notes=[_OWN_OUTPUTS] if is_against_onnx else [], is_against_onnx_outputs=is_against_onnx)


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


def _check_model(bundle: Bundle, options: ParityOptions, choice: ModelChoice, result: ModelResult) -> Counts:
    """Adds the model's checks to `result`, and returns what its cases showed."""
    assert choice.model, "the caller has chosen it"
    own, info = recorded_model(bundle), choice.runtime.describe(choice.model)
    own_info = info if is_own(bundle, choice.model) else Runtime().describe(own.file) if own.file else ModelInfo("")
    check_spec(bundle, info)
    result.portability_notes += info.portability_notes
    name = "joined" if info.pixel_input else "model"
    if cause := training_mode(info):
        result.causes.append(cause)
        result.checks.append(Check(name, "failed", cause.message))
        return Counts()
    try:
        model = open_model(bundle, choice)
        reference = _precision_of_recording(bundle, own_info)
        chosen = chosen_precision(options.precision, own.precision, model.session, reference)
        comparator = comparator_for(bundle, options, chosen.precision)
        result.comparator = result.comparator or comparator
        result.notes += [*notes_on_contract(model), *chosen.notes]
        is_as_recorded = is_own(bundle, choice.model) and choice.runtime.is_default
        outputs = _run(name, bundle, comparator, model, options, result.notes, may_add=not is_as_recorded)
        more = list(scope_checks(bundle, info)) if info.pixel_input else [check_batch(model, bundle, comparator)]
    except UnavailableError as error:
        result.checks.append(Check(name, "unavailable", str(error)))
        return Counts()
    check = _add_result(result, outputs)
    if check.status == "failed" and check.findings and not result.failed_run:
        passes = functools.partial(_passes, bundle, comparator, options)
        result.causes[:0] = shortcut_of_the_runtime(bundle, choice, model, passes)
        result.causes[:0] = other_reading(bundle, choice, model, passes)
        if isinstance(info, OnnxInfo) and isinstance(own_info, OnnxInfo):
            result.failed_run = _worst_run(bundle, comparator, model, check, choice.runtime)
    if cause := _other_checkpoint(info, own_info):
        result.causes.insert(0, cause)
        more.append(Check("checkpoint", "failed", cause.message))
    result.checks += more
    result.runs.append(run_of(model))
    result.engine, result.model = model.session.description, result.model if info.pixel_input else model
    return outputs.judged


def _precision_of_recording(bundle: Bundle, own_file: ModelInfo) -> str:
    if not recorded_model(bundle).has_checkpoints_outputs:
        return recorded_model(bundle).recorded_in or own_file.precision
    is_half = any(values.dtype == np.float16 for values in bundle.outputs(bundle.model_cases[0]).values())
    return "fp16" if is_half else "fp32"


def _run(
    name: str,
    bundle: Bundle,
    comparator: Comparator,
    model: AdaptedModel,
    options: ParityOptions,
    notes: list[str],
    may_add: bool = True,
) -> OutputCheck:
    check, plain, precision = OutputCheck(name, comparator), None, comparator.precision
    cases = cases_for(bundle, model.info, needs_images=precision.is_reduced)
    if model.info.pixel_input and precision.is_reduced:
        count = max(fewest_for(precision), 100) if options.variations is None else options.variations
        cases = itertools.chain(cases, made_variations(bundle, model.info, count))
    for case in cases:
        if case.given is None:
            check.missed(case.name, "its file decodes differently here")
        elif case.recorded:
            add_case(check, bundle, case.recorded, model.run_one(case.given, case.source_size))
        else:
            plain = plain or open_model(bundle)
            expected, actual = plain.run_one(case.tensor, case.source_size), model.run_one(case.given, case.source_size)
            if case.picture:
                check.add_variation(case.name, Excerpt.whole(expected), actual, case.is_probe, "", case.picture)
            else:
                check.add(case.name, expected, actual, is_probe=case.is_probe)
    if plain:
        made = "probes and images" if precision.is_reduced else "probes"
        notes.append(f"It was compared with the bundle's model on {made} of its own size and format.")
    if not model.info.pixel_input:
        variations = VariationRun(bundle, comparator, options.variations, may_add)
        variations.add_to(check, lambda name, tensor, size: model.run_one(tensor, size))
        notes += variations.notes
    return check


def _passes(bundle: Bundle, comparator: Comparator, options: ParityOptions, model: AdaptedModel) -> bool:
    """A few cases come first, since most tries are far off."""
    if not model.info.pixel_input:
        first_look = OutputCheck("model", comparator, is_partial=True)
        for case in bundle.model_cases[-_FIRST_LOOK:]:
            add_case(first_look, bundle, case, model.run_one(bundle.tensor(case), bundle.source_size(case)))
        if first_look.has_clearly_failed():
            return False
    return _run("model", bundle, comparator, model, options, []).result().status == "passed"


def _worst_run(
    bundle: Bundle, comparator: Comparator, model: AdaptedModel, check: Check, runtime: Runtime
) -> tuple[Run, Run] | None:
    """On an image if any failed. A probe lies outside a quantised model's ranges, so it diverges early anyway."""
    ranks = {finding.case: rank for rank, finding in reversed(list(enumerate(check.findings)))}
    cases = cases_for(bundle, model.info, needs_images=comparator.precision.is_reduced)
    failed = (case for case in cases if case.name in ranks and case.given is not None)
    worst = min(failed, key=lambda case: (comparator.is_apart(case.is_probe), ranks[case.name]), default=None)
    if worst and worst.given is not None:
        tensor, given, size = worst.tensor, worst.given, worst.source_size
    elif model.info.pixel_input or check.findings[0].stage is None:  # the finding of a case that was missed
        return None
    else:
        tensor, size = tensor_named(bundle, check.findings[0].case)
        given = tensor
    recorded = Run(own_file(bundle), inputs_of(bundle, ModelChoice()).of_one(tensor, size))
    return recorded, Run(model.info.name, model.inputs.of_one(given, size), runtime)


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
