"""A model for a bundle: its own, or the file that ships, adapted to the recorded inputs and outputs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ..adapters import AdaptedModel, ImageInput, ModelInputs, OtherInput, Reading, other_inputs_from
from ..errors import BundleError, InputError, UnavailableError
from ..runtimes import ModelInfo, Runtime, Session, UsersModel, model_file
from .reading import Bundle
from .upgrade import RecordedModel


class ModelChoice(NamedTuple):
    """Without a `model`, the bundle's own."""

    model: UsersModel | None = None
    runtime: Runtime = Runtime()
    reading: Reading = Reading()


def recorded_model(bundle: Bundle) -> RecordedModel:
    if bundle.model is None:
        advice = "record them with export() or make-golden --model"
        raise UnavailableError("has no recorded model outputs to compare with", advice, bundle.folder)
    return bundle.model


def own_file(bundle: Bundle) -> Path:
    if file := recorded_model(bundle).file:
        return file
    problem = "has its model's outputs but not the model, since a bundle holds no code"
    raise UnavailableError(problem, "name it with --model (model=)", bundle.folder)


def is_own(bundle: Bundle, model: UsersModel | None) -> bool:
    own, file = bundle.model and bundle.model.file, None if model is None else model_file(model)
    return model is None or bool(own and file and os.path.exists(file) and file.samefile(own))


def check_spec(bundle: Bundle, info: ModelInfo) -> None:
    if info.has_other_spec_than(bundle.spec):
        raise BundleError(f"was exported for another spec than {bundle.folder} holds", "check both paths", info.name)


def open_model(bundle: Bundle, choice: ModelChoice = ModelChoice()) -> AdaptedModel:
    return adapted(bundle, choice.runtime.open(choice.model or own_file(bundle)), choice)


def adapted(bundle: Bundle, session: Session, choice: ModelChoice) -> AdaptedModel:
    own, reading = recorded_model(bundle), _reading_of(bundle, choice)
    model = AdaptedModel(session, bundle.spec, own.other_inputs, reading)
    is_as_recorded = is_own(bundle, choice.model) and not reading.outputs
    if not session.info.pixel_input and (reading.boxes == "shares" or not is_as_recorded):
        case = bundle.model_cases[-1]
        recorded = None if is_as_recorded else bundle.outputs(case)
        model.fit_outputs(bundle.tensor(case), bundle.source_size(case), recorded, own.layout)
    return model


def other_inputs_of(bundle: Bundle) -> tuple[OtherInput, ...]:
    """Those that were recorded, or without a model the mask that the spec names."""
    return bundle.model.other_inputs if bundle.model else other_inputs_from(None, bundle.spec)


def inputs_of(bundle: Bundle, choice: ModelChoice) -> ModelInputs:
    """The bundle need not have a model, and an ONNX file needs no runtime."""
    info = choice.runtime.with_ports(choice.model or own_file(bundle))
    check_spec(bundle, info)
    if info.pixel_input:
        raise InputError("does its own preprocessing, so it takes no tensors", "give the plain model", info.name)
    return ModelInputs(info, bundle.spec, other_inputs_of(bundle), _reading_of(bundle, choice))


def as_taken_by(bundle: Bundle, image: ImageInput) -> Bundle:
    """The bundle with each tensor as that input takes it."""
    return bundle.converted(image.exact_spec(), image.converted) if image.is_adapted else bundle


def _reading_of(bundle: Bundle, choice: ModelChoice) -> Reading:
    """The recorded model is read as it was then, unless the user says otherwise."""
    own = bundle.model
    if own is None or (own.file and not is_own(bundle, choice.model)):
        return choice.reading
    said = choice.reading if choice.reading.model_input else own.reading
    return said._replace(outputs=choice.reading.outputs, boxes=choice.reading.boxes or own.reading.boxes)
