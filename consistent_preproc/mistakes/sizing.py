"""Mistakes in the size of a resize, and shortcuts that resize in another way at some sizes."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, Callable, Iterator, NamedTuple, Sequence, Union, get_args

import numpy as np
from typing_extensions import TypeGuard, assert_never

from ..plan.moves import Move, Scale
from ..plan.numbers import ROUND, as_whole
from ..plan.ops.resize import scale_to
from ..plan.ops.sizes import resized, text_width
from ..plan.stages import Size
from ..spec import Cover, Detectron2ShortSide, DetrShortSide, Exact, Fit, FixedHeight, Resize, ShortSide, SizeRule
from .moves import StepMistake, move_of

Formula = Callable[[Any, Any, Any], Any]
KeepsRatio = Union[ShortSide, DetrShortSide, Detectron2ShortSide, Fit, Cover]

SIZE_FIX = "Compute the size as pre.geometry(size) does; docs/spec.md has each rule's arithmetic."

# How a side follows when `base`, the side that decides, becomes `target`. Equal on paper, and not in floating point.
_IN_FLOAT64: dict[str, Formula] = {
    "side * target / base": lambda side, base, target: side * target / base,
    "side * (target / base)": lambda side, base, target: side * (target / base),
    "side / (base / target)": lambda side, base, target: side / (base / target),
    "target * (side / base)": lambda side, base, target: target * (side / base),
    "target / (base / side)": lambda side, base, target: target / (base / side),
}
ROUNDINGS: dict[str, Callable[[float], int]] = {
    "rounded down": math.floor,
    "rounded half up (as std::round does)": lambda value: math.floor(value + 0.5),
    "rounded half to even": round,
    "rounded up": math.ceil,
}


def _float32(number: Any) -> Any:
    return number.astype(np.float32) if isinstance(number, np.ndarray) else np.float32(number)


def _in_float32(formula: Formula, side: Any, base: Any, target: Any) -> Any:
    return formula(_float32(side), _float32(base), _float32(target))


# Each takes numbers or arrays.
FORMULAS: dict[str, Formula] = {
    **_IN_FLOAT64,
    **{f"{text} in float32": functools.partial(_in_float32, plain) for text, plain in _IN_FLOAT64.items()},
    "side * a float32 scale, in float64": lambda side, base, target: side * np.float64(_float32(target / base)),
}


def keeps_ratio(rule: SizeRule) -> TypeGuard[KeepsRatio]:
    """Whether one side decides the scale, as `reach_of` works out. Other rules get only the other mistakes."""
    return isinstance(rule, get_args(KeepsRatio))


class Reach(NamedTuple):
    """The side that decides the scale: the one along `axis` becomes `target`."""

    axis: int
    target: int


def reach_of(rule: KeepsRatio, size: Size) -> Reach:
    """As the rule means it, in exact arithmetic."""
    short = int(size[1] <= size[0])
    if rule.rule == "fit" or rule.rule == "cover":
        box = rule.size
        if rule.either_orientation:
            box = (max(box), min(box)) if short else (min(box), max(box))
        height_is_tighter = box[0] * size[1] <= box[1] * size[0]
        axis = int(height_is_tighter == (rule.rule == "cover"))
        return Reach(axis, box[axis] if rule.enlarge else min(box[axis], size[axis]))
    if rule.rule == "short_side" or rule.rule == "detr_short_side" or rule.rule == "detectron2_short_side":
        if rule.max_long_side is not None and rule.length * size[1 - short] > rule.max_long_side * size[short]:
            return Reach(1 - short, rule.max_long_side)
        return Reach(short, rule.length)
    assert_never(rule)


def size_mistakes(step: Resize) -> Iterator[StepMistake]:
    """Each has one step, to take this one's place."""
    rule = step.to.describe()

    def mistake(code: str, description: str, fix: str, new_size: Callable[[Size], Sequence[int]]) -> StepMistake:
        def moves(size: Size) -> list[Move]:
            height, width = new_size(size)
            return [scale_to(step, size, (max(height, 1), max(width, 1)))]

        return StepMistake(code, "geometry", description, (moves,), fix)

    own = functools.partial(resized, step.to)
    fix = "Skip the resize only if both sides are right."
    for axis, name in enumerate(("height", "width")):
        skipping = functools.partial(_if_right, own, axis)
        yield mistake("resize-skipped", f"it does not resize if the {name} is right already", fix, skipping)
    fix = f"Resize small images too: {rule}."
    yield mistake("resize-skipped", "it never enlarges", fix, lambda size: min(size, own(size), key=math.prod))
    if isinstance(step.to, FixedHeight):
        for text, formula in FORMULAS.items():
            line = functools.partial(_as_text_line, step.to, formula)
            yield mistake("resized-size", f"it computes the width as {text}", SIZE_FIX, line)
    if not keeps_ratio(step.to):
        return

    for words, new_size in _other_arithmetic(step.to):
        yield mistake("resized-size", f"it computes {words}", SIZE_FIX, new_size)
    for way, odd_pixel in (("down", -1), ("up", 1)):
        even = functools.partial(_made_even, own, odd_pixel)
        yield mistake("even-sides", f"it rounds the resized sides {way} to even numbers", "Keep odd sides.", even)
    yield mistake(
        "resized-size", "it rounds the resized size twice", SIZE_FIX, functools.partial(_rounded_twice, step.to)
    )
    for words, is_wide in (("landscape", True), ("portrait", False)):
        for way, rounded in ROUNDINGS.items():
            description = f"it takes every image for {words}, with the sides {way}"
            assuming = functools.partial(_assuming, step.to, is_wide, rounded)
            yield mistake("orientation-assumed", description, f"Let either side decide the scale: {rule}.", assuming)


