"""The output size of a resize. Each rule keeps its library's order of floating-point operations."""

from __future__ import annotations

from typing_extensions import assert_never

from ...spec import sizes
from ..numbers import (
    ROUND,
    Number,
    Pair,
    are_equal,
    as_whole,
    choose,
    choose_pair,
    floor,
    larger,
    round_half_even,
    round_half_up,
    smaller,
)
from ..stages import Size


def resized(rule: sizes.SizeRule, size: Size) -> Size:
    return as_whole(new_sides(rule, *size))


def new_sides(rule: sizes.SizeRule, height: Number, width: Number) -> Pair:
    """No side comes out below one pixel."""
    if rule.rule == "exact":
        sides: Pair = rule.size
    elif rule.rule == "short_side":
        sides = _short_side(rule, height, width)
    elif rule.rule == "detr_short_side":
        sides = _detr(rule, height, width)
    elif rule.rule == "detectron2_short_side":
        sides = _detectron2(rule, height, width)
    elif rule.rule == "fit" or rule.rule == "cover":
        sides = _by_ratio(rule, height, width)
    elif rule.rule == "mmseg_short_side":
        sides = _mmseg(rule, height, width)
    elif rule.rule == "fixed_height":
        sides = rule.height, text_width(rule, rule.height * (width / height))
    elif rule.rule == "least_change":
        sides = _least_change(rule, height, width)
    elif rule.rule == "limit_sides":
        sides = _limit_sides(rule, height, width)
    elif rule.rule == "snap":
        sides = _snap(rule, height, width)
    else:
        assert_never(rule)
    return larger(sides[0], 1), larger(sides[1], 1)


def _turned_like(height: Number, width: Number, short_and_long: Pair) -> Pair:
    """As height and width, in the source's orientation."""
    short, long = short_and_long
    return choose_pair(height < width, (short, long), (long, short))


def _short_side(rule: sizes.ShortSide, height: Number, width: Number) -> Pair:
    rounded, cap = ROUND[rule.rounding], rule.max_long_side
    # Lengths are below 2**24, so these quotients round as exact fractions would.
    long = rounded(rule.length * larger(height, width) / smaller(height, width))
    sides: Pair = rule.length, long
    if cap is not None:
        sides = choose_pair(long > cap, (rounded(cap * rule.length / long), cap), sides)
    return _turned_like(height, width, sides)


def _detr(rule: sizes.DetrShortSide, height: Number, width: Number) -> Pair:
    short, long, cap = smaller(height, width), larger(height, width), rule.max_long_side
    length: Number = rule.length
    if cap is not None:
        length = choose(long / short * length > cap, cap * short / long, length)
    new_short, new_long = round_half_even(length), floor(length * long / short)
    sides = choose_pair(are_equal(new_short, short), (short, long), (new_short, new_long))
    return _turned_like(height, width, sides)


def _detectron2(rule: sizes.Detectron2ShortSide | sizes.MmsegShortSide, height: Number, width: Number) -> Pair:
    short: Number = rule.length
    long = rule.length / smaller(height, width) * larger(height, width)
    if rule.max_long_side is not None:
        shrink = smaller(rule.max_long_side / larger(short, long), 1)
        short, long = short * shrink, long * shrink
    return _turned_like(height, width, (round_half_up(short), round_half_up(long)))


def _mmseg(rule: sizes.MmsegShortSide, height: Number, width: Number) -> Pair:
    box = _detectron2(rule, height, width)
    factor = smaller(larger(*box) / larger(height, width), smaller(*box) / smaller(height, width))
    return round_half_up(height * factor), round_half_up(width * factor)


def text_width(rule: sizes.FixedHeight, real_width: Number) -> Number:
    width = ROUND[rule.rounding](real_width)
    if rule.floor_above is not None:
        width = smaller(width, larger(floor(real_width), rule.floor_above))
    return width if rule.max_width is None else smaller(width, rule.max_width)


def _least_change(rule: sizes.LeastChange, height: Number, width: Number) -> Pair:
    down, across = rule.size[0] / height, rule.size[1] / width
    factor = choose(larger(1 - across, across - 1) < larger(1 - down, down - 1), across, down)
    rows, columns = (larger(round_half_even(factor * side / rule.multiple), 1) for side in (height, width))
    return rows * rule.multiple, columns * rule.multiple


def _limit_sides(rule: sizes.LimitSides, height: Number, width: Number) -> Pair:
    grow = larger(rule.min_short_side / smaller(height, width), 1)
    height, width = floor(height * grow), floor(width * grow)
    if rule.max_long_side is None:
        return height, width
    shrink = smaller(rule.max_long_side / larger(height, width), 1)
    return floor(height * shrink), floor(width * shrink)


def _snap(rule: sizes.Snap, height: Number, width: Number) -> Pair:
    sides = new_sides(rule.first, height, width) if rule.first else (height, width)
    rows, columns = (ROUND[rule.rounding](side / rule.multiple) * rule.multiple for side in sides)
    return larger(rows, rule.min_side or rule.multiple), larger(columns, rule.min_side or rule.multiple)


def _by_ratio(rule: sizes.Fit | sizes.Cover, height: Number, width: Number) -> Pair:
    box: Pair = rule.size
    if rule.either_orientation:
        box = _turned_like(height, width, (min(rule.size), max(rule.size)))
    fits = rule.rule == "fit"
    if rule.ratio == "target_over_source":
        factor = (smaller if fits else larger)(box[0] / height, box[1] / width)
        factor = factor if rule.enlarge else smaller(factor, 1)
        height, width = height * factor, width * factor
    elif rule.ratio == "source_over_target":
        divisor = (larger if fits else smaller)(height / box[0], width / box[1])
        divisor = divisor if rule.enlarge else larger(divisor, 1)
        height, width = height / divisor, width / divisor
    elif rule.ratio == "aspect":
        aspect, of_box = height / width, box[0] / box[1]
        by_height, by_width = (box[0], box[0] / aspect), (box[1] * aspect, box[1])
        sides = choose_pair(aspect > of_box if fits else aspect < of_box, by_height, by_width)
        height, width = sides if rule.enlarge else choose_pair(sides[0] > height, (height, width), sides)
    else:
        assert_never(rule.ratio)
    height, width = ROUND[rule.rounding](height), ROUND[rule.rounding](width)
    if rule.rule == "fit" and rule.clamp:
        return smaller(height, box[0]), smaller(width, box[1])
    return height, width
