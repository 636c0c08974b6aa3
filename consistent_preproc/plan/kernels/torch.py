"""torch's interpolate on uint8 CPU tensors."""

from __future__ import annotations

import functools

import numpy as np

from .taps import Arithmetic, Axis, FilterPlanner, Taps, alike_on_both_axes
from .windowed import PILLOW_BITS, quantize, real_weights, unchanged


def nearest(axis: Axis, offset: float) -> Taps:
    position = np.arange(axis.kept.start, axis.kept.stop, dtype=np.float32) + np.float32(offset)
    scale = np.float32(axis.source) / np.float32(axis.target)
    return Taps.picking(np.minimum(np.floor(position * scale), axis.source - 1))


def _antialiased(name: str, axis: Axis) -> Taps:
    if axis.source == axis.target:
        return unchanged(axis)
    first, weight = real_weights(name, axis._replace(kept=range(axis.target)))
    return _in_int16(first, weight, weight.max(), axis)


def _not_antialiased(radius: int, axis: Axis) -> Taps:
    if axis.source == axis.target:
        return unchanged(axis)
    position = axis.source / axis.target * (np.arange(axis.target) + 0.5) - 0.5
    position = position if radius == 2 else np.maximum(position, 0)
    pixel = np.minimum(np.floor(position), axis.source - 1)
    fraction = np.clip(position - pixel, 0, 1)
    first = np.maximum(pixel - radius + 1, 0)
    weight, outputs, largest = np.zeros((axis.target, 2 * radius)), np.arange(axis.target), 0.0
    for offset in range(1 - radius, radius + 1):  # a tap beyond an edge is added to the edge's, before rounding
        a = abs(offset - fraction)
        place = (np.clip(pixel + offset, 0, axis.source - 1) - first).astype(np.intp)
        weight[outputs, place] += _cubic(a) if radius == 2 else np.maximum(1 - a, 0)
        largest = max(largest, weight.max())
    return _in_int16(first, weight, largest, axis)


def _cubic(a: np.ndarray) -> np.ndarray:
    near, far = (1.25 * a - 2.25) * a * a + 1, ((-0.75 * a + 3.75) * a - 6) * a + 3
    return np.where(a < 1, near, np.where(a < 2, far, 0.0))


def _in_int16(first: np.ndarray, weight: np.ndarray, largest: float, axis: Axis) -> Taps:
    """The precision is the most at which every weight fits int16, those of cropped outputs included."""
    bits = next(bits for bits in range(PILLOW_BITS, 0, -1) if int(largest * 2**bits + 0.5) < 2**15)
    kept = slice(axis.kept.start, axis.kept.stop)
    return quantize(first[kept], weight[kept], axis.source, bits)


PLANNERS: dict[str, FilterPlanner] = {
    "torch.nearest": alike_on_both_axes(Arithmetic.PICK, functools.partial(nearest, offset=0.0)),
    "torch.nearest_exact": alike_on_both_axes(Arithmetic.PICK, functools.partial(nearest, offset=0.5)),
    **{
        f"torch.{name}": alike_on_both_axes(Arithmetic.ROUND_EACH_PASS, functools.partial(_antialiased, name))
        for name in ("bilinear", "bicubic", "lanczos")
    },
    **{
        f"torch.{name}_no_antialias": alike_on_both_axes(
            Arithmetic.ROUND_EACH_PASS, functools.partial(_not_antialiased, radius)
        )
        for name, radius in (("bilinear", 1), ("bicubic", 2))
    },
}
