"""What can be seen in wrong tensors without knowing their cause: where the error lies, and what it is like."""

from __future__ import annotations

import itertools
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ..inputs import Frame
from ..pipeline import Pipeline
from ..plan import make_plan
from ..results.distance import Distance, as_levels, distance
from ..search import Answer, Outcome
from ..search.contents import CONTENTS
from ..spec import Spec
from .reading import Content
from .search import content_of

_EDGE = 4  # pixels
_FARTHEST_SHIFT = 16  # pixels
_CHANNEL_NAMES = {"rgb": ("red", "green", "blue"), "bgr": ("blue", "green", "red")}


class _Error(NamedTuple):
    """H x W x C, in levels."""

    expected: np.ndarray
    actual: np.ndarray
    is_wrong: np.ndarray
    image: Content  # the part that is not padding
    frame: Frame

    @property
    def places(self) -> np.ndarray:
        return np.asarray(self.is_wrong.any(axis=2))


def what_differs(spec: Spec, answers: Sequence[Answer]) -> list[str]:
    """Clauses that hold for all of these wrong answers."""
    tensors = [(answer, answer.tensor) for answer in answers if answer.tensor is not None]
    if not tensors:
        return [answer.problem for answer in answers[:1]]
    gaps = [distance(answer.expected, tensor, spec, zeros_are_equal=True) for answer, tensor in tensors]
    if forms := [gap.form for gap in gaps if gap.form]:
        return [f"it gives {forms[0]}"]
    errors = [_error(spec, answer, tensor) for answer, tensor in tensors]
    clauses = []
    if place := " and ".join(filter(None, [next(_places(spec, errors), ""), _channel(spec, errors)])):
        clauses.append(f"the error lies only {place}")
    if all(np.isfinite(error.actual).all() for error in errors):
        clauses += itertools.islice(itertools.chain(_shift(errors), _line(errors)), 1)
    return [*clauses, str(sum(gaps, Distance(0, 0)))]


def on_plain_frames(spec: Spec, answers: Sequence[Answer]) -> Iterator[str]:
    """No resize, crop or filter changes a frame of one colour, so those show what is done to the values."""
    plain = [answer for answer in answers if CONTENTS[answer.case.content].is_plain]
    if plain and all(answer.outcome is Outcome.RIGHT for answer in plain):
        yield "the frames of one colour that were tried come out right"
        return
    changes = {}
    for answer in plain:
        if answer.tensor is not None and answer.tensor.shape == answer.expected.shape:
            expected, actual = (_middle(spec, answer, tensor) for tensor in (answer.expected, answer.tensor))
            if not np.array_equal(expected, actual):
                changes[expected.sum()] = f"{_color(expected)} as {_color(actual)}"
    if changes:
        yield f"in frames of one colour it gives the level {', '.join(changes[key] for key in sorted(changes)[:5])}"


