"""What a model's outputs predict, and whether two runs predict the same."""

from __future__ import annotations

from typing import Iterable, Iterator, Mapping, NamedTuple, Sequence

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


def ends_in_sigmoid(task: Task, samples: Iterable[Outputs]) -> bool:
    """Whether a model with one score, or one for each pixel, gives a probability and not a logit."""
    if task not in ("classifier", "segmenter"):
        return False
    scores = (_main_output(outputs).ravel() if task == "classifier" else _class_maps(outputs) for outputs in samples)
    return all(len(score) == 1 and score.min() >= 0 and score.max() <= 1 for score in scores)


def compare_predictions(
    task: Task, expected: Outputs, actual: Outputs, top_k: int = 1, sigmoid: bool = False
) -> Agreement:
    """Both are the outputs of a batch of one, with equal names and, but for a list of boxes, equal shapes."""
    if task == "values":
        return Agreement(0, 0)
    if task == "classifier":
        return _top_k(class_scores(expected, sigmoid), class_scores(actual, sigmoid), top_k)
    if task == "segmenter":
        return _pixels(_class_maps(expected), _class_maps(actual), sigmoid)
    return _boxes(detections(task, expected), detections(task, actual))


def class_scores(outputs: Outputs, sigmoid: bool = False) -> np.ndarray:
    return _two_or_more(_main_output(outputs).astype(np.float64).ravel(), sigmoid)


def _two_or_more(scores: np.ndarray, sigmoid: bool) -> np.ndarray:
    """A lone score stands against its opposite."""
    return scores if len(scores) > 1 else np.concatenate([1 - scores if sigmoid else 0 * scores, scores])


def _class_maps(outputs: Outputs) -> np.ndarray:
    """Classes x H x W. Class numbers, or one score for each pixel, come as one map."""
    rank = 4 if any(values.ndim == 4 for values in outputs.values()) else 3
    maps = _main_output(outputs, rank)[0]
    if rank == 3:
        return np.asarray(maps[None])
    first, middle, last = maps.shape
    is_channels_last = first == middle != last or 4 * last <= min(first, middle)
    return np.asarray(maps.transpose(2, 0, 1) if is_channels_last else maps)


def is_box_list(task: Task, outputs: Outputs) -> bool:
    """Boxes after non-maximum suppression, whose number and order may change with the last bit of a score."""
    return task == "detector" and _named(outputs, "logits") is None


def matched_rows(expected: Outputs, actual: Outputs) -> tuple[Outputs, Outputs]:
    """Of two lists of boxes, the boxes and scores of those that both have, in the same order."""
    lists = detections("detector", expected), detections("detector", actual)
    pairs = np.array([pair for pair in _partners(*lists) if pair[1] >= 0], int).reshape(-1, 2)
    was, now = ({"boxes": found.boxes[rows], "scores": found.scores[rows]} for found, rows in zip(lists, pairs.T))
    return was, now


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


def _pixels(expected: np.ndarray, actual: np.ndarray, sigmoid: bool) -> Agreement:
    if expected.dtype.kind != "f" and len(expected) == 1:
        lead = expected != actual
    else:
        expected, actual = (_two_or_more(maps, sigmoid).astype(np.float64) for maps in (expected, actual))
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
    return [int(wanted.classes[index]) for index, partner in _partners(wanted, offered) if partner < 0]


def _partners(wanted: Detections, offered: Detections) -> Iterator[tuple[int, int]]:
    """Each wanted box with the offered one that it gets, or -1, when the surest choose first."""
    free = np.ones(len(offered.scores), bool)
    for index in np.argsort(-wanted.scores, kind="stable").tolist():
        overlap = _iou(wanted.boxes[index], offered.boxes) * (free & (offered.classes == wanted.classes[index]))
        if overlap.size and overlap.max() >= _SAME_BOX_IOU:
            free[overlap.argmax()] = False
            yield index, int(overlap.argmax())
        else:
            yield index, -1


def _iou(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    return np.where((others == box).all(axis=1), 1.0, shared / np.maximum(union, 1e-12))
