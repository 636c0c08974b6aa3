"""Mistakes in where a crop or padding lies, and in the order of steps."""

from __future__ import annotations

import functools
import itertools
from typing import Callable, Iterator

from ..plan.moves import Move, Window, size_after
from ..plan.ops import AnyWindow
from ..plan.ops.resize import scale_to
from ..plan.ops.sizes import resized
from ..plan.stages import Size
from ..spec import Resize
from .moves import StepMistake
from .sizing import ROUNDINGS, KeepsRatio, keeps_ratio, reach_of

Start = Callable[[float, int], int]
"""From a side's length and the window's, to where the window starts. It is negative for padding."""

_AXES = {"": (0, 1), " at the top only": (0,), " on the left only": (1,)}
PLACE_FIX = "Place it as pre.geometry(size).offset says; docs/spec.md has each step's rounding."


def _starts() -> Iterator[tuple[str, Start]]:
    for way, rounded in ROUNDINGS.items():
        yield f"half the margin, {way}", functools.partial(_half_the_margin, rounded)
    yield "side // 2 - size // 2", lambda length, shown: int(length) // 2 - shown // 2


def _half_the_margin(rounded: Callable[[float], int], length: float, shown: int) -> int:
    half = rounded(abs(length - shown) / 2)
    return half if length >= shown else -half


def _mistake(
    code: str, description: str, fix: str, moves: Callable[..., list[Move]], *arguments: object
) -> StepMistake:
    return StepMistake(code, "geometry", description, (functools.partial(moves, *arguments),), fix)


def window_mistakes(op: AnyWindow) -> Iterator[StepMistake]:
    """Each has one step, to take this one's place."""
    if op.is_centered():
        for (words, start), (where, axes) in itertools.product(_starts(), _AXES.items()):
            description = f"it starts the {op.noun}{where} at {words}"
            yield _mistake("window-offset", description, PLACE_FIX, _started, op, start, axes, None)
    for axis, sides in enumerate(("above and below", "left and right")):
        yield _mistake("padding-size", f"its {op.noun} adds nothing {sides}", "Pad on both axes.", _unpadded, op, axis)
    if multiple := op.multiple():
        for where, axes in (("a side", (0, 1)), ("a height", (0,)), ("a width", (1,))):
            description = f"it pads {where} that is a multiple of {multiple} already"
            yield _mistake("padding-size", description, f"Pad by -side % {multiple}.", _one_more, op, axes, multiple)


def _showing(op: AnyWindow, spans: list[range]) -> Window:
    return Window(spans[0], spans[1], op.step.fill, op.border())


def _started(op: AnyWindow, start: Start, axes: tuple[int, ...], real: list[float] | None, size: Size) -> list[Move]:
    spans = list(op.move(size)[:2])
    for axis in axes:
        first = start((real or size)[axis], len(spans[axis]))
        spans[axis] = range(first, first + len(spans[axis]))
    return [_showing(op, spans)]


def _unpadded(op: AnyWindow, axis: int, size: Size) -> list[Move]:
    spans = list(op.move(size)[:2])
    spans[axis] = range(max(spans[axis].start, 0), min(spans[axis].stop, size[axis]))
    return [_showing(op, spans)]


def _one_more(op: AnyWindow, axes: tuple[int, ...], multiple: int, size: Size) -> list[Move]:
    spans = list(op.move(size)[:2])
    for axis in axes:
        if len(spans[axis]) == size[axis]:
            spans[axis] = range(size[axis] + multiple)
    return [_showing(op, spans)]


def pair_mistakes(resize: Resize, op: AnyWindow) -> Iterator[StepMistake]:
    """Each has one step, to take the place of a resize and the window after it."""
    fix = f"Resize first, since the spec {op.verb} the resized image."
    for way, rounded in ROUNDINGS.items():
        description = f"it {op.verb} the source, with the sides {way}, and then resizes"
        yield _mistake("step-order", description, fix, _window_first, resize, op, rounded)
    description = "it does not resize an image that has the model's size"
    yield _mistake("resize-skipped", description, "Resize every image.", _skipped_at_model_size, resize, op)
    if op.is_centered() and keeps_ratio(resize.to):
        for words, start in _starts():
            description = f"it {op.verb} from {words}, by the size before rounding"
            yield _mistake("window-offset", description, PLACE_FIX, _from_real_size, resize, resize.to, op, start)


def _window_first(resize: Resize, op: AnyWindow, rounded: Callable[[float], int], size: Size) -> list[Move]:
    middle = resized(resize.to, size)
    result = size_after(op.move(middle), middle)
    spans = []
    for axis in (0, 1):
        factor = size[axis] / middle[axis]
        shown = max(rounded(result[axis] * factor), 1)
        first = int((size[axis] - shown) / 2 if op.is_centered() else op.move(middle)[:2][axis].start * factor)
        spans.append(range(first, first + shown))
    return [_showing(op, spans), scale_to(resize, (len(spans[0]), len(spans[1])), result)]


def _skipped_at_model_size(resize: Resize, op: AnyWindow, size: Size) -> list[Move]:
    middle = resized(resize.to, size)
    shown = op.move(middle)
    return [] if size_after(shown, middle) == size else [scale_to(resize, size, middle), shown]


def _from_real_size(resize: Resize, rule: KeepsRatio, op: AnyWindow, start: Start, size: Size) -> list[Move]:
    axis, target = reach_of(rule, size)
    middle, real = resized(rule, size), [side * target / size[axis] for side in size]
    return [scale_to(resize, size, middle), *_started(op, start, (0, 1), real, middle)]
