"""verify_stages: the options, and the checks that they ask for."""

from __future__ import annotations

import dataclasses
import functools
from typing import Callable, Mapping

import numpy as np

from ..._support.files import PathLike
from ...adapters import Reading
from ...bundle import Bundle, Case
from ...bundle.models import ModelChoice
from ...errors import InputError, UnavailableError
from ...inputs import Frame
from ...inputs.arrays import known_format
from ...inputs.candidate import CandidateError, FolderCandidate, FunctionCandidate, UsersFunction
from ...outputs.boxes import Detections
from ...predicting.postprocessing import PostProcessor
from ...predicting.prediction import Prediction
from ...predicting.steps import Steps, one_by_one
from ...results.report import ApplicationStage, Check, Difference, Report
from ...runtimes import Runtime, UsersModel
from ..application.box_mistakes import box_mistakes
from ..application.causes import cause_among
from ..application.expected import KnownOutputs
from ..application.hypothesis import Mistake
from ..application.mistakes import selection_mistakes
from ..model_runs import notes_on_contract
from ..parity import ModelResult, ParityOptions, check_models, new_report
from .application import FrameResult, by_ourselves, from_folder, from_function
from .comparing import StageComparison, box_comparison, control_of_boxes, control_of_labels
from .crops import RecordedRun

_CAUSES: dict[ApplicationStage, tuple[str, str]] = {
    "input": (
        "the detector gets other tensors than were recorded",
        "Check the frames' format, matrix, range and strides. verify-golden {detector} --candidate finds the cause.",
    ),
    "detector": (
        "the detector gives other outputs on the recorded tensors",
        "consistent-preproc check-parity {detector} --model names the first layer that diverges.",
    ),
    "boxes": (
        "the detector's input is right, and the boxes are not",
        "Check its engine, the threshold of {threshold:g}, NMS, the classes, the margin, and the mapping to the frame.",
    ),
    "crops": (
        "the crops are not what the spec makes of the application's own boxes",
        "verify-golden {classifier} --crops --candidate finds the cause.",
    ),
    "classifier": (
        "the classifier gives other outputs on the recorded tensors",
        "consistent-preproc check-parity {classifier} --model names the first layer that diverges.",
    ),
    "labels": (
        "the crops are right, and their labels are not",
        "Check the classifier's engine, the order of its batch, and how a label is read from its outputs.",
    ),
}


def verify_stages(
    detector: PathLike,
    classifier: PathLike,
    *,
    candidate: UsersFunction | None = None,
    candidate_format: str | None = None,
    results: PathLike | None = None,
    backend: str | None = None,
    provider: str | None = None,
    runtime_options: Mapping[str, str] | None = None,
    detector_model: UsersModel | None = None,
    detector_input: str | None = None,
    detector_precision: str | None = None,
    classifier_model: UsersModel | None = None,
    classifier_input: str | None = None,
    classifier_precision: str | None = None,
) -> Report:
    """Checks the way from frame to boxes to crops to labels. The report's `stage` is the first that diverges.

    `classifier` is a bundle that was recorded with `crops=detector`. `candidate` is your function from a `VideoFrame`,
    or from an array in `candidate_format`, to a `FrameResult`. `results` is a folder that your program wrote.
    Without either, `backend` and each file's runtime, with `provider` and `runtime_options`, run both stages here.
    A model that is named is checked in place of its bundle's. A precision takes the place of the recorded one.
    `detector_input` and `classifier_input` are `model_input` of `check_parity`.
    """
    if sum(option is not None for option in (candidate, results, backend)) > 1:
        raise InputError("give one of a backend, a candidate and a folder of results, not several")
    if candidate_format is not None and candidate is None:
        raise InputError("a candidate format goes with a candidate")
    is_theirs = candidate is not None or results is not None
    if is_theirs and provider and not (detector_model or classifier_model):
        raise InputError("a provider would have no effect, since your application runs the models")
    run = RecordedRun(detector, classifier, detector_precision, classifier_precision)
    runtime = Runtime(provider=provider, options=runtime_options)
    first = _check_model(
        "detector",
        run.detector,
        detector_precision,
        ModelChoice(detector_model, runtime, Reading.of(detector_input)),
        is_theirs,
    )
    second = _check_model(
        "classifier",
        run.classifier,
        classifier_precision,
        ModelChoice(classifier_model, runtime, Reading.of(classifier_input)),
        is_theirs,
    )

    result_of: Callable[[Case, Frame], FrameResult]
    if candidate is not None:
        format = None if candidate_format is None else known_format(candidate_format)
        function = FunctionCandidate(candidate)
        subject, result_of = function.description, functools.partial(from_function, function, format, run)
    elif results is not None:
        folder = FolderCandidate(results, "results")
        subject, result_of = folder.description, functools.partial(from_folder, folder, run)
    else:
        subject, result_of = by_ourselves(backend, run, first.model, second.model)

    comparison = StageComparison(run)
    inputs, boxes, crops, labels = _compared(run, comparison, result_of)
    checks = [inputs, *first.checks, boxes, crops, *second.checks, labels]
    report = new_report(run.detector, f"{detector} and {classifier}", subject, checks)
    if stage := next((stage for stage in _CAUSES if report.check(stage).status == "failed"), None):
        message, fix = _CAUSES[stage]
        fix = fix.format(detector=detector, classifier=classifier, threshold=run.finder.threshold)
        if stage == "boxes" and (mistake := _mistake_in_boxes(run, comparison)):
            message, fix = f"{message}: {mistake.hedge}{mistake.message}", mistake.mend
        report.differences.append(Difference(stage, stage, message, fix))
    # Those of a check that could not tell say what to add.
    notes = (note for model in (first, second) if model.checks[0].status == "unavailable" for note in model.notes)
    contracts = (note for result in (first, second) if result.model for note in notes_on_contract(result.model))
    report.notes, report.models = list(dict.fromkeys([*contracts, *notes])), [*first.runs, *second.runs]
    return report


