"""What a model's outputs mean. Each task is one module, and this one chooses among them."""

from __future__ import annotations

from typing import Sequence, get_args

import numpy as np
from typing_extensions import assert_never

from ...errors import InputError, choice
from . import embedding
from .base import Agreement, Incomparable, NoScores, Rules, Task, Values, main_output, named
from .box_list import BoxList
from .classifier import Classifier
from .detr import Detr
from .heads import DETR_TASKS, MULTI_LABEL, TASKS, Head, Layout, TaskName, UltralyticsTask, layout_in
from .parts import UNKNOWN, Outputs, Part, channel_peaks
from .segmenter import Segmenter
from .ultralytics import is_plain_list, ultralytics_task
from .yolov5 import YoloV5

__all__ = [
    "TASKS",
    "Agreement",
    "Head",
    "Incomparable",
    "Layout",
    "Outputs",
    "Part",
    "Rules",
    "Task",
    "TaskName",
    "check_class_scores",
    "chosen_layout",
    "exactly",
    "layout_in",
    "task_of",
]

# Logits seldom pass 20, and where they do, those of the other classes are within a tenth of them.
_PIXELS_NOT_LOGITS, _UNLIKE = 20, 10


def chosen_layout(name: str | None, declared: Layout | None, sample: Outputs) -> Layout:
    """The task that the user named, or else the one that the model declares, or else a guess."""
    if name is None:
        return declared or Layout(_guess(sample), is_guess=True)
    if choice("task", name, TASKS) in DETR_TASKS:
        return Layout.of_detr(name.lower() == "detr-sigmoid", declared.head if declared else Head())
    if name.lower() == MULTI_LABEL:
        return Layout("classifier", Head(sigmoid=True))
    task: TaskName = choice("task", name, get_args(TaskName))
    if task == "ultralytics":  # which stands for any of its heads
        if declared and declared.task in get_args(UltralyticsTask):
            return declared._replace(is_guess=False)
        if sorted(values.ndim for values in sample.values()) == [3, 4]:
            task = "ultralytics-segment"
    return declared._replace(task=task, is_guess=False) if declared else Layout(task)


def check_class_scores(layout: Layout, task: Task) -> None:
    """Read the wrong way, a DETR's logits give hundreds of boxes, or lose a class. Their shape does not say which."""
    if isinstance(task, Detr) and task.logit_count > 1 and not layout.names_class_scores:
        raise InputError(
            "these are a DETR's logits, and nothing says how they become scores. Add task='detr-softmax' (--task) for "
            "DETR, YOLOS and Table Transformer, whose last class is 'no object', or task='detr-sigmoid' for RT-DETR, "
            "D-FINE, and Deformable and Conditional DETR"
        )


def task_of(layout: Layout, recorded: Sequence[Outputs]) -> Task:
    """Outputs that don't bear out a guess, or have no scores to read, are of an unknown layout."""
    if layout.is_guess and layout.task == "values" and all(map(is_plain_list, recorded)):
        layout = layout._replace(task="ultralytics")
    if layout.is_guess and layout.task in ("classifier", "segmenter") and not _could_be_classes(recorded):
        return Values(layout, recorded)
    try:
        return exactly(layout, recorded)
    except InputError as error:
        if not (layout.is_guess or isinstance(error, NoScores)):
            raise
        return Values(layout._replace(is_guess=True), recorded)


def exactly(layout: Layout, recorded: Sequence[Outputs]) -> Task:
    """Raises InputError if the outputs don't suit the task."""
    task, head = layout.task, layout.head
    if task == "classifier":
        return Classifier(head, recorded)
    if task == "segmenter":
        return Segmenter(head, recorded)
    if task == "embedding":
        return embedding.Embedding(head, recorded)
    if task == "detector":
        return Detr(head, recorded) if named(recorded[0], "logits") else BoxList(head, recorded)
    if task == "yolov5":
        return YoloV5(head, recorded)
    if task == "values":
        return Values(layout, recorded)
    if task in ("ultralytics", "ultralytics-segment", "ultralytics-pose", "ultralytics-obb"):
        return ultralytics_task(layout, recorded)
    assert_never(task)


def _guess(outputs: Outputs) -> TaskName:
    """A raw YOLO head looks like any other tensor, so it is never guessed."""
    if named(outputs, "boxes") and named(outputs, "logits", "scores"):
        return "detector"
    name = main_output(outputs)
    main = outputs[name]
    if main.dtype.kind != "f":
        is_map = main.ndim in (3, 4) and main.size == main.shape[-2] * main.shape[-1] and min(main.shape[-2:]) > 1
        return "segmenter" if is_map else "values"
    vectors = {key: values for key, values in outputs.items() if values.ndim in (2, 3) or values.size in values.shape}
    # Features beside a result that comes first don't make it an embedding.
    if named({name: main}, *embedding.NAMES) and named(vectors, *embedding.NAMES):
        return "embedding"
    if main.ndim in (2, 4) and len(main) == 1 < main.shape[1]:
        return "classifier" if main.size == main.shape[1] else "segmenter"
    return "values"


def _could_be_classes(recorded: Sequence[Outputs]) -> bool:
    """Not if their number changes, or if they are rather pixels or angles beside a score."""
    name = main_output(recorded[0])
    if recorded[0][name].dtype.kind != "f" or recorded[0][name].ndim not in (2, 4):
        return True
    if len({outputs[name].shape[:2] for outputs in recorded}) > 1:
        return recorded[0][name].ndim == 4  # with its classes last, and a height that varies
    peaks = channel_peaks(Part(name, name, UNKNOWN, axis=1), recorded)
    if peaks.max() <= _PIXELS_NOT_LOGITS:
        return True
    usual = np.median(peaks)
    return bool(peaks.min() > max(1, usual / _UNLIKE) and peaks.max() < 2 * _UNLIKE * usual)
