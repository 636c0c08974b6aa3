"""The usual mistakes between a frame and its prediction. Each is acted out, to see if it gives what the user got."""

from __future__ import annotations

import dataclasses
import functools
from typing import Callable, Collection, Iterator, NamedTuple

import numpy as np

from ...errors import InputError
from ...inputs import Frame
from ...outputs.tasks.classifier import Classifier, sigmoid, softmax
from ...outputs.tasks.detecting import Detector
from ...outputs.tasks.detr import Detr
from ...outputs.tasks.yolov5 import YoloV5
from ...pipeline import Pipeline
from ...plan.extent import fixed_size
from ...predicting.prediction import Prediction
from ...predicting.steps import Steps
from ...results.report import Difference
from ...spec import Exact, Normalize, Resize
from .box_mistakes import box_mistakes
from .counting import ANY_LABEL
from .hypothesis import Mistake, after, instead, with_changed

THRESHOLDS = (0.001, 0.01, *(step / 20 for step in range(1, 20)))
IOU_THRESHOLDS = tuple(step / 20 for step in range(4, 20))
_NEVER = -1e9  # a logit


def mistakes_of(steps: Steps, pipeline: Pipeline, class_pairs: Collection[tuple[int, int]]) -> Iterator[Mistake]:
    """The narrow ones come first, since a wrong input may explain an empty result as well."""
    if isinstance(steps.postprocess.task, Detector):
        yield from box_mistakes(steps, pipeline)
    yield from selection_mistakes(steps)
    yield from _class_mistakes(steps, class_pairs)
    yield from _score_mistakes(steps)
    yield from _input_mistakes(steps, pipeline)


def selection_mistakes(steps: Steps) -> Iterator[Mistake]:
    ours, task = steps.postprocess, steps.postprocess.task
    if not isinstance(task, Detector):
        return

    def mistake(code: str, message: str, fix: str, value: float | None = None, **head: object) -> Mistake:
        changed = steps.replace(postprocess=ours.with_head(**head))
        return instead(Difference(code, "selection", message, fix), changed)._replace(value=value)

    right = ours.score_threshold
    fix = f"Keep the boxes that score over {right:g}, or check with your own --score-threshold."
    other = Difference("score-threshold", "selection", f"its score threshold is {{}}, not {right:g}", fix)
    for value in set(THRESHOLDS) - {right}:
        changed = steps.replace(postprocess=dataclasses.replace(ours, score_threshold=value))
        yield instead(other, changed)._replace(value=value, threshold=value)

    iou = task.iou_threshold
    fix = f"Run NMS within each class, at an IoU of {iou}." if iou else "Leave NMS out: this model needs none."
    for value in set(IOU_THRESHOLDS) - {iou}:
        message = f"its NMS has an IoU threshold of {{}}, not {iou}" if iou else "it runs NMS, at an IoU of {}"
        yield mistake("iou-threshold", message, fix, value, iou_threshold=value)
    if iou:
        yield mistake("no-nms", "it runs no NMS", fix, iou_threshold=1, max_detections=30_000)
    if iou and not task.head.class_agnostic:
        yield mistake(
            "nms-across-classes", "its NMS lets a box suppress those of other classes", fix, class_agnostic=True
        )
    for most in (1, 2, 3, 5, 10, 20, 50, 100):
        yield mistake(
            "max-detections", "it keeps only the best {} boxes", "Raise its limit.", most, max_detections=most
        )
    if steps.tiling:
        whole = Difference("no-tiles", "selection", "it runs on the whole frame, without tiles", "Cut it into tiles.")
        yield instead(whole, steps.replace(tiling=None))


