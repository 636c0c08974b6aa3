"""The one list of a spec's mistakes."""

from __future__ import annotations

import functools
from typing import Iterable, Iterator

from typing_extensions import assert_never

from ..plan.ops import GrayOp, ResizeOp, WarpOp, WindowOp, op_of
from ..plan.wording import describe_step
from ..spec import Step
from . import variations
from .moves import StepMistake, Steps
from .placing import pair_mistakes, window_mistakes
from .regions import warp_mistakes
from .sizing import shortcuts, size_mistakes


@functools.lru_cache(maxsize=32)
def mistakes_in(steps: Steps) -> tuple[StepMistake, ...]:
    """Some turn out to equal the spec at every size. `steps` see pixels, so none may have a `tensor_fill`."""
    return (*other_specs(steps), *_wrong_steps(steps))


def other_specs(steps: Steps) -> Iterator[StepMistake]:
    """The mistakes that a spec can state."""
    for other in dict.fromkeys(
        [*variations.other_geometries(steps, lengths=False), *variations.other_borders(steps), *_reordered(steps)]
    ):
        if other != steps:
            yield StepMistake("steps", "geometry", _what_changed(steps, other), other)
    for other in dict.fromkeys([*variations.other_kernels(steps), *variations.kernels_by_direction(steps)]):
        if other != steps:
            yield StepMistake("resize-kernel", "resize", _what_changed(steps, other), other)
    for other in variations.other_grays(steps):
        if other != steps:
            yield StepMistake("gray-formula", "color", _what_changed(steps, other), other)


def _reordered(steps: Steps) -> Iterator[Steps]:
    for index in range(len(steps) - 1):
        if steps[index].op != "warp":  # which can only come first
            yield (*steps[:index], steps[index + 1], steps[index], *steps[index + 2 :])


def _what_changed(steps: Steps, other: Steps) -> str:
    changed = [new for old, new in zip(steps, other) if new != old]
    return "it does " + ", then ".join(map(_in_full, changed or other))


def _in_full(step: Step) -> str:
    choices = [f"{name} {value}" for name, value in variations.choices_of(step) if name in variations.CHOICES]
    return describe_step(step) + (f" ({', '.join(choices)})" if choices else "")


def _wrong_steps(steps: Steps) -> Iterator[StepMistake]:
    def in_place(mistakes: Iterable[StepMistake], start: int, stop: int) -> Iterator[StepMistake]:
        return (mistake._replace(steps=(*steps[:start], *mistake.steps, *steps[stop:])) for mistake in mistakes)

    ops = [op_of(step) for step in steps]
    for index, (op, following) in enumerate(zip(ops, [*ops[1:], None])):
        if isinstance(op, ResizeOp):
            yield from in_place([*size_mistakes(op.step), *shortcuts(op.step)], index, index + 1)
            if isinstance(following, WindowOp):
                yield from in_place(pair_mistakes(op.step, following), index, index + 2)
        elif isinstance(op, WindowOp):
            yield from in_place(window_mistakes(op), index, index + 1)
        elif isinstance(op, WarpOp):
            yield from in_place(warp_mistakes(op), index, index + 1)
        elif not isinstance(op, GrayOp):  # whose mistakes are all specs
            assert_never(op)
