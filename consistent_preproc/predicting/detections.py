"""cp.detections: from a detector's outputs to its objects, by the code that the parity check judges with."""

from __future__ import annotations

import dataclasses
import functools
import numbers
import os
from typing import Any, Mapping

import numpy as np

from .._support.files import PathLike, as_path
from ..errors import InputError
from ..outputs.boxes import Detections
from ..outputs.precisions import check_share
from ..outputs.tasks import Outputs, check_class_scores, chosen_layout, exactly, layout_in, task_of
from ..outputs.tasks.detecting import Detector
from ..plan.extent import as_size
from ..runtimes import ModelInfo, Runtime


def detections(
    outputs: Any,
    *,
    task: str | None = None,
    model: PathLike | None = None,
    input_size: tuple[int, int] | None = None,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    max_detections: int | None = None,
) -> Detections:
    """The objects in one image, best first: those over `score_threshold` that survive NMS within their class.

    `outputs` is an array, a list of them as onnxruntime returns it, or a dict by name, with a batch axis of one.
    `model` is the model's file, whose metadata and output names can stand in for `task`. The defaults are the task's.
    Boxes are in pixels of the model's input. A DETR gives shares of it, so it needs that `input_size`, which is the
    `model_size` of the image's geometry.
    """
    check_share("score_threshold", score_threshold)
    check_share("iou_threshold", iou_threshold)
    if max_detections is not None and (not isinstance(max_detections, numbers.Integral) or max_detections < 1):
        raise InputError(f"max_detections must be a whole number from 1, not {max_detections!r}")
    info = None if model is None else _described(model)
    arrays = _by_name(outputs, [port.name for port in info.outputs] if info else None)
    layout = chosen_layout(task, layout_in(info.metadata) if info else None, arrays)
    detector = (task_of if layout.is_guess else exactly)(layout, [arrays])
    if not isinstance(detector, Detector):
        raise InputError(
            f"no boxes can be read as the task {layout.task!r}", "name a detector's, such as task='ultralytics'"
        )
    check_class_scores(layout, detector)
    if detector.has_relative_boxes and input_size is None:
        raise InputError(
            "this detector gives its boxes as shares of its input. Add input_size=geometry.model_size to get them in "
            "pixels, as boxes_to_source takes them, and don't scale them yourself"
        )
    batch = arrays[detector.parts[0].output]
    if batch.ndim == 3 and len(batch) != 1:
        raise InputError(f"the outputs are of {len(batch)} images", "give those of one, as outputs[index : index + 1]")

    threshold = detector.usual_threshold if score_threshold is None else score_threshold
    kept = detector.detections(arrays, threshold, iou_threshold, max_detections)
    if input_size is not None:
        kept = detector.in_pixels(kept, as_size(input_size, "input_size"))
    return dataclasses.replace(kept, classes=kept.classes.astype(np.int64))


def _described(model: PathLike) -> ModelInfo:
    """This is called for each frame, so a file is read again only once it has changed."""
    try:
        status = os.stat(as_path(model))
    except OSError:
        return Runtime().describe(model)  # which says what is wrong
    return _described_once(os.path.abspath(model), status.st_ino, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=8)
def _described_once(path: str, *version: int) -> ModelInfo:
    return Runtime().describe(path)


def _by_name(outputs: Any, names: list[str] | None) -> Outputs:
    if not isinstance(outputs, Mapping):
        listed = outputs if isinstance(outputs, (list, tuple)) else [outputs]
        if names and len(names) != len(listed):
            raise InputError(f"the model has the outputs {', '.join(names)}, and {len(listed)} were given")
        outputs = dict(zip(names or (f"output{index}" for index in range(len(listed))), listed))
    if not outputs:
        raise InputError("no outputs were given")
    arrays = {}
    for name, values in outputs.items():
        if not hasattr(values, "__array__") or np.asarray(values).dtype.kind not in "biuf":
            raise InputError(f"the output {name!r} is a {type(values).__name__}, not an array of numbers")
        arrays[name] = np.atleast_1d(np.asarray(values))
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"the output {name!r} has NaN or infinite values", "check the model with check-parity")
    return arrays