def _class_mistakes(steps: Steps, class_pairs: Collection[tuple[int, int]]) -> Iterator[Mistake]:
    ours = steps.postprocess
    names = list(ours.class_names or ())

    def renumbered(change: Callable[[int], int], found: Prediction, keeps_numbers: bool = False) -> Prediction:
        changed = np.vectorize(change, otypes=[int])
        if found.map is not None and found.map.dtype.kind != "f":
            classes, places = np.unique(found.map, return_inverse=True)
            return found.replace(map=np.where(found.map < 0, -1, changed(classes)[places].reshape(found.map.shape)))
        if found.classes is None:
            return found
        classes = changed(found.classes)
        labels = [names[number] if 0 <= number < len(names) else ANY_LABEL for number in classes]
        return found.replace(classes=found.classes if keeps_numbers else classes, labels=labels)

    def either_way(code: str, message: str, fix: str, change: Callable[[int], int]) -> Iterator[Mistake]:
        for keeps_numbers in (True, False):
            act = functools.partial(renumbered, change, keeps_numbers=keeps_numbers)
            yield after(Difference(code, "labels", message, fix), steps, act)

    fix = "Take the names from the bundle, as predictor.class_names, and index them by the model's class numbers."
    for order in {tuple(sorted(range(len(names)), key=key)) for key in (names.__getitem__, lambda n: names[n].lower())}:
        if names:
            table = dict(enumerate(order))
            yield from either_way(
                "classes-sorted", "its class names are sorted, and the model's are not", fix, _by(table)
            )
    for step in (1, -1):
        message = f"its classes are {'one too high' if step > 0 else 'one too low'}"
        advice = "Count the classes from 0, and see whether your list has a line for the background."
        yield from either_way("classes-shifted", message, advice, functools.partial(int.__add__, step))
    moved = {right: given for right, given in sorted(class_pairs) if right != given}
    if moved and len({right for right, _ in class_pairs}) == len(class_pairs) == len(
        {given for _, given in class_pairs}
    ):
        listed = ", ".join(f"{given} for {right}" for right, given in list(moved.items())[:4])
        message = f"its classes are in another order: it gives {listed}"
        yield from (each._replace(is_fitted=True) for each in either_way("class-order", message, fix, _by(moved)))
    if isinstance(ours.task, Classifier):
        worst = Difference("worst-first", "labels", "its classes come worst first", "Sort by the negated scores.")
        yield after(worst, steps, lambda found: found[::-1])


def _by(table: dict[int, int]) -> Callable[[int], int]:
    return lambda number: table.get(number, number)


def _score_mistakes(steps: Steps) -> Iterator[Mistake]:
    ours, task = steps.postprocess, steps.postprocess.task
    right, wrong = ("a sigmoid", "a softmax") if task.head.sigmoid else ("a softmax", "a sigmoid")
    swapped = Difference("activation", "scores", f"its scores are {wrong}'s, not {right}'s", f"Use {right}.")
    twice = Difference("activation-twice", "scores", "its scores went through an activation twice", "Leave one out.")
    percent = Difference("percent", "scores", "its scores are percentages", "Divide them by 100.")
    yield after(
        percent, steps, lambda found: found if found.scores is None else found.replace(scores=100 * found.scores)
    )

    def rescored(function: Callable[[np.ndarray], np.ndarray], found: Prediction) -> Prediction:
        raw = (found.outputs or {})[task.parts[0].output].astype(np.float64).ravel()
        return found.replace(scores=np.resize(function(raw), len(np.asarray(found.classes)))[found.classes])

    over_classes = functools.partial(softmax, axis=0)
    if isinstance(task, Classifier):
        logits = Difference("raw-logits", "scores", "its scores are the raw logits", f"Apply {right}.")
        yield after(logits, steps, functools.partial(rescored, np.asarray))
        yield after(swapped, steps, functools.partial(rescored, over_classes if task.head.sigmoid else sigmoid))
        for first in (np.asarray, over_classes):
            yield after(twice, steps, functools.partial(rescored, functools.partial(_then_softmax, first)))
    elif isinstance(task, Detr):
        yield instead(swapped, steps.replace(postprocess=ours.with_head(sigmoid=not task.head.sigmoid)))
        if not task.head.sigmoid:
            yield instead(swapped, with_changed(steps, task.parts[1], _sigmoid_of_the_best))
            message, fix = "its softmax leaves out the class 'no object'", "Drop the last class after the softmax."
            cut = with_changed(steps, task.parts[1], lambda logits: np.vstack([logits[:-1], 0 * logits[-1:] + _NEVER]))
            yield instead(Difference("no-object-dropped", "scores", message, fix), cut)
    elif isinstance(task, YoloV5):
        message, fix = "its scores leave out the objectness", "Multiply each class score by it."
        yield instead(
            Difference("objectness", "scores", message, fix), with_changed(steps, task.parts[1], np.ones_like)
        )
    elif isinstance(task, Detector):
        yield instead(twice, with_changed(steps, task.parts[1], sigmoid))
        yield after(twice, steps, lambda found: found.replace(scores=sigmoid(np.asarray(found.scores))))


