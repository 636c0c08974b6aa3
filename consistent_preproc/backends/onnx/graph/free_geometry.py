"""Sizes and windows, computed inside the graph. Mirrors plan/sizes.py and plan/windows.py."""

from __future__ import annotations

from typing import Callable, Tuple

import numpy as np

from ....spec import (
    CenterCrop,
    Cover,
    Crop,
    Detectron2ShortSide,
    DetrShortSide,
    Exact,
    Fit,
    Pad,
    PadToSize,
    ShortSide,
    SizeRule,
)
from ....spec.steps import WindowStep
from .builder import Value

Pair = Tuple[Value, Value]

_ROUND: dict[str, Callable[[Value], Value]] = {
    "floor": Value.floor,
    "round_half_even": Value.round,
    "round_half_up": lambda value: (value + 0.5).floor(),
    "ceil": Value.ceil,
}


def _number(like: Value, number: float) -> Value:
    return like.graph.constant(number, np.float64)


def _choose(condition: Value, if_true: Pair, if_false: Pair) -> Pair:
    return condition.choose(if_true[0], if_false[0]), condition.choose(if_true[1], if_false[1])


def resized(rule: SizeRule, height: Value, width: Value) -> Pair:
    if isinstance(rule, Exact):
        return _number(height, rule.size[0]), _number(width, rule.size[1])
    if isinstance(rule, (Fit, Cover)):
        size = _by_ratio(rule, height, width)
    else:
        short, long = height.at_most(width), height.at_least(width)
        if isinstance(rule, ShortSide):
            short, long = _short_side(rule, short, long)
        elif isinstance(rule, DetrShortSide):
            short, long = _detr(rule, short, long)
        else:
            short, long = _detectron2(rule, short, long)
        size = _choose(height < width, (short, long), (long, short))
    return size[0].at_least(1), size[1].at_least(1)


def _short_side(rule: ShortSide, short: Value, long: Value) -> Pair:
    rounded = _ROUND[rule.rounding]
    uncapped = _number(short, rule.length), rounded(long * rule.length / short)
    if rule.max_long_side is None:
        return uncapped
    capped = rounded(rule.max_long_side * rule.length / uncapped[1]), _number(short, rule.max_long_side)
    return _choose(uncapped[1] > rule.max_long_side, capped, uncapped)


def _detr(rule: DetrShortSide, short: Value, long: Value) -> Pair:
    length = _number(short, rule.length)
    if rule.max_long_side is not None:
        length = (long / short * length > rule.max_long_side).choose(short * rule.max_long_side / long, length)
    return _choose(abs(length.round() - short) < 0.5, (short, long), (length.round(), (length * long / short).floor()))


def _detectron2(rule: Detectron2ShortSide, short: Value, long: Value) -> Pair:
    sides = _number(short, rule.length), rule.length / short * long
    if rule.max_long_side is not None:
        shrink = (rule.max_long_side / sides[0].at_least(sides[1])).at_most(1)
        sides = sides[0] * shrink, sides[1] * shrink
    return (sides[0] + 0.5).floor(), (sides[1] + 0.5).floor()


def _by_ratio(rule: Fit | Cover, height: Value, width: Value) -> Pair:
    box = _number(height, rule.size[0]), _number(width, rule.size[1])
    if rule.either_orientation:
        wide = box if rule.size[0] <= rule.size[1] else (box[1], box[0])
        box = _choose(height < width, wide, (wide[1], wide[0]))
    fits = isinstance(rule, Fit)
    if rule.ratio == "target_over_source":
        ratio = (Value.at_most if fits else Value.at_least)(box[0] / height, box[1] / width)
        ratio = ratio if rule.enlarge else ratio.at_most(1)
        real = height * ratio, width * ratio
    else:
        ratio = (Value.at_least if fits else Value.at_most)(height / box[0], width / box[1])
        ratio = ratio if rule.enlarge else ratio.at_least(1)
        real = height / ratio, width / ratio
    height, width = map(_ROUND[rule.rounding], real)
    if isinstance(rule, Fit) and rule.clamp:
        return height.at_most(box[0]), width.at_most(box[1])
    return height, width


def window(step: WindowStep, axis: int, length: Value) -> Pair:
    """The start and stop of what the step shows, in source coordinates."""
    if isinstance(step, CenterCrop):
        return _centered(step, step.size[axis], length)
    if isinstance(step, Crop):
        start = _number(length, (step.top, step.left)[axis])
        return start, start + step.size[axis]
    if isinstance(step, Pad):
        before, after = ((step.top, step.bottom), (step.left, step.right))[axis]
        return _number(length, -before), length + after
    if isinstance(step, PadToSize):
        padding = (step.size[axis] - length).at_least(0)
        padding = padding - (padding / step.stride).floor() * step.stride if step.stride else padding
    else:
        padding = (length / step.multiple).ceil() * step.multiple - length
    start = 0 - (padding * 0.5).floor() if step.position == "center" else _number(length, 0)
    return start, start + length + padding


def _centered(step: CenterCrop, crop: int, length: Value) -> Pair:
    half = (length - crop) * 0.5
    rounding = {"pad_odd_after": "ceil", "pad_odd_before": "floor"}.get(step.if_smaller)
    start = (half < 0).choose(_ROUND[rounding](half) if rounding else 0, _ROUND[step.offset](half))
    return start, start + (length.at_most(crop) if step.if_smaller == "keep" else crop)
