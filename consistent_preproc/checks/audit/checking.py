"""audit: the options, and the sharing of the images among ranks."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from typing import Callable, Mapping

from ..._support import ranks
from ..._support.files import PathLike
from ...adapters import Reading
from ...bundle import Bundle
from ...bundle.loading import load
from ...bundle.models import ModelChoice
from ...errors import Error, InputError
from ...inputs.candidate import FunctionCandidate, UsersFunction
from ...inputs.samples import FRAMES_FOR_A_DATA_SET, Images, Sampler
from ...outputs.precisions import PRECISIONS
from ...pipeline import Pipeline
from ...runtimes import Runtime, UsersModel
from ..stages.crops import BoxFinder, Crops
from .of_models import ModelSurvey
from .of_pipelines import PipelineSurvey
from .result import Audit
from .survey import RankShare, Subject, Survey


def audit(
    pipeline: Pipeline | PathLike,
    images: Images,
    model: UsersModel,
    *,
    frames: int | None = None,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    rotation: str | None = None,
    crops: Crops | PathLike | None = None,
    candidate: UsersFunction | None = None,
    candidate_format: str | None = None,
    against: UsersModel | None = None,
    model_input: str | None = None,
    model_outputs: Mapping[str, str] | None = None,
    model_boxes: str | None = None,
    precision: str | None = None,
    max_changed: float | None = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    first_label: int | None = None,
    task: str | None = None,
    score_threshold: float | None = None,
    provider: str | None = None,
    runtime_options: Mapping[str, str] | None = None,
    distributed: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """Measures what `candidate`, or else each of the usual rewrites, does to a model's predictions.

    In place of a pipeline it takes what `load` takes. A bundle gives the defaults of `task`, `score_threshold`,
    `precision`, and the classes and margin of `crops`.
    `images`, `frames`, `format`, `matrix`, `range` and `rotation` are as in `make_golden`, with 100 frames by default.
    With `crops`, a detector runs on each image first, and the model gets its boxes. A candidate takes a file's path, or
    an array in `candidate_format`, and with `crops` an xyxy box too. `runtime_options` are as in `check_parity`.
    With `against`, it compares that model with `model` instead, by the rules of `check_parity` at `precision`.
    Either may be of any runtime. `model_input`, `model_outputs` and `model_boxes` are about `against`, if there is one.
    `labels` is a CSV file or "folders", and `classes` a file of class names. `first_label` is the number that the
    labels give to class 0, which is needed only where the model's predictions don't show it. With `distributed` it is
    a collective call, which shares the images among the ranks. `progress` gets the images done and to do.
    """
    if against is not None and candidate is not None:
        raise InputError("give a candidate or a model to compare against, not both, so that a change has one cause")
    if against is None and (precision is not None or max_changed is not None):
        raise InputError("precision and max_changed are for a second model", "name it with --against (against=)")
    if candidate_format is not None and candidate is None:
        raise InputError("a candidate format goes with a candidate; the format of arrays is --format (format=)")
    if first_label is not None and not isinstance(first_label, int):
        raise InputError(f"first_label is the whole number that the labels give to class 0, not {first_label!r:.60}")
    with ranks.joined() if distributed else contextlib.nullcontext():
        rank, world_size = ranks.rank_and_world_size() if distributed else (0, 1)
        own: Error | RankShare
        survey: Survey
        try:
            bundle = Bundle(pipeline) if isinstance(pipeline, (str, os.PathLike)) and os.path.isdir(pipeline) else None
            if not isinstance(pipeline, Pipeline):
                pipeline = Pipeline(bundle.spec) if bundle else load(pipeline)
            if recorded := bundle and bundle.model:
                score_threshold = recorded.score_threshold if score_threshold is None else score_threshold
            samples = Sampler(FRAMES_FOR_A_DATA_SET, frames, format, matrix, range, rotation).samples(images)
            finder = None if crops is None else BoxFinder(_with_defaults(crops, bundle))
            layout = recorded.layout if recorded and not recorded.layout.is_guess else None
            runtime = Runtime(provider=provider, options=runtime_options)
            reading = Reading.of(model_input, model_outputs, model_boxes)
            choice = ModelChoice(model, runtime, reading if against is None else Reading())
            if against is not None and runtime.name_for(against) != runtime.name_for(model):
                choice = ModelChoice(model)  # the provider and the options are another runtime's
            subject = Subject(pipeline, samples, finder, choice, bundle, task, layout)
            if against is None:
                survey = PipelineSurvey(
                    subject,
                    None if candidate is None else FunctionCandidate(candidate),
                    candidate_format,
                    score_threshold,
                )
            else:
                usual = recorded.precision if recorded else PRECISIONS["fp32"]
                survey = ModelSurvey(
                    subject, ModelChoice(against, runtime, reading), precision, usual, max_changed, score_threshold
                )
            survey.read_labels(labels, classes, first_label)
            own = survey.run(rank, world_size, progress)
        except Error as error:
            if not distributed:
                raise
            own = error  # raised below, once no rank is left waiting for this one
        shares = ranks.from_every_rank(own) if distributed else [own]
    for share in shares:
        if isinstance(share, Error):
            raise share
    return survey.result([share for share in shares if not isinstance(share, Error)])


def _with_defaults(crops: Crops | PathLike, bundle: Bundle | None) -> Crops:
    crops = crops if isinstance(crops, Crops) else Crops(crops)
    if recorded := bundle and bundle.manifest.crops:
        classes = recorded.classes if crops.classes is None else crops.classes
        return dataclasses.replace(
            crops, classes=classes, margin=recorded.margin if crops.margin is None else crops.margin
        )
    return crops
