"""Steps worth trying: first guesses from the measured sizes, and ways to carry choices over from other steps."""

from __future__ import annotations

import functools
import math
from typing import Iterator, Sequence, get_args

import numpy as np

from ..mistakes import Steps
from ..mistakes.variations import replacing
from ..plan import Size
from ..spec import (
    CenterCrop,
    Cover,
    Crop,
    Exact,
    Fit,
    FixedHeight,
    Pad,
    PadToMultiple,
    PadToSize,
    PadToSquare,
    Resize,
    ShortSide,
    SizeRule,
)
from ..spec.steps import Padding, Position
from .reading import Placement


def first_guesses(placements: Sequence[Placement], kernel: str) -> Iterator[Steps]:
    resizes = [(Resize(kernel=kernel, to=rule),) for rule in dict.fromkeys(_rules(placements))]
    for windows in dict.fromkeys(_windows(placements)):
        for resize in [(), *resizes]:
            yield (*resize, *windows)


def whole_recipes(size: Size, kernel: str) -> Iterator[Steps]:
    """For tensors of one size: those that markers don't lead to, since their padding is not plain or comes first."""
    for position in get_args(Position):
        yield PadToSquare(position=position), Resize(kernel=kernel, to=Exact(size=size))
        yield Resize(kernel=kernel, to=Fit(size=size)), PadToSize(size=size, position=position, border="reflect")
    text_line = Resize(kernel=kernel, to=FixedHeight(height=size[0], max_width=size[1]))
    yield text_line, PadToSize(size=size, position="top_left")


def _rules(placements: Sequence[Placement]) -> Iterator[SizeRule]:
    sizes = np.array([placement.resized for placement in placements])
    tensor = np.max([placement.view.values.shape[:2] for placement in placements], axis=0)
    shown = np.max([placement.shown for placement in placements], axis=0)
    short, long = np.sort(sizes.min(axis=1)), sizes.max(axis=1)
    yield from (ShortSide(length=length) for length in (short[len(short) // 2], short[-1], *tensor))
    yield from (Exact(size=size) for size in (tensor, np.sort(sizes, axis=0)[len(sizes) // 2]))
    for size in (tensor, shown, sizes.max(axis=0)):
        yield from (Fit(size=size), Fit(size=size, enlarge=False))
    resized = np.array([p.resized for p in placements if p.resized != p.view.frame.size] or sizes)
    yield from (Cover(size=size) for size in (tensor, *np.sort(resized, axis=0)[:2]))
    if long.max() > short[-1]:
        yield ShortSide(length=short[-1], max_long_side=long.max())


def _windows(placements: Sequence[Placement]) -> Iterator[Steps]:
    tensors = np.array([placement.view.values.shape[:2] for placement in placements])
    size, first = tensors.max(axis=0), placements[0]
    yield ()
    yield from ((PadToSize(size=size, position=position),) for position in get_args(Position))
    yield (CenterCrop(size=size),)

    top, bottom, left, right = first.view.content
    corner = [
        round(span.start * shown / (span.stop - span.start)) - before
        for span, shown, before in zip((first.rows, first.columns), first.shown, (top, left))
    ]
    yield (Crop(size=size, top=corner[0], left=corner[1]),)
    if first.shown != tuple(tensors[0]):
        margins = Pad(top=top, bottom=tensors[0][0] - bottom, left=left, right=tensors[0][1] - right)
        yield from [(margins,), (CenterCrop(size=first.shown), margins)]
    if (tensors != size).any():
        yield (CenterCrop(size=size, if_smaller="keep"),)
        multiple, stride = (functools.reduce(math.gcd, sides.ravel().tolist()) for sides in (tensors, size - tensors))
        for position in get_args(Position):
            yield (PadToMultiple(multiple=multiple, position=position),)
            yield (PadToSize(size=size, stride=stride, position=position),)


def kernel_of(steps: Steps) -> str | None:
    return next((step.kernel for step in steps if isinstance(step, Resize)), None)


def with_kernels_of(steps: Steps, model: Steps) -> Steps:
    """Each resize takes the kernels of the model's resize in the same place, or else of its last."""
    resizes = [step for step in model if isinstance(step, Resize)]
    result = []
    for step in steps:
        if isinstance(step, Resize) and resizes:
            source = resizes.pop(0) if len(resizes) > 1 else resizes[0]
            step = step.replace(kernel=source.kernel, enlarge_kernel=source.enlarge_kernel, floats=None)
        result.append(step)
    return tuple(result)


def with_fill(steps: Steps, fill: Sequence[int]) -> Steps:
    """The last window gets the colour. Padding after normalising becomes pixels, as it is once read as levels."""
    windows = [index for index, step in enumerate(steps) if "fill" in type(step).model_fields]
    paddings = [index for index in windows if isinstance(steps[index], Padding)]
    if paddings:
        index, changes = paddings[-1], {"fill": fill, "tensor_fill": None, "border": None}
    elif windows:
        index, changes = windows[-1], {"fill": fill}
    else:
        return steps
    return next(replacing(steps, index, [steps[index].replace(**changes)]))
