"""make-golden: a bundle from a pipeline, and optionally an ONNX model."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shutil
from pathlib import Path
from typing import Iterable, Iterator, Union

import numpy as np

from ..bundle.manifest import ATTRIBUTES, MANIFEST, SEAL, SPEC, TABLE, ModelRecord, Task, inside_path
from ..bundle.recording import Recorder, RunModel
from ..checks.outputs import TOLERANCES
from ..checks.predictions import TASKS, compare_predictions, infer_task
from ..errors import InputError, choice
from ..files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from ..inputs.folders import ImageFile, find_images
from ..inputs.kinds import chosen_kinds
from ..models.onnxfile import PIXELS_KEY, read_model_info
from ..models.runtimes import Outputs, open_session
from ..pipeline import Pipeline, as_pipeline, as_size
from ..plan import Size

Images = Union[PathLike, Iterable[PathLike], None]
MODEL = "model.onnx"
_RESERVED = (MODEL, MANIFEST, SEAL, SPEC, TABLE, ATTRIBUTES, "inputs", "expected")


def make_golden(
    pipeline: Pipeline,
    folder: PathLike,
    *,
    images: Images = None,
    model: PathLike | None = None,
    task: str | None = None,
    precision: str = "fp32",
    frame_sizes: Iterable[Size] = (),
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
    overwrite: bool = False,
) -> Path:
    """Records a bundle of generated probes and `images`, which are folders or files.

    `model` is an ONNX file to take along, with its outputs on onnxruntime's CPU provider.
    `frame_sizes` are your cameras', as (height, width). `file_kinds` or `all_file_kinds` says which kinds count.
    """
    spec = as_pipeline(pipeline, "pipeline").spec
    sizes, kinds = as_frame_sizes(frame_sizes), chosen_kinds(file_kinds, all_file_kinds)
    with new_bundle(folder, images, overwrite) as (scratch, found):
        recording = None
        if model is not None:
            _copy_model(as_path(model), scratch, pipeline)
            session = open_session(model)
            recording = ModelRecording(session.run, session.description, task, precision)
        recorder = Recorder(scratch, spec, recording)
        recorder.add_all_probes(sizes)
        recorder.add_images(found)
        recorder.finish(recording.record() if recording else None, kinds)
    return as_path(folder)


def as_frame_sizes(frame_sizes: Iterable[Size]) -> list[Size]:
    if isinstance(frame_sizes, str) or not np.iterable(frame_sizes):
        raise InputError(f"frame_sizes must be a list such as [(1080, 1920)], not {frame_sizes!r:.60}")
    return [as_size(size, "each of frame_sizes") for size in frame_sizes]


@contextlib.contextmanager
def new_bundle(folder: PathLike, images: Images, overwrite: bool) -> Iterator[tuple[Path, list[ImageFile]]]:
    """A scratch folder that becomes the bundle if all goes well, and the images to record in it."""

    @functools.lru_cache(maxsize=1)
    def old_manifest() -> bytes:
        path = as_path(folder) / MANIFEST
        return read_bytes(path) if path.is_file() else b""

    def is_ours(name: str) -> bool:
        # Searched as text, so that a bundle can be replaced even when its manifest is damaged.
        return name in _RESERVED or json.dumps(name).encode() in old_manifest()

    check_replaceable(folder, overwrite=overwrite, marker=SEAL, what="a bundle", is_ours=is_ours)
    found = [] if images is None else find_images(images)
    with new_folder(folder, overwrite=overwrite) as scratch:
        yield scratch, found


class ModelRecording:
    """Runs the model for a Recorder, and keeps what the manifest says of it."""

    def __init__(self, run: RunModel, recorded_by: str, task: str | None, precision: str) -> None:
        self._run, self._recorded_by = run, recorded_by
        self._task: Task | None = choice("task", task, TASKS) if task else None
        self._tolerance = TOLERANCES[choice("precision", precision, TOLERANCES)]
        self._names: list[str] = []

    def __call__(self, batch: np.ndarray) -> Outputs:
        outputs = dict(self._run(batch))
        if not self._names:
            self._names, self._task = list(outputs), self._task or infer_task(outputs)
            compare_predictions(self._task, outputs, outputs)  # raises if the outputs don't suit the task
        return outputs

    def record(self, joined: str | None = None) -> ModelRecord:
        return ModelRecord(
            file=MODEL,
            outputs=self._names,
            task=self._task,
            tolerance=self._tolerance,
            recorded_by=self._recorded_by,
            joined=joined,
        )


def _copy_model(model: Path, folder: Path, pipeline: Pipeline) -> None:
    info = read_model_info(model)
    if PIXELS_KEY in info.metadata:
        raise InputError(
            f"{model}: does its own preprocessing; record the plain model, and give this one to check-parity"
        )
    if info.has_other_spec_than(pipeline.spec):
        raise InputError(f"{model}: was exported for another spec; pass the model itself as the spec to use that one")
    shutil.copyfile(model, folder / MODEL)
    for name in info.side_files:
        try:
            inside_path(name)
        except ValueError as error:
            raise InputError(f"{model}: {error}; save the model with its weights beside it") from None
        if name.partition("/")[0] in _RESERVED:
            raise InputError(f"{model}: its side file {name} has a name that bundles use; save it under another")
        if not (model.parent / name).is_file():
            raise InputError(f"{model}: its side file {name} is missing; put it beside the model")
        os.makedirs((folder / name).parent, exist_ok=True)
        shutil.copyfile(model.parent / name, folder / name)
