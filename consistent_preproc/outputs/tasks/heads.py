"""What a model says of its own outputs, where their shapes can't."""

import re
from typing import Mapping, NamedTuple, Optional, Tuple, get_args

from typing_extensions import Literal  # Python 3.8's own does not nest

from ...spec.base import Length, Model

UltralyticsTask = Literal["ultralytics", "ultralytics-segment", "ultralytics-pose", "ultralytics-obb"]
TaskName = Literal["classifier", "segmenter", "embedding", "detector", "yolov5", UltralyticsTask, "values"]
DETR_TASKS = ("detr-softmax", "detr-sigmoid")  # "detector", with the way from its logits to scores
TASKS: Tuple[str, ...] = (*get_args(TaskName), *DETR_TASKS)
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
    names_class_scores: bool = False  # whether `head.sigmoid` was said, and is not just its default

    @classmethod
    def of_detr(cls, sigmoid: bool) -> "Layout":
        return cls("detector", Head(sigmoid=sigmoid), names_class_scores=True)


def layout_in(metadata: Mapping[str, str]) -> Optional[Layout]:
    """From the keys that Ultralytics writes into an ONNX file, or those that `export` does."""
    if metadata.get(SCORES_KEY) in ("softmax", "sigmoid"):
        return Layout.of_detr(sigmoid=metadata[SCORES_KEY] == "sigmoid")
    task = _ULTRALYTICS_TASKS.get(metadata.get("task", ""))
    if task is None or "names" not in metadata:
        return None
    shape = re.fullmatch(r"\W*([1-9]\d{0,3})\W+([23])\W*", metadata.get("kpt_shape", ""))
    described = metadata.get("head", metadata.get("description", "")).lower().replace("-", "")
    keypoints = (int(shape[1]), int(shape[2])) if shape else None
    return Layout(task, Head(keypoints=keypoints, rt_detr="rtdetr" in described))