def _other_arithmetic(rule: KeepsRatio) -> Iterator[tuple[str, Callable[[Size], Sequence[int]]]]:
    before_cap = without_cap(rule)
    for (text, formula), (way, rounded) in itertools.product(FORMULAS.items(), ROUNDINGS.items()):
        for sides, both in (("the side that follows", False), ("both sides", True)):
            follow = functools.partial(_by_formula, formula, rounded, both)
            yield f"{sides} as {text}, {way}", functools.partial(follow, rule)
            if isinstance(rule, ShortSide) and before_cap:
                first = functools.partial(follow, before_cap)
                own_first = functools.partial(resized, before_cap)
                own_cap = functools.partial(_if_over_the_cap, rule, functools.partial(_own_cap, rule))
                cap = functools.partial(
                    _if_over_the_cap, rule, functools.partial(follow, Fit(size=(rule.max_long_side,) * 2))
                )
                yield f"{sides} as {text}, {way}, before the cap", functools.partial(_then, first, own_cap)
                yield f"{sides} as {text}, {way}, under the cap", functools.partial(_then, own_first, cap)


def without_cap(rule: KeepsRatio) -> ShortSide | None:
    """The first of two computations, for a rule that caps sides which it has rounded already."""
    return rule.replace(max_long_side=None) if isinstance(rule, ShortSide) and rule.max_long_side else None


def _then(first: Callable[[Size], Size], second: Callable[[Size], Size], size: Size) -> Size:
    height, width = first(size)
    return second((max(height, 1), max(width, 1)))


def _if_over_the_cap(rule: ShortSide, capped: Callable[[Size], Size], size: Size) -> Size:
    return capped(size) if rule.max_long_side and max(size) > rule.max_long_side else size


def _own_cap(rule: ShortSide, size: Size) -> Size:
    height, width = (ROUND[rule.rounding]((rule.max_long_side or 0) * side / max(size)) for side in size)
    return as_whole((height, width))


def _by_formula(formula: Formula, rounded: Callable[[float], int], both: bool, rule: KeepsRatio, size: Size) -> Size:
    axis, target = reach_of(rule, size)
    following = rounded(float(formula(size[1 - axis], size[axis], target)))
    deciding = rounded(float(formula(size[axis], size[axis], target))) if both else target
    return (following, deciding) if axis else (deciding, following)


def _as_text_line(rule: FixedHeight, formula: Formula, size: Size) -> Size:
    return as_whole((rule.height, text_width(rule, float(formula(size[1], size[0], rule.height)))))


def _if_right(own: Callable[[Size], Size], axis: int, size: Size) -> Size:
    return size if own(size)[axis] == size[axis] else own(size)


def _made_even(own: Callable[[Size], Size], odd_pixel: int, size: Size) -> list[int]:
    return [side + odd_pixel * (side % 2) for side in own(size)]


def _rounded_twice(rule: KeepsRatio, size: Size) -> Size:
    """The deciding side is worked out again from the other, once that is rounded."""
    axis, target = reach_of(rule, size)
    following = round(size[1 - axis] * target / size[axis])
    deciding = int(following * size[axis] / size[1 - axis])
    return (following, deciding) if axis else (deciding, following)


def _assuming(rule: KeepsRatio, is_wide: bool, rounded: Callable[[float], int], size: Size) -> Sequence[int]:
    """The side that decides for an image of that shape decides for all."""
    short, long = sorted(size)
    assumed = (short, long) if is_wide else (long, short)
    if assumed == size:
        return resized(rule, size)
    axis, target = reach_of(rule, assumed)
    return [rounded(side * target / size[axis]) for side in size]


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
    usual = "opencv.area", "opencv.linear", "opencv.nearest"
    kernels = [name for name in usual if step.enlarge_kernel or name != step.kernel]
    fix = "Use one kernel at every size."
    for (words, applies), kernel in itertools.product(occasions.items(), kernels):
        moves = functools.partial(_with_kernel, step, kernel, applies)
        yield StepMistake("kernel-by-size", "resize", f"it resizes with {kernel} {words}", (moves,), fix)
    for least in (2, 4):
        words = f"it first halves an image that it shrinks by {least} or more"
        moves = functools.partial(_halved_first, step, least)
        yield StepMistake("resize-shortcut", "resize", words, (moves,), SHORTCUT_FIX)
    for cap in (1024, 2048):
        words = f"it first shrinks a large image to {cap} pixels"
        moves = functools.partial(_capped_first, step, cap)
        yield StepMistake("resize-shortcut", "resize", words, (moves,), SHORTCUT_FIX)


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
