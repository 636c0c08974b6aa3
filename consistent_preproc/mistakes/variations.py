"""The steps that are one choice away from given ones, and that a spec can state."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator, Sequence, get_args

from ..errors import SpecError
from ..spec import (
    WARP_KERNELS,
    CenterCrop,
    Cover,
    Detectron2ShortSide,
    DetrShortSide,
    Fit,
    Grayscale,
    PadToSize,
    Resize,
    ShortSide,
    SizeRule,
    Step,
    Warp,
)
from ..spec.base import Model, Rounding
from ..spec.kernels import BYTE_KERNELS, FLOAT_KERNELS
from ..spec.sizes import Ratio
from ..spec.steps import BorderMode, CropOffset, GrayFormula, IfSmaller, Padding, Position, RoundedFirst
from ..spec.warps import BoxMethod
from .moves import Steps
from .sizing import keeps_ratio

CHOICES: dict[str, Sequence[Any]] = {
    "rounding": get_args(Rounding),
    "ratio": get_args(Ratio),
    **dict.fromkeys(("enlarge", "either_orientation", "clamp"), (False, True)),
    "offset": get_args(CropOffset),
    "if_smaller": get_args(IfSmaller),
    "position": get_args(Position),
    "rounded_first": get_args(RoundedFirst),
    "method": get_args(BoxMethod),
    "padding": (1.0, 1.25),
}
# TensorFlow's nearest is torch's nearest_exact under another name.
_BYTE_KERNELS = [kernel for kernel in BYTE_KERNELS if kernel != "tensorflow.nearest"]
_LENGTHS = ("length", "max_long_side", "top", "bottom", "left", "right")


def choices_of(step: Step) -> Model:
    """The part of a step that holds its sizes and roundings: for a resize its rule."""
    return step.to if isinstance(step, Resize) else step


def other_geometries(steps: Steps, *, lengths: bool = True) -> Iterator[Steps]:
    """With one rounding rule or option changed, or with `lengths` one length off by one."""
    for index, step in enumerate(steps):
        if isinstance(step, Resize):
            rules = (*_changed(step.to, lengths), *_related_rules(step.to))
            yield from replacing(steps, index, (step.replace(to=rule) for rule in rules))
        else:
            yield from replacing(steps, index, _changed(step, lengths))
        if isinstance(step, PadToSize) and not step.stride and step.tensor_fill is None:
            odd_first = CenterCrop(size=step.size, if_smaller="pad_odd_before", fill=step.fill)
            yield from replacing(steps, index, [odd_first])


def _changed(part: Model, lengths: bool) -> Iterator[Any]:
    for name, value in part:
        others = CHOICES.get(name, ())
        if isinstance(value, Model):  # a rule within this part
            others = list(_changed(value, lengths))
        elif lengths and name in _LENGTHS and value is not None:
            others = value - 1, value + 1
        elif lengths and name == "size":
            others = [(value[0] + y, value[1] + x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x * y >= 0]
        for other in others:
            with contextlib.suppress(SpecError):
                if other != value:
                    yield part.replace(**{name: other})


def _related_rules(rule: SizeRule) -> Iterator[SizeRule]:
    """The same intent in other code, which rounds differently now and then."""
    if not keeps_ratio(rule) or (isinstance(rule, Fit) and not rule.either_orientation):
        return
    if isinstance(rule, (Fit, Cover)):
        short, cap = min(rule.size), max(rule.size) if isinstance(rule, Fit) else None
    else:
        short, cap = rule.length, rule.max_long_side
    for rounding in CHOICES["rounding"]:
        yield ShortSide(length=short, max_long_side=cap, rounding=rounding)
        for ratio in CHOICES["ratio"]:
            if cap:
                yield Fit(size=sorted((short, cap)), rounding=rounding, ratio=ratio, either_orientation=True)
            else:
                yield Cover(size=(short, short), rounding=rounding, ratio=ratio)
    if cap:
        yield from (kind(length=short, max_long_side=cap) for kind in (DetrShortSide, Detectron2ShortSide))


def other_borders(steps: Steps) -> Iterator[Steps]:
    """With the image's own pixels for padding, or with black in their place."""
    for index, step in enumerate(steps):
        if isinstance(step, Warp) or (isinstance(step, Padding) and step.tensor_fill is None):
            modes = ("replicate",) if isinstance(step, Warp) else get_args(BorderMode)
            others = [mode if mode != step.border else None for mode in modes]
            yield from replacing(steps, index, (step.replace(fill=0, border=mode) for mode in others))


def other_kernels(steps: Steps, kernels: Sequence[str] | None = None) -> Iterator[Steps]:
    """Without `kernels`, those that could be taken for the step's own."""
    for index, step in enumerate(steps):
        if isinstance(step, Resize):
            names = kernels or [*_BYTE_KERNELS, *(FLOAT_KERNELS if step.kernel in FLOAT_KERNELS else ())]
            yield from replacing(steps, index, (step.replace(kernel=name, enlarge_kernel=None) for name in names))
        elif isinstance(step, Warp) and not kernels:
            yield from replacing(steps, index, (step.replace(kernel=name) for name in WARP_KERNELS))


def kernels_by_direction(steps: Steps) -> Iterator[Steps]:
    """With one kernel for shrinking and another for enlarging."""
    for index, step in enumerate(steps):
        if isinstance(step, Resize):
            enlarging = step.enlarge_kernel or step.kernel
            pairs = [pair for name in _BYTE_KERNELS for pair in ((name, enlarging), (step.kernel, name))]
            changed = (step.replace(kernel=down, enlarge_kernel=up) for down, up in pairs if down != up)
            yield from replacing(steps, index, changed)


def other_grays(steps: Steps) -> Iterator[Steps]:
    rest = without_gray(steps)
    if rest != steps:
        after_resize = max((index + 1 for index, step in enumerate(rest) if isinstance(step, Resize)), default=0)
        first = int(bool(rest) and isinstance(rest[0], Warp))
        for place in dict.fromkeys((first, max(first, after_resize))):
            yield from ((*rest[:place], Grayscale(formula=name), *rest[place:]) for name in get_args(GrayFormula))


def without_gray(steps: Steps) -> Steps:
    return tuple(step for step in steps if not isinstance(step, Grayscale))


def replacing(steps: Steps, index: int, others: Iterable[Step]) -> Iterator[Steps]:
    return ((*steps[:index], other, *steps[index + 1 :]) for other in others)