def _mistake_in_boxes(run: RecordedRun, comparison: StageComparison) -> Difference | None:
    """The mistakes of any application, followed by the choice of crops."""
    finder = run.finder
    outputs = one_by_one(KnownOutputs(run.detector, None, trusts_recording=True))
    steps = Steps.of(finder.pipeline, outputs, PostProcessor.of(run.detector), None)

    def cropped(mistake: Mistake, frame: Frame) -> Prediction:
        found = mistake.act(frame)
        boxes, scores, _ = finder.to_crop(
            Detections(*map(np.asarray, (found.boxes, found.scores, found.classes))), frame.size
        )
        return Prediction(scores=scores, boxes=boxes)

    mistakes = [*box_mistakes(steps, finder.pipeline), *selection_mistakes(steps)]
    on_crops = [mistake._replace(act=functools.partial(cropped, mistake)) for mistake in mistakes]
    return cause_among(on_crops, comparison.observations, functools.partial(box_comparison, run))


def _compared(
    run: RecordedRun, comparison: StageComparison, result_of: Callable[[Case, Frame], FrameResult]
) -> tuple[Check, Check, Check, Check]:
    for case in run.finder.cases:
        try:
            frame = run.finder.frame(case)
            result = result_of(case, frame)
        except (CandidateError, UnavailableError) as error:
            comparison.missed(case, str(error))
        else:
            comparison.add(case, frame, result)
    inputs, boxes, crops, labels = comparison.checks()
    if boxes.status == "passed":
        boxes = _unless(control_of_boxes(run, comparison.boxes), boxes)
    if labels.status == "passed":
        labels = _unless(control_of_labels(run), labels)
    return inputs, boxes, crops, labels


def _unless(failed_control: str, check: Check) -> Check:
    """A check that could not have failed is no pass."""
    return (
        dataclasses.replace(check, status="unavailable", summary=failed_control, is_unsure=True)
        if failed_control
        else check
    )


def _check_model(
    stage: ApplicationStage,
    bundle: Bundle,
    precision: str | None,
    choice: ModelChoice,
    is_theirs: bool,
) -> ModelResult:
    """With only the worst of its parity checks."""
    if is_theirs and choice.model is None:
        return ModelResult(
            checks=[Check(stage, "skipped", f"your application runs its own; --{stage}-model checks a file")]
        )
    result = check_models(bundle, ParityOptions(precision), choice)
    worst = min(result.checks, key=lambda check: (check.status != "failed", check.status != "unavailable"))
    return dataclasses.replace(result, checks=[dataclasses.replace(worst, name=stage)])