def _middle(spec: Spec, answer: Answer, tensor: np.ndarray) -> np.ndarray:
    error = _error(spec, answer, tensor)
    image = error.image.of(error.actual)
    return np.asarray(image[len(image) // 2, image.shape[1] // 2].round(1) if image.size else np.zeros(1))


def _color(levels: np.ndarray) -> str:
    words = [f"{level + 0:.4g}" for level in levels.tolist()]
    return words[0] if len(set(words)) == 1 else f"({', '.join(words)})"


def _error(spec: Spec, answer: Answer, tensor: np.ndarray) -> _Error:
    with np.errstate(all="ignore"):
        expected, actual = as_levels(answer.expected, spec), as_levels(tensor, spec)
    image = content_of(make_plan(spec, answer.frame.size, answer.frame.matrix))
    return _Error(expected, actual, spec.output.as_hwc(answer.expected != tensor), image, answer.frame)


def _places(spec: Spec, errors: Sequence[_Error]) -> Iterator[str]:
    """The most telling come first."""
    if not any(error.image.of(error.places).any() for error in errors):
        yield "in the padding"
    if all(_lies_outside_the_frame(spec, error) for error in errors):
        yield "where the box or warp leaves the frame"
    yield from _strips([error.places for error in errors], "")
    if all(error.image.of(error.places).sum() == error.places.sum() for error in errors):
        inside = [error.image.of(error.places) for error in errors]
        yield from _strips(inside, " of the image, beside the padding")
        large = [places for places in inside if min(places.shape) > 4 * _EDGE]
        if large and not any(places[_EDGE:-_EDGE, _EDGE:-_EDGE].any() for places in large):
            yield "along the image's edges"
    if len({error.places.shape for error in errors}) == 1:
        anywhere = np.any([error.places for error in errors], axis=0)
        rows, columns = (np.flatnonzero(anywhere.any(axis=axis)) for axis in (1, 0))
        for noun, lines in (("row", rows), ("column", columns)):
            if len(lines) > 8 and len(set(lines % 2)) == 1:
                yield f"in every other {noun}"
        if all(_is_whole_picture(error) for error in errors) and np.ptp(rows) * np.ptp(columns) < anywhere.size / 3:
            yield f"in rows {rows[0]} to {rows[-1]} and columns {columns[0]} to {columns[-1]}"
    levels = np.concatenate([error.expected[error.is_wrong] for error in errors])
    if all(np.ptp(error.expected) > 200 for error in errors) and len(levels) > 100:
        if levels.min() > 160:
            yield f"in bright places, from level {levels.min():.0f}"
        if levels.max() < 96:
            yield f"in dark places, up to level {levels.max():.0f}"


def _is_whole_picture(error: _Error) -> bool:
    return error.image.of(error.places).size > error.places.size / 2


def _strips(masks: Sequence[np.ndarray], of_what: str) -> Iterator[str]:
    for (end, step), (noun, axis) in itertools.product((("last", -1), ("first", 1)), (("row", 1), ("column", 0))):
        lines = [np.asarray(mask.any(axis=axis))[::step] for mask in masks]
        depths = [(int(np.flatnonzero(is_wrong)[-1]) + 1, len(is_wrong)) for is_wrong in lines]
        if all(depth <= length / 4 for depth, length in depths):
            depth = max(depth for depth, _ in depths)
            yield f"in the {end} {noun if depth == 1 else f'{depth} {noun}s'}{of_what}"


def _lies_outside_the_frame(spec: Spec, error: _Error) -> bool:
    """Wherever the frame alone is shown, a white one gives white and a black one black."""
    frame, pixels = error.frame, Pipeline(spec.geometry_only())
    if frame.is_whole and not frame.matrix:
        return False
    shape, is_mixed = (*frame.planes[0].shape[:2], 3), np.zeros(1, bool)
    for level in (0, 255):
        plain = Frame("rgb", (np.full(shape, level, np.uint8),), frame.size, origin=frame.origin, matrix=frame.matrix)
        is_mixed = is_mixed | (pixels.run_frame(plain) != level).any(axis=2)
    return is_mixed.shape == error.places.shape and bool(is_mixed[error.places].mean() > 0.98)


def _channel(spec: Spec, errors: Sequence[_Error]) -> str:
    names = _CHANNEL_NAMES.get(spec.output.channels)
    is_wrong = np.any([error.is_wrong.any(axis=(0, 1)) for error in errors], axis=0)
    if names is None or is_wrong.all() or sum(error.is_wrong.sum() for error in errors) < 30:
        return ""
    return f"in the {' and '.join(itertools.compress(names, is_wrong))} channel{'s' if is_wrong.sum() > 1 else ''}"


def _shift(errors: Sequence[_Error]) -> Iterator[str]:
    shifts = {_shift_of(error) for error in errors if np.ptp(error.image.of(error.expected), axis=(0, 1)).max() > 50}
    if len(shifts) == 1 and None not in shifts:
        down, across = shifts.pop() or (0, 0)
        moves = [f"{abs(down)} {'down' if down > 0 else 'up'}"] if down else []
        moves += [f"{abs(across)} to the {'right' if across > 0 else 'left'}"] if across else []
        yield f"it has the right pixels, moved by {' and '.join(moves)}"
    elif shifts and None not in shifts:
        yield "it has the right pixels, moved by an amount that varies"


def _shift_of(error: _Error) -> tuple[int, int] | None:
    top, bottom, left, right = error.image
    y, x, reach = (top + bottom) // 2, (left + right) // 2, min(bottom - top, right - left) // 4
    patch, far = error.expected[y - reach : y + reach, x - reach : x + reach], min(_FARTHEST_SHIFT, reach)
    if reach < 4 or np.array_equal(patch, error.actual[y - reach : y + reach, x - reach : x + reach]):
        return None
    for down, across in itertools.product(range(-far, far + 1), repeat=2):
        moved = error.actual[y - reach + down : y + reach + down, x - reach + across : x + reach + across]
        if np.array_equal(patch[0], moved[0]) and np.array_equal(patch, moved):
            return down, across
    return None


def _line(errors: Sequence[_Error]) -> Iterator[str]:
    """Whether each picture is the right one with another brightness and contrast."""
    samples = []
    for error in errors:
        ours, theirs = (error.image.of(side)[::3, ::3].ravel() for side in (error.expected, error.actual))
        is_unclipped = (theirs > theirs.min(initial=np.inf)) & (theirs < theirs.max(initial=-np.inf))
        if is_unclipped.sum() > 100 and ours[is_unclipped].std() > 2:
            samples.append(np.stack([ours[is_unclipped], theirs[is_unclipped]]))
    if samples and all(_fitted(*sample) for sample in samples):
        if line := _fitted(*np.concatenate(samples, axis=1)):
            gain, offset = line
            yield f"each level is about {gain:.2f} * the right one {'-' if offset < 0 else '+'} {abs(offset):.0f}"
        else:
            yield "it has the right picture, with a brightness and contrast that differ from image to image"


def _fitted(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float] | None:
    """Gain and offset, if those leave no more than rounding."""
    gain, offset = np.polyfit(ours, theirs, 1)
    left = np.abs(theirs - gain * ours - offset).mean()
    return (gain, offset) if left < min(0.4 * max(abs(gain), 1), np.abs(theirs - ours).mean() / 4) else None
