"""Recording from a model that has been converted already, for a team that has no checkpoint at hand."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from ..adapters import AdaptedModel, OtherInput, Reading
from ..bundle.manifest import ConvertedModel
from ..checks.parity.running import training_mode
from ..errors import InputError
from ..mistakes.probes import lossless_probes
from ..outputs.tasks import chosen_layout, layout_in
from ..pipeline import Pipeline
from ..runtimes import DEFAULT_RUNTIME, Runtime, UsersModel, model_file
from ..spec import Spec
from .model_recording import MODEL, StoredModel, copy_model


def open_and_store(
    model: UsersModel, folder: Path, spec: Spec, others: Sequence[OtherInput], reading: Reading, task: str | None
) -> tuple[AdaptedModel, StoredModel]:
    """Copies its files into the bundle's `folder`, unless they could hold compiled code."""
    is_onnx = Runtime().name_for(model) == DEFAULT_RUNTIME
    file = _store(model_file(model), is_onnx, folder, spec)
    session = Runtime().open(model)
    if cause := training_mode(session.info):
        raise InputError(f"{cause.message}. {cause.mend}", source=model)
    adapted = AdaptedModel(session, spec, others, reading)
    _check_inputs(adapted, others)
    if reading.boxes or session.info.may_give_shares:
        pixels = next(lossless_probes(spec)).pixels
        probe = Pipeline(spec)(pixels, format="rgb"), pixels.shape[:2]
        layout = chosen_layout(task, layout_in(session.info.metadata), adapted.run_one(*probe))
        adapted.fit_outputs(*probe, None, layout)
    if is_onnx and not (adapted.is_adapted or reading.model_input):
        return adapted, StoredModel(file, others)
    boxes = "shares" if adapted.gives_shares else "pixels"
    converted = ConvertedModel(model_input=reading.model_input, model_boxes=boxes, precision=session.precision)
    return adapted, StoredModel(file, others, converted)


def _store(file: Path | None, is_onnx: bool, folder: Path, spec: Spec) -> str | None:
    if file is None:
        return None
    if is_onnx:
        copy_model(file, folder, spec)
        return MODEL
    Runtime().describe(file)  # which says what is wrong with the file
    contents = {f"model{suffix}": content for suffix, content in Runtime().for_bundle(file).items()}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return next(iter(contents), None)


def _check_inputs(model: AdaptedModel, others: Sequence[OtherInput]) -> None:
    """Whatever the model gives now becomes the truth, so no later check could show a wrong guess."""
    image = model.inputs.image
    if image.takes_pixels and model.reading.values is None and image.spec.normalize.formula != "none":
        advice = "if its normalisation is compiled in, so that it takes the image's bytes, add --model-input pixels"
        raise InputError(f"takes {image.port}, and the spec gives normalised values", advice, model.info.name)
    for other in others:
        if other not in model.inputs.others:
            advice = "convert it with that input, or pass inputs={} if it was trained on the image alone"
            raise InputError(f"has no input for {other}", advice, model.info.name)
