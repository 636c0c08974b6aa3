"""Mistakes on a box's way from the model's input back to the frame."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

import numpy as np

from ...inputs import Frame
from ...outputs.tasks.listing import ListDetector
from ...pipeline import Pipeline
from ...plan.geometry import Geometry
from ...predicting.prediction import Prediction
from ...predicting.steps import Steps
from ...results.report import Difference
from .hypothesis import Mistake, after, instead, with_changed

WayBack = Callable[[np.ndarray, Geometry], np.ndarray]
"""From points in the model's input to where an application puts them."""

_FIX = "Subtract the padding, and then divide each axis by its own scale: pre.geometry((height, width)) does both."
_XYXY = "Give x1, y1, x2, y2."


def box_mistakes(steps: Steps, pipeline: Pipeline) -> Iterator[Mistake]:
    unclipped = steps.replace(postprocess=steps.postprocess.with_head(clips_boxes=False))
    task = steps.postprocess.task
    if task.head.clips_boxes:
        yield instead(Difference("not-clipped", "boxes", "its boxes reach beyond the frame", "Clip them to it."), steps)
    for code, message, change in _FORMATS:
        for right in (steps, unclipped):
            yield after(Difference(code, "boxes", message, _XYXY), right, functools.partial(_with_boxes, change))
    if not isinstance(task, ListDetector):  # which gives corners
        for code, message, misread in _MISREADINGS:
            wrong = with_changed(steps, task.parts[0], misread)
            yield instead(Difference(code, "boxes", message, "The model gives a centre, a width and a height."), wrong)
    for code, message, turn in _ANGLES:
        difference = Difference(code, "boxes", message, "Give radians, clockwise in the image.")
        yield after(difference, steps, functools.partial(_with_angles, turn))
    if steps.tiling or pipeline.spec.warp:
        return

    def mapped(mapping: WayBack, with_boxes: bool, frame: Frame) -> Prediction:
        found, geometry = unclipped.predict([frame])[0], pipeline.geometry(frame.size)
        boxes, points = np.asarray(found.boxes), found.keypoints
        if with_boxes:
            boxes = mapping(geometry.points_to_model(boxes.reshape(-1, 2)), geometry).reshape(-1, 4)
        if points is not None:
            points = np.concatenate([mapping(geometry.points_to_model(points[..., :2]), geometry), points[..., 2:]], -1)
        return found.replace(boxes=boxes, keypoints=points)

    for code, message, mapping in _mappings(pipeline):
        for what in ("keypoints",) if code == "yx" else ("boxes", "keypoints"):  # for boxes, that is a format
            difference = Difference(code, "boxes" if what == "boxes" else "keypoints", message.format(what), _FIX)
            yield Mistake(difference, functools.partial(mapped, mapping, what == "boxes"))


def _with_boxes(change: Callable[[np.ndarray, np.ndarray], list[np.ndarray]], found: Prediction) -> Prediction:
    corners = np.asarray(found.boxes)
    return found.replace(boxes=np.hstack(change(corners[:, :2], corners[:, 2:])))


def _with_angles(change: Callable[[np.ndarray], np.ndarray], found: Prediction) -> Prediction:
    return found if found.angles is None else found.replace(angles=change(found.angles))


_ANGLES = (
    ("degrees", "its angles are in degrees", np.degrees),
    ("angle-sign", "its angles turn the other way", np.negative),
)
# Each takes a box's upper left and lower right corners.
_FORMATS: tuple[tuple[str, str, Callable[[np.ndarray, np.ndarray], list[np.ndarray]]], ...] = (
    ("xywh", "its boxes are x, y, width and height", lambda low, high: [low, high - low]),
    ("cxcywh", "its boxes are a centre, a width and a height", lambda low, high: [(low + high) / 2, high - low]),
    ("yxyx", "its boxes have x and y swapped", lambda low, high: [low[:, ::-1], high[:, ::-1]]),
)
# Each gives the centre and size of the box that the application makes of the model's four numbers.
_MISREADINGS: tuple[tuple[str, str, Callable[[np.ndarray], np.ndarray]], ...] = (
    (
        "center-as-corner",
        "it takes each box's centre for its upper left corner",
        lambda box: np.vstack([box[:2] + box[2:] / 2, box[2:]]),
    ),
    (
        "xywh-as-xyxy",
        "it takes the model's centre and size for two corners",
        lambda box: np.vstack([(box[:2] + box[2:]) / 2, box[2:] - box[:2]]),
    ),
)


def _mappings(pipeline: Pipeline) -> Iterator[tuple[str, str, WayBack]]:
    def frame(geometry: Geometry) -> np.ndarray:
        return np.array(geometry.source_size[::-1])

    def model(geometry: Geometry) -> np.ndarray:
        return np.array(geometry.model_size[::-1])

    def as_if_turned(clip: bool, points: np.ndarray, geometry: Geometry) -> np.ndarray:
        height, width = geometry.source_size
        return pipeline.geometry((width, height)).points_to_source(points, clip=clip)

    padding = "it does not subtract the padding from its {}"
    swapped = "it maps its {} back with height and width swapped"
    shares = "its {} are shares from 0 to 1, not pixels"
    yield "not-mapped-back", "its {} are in pixels of the model's input", lambda points, g: points
    yield "padding-not-subtracted", padding, lambda points, g: points / g.scale
    yield "padding-not-subtracted", padding, lambda points, g: points * frame(g) / model(g)
    yield (
        "padding-twice",
        "it subtracts both sides' padding from its {}",
        lambda points, g: (points - 2 * np.array(g.offset)) / g.scale,
    )
    yield (
        "padding-last",
        "it subtracts the padding from its {} after scaling",
        lambda points, g: points / g.scale - g.offset,
    )
    yield "scale-inverted", "it multiplies its {} by the scale", lambda points, g: (points - g.offset) * g.scale
    yield "sides-swapped", swapped, lambda points, g: (points - g.offset[::-1]) / g.scale
    yield "sides-swapped", swapped, lambda points, g: points / model(g) * frame(g)[::-1]
    yield "sides-swapped", swapped, functools.partial(as_if_turned, False)
    yield "sides-swapped", swapped, functools.partial(as_if_turned, True)
    one_scale = "it maps its {} back with one scale for both axes, though each side was rounded"
    yield "one-scale", one_scale, lambda points, g: (points - g.offset) / min(model(g) / frame(g))
    yield "one-scale", one_scale, lambda points, g: (points - model(g) / 2) / min(model(g) / frame(g)) + frame(g) / 2
    yield "yx", "its {} have x and y swapped", lambda points, g: g.points_to_source(points)[..., ::-1]
    yield "shares", shares, lambda points, g: g.points_to_source(points) / frame(g)
    yield "shares", shares, lambda points, g: points / model(g)
