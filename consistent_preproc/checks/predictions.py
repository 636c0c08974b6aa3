"""What a model's outputs predict, and whether two runs predict the same."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

import numpy as np

from ..bundle.manifest import Task
from ..errors import InputError

Outputs = Mapping[str, np.ndarray]

TASKS: tuple[Task, ...] = ("classifier", "segmenter", "detector", "yolov5", "ultralytics", "values")
# A mask always has some pixels on a class border, where float32 noise alone decides.
_PIXEL_TIE = 1e-3
# A box counts from _CONFIDENT and may be matched from _PLAUSIBLE, so a score near the threshold is no change.
_CONFIDENT, _PLAUSIBLE, _SAME_BOX_IOU = 0.5, 0.25, 0.75


class Agreement(NamedTuple):
    changed: int
    total: int
    message: str = ""


class Detections(NamedTuple):
    boxes: np.ndarray  # xyxy
    scores: np.ndarray
    classes: np.ndarray

    def above(self, score: float) -> Detections:
        return Detections(*(part[self.scores >= score] for part in self))


def infer_task(outputs: Outputs) -> Task:
    """From the outputs' names and shapes. Raw YOLO heads look like any other tensor, so they must be named."""
    if _named(outputs, "boxes") is not None and any(_named(outputs, word) is not None for word in ("logits", "scores")):
        return "detector"
    main = _main_output(outputs)
    if main.dtype.kind == "f" and main.ndim in (2, 4) and main.shape[1] > 1:
        return "classifier" if main.size == main.shape[1] else "segmenter"
    return "values"


def unit_of(task: Task, top_k: int) -> str:
    return {"classifier": f"top-{top_k} predictions", "segmenter": "pixel labels"}.get(task, "boxes")


def compare_predictions(task: Task, expected: Outputs, actual: Outputs, top_k: int = 1) -> Agreement:
    """Both are the outputs of a batch of one, with equal names and shapes."""
    if task == "values":
        return Agreement(0, 0)
    if task == "classifier":
        return _top_k(class_scores(expected), class_scores(actual), top_k)
    if task == "segmenter":
        return _pixels(_main_output(expected, rank=4)[0], _main_output(actual, rank=4)[0])
    return _boxes(detections(task, expected), detections(task, actual))


def class_scores(outputs: Outputs) -> np.ndarray:
    scores = _main_output(outputs).astype(np.float64).ravel()
    return np.array([0.0, scores[0]]) if scores.size == 1 else scores


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Softmax along the last axis, unless the model has applied one."""
    if scores.min() >= 0 and np.allclose(scores.sum(axis=-1), 1, atol=1e-3):
        return scores
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def detections(task: Task, outputs: Outputs) -> Detections:
    if task == "detector":
        boxes, logits, scores, labels = (_named(outputs, word) for word in ("boxes", "logits", "scores", "labels"))
        if boxes is not None and logits is not None:  # DETR: centre and size, and a last class for "no object"
            return _from_class_scores(boxes[0], probabilities(logits[0].astype(np.float64))[:, :-1])
        if boxes is None or scores is None:
            raise InputError("the task 'detector' needs outputs named boxes and logits, or boxes, scores and labels")
        classes = np.zeros(scores.size) if labels is None else labels.ravel()
        return Detections(boxes.reshape(-1, 4).astype(np.float64), scores.ravel(), classes)
    head = _main_output(outputs, rank=3)[0].astype(np.float64)
    if task == "yolov5":
        return _from_class_scores(head[:, :4], head[:, 5:] * head[:, 4:5])
    return _from_class_scores(head.T[:, :4], head.T[:, 4:])


def _named(outputs: Outputs, word: str) -> np.ndarray | None:
    return next((values for name, values in outputs.items() if word in name.lower()), None)


def _main_output(outputs: Outputs, rank: int | None = None) -> np.ndarray:
    fitting = {name: values for name, values in outputs.items() if rank in (None, values.ndim)}
    if not fitting:
        raise InputError(f"this task needs an output with {rank} axes, and the model has none; choose another task")
    logits = _named(fitting, "logits")
    return next(iter(fitting.values())) if logits is None else logits


def _top_k(expected: np.ndarray, actual: np.ndarray, k: int) -> Agreement:
    was, now = (np.argsort(-scores, kind="stable")[: max(k, 2)] for scores in (expected, actual))
    if was[0] != now[0]:
        margins = [scores[order[0]] - scores[order[1]] for scores, order in ((expected, was), (actual, now))]
        return Agreement(
            1, 1, f"top-1 changed from {was[0]} (margin {margins[0]:.3g}) to {now[0]} (margin {margins[1]:.3g})"
        )
    if set(was[:k]) != set(now[:k]):
        return Agreement(1, 1, f"top-{k} changed from {was[:k].tolist()} to {now[:k].tolist()}")
    return Agreement(0, 1)


def _pixels(expected: np.ndarray, actual: np.ndarray) -> Agreement:
    if len(expected) == 1:  # one logit against zero
        expected, actual = (np.concatenate([np.zeros_like(logits), logits]) for logits in (expected, actual))
    lead = expected.max(axis=0) - np.take_along_axis(expected, actual.argmax(axis=0)[None], axis=0)[0]
    changed = int(np.count_nonzero(lead > _PIXEL_TIE))
    return Agreement(
        changed, lead.size, f"pixel agreement is {100 * (1 - changed / lead.size):.4g}%" if changed else ""
    )


def _from_class_scores(centered: np.ndarray, scores: np.ndarray) -> Detections:
    if not scores.shape[1]:
        raise InputError("the output has no class scores where this task expects them; choose another task")
    center, half = centered[:, :2], centered[:, 2:] / 2
    return Detections(np.hstack([center - half, center + half]), scores.max(axis=1), scores.argmax(axis=1))


def _boxes(expected: Detections, actual: Detections) -> Agreement:
    lost = _unmatched(expected.above(_CONFIDENT), actual.above(_PLAUSIBLE))
    gained = _unmatched(actual.above(_CONFIDENT), expected.above(_PLAUSIBLE))
    changed = max(len(lost), len(gained))  # a box that moved is both lost and gained
    total = max(len(expected.above(_CONFIDENT).scores), changed)
    return Agreement(changed, total, f"boxes lost, by class: {lost}; gained: {gained}" if changed else "")


def _unmatched(wanted: Detections, offered: Detections) -> Sequence[int]:
    """The classes of the wanted boxes that find no partner, when the surest choose first."""
    free = np.ones(len(offered.scores), bool)
    unmatched = []
    for index in np.argsort(-wanted.scores, kind="stable"):
        overlap = _iou(wanted.boxes[index], offered.boxes) * (free & (offered.classes == wanted.classes[index]))
        if overlap.size and overlap.max() >= _SAME_BOX_IOU:
            free[overlap.argmax()] = False
        else:
            unmatched.append(int(wanted.classes[index]))
    return unmatched


def _iou(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    return np.where((others == box).all(axis=1), 1.0, shared / np.maximum(union, 1e-12))
