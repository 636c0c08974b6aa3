"""torch's interpolate on uint8 CPU tensors: antialiased, but for the two nearest modes."""

from __future__ import annotations

import numpy as np

from ..stages import Arithmetic, Axis, Filter, Taps
from .windowed import PILLOW_BITS, quantize, real_weights, unchanged


def plan_filter(name: str, revision: str, rows: Axis, columns: Axis) -> Filter:
    if name.startswith("nearest"):
        offset = 0.5 if name == "nearest_exact" else 0.0
        return Filter(Arithmetic.PICK, _nearest(rows, offset), _nearest(columns, offset))
    return Filter(Arithmetic.ROUND_EACH_PASS, _taps(name, rows), _taps(name, columns))


def _nearest(axis: Axis, offset: float) -> Taps:
    position = np.arange(axis.kept.start, axis.kept.stop, dtype=np.float32) + np.float32(offset)
    scale = np.float32(axis.source) / np.float32(axis.target)
    return Taps.picking(np.minimum(np.floor(position * scale), axis.source - 1))


def _taps(name: str, axis: Axis) -> Taps:
    if axis.source == axis.target:
        return unchanged(axis)
    # The precision is the most at which every weight fits int16, those of cropped outputs included.
    first, weight = real_weights(name, axis._replace(kept=range(axis.target)))
    largest = float(weight.max())
    bits = next(bits for bits in range(PILLOW_BITS, 0, -1) if int(largest * 2**bits + 0.5) < 2**15)
    kept = slice(axis.kept.start, axis.kept.stop)
    return quantize(first[kept], weight[kept], axis.source, bits)
