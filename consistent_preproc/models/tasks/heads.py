"""What a model says of its own outputs, where their shapes can't."""

import re
from typing import Literal, Mapping, NamedTuple, Optional, Tuple, get_args

from ...spec.base import Length, Model

TaskName = Literal[
    "classifier",
    "segmenter",
    "embedding",
    "detector",
    "yolov5",
    "ultralytics",
    "ultralytics-segment",
    "ultralytics-pose",
    "ultralytics-obb",
    "values",
]
TASKS: Tuple[TaskName, ...] = get_args(TaskName)
SCORES_KEY = "consistent_preproc.class_scores"

_ULTRALYTICS_TASKS: Mapping[str, TaskName] = {
    "detect": "ultralytics",
    "segment": "ultralytics-segment",
    "pose": "ultralytics-pose",
    "obb": "ultralytics-obb",
    "classify": "classifier",
    "semantic": "segmenter",
}


class Head(Model):
    keypoints: Optional[Tuple[Length, Literal[2, 3]]] = None  # how many, and the numbers of each
    rt_detr: bool = False  # Ultralytics': a row for each query, with its box as centre and size
    sigmoid: bool = False  # a DETR with no class for "no object"


class Layout(NamedTuple):
    task: TaskName
    head: Head = Head()
    is_guess: bool = False  # from the outputs' names and shapes alone


def layout_in(metadata: Mapping[str, str]) -> Optional[Layout]:
    """From the keys that Ultralytics writes into an ONNX file, or those that `export` does."""
    if metadata.get(SCORES_KEY) == "sigmoid":
        return Layout("detector", Head(sigmoid=True))
    task = _ULTRALYTICS_TASKS.get(metadata.get("task", ""))
    if task is None or "names" not in metadata:
        return None
    shape = re.fullmatch(r"\W*([1-9]\d{0,3})\W+([23])\W*", metadata.get("kpt_shape", ""))
    described = metadata.get("head", metadata.get("description", "")).lower().replace("-", "")
    keypoints = (int(shape[1]), int(shape[2])) if shape else None
    return Layout(task, Head(keypoints=keypoints, rt_detr="rtdetr" in described))
