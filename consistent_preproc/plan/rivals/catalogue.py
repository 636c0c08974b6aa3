"""The one list of a spec's rivals."""

from __future__ import annotations

import functools
from typing import Iterable, Iterator

from ...spec import Grayscale, Resize, Step
from ...spec.wording import describe_step
from . import variations
from .moves import Rival, Steps
from .placing import pair_slips, window_slips
from .shortcuts import shortcuts
from .sizing import size_slips


@functools.lru_cache(maxsize=32)
def rivals_of(steps: Steps) -> tuple[Rival, ...]:
    """Some turn out to equal the spec at every size. `steps` see pixels, so none may have a `tensor_fill`."""
    return (*other_specs(steps), *_slips(steps))


def other_specs(steps: Steps) -> Iterator[Rival]:
    """The rivals that a spec can state."""
    for other in dict.fromkeys([*variations.other_geometries(steps, lengths=False), *_reordered(steps)]):
        if other != steps:
            yield Rival("geometry", _what_changed(steps, other), other)
    for other in dict.fromkeys([*variations.other_kernels(steps), *variations.kernels_by_direction(steps)]):
        if other != steps:
            yield Rival("resize", _what_changed(steps, other), other)
    for other in variations.other_grays(steps):
        if other != steps:
            yield Rival("color", _what_changed(steps, other), other)


def _reordered(steps: Steps) -> Iterator[Steps]:
    for index in range(len(steps) - 1):
        yield (*steps[:index], steps[index + 1], steps[index], *steps[index + 2 :])


def _what_changed(steps: Steps, other: Steps) -> str:
    changed = [new for old, new in zip(steps, other) if new != old]
    return "it does " + ", then ".join(map(_in_full, changed or other))


def _in_full(step: Step) -> str:
    part = step.to if isinstance(step, Resize) else step
    choices = [f"{name} {value}" for name, value in part if name in variations.CHOICES]
    return describe_step(step) + (f" ({', '.join(choices)})" if choices else "")


def _slips(steps: Steps) -> Iterator[Rival]:
    def in_place(slips: Iterable[Rival], start: int, stop: int) -> Iterator[Rival]:
        return (slip._replace(steps=(*steps[:start], *slip.steps, *steps[stop:])) for slip in slips)

    for index, (step, following) in enumerate(zip(steps, [*steps[1:], None])):
        if isinstance(step, Resize):
            yield from in_place([*size_slips(step), *shortcuts(step)], index, index + 1)
            if following is not None and not isinstance(following, (Resize, Grayscale)):
                yield from in_place(pair_slips(step, following), index, index + 2)
        elif not isinstance(step, Grayscale):
            yield from in_place(window_slips(step), index, index + 1)
