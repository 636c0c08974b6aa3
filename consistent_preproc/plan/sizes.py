"""The output size of a resize. Each rule keeps its library's order of floating-point operations."""

from __future__ import annotations

import math
from typing import Callable

from ..spec import Cover, Detectron2ShortSide, DetrShortSide, Exact, Fit, ShortSide, SizeRule
from .stages import Size

ROUND: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "round_half_even": round,
    "round_half_up": lambda value: math.floor(value + 0.5),
    "ceil": math.ceil,
}


def resized(rule: SizeRule, size: Size) -> Size:
    """No side comes out below one pixel."""
    if isinstance(rule, Exact):
        return rule.size
    if isinstance(rule, (Fit, Cover)):
        height, width = _by_ratio(rule, size)
    else:
        short, long = sorted(size)
        if isinstance(rule, ShortSide):
            short, long = _short_side(rule, short, long)
        elif isinstance(rule, DetrShortSide):
            short, long = _detr(rule, short, long)
        else:
            short, long = _detectron2(rule, short, long)
        height, width = (short, long) if size[0] < size[1] else (long, short)
    return max(height, 1), max(width, 1)


def _short_side(rule: ShortSide, short: int, long: int) -> Size:
    # Lengths are below 2**24, so these quotients round as exact fractions would.
    rounded = ROUND[rule.rounding]
    long = rounded(rule.length * long / short)
    if rule.max_long_side is not None and long > rule.max_long_side:
        return rounded(rule.max_long_side * rule.length / long), rule.max_long_side
    return rule.length, long


def _detr(rule: DetrShortSide, short: int, long: int) -> Size:
    length = float(rule.length)
    if rule.max_long_side is not None and long / short * length > rule.max_long_side:
        length = rule.max_long_side * short / long
    return (short, long) if round(length) == short else (round(length), int(length * long / short))


def _detectron2(rule: Detectron2ShortSide, short: int, long: int) -> Size:
    sides = float(rule.length), rule.length / short * long
    if rule.max_long_side is not None and max(sides) > rule.max_long_side:
        shrink = rule.max_long_side / max(sides)
        sides = sides[0] * shrink, sides[1] * shrink
    return int(sides[0] + 0.5), int(sides[1] + 0.5)


def _by_ratio(rule: Fit | Cover, size: Size) -> Size:
    height, width = size
    box = rule.size
    if rule.either_orientation:
        box = (min(box), max(box)) if height < width else (max(box), min(box))
    fits = isinstance(rule, Fit)
    if rule.ratio == "target_over_source":
        ratio = (min if fits else max)(box[0] / height, box[1] / width)
        ratio = ratio if rule.enlarge else min(ratio, 1.0)
        real = height * ratio, width * ratio
    else:
        ratio = (max if fits else min)(height / box[0], width / box[1])
        ratio = ratio if rule.enlarge else max(ratio, 1.0)
        real = height / ratio, width / ratio
    height, width = map(ROUND[rule.rounding], real)
    if isinstance(rule, Fit) and rule.clamp:
        return min(height, box[0]), min(width, box[1])
    return height, width
