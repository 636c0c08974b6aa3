"""Mistakes that resize in another way, but only at some sizes."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

from ..plan.moves import Move, Scale
from ..plan.ops.resize import scale_to
from ..plan.ops.sizes import resized
from ..plan.stages import Size
from ..spec import Exact, Resize
from .moves import StepMistake, move_of

SHORTCUT_FIX = "Look for Image.draft, reducing_gap, thumbnail, pyrDown or a cap on the size, and resize in one step."
_WHEN_STRETCHING: dict[str, Callable[[Size, Size], bool]] = {
    "when only the height grows": lambda size, target: target[0] > size[0] and target[1] < size[1],
    "when only the width grows": lambda size, target: target[0] < size[0] and target[1] > size[1],
}
_OCCASIONS: dict[str, Callable[[Size, Size], bool]] = {
    "when it halves an image exactly": lambda size, target: size == (2 * target[0], 2 * target[1]),
    "when it doubles an image exactly": lambda size, target: target == (2 * size[0], 2 * size[1]),
    "when it shrinks by 2 or more": lambda size, target: size[0] >= 2 * target[0] and size[1] >= 2 * target[1],
    "when it enlarges by 2 or more": lambda size, target: target[0] >= 2 * size[0] and target[1] >= 2 * size[1],
}


def shortcuts(step: Resize) -> Iterator[StepMistake]:
    """Each has one step, to take this one's place."""
    occasions = {**_OCCASIONS, **(_WHEN_STRETCHING if isinstance(step.to, Exact) else {})}
    kernels = [
        name
        for name in ("opencv.area", "opencv.linear", "opencv.nearest")
        if step.enlarge_kernel or name != step.kernel
    ]
    for words, applies in occasions.items():
        for kernel in kernels:
            moves = functools.partial(_with_kernel, step, kernel, applies)
            yield StepMistake(
                "kernel-by-size",
                "resize",
                f"it resizes with {kernel} {words}",
                (moves,),
                "Use one kernel at every size.",
            )
    for least in (2, 4):
        description = f"it first halves an image that it shrinks by {least} or more"
        yield StepMistake(
            "resize-shortcut", "resize", description, (functools.partial(_halved_first, step, least),), SHORTCUT_FIX
        )
    for cap in (1024, 2048):
        description = f"it first shrinks a large image to {cap} pixels"
        yield StepMistake(
            "resize-shortcut", "resize", description, (functools.partial(_capped_first, step, cap),), SHORTCUT_FIX
        )


def _with_kernel(step: Resize, kernel: str, applies: Callable[[Size, Size], bool], size: Size) -> list[Move]:
    target = resized(step.to, size)
    return [Scale(kernel, target) if applies(size, target) else scale_to(step, size, target)]


def _halved_first(step: Resize, least: int, size: Size) -> list[Move]:
    target, half = resized(step.to, size), (size[0] // 2, size[1] // 2)
    if size[0] < least * target[0] or size[1] < least * target[1]:
        return [move_of(step, size)]
    return [Scale("opencv.area", half), scale_to(step, half, target)]


def _capped_first(step: Resize, cap: int, size: Size) -> list[Move]:
    if max(size) <= cap:
        return [move_of(step, size)]
    capped = max(size[0] * cap // max(size), 1), max(size[1] * cap // max(size), 1)
    return [Scale(step.kernel, capped), move_of(step, capped)]
