"""A prediction in words, and drawn onto its frame."""

from __future__ import annotations

import colorsys
from typing import Any, Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .prediction import Prediction

_SHOWN = 5  # of a classifier's classes, or a map's
_VISIBLE = 0.5  # a keypoint's score
_GOLDEN_RATIO = 0.618  # steps of this much keep any few hues apart
_LOW_TO_HIGH = np.array([[20, 10, 60], [130, 30, 120], [240, 110, 50], [255, 250, 170]])


def lines_of(found: Prediction, class_names: Sequence[str] | None) -> Iterator[str]:
    if found.boxes is not None:
        for row, box in enumerate(found.boxes):
            turn = "" if found.angles is None else f", turned by {np.degrees(found.angles[row]):.0f} degrees"
            yield f"{_caption(found, row)} at {' '.join(str(round(edge)) for edge in box)}{turn}"
        if not len(found.boxes):
            yield "nothing"
    elif found.labels is not None:
        yield from (_caption(found, row) for row in range(min(len(found.labels), _SHOWN)))
    elif found.map is not None and found.map.dtype.kind == "f":
        yield f"values from {np.nanmin(found.map):.4g} to {np.nanmax(found.map):.4g}"
    elif found.map is not None:
        yield from (text for _, text in _largest_classes(found.map, class_names))
    elif found.embedding is not None:
        yield f"an embedding of {found.embedding.size} numbers, of length {np.linalg.norm(found.embedding):.4g}"
    else:
        yield from (f"{name}: {values.dtype} {values.shape}" for name, values in (found.outputs or {}).items())


def _caption(found: Prediction, row: int) -> str:
    assert found.labels is not None
    return found.labels[row] + ("" if found.scores is None else f" {found.scores[row]:.2f}")


def _largest_classes(numbers: np.ndarray, class_names: Sequence[str] | None) -> Iterator[tuple[int, str]]:
    classes, counts = np.unique(numbers[numbers >= 0], return_counts=True)
    for row in np.argsort(-counts)[:_SHOWN]:
        number = int(classes[row])
        name = class_names[number] if class_names and number < len(class_names) else str(number)
        yield number, f"{name} on {counts[row] / numbers.size:.1%} of the pixels"


def drawn(rgb: np.ndarray, found: Prediction, class_names: Sequence[str] | None) -> Image.Image:
    pen = _Pen(_tinted(rgb, found))
    if found.corners is not None and found.classes is not None:
        for row in reversed(range(len(found.classes))):  # so that the best lies on top
            points = None if found.keypoints is None else found.keypoints[row]
            pen.object(found.corners[row], points, _caption(found, row), _color(found.classes[row]))
    elif found.map is not None and found.map.dtype.kind != "f":
        pen.legend([(text, _color(number)) for number, text in _largest_classes(found.map, class_names)])
    else:
        pen.legend([(text, (255, 255, 255)) for text in lines_of(found, class_names)])
    return pen.image


def _color(number: int) -> tuple[int, ...]:
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb((0.15 + number * _GOLDEN_RATIO) % 1, 0.7, 1))


def _tinted(rgb: np.ndarray, found: Prediction) -> Image.Image:
    colors = rgb.copy()
    if found.masks is not None and found.classes is not None:
        for mask, number in zip(found.masks[::-1], found.classes[::-1]):
            colors[mask] = _color(number)
    if found.map is not None and found.map.dtype.kind == "f":
        is_seen = np.isfinite(found.map)
        values = found.map[is_seen]
        steps = np.linspace(values.min(), values.max(), len(_LOW_TO_HIGH))
        colors[is_seen] = np.column_stack([np.interp(values, steps, levels) for levels in _LOW_TO_HIGH.T])
        return Image.blend(Image.fromarray(rgb), Image.fromarray(colors), 0.85)
    if found.map is not None:
        for number in np.unique(found.map[found.map >= 0]):
            colors[found.map == number] = _color(number)
    return Image.blend(Image.fromarray(rgb), Image.fromarray(colors), 0.5)


class _Pen:
    """Its lines and letters grow with the image."""

    def __init__(self, image: Image.Image) -> None:
        self.image, self._draw = image, ImageDraw.Draw(image)
        self._width, self._line_height = max(round(max(image.size) / 400), 2), max(round(max(image.size) / 45), 14)
        try:
            self._font: Any = ImageFont.load_default(0.8 * self._line_height)
        except TypeError:  # before Pillow 10.1 it has one size
            self._font, self._line_height = ImageFont.load_default(), 14

    def object(self, corners: np.ndarray, keypoints: np.ndarray | None, caption: str, color: tuple[int, ...]) -> None:
        self._draw.line([*corners.ravel(), *corners[:2].ravel()], color, self._width, joint="curve")
        for x, y, *score in () if keypoints is None else keypoints:
            if all(each >= _VISIBLE for each in score):
                radius = 2 * self._width
                self._draw.ellipse((x - radius, y - radius, x + radius, y + radius), color, "black")
        left, top = corners[corners.sum(axis=1).argmin()]
        self._text(left, top - self._line_height, caption, color)

    def legend(self, lines: Sequence[tuple[str, tuple[int, ...]]]) -> None:
        for number, (text, color) in enumerate(lines):
            self._text(0, number * self._line_height, text, color)

    def _text(self, left: float, top: float, text: str, color: tuple[int, ...]) -> None:
        text = " ".join(text.split()).encode("latin-1", "replace").decode("latin-1")  # all that Pillow's own font has
        width = self._draw.textlength(text, self._font) + 2 * self._width
        left, top = max(min(left, self.image.width - width), 0), max(top, 0)
        self._draw.rectangle((left, top, left + width, top + self._line_height), color)
        self._draw.text((left + self._width, top), text, "black", self._font)
