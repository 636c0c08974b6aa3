"""What a model says of its own outputs, where their shapes can't."""

import ast
import re
from typing import Mapping, NamedTuple, Optional, Tuple, get_args

from typing_extensions import Literal  # Python 3.8's own does not nest

from ...spec.base import Length, Model, Share

UltralyticsTask = Literal["ultralytics", "ultralytics-segment", "ultralytics-pose", "ultralytics-obb"]
TaskName = Literal["classifier", "segmenter", "embedding", "detector", "yolov5", UltralyticsTask, "values"]
DETR_TASKS = ("detr-softmax", "detr-sigmoid")  # "detector", with the way from its logits to scores
MULTI_LABEL = "classifier-sigmoid"  # "classifier", whose classes don't exclude each other
TASKS: Tuple[str, ...] = (*get_args(TaskName), *DETR_TASKS, MULTI_LABEL)

# How a map becomes as large as the image. predicting/maps.py defines each.
Enlargement = Literal["bilinear", "bicubic", "via_input", "via_whole_pixels", "via_input_by_corners"]
SCORES_KEY = "consistent_preproc.class_scores"

_ULTRALYTICS_TASKS: Mapping[str, TaskName] = {
    "detect": "ultralytics",
    "segment": "ultralytics-segment",
    "pose": "ultralytics-pose",
    "obb": "ultralytics-obb",
    "classify": "classifier",
    "semantic": "segmenter",
    "depth": "values",
}
_ULTRALYTICS_MAPS: Mapping[str, Enlargement] = {"segmenter": "via_input", "values": "via_input_by_corners"}


class Head(Model):
    keypoints: Optional[Tuple[Length, Literal[2, 3]]] = None  # how many, and the numbers of each
    rt_detr: bool = False  # Ultralytics': a row for each query, with its box as centre and size
    sigmoid: bool = False  # a DETR with no class for "no object", or a multi-label classifier
    # The framework's way from the outputs to a prediction. None leaves it to the task.
    iou_threshold: Optional[Share] = None
    max_detections: Optional[Length] = None
    class_agnostic: Optional[bool] = None  # NMS lets a box suppress those of other classes
    clips_boxes: Optional[bool] = None
    shares_of_image: Optional[bool] = None  # a DETR's boxes are shares of the input without its padding
    enlargement: Optional[Enlargement] = None

    @property
    def needs_format_3(self) -> bool:
        return self != Head(keypoints=self.keypoints, rt_detr=self.rt_detr, sigmoid=self.sigmoid)


class Layout(NamedTuple):
    task: TaskName
    head: Head = Head()
    is_guess: bool = False  # from the outputs' names and shapes alone
    names_class_scores: bool = False  # whether `head.sigmoid` was said, and is not just its default

    def with_head(self, **fields: object) -> "Layout":
        return self._replace(head=self.head.replace(**fields))

    @classmethod
    def of_detr(cls, sigmoid: bool, head: Head = Head()) -> "Layout":
        return cls("detector", head.replace(sigmoid=sigmoid), names_class_scores=True)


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
    head = Head(keypoints=keypoints, rt_detr="rtdetr" in described, enlargement=_ULTRALYTICS_MAPS.get(task))
    return Layout(task, head)


def class_names_in(metadata: Mapping[str, str]) -> Optional[Mapping[int, str]]:
    """Ultralytics writes them as a Python dict."""
    try:
        return {int(number): str(name) for number, name in ast.literal_eval(metadata["names"]).items()}
    except (KeyError, ValueError, SyntaxError, TypeError, AttributeError, MemoryError, RecursionError):
        return None
