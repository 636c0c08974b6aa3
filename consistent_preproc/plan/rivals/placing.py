"""Slips in where a crop or padding lies, and in the order of steps."""

from __future__ import annotations

import functools
import itertools
from typing import Callable, Iterator

from ...spec import CenterCrop, Exact, PadToMultiple, PadToSize, Resize
from ...spec.steps import WindowStep
from ..sizes import resized
from ..stages import Size
from ..windows import window
from .moves import Move, Rival, Show, move_of, scale_to, size_after
from .sizing import ROUNDINGS, KeepsRatio, reach_of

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


def _is_centered(step: WindowStep) -> bool:
    return isinstance(step, CenterCrop) or (isinstance(step, (PadToSize, PadToMultiple)) and step.position == "center")


def window_slips(step: WindowStep) -> Iterator[Rival]:
    """Each has one step, to take this one's place."""
    noun = "crop" if step.op.endswith("crop") else "padding"
    if _is_centered(step):
        for (words, start), (where, axes) in itertools.product(_starts(), _AXES.items()):
            moves = functools.partial(_started, step, start, axes, None)
            yield Rival("geometry", f"it starts the {noun}{where} at {words}", (moves,), PLACE_FIX)
    for axis, sides in enumerate(("above and below", "left and right")):
        moves = functools.partial(_unpadded, step, axis)
        yield Rival("geometry", f"its {noun} adds nothing {sides}", (moves,), "Pad on both axes.")
    multiple = step.multiple if isinstance(step, PadToMultiple) else getattr(step, "stride", None)
    for where, axes in (("a side", (0, 1)), ("a height", (0,)), ("a width", (1,))) if multiple else ():
        moves = functools.partial(_one_more, step, axes, multiple or 0)
        mistake = f"it pads {where} that is a multiple of {multiple} already"
        yield Rival("geometry", mistake, (moves,), f"Pad by -side % {multiple}.")


def _started(step: WindowStep, start: Start, axes: tuple[int, ...], real: list[float] | None, size: Size) -> list[Move]:
    spans = [window(step, axis, length) for axis, length in enumerate(size)]
    for axis in axes:
        first = start((real or size)[axis], len(spans[axis]))
        spans[axis] = range(first, first + len(spans[axis]))
    return [Show(spans[0], spans[1], step.fill)]


def _unpadded(step: WindowStep, axis: int, size: Size) -> list[Move]:
    spans = [window(step, each, length) for each, length in enumerate(size)]
    spans[axis] = range(max(spans[axis].start, 0), min(spans[axis].stop, size[axis]))
    return [Show(spans[0], spans[1], step.fill)]


def _one_more(step: WindowStep, axes: tuple[int, ...], multiple: int, size: Size) -> list[Move]:
    spans = [window(step, each, length) for each, length in enumerate(size)]
    for axis in axes:
        if len(spans[axis]) == size[axis]:
            spans[axis] = range(size[axis] + multiple)
    return [Show(spans[0], spans[1], step.fill)]


def pair_slips(resize: Resize, step: WindowStep) -> Iterator[Rival]:
    """Each has one step, to take the place of a resize and the window after it."""
    verb = "crops" if step.op.endswith("crop") else "pads"
    fix = f"Resize first, since the spec {verb} the resized image."
    for way, rounded in ROUNDINGS.items():
        moves = functools.partial(_window_first, resize, step, rounded)
        yield Rival("geometry", f"it {verb} the source, with the sides {way}, and then resizes", (moves,), fix)
    moves = functools.partial(_skipped_at_model_size, resize, step)
    yield Rival("geometry", "it does not resize an image that has the model's size", (moves,), "Resize every image.")
    if _is_centered(step) and not isinstance(resize.to, Exact):
        for words, start in _starts():
            moves = functools.partial(_from_real_size, resize, resize.to, step, start)
            yield Rival("geometry", f"it {verb} from {words}, by the size before rounding", (moves,), PLACE_FIX)


def _window_first(resize: Resize, step: WindowStep, rounded: Callable[[float], int], size: Size) -> list[Move]:
    middle = resized(resize.to, size)
    result = size_after(move_of(step, middle), middle)
    spans = []
    for axis in (0, 1):
        factor = size[axis] / middle[axis]
        shown = max(rounded(result[axis] * factor), 1)
        first = int((size[axis] - shown) / 2 if _is_centered(step) else window(step, axis, middle[axis]).start * factor)
        spans.append(range(first, first + shown))
    return [Show(spans[0], spans[1], step.fill), scale_to(resize, (len(spans[0]), len(spans[1])), result)]


def _skipped_at_model_size(resize: Resize, step: WindowStep, size: Size) -> list[Move]:
    middle = resized(resize.to, size)
    shown = move_of(step, middle)
    return [] if size_after(shown, middle) == size else [scale_to(resize, size, middle), shown]


def _from_real_size(resize: Resize, rule: KeepsRatio, step: WindowStep, start: Start, size: Size) -> list[Move]:
    axis, target = reach_of(rule, size)
    middle, real = resized(rule, size), [side * target / size[axis] for side in size]
    return [scale_to(resize, size, middle), *_started(step, start, (0, 1), real, middle)]
