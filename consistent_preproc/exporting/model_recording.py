"""A bundle's model: its file, its outputs, and what the manifest says of them."""

from __future__ import annotations

import os
import shutil
import warnings
from pathlib import Path
from typing import NamedTuple, Sequence

import numpy as np

from .._support.plurals import counted
from ..adapters import OtherInput
from ..bundle import Bundle
from ..bundle.manifest import (
    ATTRIBUTES,
    MANIFEST,
    SEAL,
    SPEC,
    TABLE,
    ConvertedModel,
    CropsRecord,
    ModelRecord,
    inside_path,
)
from ..bundle.recording import Recorder, RunModel
from ..checks.parity.variations import check_variations
from ..errors import Caveat, InputError
from ..inputs.kinds import KindRules
from ..outputs.precisions import check_share, precision_named
from ..outputs.tasks import Layout, Outputs, check_class_scores, chosen_layout, task_of
from ..outputs.verdict import FEWEST_IMAGES, MORE_IMAGES
from ..plan import Size
from ..predicting.postprocessing import PostProcessor
from ..runtimes.onnx_file import read_model_info, without_paths
from ..spec import Spec
from .prediction_recording import PredictionOptions, record_tiles
from .variation_recording import record_variations

MODEL = "model.onnx"
RESERVED = (MODEL, MANIFEST, SEAL, SPEC, TABLE, ATTRIBUTES, "inputs", "expected")
_LARGE_OUTPUT_BYTES = 2_000_000


class StoredModel(NamedTuple):
    """The manifest's fields on the model's file and its inputs."""

    file: str | None = MODEL
    other_inputs: Sequence[OtherInput] = ()
    converted: ConvertedModel | None = None


class ModelRecording:
    """Runs the model for a Recorder. `declared` is what the model says of its own outputs."""

    def __init__(
        self,
        run: RunModel,
        recorded_by: str,
        *,
        task: str | None,
        declared: Layout | None,
        precision: str,
        score_threshold: float | None,
        image_count: int,
        variations: int | None,
        stored: StoredModel = StoredModel(),
        prediction: PredictionOptions = PredictionOptions(),
    ) -> None:
        check_variations(variations)
        self._variations, self._stored, self._prediction = variations, stored, prediction
        check_share("score_threshold", score_threshold)
        self._run, self._recorded_by, self._task, self._declared = run, recorded_by, task, declared
        self._precision, self._score_threshold = precision_named(precision), score_threshold
        if self._precision.is_reduced and image_count < FEWEST_IMAGES:
            raise InputError(
                f"no model can pass at {self._precision.name} on {counted(image_count, 'images')}. {MORE_IMAGES}"
            )
        self._first_outputs: Outputs | None = None
        self._outputs_vary = False
        self._layout: Layout | None = None
        self._names: list[str] = []
        self._classes: tuple[str, ...] | None = None

    def __call__(self, tensor: np.ndarray, source_size: Size) -> Outputs:
        outputs = {name: np.atleast_1d(values) for name, values in self._run(tensor, source_size).items()}
        first = self._first_outputs = self._first_outputs or outputs
        self._outputs_vary = self._outputs_vary or not all(np.array_equal(first[name], outputs[name]) for name in first)
        if self._layout is None and all(np.isfinite(values).all() for values in outputs.values()):
            self._names = list(outputs)
            self._layout = chosen_layout(self._task, self._declared, outputs).with_head(**self._prediction.head)
            task = task_of(self._layout, [outputs])  # raises if the outputs don't suit the task
            check_class_scores(self._layout, task)
            first_part = task.parts[0]
            others = [name for name, values in outputs.items() if values.ndim == 4 and name != first_part.output]
            size = sum(outputs[name].nbytes for name in others)
            if size > _LARGE_OUTPUT_BYTES and self._layout.task != "ultralytics-segment":
                advice = "If they are feature maps that you don't use, leave them out with outputs=."
                warnings.warn(f"{', '.join(others)} take {size / 1e6:.0f} MB for each image. {advice}", Caveat, 2)
        return outputs

    def finish(
        self, recorder: Recorder, kinds: KindRules, crops: CropsRecord | None, joined: str | None = None
    ) -> None:
        """Variations are made from a bundle that can be read, so it is finished once without them."""
        recorder.finish(self._record(joined), kinds, crops)
        bundle = Bundle(recorder.folder)
        self._classes = self._prediction.class_names(
            PostProcessor.of(bundle).task, bundle.outputs(bundle.model_cases[0])
        )
        if self._prediction.tiling:
            record_tiles(recorder, self._run, self._prediction.tiling)
        recorder.finish(self._record(joined), kinds, crops)
        if variations := record_variations(recorder.folder, self._run, self._variations):
            recorder.finish(self._record(joined), kinds, crops, variations)

    def _record(self, joined: str | None) -> ModelRecord:
        assert self._layout is not None, "the model has not run"
        if not self._outputs_vary:
            raise InputError(
                "the model gives the same outputs for every input, so no check of it could fail. Check that its "
                "weights were loaded, and for a detector add images in which it finds something (images=, or --images)"
            )
        return ModelRecord(
            file=self._stored.file,
            outputs=self._names,
            task=self._layout.task,
            task_is_guess=self._layout.is_guess,
            head=self._layout.head,
            precision=self._precision.name,
            score_threshold=self._score_threshold,
            recorded_by=self._recorded_by,
            joined=joined,
            other_inputs=self._stored.other_inputs or None,
            converted=self._stored.converted,
            classes=self._classes,
            tiling=self._prediction.tiling,
        )


def copy_model(model: Path, folder: Path, spec: Spec) -> None:
    info = read_model_info(model)
    if info.pixel_input:
        raise InputError(
            "does its own preprocessing", "record the plain model, and give this one to check-parity", model
        )
    if info.has_other_spec_than(spec):
        raise InputError("was exported for another spec", "pass the model itself as the spec to use that one", model)
    (folder / MODEL).write_bytes(without_paths(model))
    for name in info.side_files:
        check_side_file(name, model)
        os.makedirs((folder / name).parent, exist_ok=True)
        shutil.copyfile(model.parent / name, folder / name)


def check_side_file(name: str, model: Path) -> None:
    try:
        inside_path(name)
    except ValueError as error:
        raise InputError(str(error), "save the model with its weights beside it", model) from None
    if name.partition("/")[0] in RESERVED:
        raise InputError(f"its side file {name} has a name that bundles use", "save it under another", model)
    if not (model.parent / name).is_file():
        raise InputError(f"its side file {name} is missing", "put it beside the model", model)
