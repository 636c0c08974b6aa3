"""torch's interpolate on uint8 CPU tensors: antialiased, but for the two nearest modes."""

from __future__ import annotations

import functools

import numpy as np

from .taps import Arithmetic, Axis, FilterPlanner, Taps, alike_on_both_axes
from .windowed import PILLOW_BITS, quantize, real_weights, unchanged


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


PLANNERS: dict[str, FilterPlanner] = {
    "torch.nearest": alike_on_both_axes(Arithmetic.PICK, functools.partial(_nearest, offset=0.0)),
    "torch.nearest_exact": alike_on_both_axes(Arithmetic.PICK, functools.partial(_nearest, offset=0.5)),
    **{
        f"torch.{name}": alike_on_both_axes(Arithmetic.ROUND_EACH_PASS, functools.partial(_taps, name))
        for name in ("bilinear", "bicubic", "lanczos")
    },
}
