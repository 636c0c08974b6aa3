"""Steps worth trying: first guesses from the measured sizes, and the steps one choice away from given ones."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any, Iterable, Iterator, Sequence, Tuple, get_args

import numpy as np

from ...errors import SpecError
from ...spec import (
    KERNELS,
    CenterCrop,
    Cover,
    Crop,
    Detectron2ShortSide,
    DetrShortSide,
    Exact,
    Fit,
    Grayscale,
    Pad,
    PadToMultiple,
    PadToSize,
    Resize,
    ShortSide,
    SizeRule,
    Step,
)
from ...spec.base import Model, Rounding
from ...spec.steps import GrayFormula
from .placement import Placement

Steps = Tuple[Step, ...]

_CHOICES: dict[str, Sequence[Any]] = {
    "rounding": get_args(Rounding),
    "ratio": ("target_over_source", "source_over_target"),
    **dict.fromkeys(("enlarge", "either_orientation", "clamp"), (False, True)),
    "offset": ("round_half_even", "floor", "ceil"),
    "if_smaller": ("pad_odd_after", "pad_odd_before", "pad_after", "keep"),
    "position": ("center", "top_left"),
}
_LENGTHS = ("length", "max_long_side", "top", "bottom", "left", "right")


def first_guesses(placements: Sequence[Placement], kernel: str) -> Iterator[Steps]:
    resizes = [(Resize(kernel=kernel, to=rule),) for rule in dict.fromkeys(_rules(placements))]
    for windows in dict.fromkeys(_windows(placements)):
        for resize in [(), *resizes]:
            yield (*resize, *windows)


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
    yield from ((PadToSize(size=size, position=position),) for position in _CHOICES["position"])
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
        for position in _CHOICES["position"]:
            yield (PadToMultiple(multiple=multiple, position=position),)
            yield (PadToSize(size=size, stride=stride, position=position),)


def other_geometries(steps: Steps, *, lengths: bool = True) -> Iterator[Steps]:
    """With one rounding rule or option changed, or with `lengths` one length off by one."""
    for index, step in enumerate(steps):
        if isinstance(step, Resize):
            rules = (*_changed(step.to, lengths), *_related_rules(step.to))
            yield from _replacing(steps, index, (step.replace(to=rule) for rule in rules))
        else:
            yield from _replacing(steps, index, _changed(step, lengths))
        if isinstance(step, PadToSize) and not step.stride and step.tensor_fill is None:
            odd_first = CenterCrop(size=step.size, if_smaller="pad_odd_before", fill=step.fill)
            yield from _replacing(steps, index, [odd_first])


def _changed(part: Model, lengths: bool) -> Iterator[Any]:
    for name, value in part:
        others = _CHOICES.get(name, ())
        if lengths and name in _LENGTHS and value is not None:
            others = value - 1, value + 1
        elif lengths and name == "size":
            others = [(value[0] + y, value[1] + x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x * y >= 0]
        for other in others:
            with contextlib.suppress(SpecError):
                if other != value:
                    yield part.replace(**{name: other})


def _related_rules(rule: SizeRule) -> Iterator[SizeRule]:
    """The same intent in other code, which rounds differently now and then."""
    if isinstance(rule, Exact) or (isinstance(rule, Fit) and not rule.either_orientation):
        return
    if isinstance(rule, (Fit, Cover)):
        short, cap = min(rule.size), max(rule.size) if isinstance(rule, Fit) else None
    else:
        short, cap = rule.length, rule.max_long_side
    for rounding in _CHOICES["rounding"]:
        yield ShortSide(length=short, max_long_side=cap, rounding=rounding)
        for ratio in _CHOICES["ratio"]:
            if cap:
                yield Fit(size=sorted((short, cap)), rounding=rounding, ratio=ratio, either_orientation=True)
            else:
                yield Cover(size=(short, short), rounding=rounding, ratio=ratio)
    if cap:
        yield from (kind(length=short, max_long_side=cap) for kind in (DetrShortSide, Detectron2ShortSide))


def other_kernels(steps: Steps, kernels: Sequence[str] = KERNELS) -> Iterator[Steps]:
    for index, step in enumerate(steps):
        if isinstance(step, Resize):
            yield from _replacing(steps, index, (step.replace(kernel=name, enlarge_kernel=None) for name in kernels))


def kernels_by_direction(steps: Steps) -> Iterator[Steps]:
    """With one kernel for shrinking and another for enlarging."""
    for index, step in enumerate(steps):
        if isinstance(step, Resize):
            enlarging = step.enlarge_kernel or step.kernel
            pairs = [pair for name in KERNELS for pair in ((name, enlarging), (step.kernel, name))]
            changed = (step.replace(kernel=down, enlarge_kernel=up) for down, up in pairs if down != up)
            yield from _replacing(steps, index, changed)


def other_grays(steps: Steps) -> Iterator[Steps]:
    rest = without_gray(steps)
    if rest != steps:
        after_resize = max((index + 1 for index, step in enumerate(rest) if isinstance(step, Resize)), default=0)
        for place in dict.fromkeys((0, after_resize)):
            yield from ((*rest[:place], Grayscale(formula=name), *rest[place:]) for name in get_args(GrayFormula))


def kernel_of(steps: Steps) -> str | None:
    return next((step.kernel for step in steps if isinstance(step, Resize)), None)


def without_gray(steps: Steps) -> Steps:
    return tuple(step for step in steps if not isinstance(step, Grayscale))


def with_kernels_of(steps: Steps, model: Steps) -> Steps:
    """Each resize takes the kernels of the model's resize in the same place, or else of its last."""
    resizes = [step for step in model if isinstance(step, Resize)]
    result = []
    for step in steps:
        if isinstance(step, Resize) and resizes:
            source = resizes.pop(0) if len(resizes) > 1 else resizes[0]
            step = step.replace(kernel=source.kernel, enlarge_kernel=source.enlarge_kernel)
        result.append(step)
    return tuple(result)


def with_fill(steps: Steps, fill: Sequence[int]) -> Steps:
    """The last window gets the colour. Padding after normalising becomes pixels, as it is once read as levels."""
    windows = [index for index, step in enumerate(steps) if hasattr(step, "fill")]
    padding = [index for index in windows if not isinstance(steps[index], (Crop, CenterCrop))]
    for index in (padding or windows)[-1:]:
        changes = {"fill": fill, **({"tensor_fill": None} if index in padding else {})}
        return next(_replacing(steps, index, [steps[index].replace(**changes)]))
    return steps


def _replacing(steps: Steps, index: int, others: Iterable[Step]) -> Iterator[Steps]:
    return ((*steps[:index], other, *steps[index + 1 :]) for other in others)
