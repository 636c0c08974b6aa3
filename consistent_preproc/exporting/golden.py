"""make-golden: a bundle from a pipeline, and optionally a model."""

from __future__ import annotations

import contextlib
import functools
import json
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping

from .._support.files import PathLike, as_path, check_replaceable, check_spares_inputs, new_folder, read_bytes
from ..adapters import Reading, other_inputs_from
from ..bundle.manifest import MANIFEST, SEAL
from ..bundle.recording import Recorder
from ..checks.stages.crops import BoxFinder, Crops
from ..errors import InputError
from ..inputs.kinds import kind_rules
from ..inputs.samples import FRAMES_FOR_A_BUNDLE, Images, Sampler
from ..inputs.video import VideoFrame
from ..outputs.tasks import layout_in
from ..outputs.tasks.heads import class_names_in
from ..pipeline import Pipeline, as_pipeline
from ..plan import Size
from ..plan.color import yuv_conversion
from ..plan.extent import as_frame_sizes
from ..runtimes import UsersModel
from .file_recording import open_and_store
from .model_recording import RESERVED, ModelRecording
from .prediction_recording import ClassNames, PredictionOptions


class OwnImages:
    """What a bundle holds beside its probes."""

    def __init__(self, images: Images, sampler: Sampler, crops: Crops | PathLike | None) -> None:
        self._samples = [] if images is None else sampler.samples(images)
        # A video that can't be read says so now, and not after the probes.
        firsts = (sample.read() for sample in self._samples if not sample.index)
        frames = (each for each in firsts if isinstance(each, VideoFrame))
        self.conversions = {yuv_conversion(each.matrix, each.range) for each in frames if each.matrix or each.range}
        self._finder = None if crops is None else BoxFinder(crops)
        self.count = len(self._samples) + (self._finder.recorded_count() if self._finder else 0)
        self.crops = self._finder.record if self._finder else None
        self.paths = {crops.detector if isinstance(crops, Crops) else crops, *(each.path for each in self._samples)}

    def add_to(self, recorder: Recorder) -> None:
        recorder.add_images(self._samples)
        if self._finder:
            for crop in self._finder.recorded_crops():
                recorder.add_crop(*crop)


def make_golden(
    pipeline: Pipeline,
    folder: PathLike,
    *,
    images: Images = None,
    frames: int | None = None,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    rotation: str | None = None,
    crops: Crops | PathLike | None = None,
    model: UsersModel | None = None,
    model_input: str | None = None,
    model_boxes: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    task: str | None = None,
    precision: str = "fp32",
    classes: ClassNames | None = None,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    max_detections: int | None = None,
    tiles: Size | None = None,
    overlap: float | None = None,
    variations: int | None = None,
    frame_sizes: Iterable[Size] = (),
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
    overwrite: bool = False,
) -> Path:
    """Records a bundle of generated probes and `images`: folders, image files, videos and arrays.

    Of each video it takes `frames`, or else 16, evenly spaced. `format` is that of arrays. `matrix` and `range` are
    those of YUV arrays, and take the place of a video's own. `rotation` is as in `video_frames`.
    `crops` is a detector's bundle, or `Crops` of one, whose recorded boxes become cases, for `verify_stages`.

    `model` is a file of any runtime to take along, with its outputs. Of a function, an engine or an ExecuTorch program
    only the outputs are kept. `model_input` and `model_boxes` are as in `check_parity`, and `inputs` as in `export`.
    `task`, `precision` and `score_threshold` become the defaults of its parity check.
    `classes`, `iou_threshold`, `max_detections`, `tiles` and `overlap` are as in `export`.
    The model also runs on `variations` of your images: by default 400, or for a slow model as many as 20 seconds allow.
    `frame_sizes` are your cameras', as (height, width). `file_kinds` and `all_file_kinds` are as in `verify`, and
    become the bundle's defaults. A photo's metadata and folder are left out of the bundle.
    """
    spec = as_pipeline(pipeline, "pipeline").spec
    prediction = PredictionOptions.of(classes, iou_threshold, max_detections, tiles, overlap)
    if model is None and (model_input or model_boxes or inputs):
        raise InputError("model_input, model_boxes and inputs go with a model")
    if model is None and (classes is not None or prediction.head or prediction.tiling):
        raise InputError("class names, the settings of NMS and tiles go with a model")
    sizes, kinds = as_frame_sizes(frame_sizes, "frame_sizes"), kind_rules(spec, file_kinds, all_file_kinds)
    with new_bundle(folder, overwrite) as scratch:
        own = OwnImages(images, Sampler(FRAMES_FOR_A_BUNDLE, frames, format, matrix, range, rotation), crops)
        check_spares_inputs(folder, [model, *own.paths])
        recording = None
        if model is not None:
            reading, others = Reading.of(model_input, None, model_boxes), other_inputs_from(inputs, spec)
            adapted, stored = open_and_store(model, scratch, spec, others, reading, task)
            recording = ModelRecording(
                adapted.run_one,
                adapted.session.description,
                task=task,
                declared=layout_in(adapted.info.metadata),
                precision=precision,
                score_threshold=score_threshold,
                image_count=own.count,
                variations=variations,
                stored=stored,
                prediction=prediction.over(class_names_in(adapted.info.metadata)),
            )
        recorder = Recorder(scratch, spec, recording, image_count=own.count)
        recorder.add_all_probes(sizes)
        own.add_to(recorder)
        if recording:
            recording.finish(recorder, kinds, own.crops)
        else:
            recorder.finish(None, kinds, own.crops)
    return as_path(folder)


@contextlib.contextmanager
def new_bundle(folder: PathLike, overwrite: bool) -> Iterator[Path]:
    """A scratch folder that becomes the bundle if all goes well."""

    @functools.lru_cache(maxsize=1)
    def old_manifest() -> bytes:
        path = as_path(folder) / MANIFEST
        return read_bytes(path) if path.is_file() else b""

    def is_ours(name: str) -> bool:
        # Searched as text, so that a bundle can be replaced even when its manifest is damaged.
        return name in RESERVED or json.dumps(name).encode() in old_manifest()

    check_replaceable(folder, overwrite=overwrite, marker=SEAL, what="a bundle", is_ours=is_ours)
    with new_folder(folder, overwrite=overwrite) as scratch:
        yield scratch
