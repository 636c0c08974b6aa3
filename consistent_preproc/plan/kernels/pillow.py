"""Pillow's Image.resize on 8-bit channels."""

from __future__ import annotations

import numpy as np

from ..stages import Arithmetic, Axis, Filter, Taps
from .windowed import PILLOW_BITS, quantize, real_weights, unchanged


def plan_filter(name: str, revision: str, rows: Axis, columns: Axis) -> Filter:
    if name == "nearest":
        return Filter(Arithmetic.PICK, nearest(rows), nearest(columns))
    first = is_vertical_first(revision, rows, columns)
    return Filter(Arithmetic.ROUND_EACH_PASS, _taps(name, rows), _taps(name, columns), first)


def is_vertical_first(revision: str, rows: Axis, columns: Axis) -> bool:
    """The image between the passes is rounded to bytes, so their order shows in the result."""
    if rows.target >= rows.source or not revision:
        return False
    if revision == "12.2":
        return rows.source > 100 * columns.source
    return rows.source - rows.target > 2 * (columns.source - columns.target)


def nearest(axis: Axis) -> Taps:
    # Pillow steps along by repeated addition, and its rounding errors choose the pixel.
    steps = np.full(axis.kept.stop, axis.source / axis.target)
    steps[0] *= 0.5
    return Taps.picking(np.minimum(np.cumsum(steps)[axis.kept.start :], axis.source - 1))


def _taps(name: str, axis: Axis) -> Taps:
    if axis.source == axis.target:
        return unchanged(axis)
    return quantize(*real_weights(name, axis), axis.source, PILLOW_BITS)