def _then_softmax(first: Callable[[np.ndarray], np.ndarray], raw: np.ndarray) -> np.ndarray:
    return softmax(first(raw), axis=0)


def _sigmoid_of_the_best(logits: np.ndarray) -> np.ndarray:
    """Logits whose softmax is that: the best class against a 'no object' of 0."""
    classes = logits[:-1]
    return np.vstack([np.where(classes == classes.max(axis=0), classes, _NEVER), 0 * logits[-1:]])


def _input_mistakes(steps: Steps, pipeline: Pipeline) -> Iterator[Mistake]:
    spec = pipeline.spec

    def difference(
        code: str, message: str, fix: str = "verify-golden --candidate checks that code alone."
    ) -> Difference:
        return Difference(code, "input", message, fix)

    def unswapped(frame: Frame) -> np.ndarray:
        return pipeline.run_frame(frame.converted()._replace(format="bgr"))

    def as_it_lies(frame: Frame) -> np.ndarray:
        tensor = pipeline.run_frame(frame)
        return np.ascontiguousarray(spec.output.as_hwc(tensor)).reshape(tensor.shape)

    swapped = difference("channel-order", "the model gets red and blue swapped", "Convert from BGR exactly once.")
    yield instead(swapped, steps.replace(preprocess=unswapped))
    if spec.output.layout == "chw":
        message = "the model gets the tensor's memory as it lay before the transpose, so it was not contiguous"
        strided = difference("not-contiguous", message, "Call np.ascontiguousarray before you hand over its bytes.")
        yield instead(strided, steps.replace(preprocess=as_it_lies))

    for other in _other_specs(pipeline):
        try:
            changed = pipeline.with_spec(spec.replace(**other.fields))
        except InputError:  # such as a float resize of another kernel
            continue
        wrong = steps.replace(preprocess=changed.run_frame, geometry=changed.geometry_of)
        yield instead(difference(other.code, other.message), wrong)


class _OtherSpec(NamedTuple):
    code: str
    message: str
    fields: dict[str, object]


def _other_specs(pipeline: Pipeline) -> Iterator[_OtherSpec]:
    spec, size = pipeline.spec, fixed_size(pipeline.spec)
    yield _OtherSpec("not-scaled", "the model gets values from 0 to 255", {"normalize": Normalize(formula="none")})
    unit = {"formula": "divide_then_standardize", "mean": 0, "std": 1}
    yield _OtherSpec("no-mean-and-std", "the model gets values from 0 to 1, with no mean and std", {"normalize": unit})
    resizes = [step for step in spec.steps if isinstance(step, Resize)]
    for resize in resizes[:1]:
        for kernel in dict.fromkeys([resize.kernel, "opencv.linear", "pillow.bilinear", "pillow.bicubic"]):
            if kernel != resize.kernel:
                steps = [step.replace(kernel=kernel) if step is resize else step for step in spec.steps]
                yield _OtherSpec("kernel", f"it resizes with {kernel}, not {resize.kernel}", {"steps": steps})
            if size and len(spec.steps) > 1:
                stretch = [resize.replace(kernel=kernel, to=Exact(size=size))]
                yield _OtherSpec("stretched", "it stretches the frame to the model's size", {"steps": stretch})
