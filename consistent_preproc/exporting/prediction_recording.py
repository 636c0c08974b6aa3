"""What a bundle keeps of the way from the outputs to a prediction: class names, settings, and a run with tiles."""

from __future__ import annotations

import os
from typing import Any, Iterable, Mapping, NamedTuple, Union

import numpy as np
from PIL import Image

from .._support.files import PathLike
from .._support.plurals import counted
from ..bundle import Bundle
from ..bundle.manifest import TiledBox, Tiling
from ..bundle.recording import Recorder, RunModel
from ..checks.audit.label_files import read_class_names
from ..errors import InputError
from ..inputs.samples import Sample
from ..outputs.tasks import Head, Outputs, Task
from ..outputs.tasks.classifier import Classifier
from ..outputs.tasks.detecting import Detector
from ..outputs.tasks.segmenter import Segmenter
from ..pipeline import Pipeline
from ..plan import Size
from ..predicting.postprocessing import PostProcessor
from ..predicting.prediction import Prediction
from ..predicting.steps import Steps, one_by_one
from ..predicting.tiles import grid, merged, tiling_of

ClassNames = Union[PathLike, Iterable[str], Mapping[Any, Any]]
"""A list in the model's order, a dict between numbers and names, or a file of them."""

_TILES_KEPT = 2  # of each image, as cases for the model's own check
_MOST_CLASSES = 2**20


class PredictionOptions(NamedTuple):
    """`head` has fields of Head. `own_classes` are the names that the model itself brings."""

    classes: ClassNames | None = None
    head: Mapping[str, Any] = {}
    tiling: Tiling | None = None
    own_classes: ClassNames | None = None

    @classmethod
    def of(
        cls,
        classes: ClassNames | None,
        iou_threshold: float | None,
        max_detections: int | None,
        tiles: Size | None,
        overlap: float | None,
    ) -> PredictionOptions:
        """From a caller's options, checked."""
        head = Head(iou_threshold=iou_threshold, max_detections=max_detections)
        return cls(classes, head.model_dump(exclude_defaults=True), tiling_of(tiles, overlap))

    def over(self, own_classes: ClassNames | None, own_head: Mapping[str, Any] = {}) -> PredictionOptions:
        """With the model's own answers where the caller gave none."""
        return self._replace(own_classes=own_classes, head={**own_head, **self.head})

    def class_names(self, task: Task, outputs: Outputs) -> tuple[str, ...] | None:
        if self.tiling and not isinstance(task, Detector):
            raise InputError("tiles merge a detector's boxes, and this model gives none", "leave out tiles")
        if not isinstance(task, (Classifier, Detector, Segmenter)):
            if self.classes is not None:
                raise InputError("this model's task has no classes to name", "leave out classes, or name its task")
            return None
        probabilities = task.probabilities(outputs) if isinstance(task, Classifier) else None
        count = task.class_count(outputs) if probabilities is None else len(probabilities)
        if self.classes is None:
            own = None if self.own_classes is None else _as_names(self.own_classes, count)
            return own if own and count in (None, len(own)) else None  # the caller may have chosen other outputs
        names = _as_names(self.classes, count)
        if count not in (None, len(names)):
            raise InputError(f"classes has {counted(len(names), 'names')}, and the model has {count} classes")
        return names


def _as_names(given: ClassNames, count: int | None) -> tuple[str, ...]:
    if isinstance(given, (str, os.PathLike)):
        return tuple(min(spellings, key=len) for spellings in read_class_names(given, count))
    if isinstance(given, Mapping):
        is_by_name = all(isinstance(value, (int, np.integer)) for value in given.values())  # as class_to_idx is
        by_number = {str(value if is_by_name else key): key if is_by_name else value for key, value in given.items()}
        if not all(key.isdecimal() and int(key) < _MOST_CLASSES for key in by_number):
            raise InputError(f"classes must lead from class numbers to names, or back, and is {given!r:.60}")
        given = [by_number.get(str(number), str(number)) for number in range(max(map(int, by_number), default=-1) + 1)]
    if isinstance(given, (set, frozenset)) or not isinstance(given, Iterable):
        raise InputError(f"classes must be a list of names in the model's order, not a {type(given).__name__}")
    return tuple(str(name).encode("utf-8", "replace").decode() for name in given)


def record_tiles(recorder: Recorder, run: RunModel, tiling: Tiling) -> None:
    """Adds each image's merged boxes, and its fullest tiles as cases: the whole frame may show the model nothing."""
    bundle = Bundle(recorder.folder)
    postprocess = PostProcessor.of(bundle)
    steps = Steps.of(Pipeline(bundle.spec), one_by_one(run), postprocess, None)
    images = [case for case in bundle.model_cases if not (case.is_probe or case.box)]
    if not images:
        raise InputError("tiles are recorded on your own frames", "add some with images= (--images)")
    for case in images:
        frame = bundle.frame(case)
        tiles = grid(frame.size, tiling)
        parts = steps.of_tiles(frame, tiles)
        recorder.set_tiled(case.name, _as_records(merged(parts, tiles, frame.size, postprocess.score_threshold or 0)))
        fullest = sorted(range(len(tiles) - 1), key=lambda number: -len(parts[number].labels or ()))
        for number in fullest[:_TILES_KEPT]:
            pixels = Image.fromarray(np.ascontiguousarray(frame.crop(tiles[number]).rgb()))
            recorder.add_images([Sample(f"tile {number} of {case.name}", pixels.copy)])


def _as_records(found: Prediction) -> list[TiledBox]:
    fields = found.as_json()
    angles = fields.get("angles") or [None] * len(fields["boxes"])
    rows = zip(fields["boxes"], angles, fields["scores"], fields["classes"])
    return [TiledBox(box=box, angle=angle, score=score, number=number) for box, angle, score, number in rows]
