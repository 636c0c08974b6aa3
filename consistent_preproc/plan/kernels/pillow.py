"""Pillow's Image.resize on 8-bit channels."""

from __future__ import annotations

import functools
from typing import Callable

import numpy as np

from ..numbers import Condition, Pair
from .taps import Arithmetic, Axis, Filter, FilterPlanner, Taps, alike_on_both_axes
from .windowed import PILLOW_BITS, RADIUS, quantize, real_weights, unchanged

# By revision: whether an image whose height shrinks is resized vertically first. Written for numbers and symbols.
VERTICAL_FIRST: dict[str, Callable[[Pair, Pair], Condition]] = {
    "": lambda source, target: False,
    "12.2": lambda source, target: source[0] > source[1] * 100,
    "13": lambda source, target: source[0] - target[0] > (source[1] - target[1]) * 2,
}


def is_vertical_first(revision: str, rows: Axis, columns: Axis) -> bool:
    """The image between the passes is rounded to bytes, so their order shows in the result."""
    source, target = (rows.source, columns.source), (rows.target, columns.target)
    return rows.target < rows.source and bool(VERTICAL_FIRST[revision](source, target))


def nearest(axis: Axis) -> Taps:
    # Pillow steps along by repeated addition, and its rounding errors choose the pixel.
    steps = np.full(axis.kept.stop, axis.source / axis.target)
    steps[0] *= 0.5
    return Taps.picking(np.minimum(np.cumsum(steps)[axis.kept.start :], axis.source - 1))


def _taps(name: str, axis: Axis) -> Taps:
    if axis.source == axis.target:
        return unchanged(axis)
    return quantize(*real_weights(name, axis), axis.source, PILLOW_BITS)


def _antialiased(name: str, revision: str, rows: Axis, columns: Axis) -> Filter:
    first = is_vertical_first(revision, rows, columns)
    return Filter(Arithmetic.ROUND_EACH_PASS, _taps(name, rows), _taps(name, columns), first)


PLANNERS: dict[str, FilterPlanner] = {
    "pillow.nearest": alike_on_both_axes(Arithmetic.PICK, nearest),
    **{
        f"pillow.{name}@{revision}".rstrip("@"): functools.partial(_antialiased, name, revision)
        for name in RADIUS
        for revision in VERTICAL_FIRST
    },
}
