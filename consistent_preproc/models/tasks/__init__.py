"""What a model's outputs mean. Each task is one module, and this one chooses among them."""

from __future__ import annotations

from typing import Sequence

import numpy as np
from typing_extensions import assert_never

from ...errors import choice
from . import embedding
from .base import Agreement, Incomparable, Rules, Task, main_output, named
from .box_list import BoxList
from .classifier import Classifier
from .detr import Detr
from .heads import TASKS, Head, Layout, TaskName, layout_in
from .parts import UNKNOWN, Outputs, Part
from .segmenter import Segmenter
from .ultralytics import is_plain_list, ultralytics_task
from .values import Values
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
    "chosen_layout",
    "layout_in",
    "task_of",
]

_PIXELS_NOT_LOGITS = 20  # beside channels that stay within 0 and 1


def chosen_layout(name: str | None, declared: Layout | None, sample: Outputs) -> Layout:
    """The task that the user named, or else the one that the model declares, or else a guess."""
    if name is None:
        return declared or Layout(_guess(sample), is_guess=True)
    task = choice("task", name, TASKS)
    if task == "ultralytics":  # which stands for any of its heads
        if declared and declared.task.startswith("ultralytics"):
            return declared._replace(is_guess=False)
        if sorted(values.ndim for values in sample.values()) == [3, 4]:
            task = "ultralytics-segment"
    return Layout(task, declared.head if declared else Head())


def task_of(layout: Layout, recorded: Sequence[Outputs]) -> Task:
    """Raises InputError if the outputs don't suit it."""
    task, head = layout.task, layout.head
    if layout.is_guess and task in ("classifier", "segmenter") and _mixes_units(recorded):
        task = "values"
    elif layout.is_guess and task == "values" and all(map(is_plain_list, recorded)):
        task = "ultralytics"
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
    if main.ndim in (2, 4) and main.shape[1] > 1:
        return "classifier" if main.size == main.shape[1] else "segmenter"
    return "values"


def _mixes_units(recorded: Sequence[Outputs]) -> bool:
    """Whether what looks like classes is rather coordinates beside scores."""
    name = main_output(recorded[0])
    sample = recorded[0][name]
    if sample.dtype.kind != "f" or sample.ndim < 2 or len({outputs[name].shape[1] for outputs in recorded}) > 1:
        return False
    part = Part(name, name, UNKNOWN, axis=1)
    lowest = np.min([part.of(outputs).min(axis=1) for outputs in recorded], axis=0)
    highest = np.max([part.of(outputs).max(axis=1) for outputs in recorded], axis=0)
    return bool(((lowest >= 0) & (highest <= 1)).any() and highest.max() > _PIXELS_NOT_LOGITS)
