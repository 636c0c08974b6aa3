"""cv2.resize on 8-bit channels, as the x86-64 builds compute it. Only "area" antialiases."""

from __future__ import annotations

import math

import numpy as np

from . import pillow
from .taps import Arithmetic, Axis, Filter, FilterPlanner, Taps, alike_on_both_axes
from .windowed import libm

BITS = 11
f32 = np.float32


def _scale(axis: Axis) -> float:
    return 1 / (axis.target / axis.source)  # not source / target, which can differ in the last bit


def _outputs(axis: Axis) -> np.ndarray:
    return np.arange(axis.kept.start, axis.kept.stop, dtype=np.int64)


def _centers(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """The source pixel at or before each output's centre, and the float32 distance from it."""
    position = ((_outputs(axis) + 0.5) * _scale(axis) - 0.5).astype(f32)
    return np.floor(position), position - np.floor(position)


def _quantize(first: np.ndarray, weights: list[np.ndarray], axis: Axis) -> Taps:
    rounded = np.rint(np.stack(weights, axis=1) * f32(2**BITS))
    return Taps.consecutive(first, rounded.astype(np.int32), axis.source, BITS)


def _nearest(axis: Axis) -> Taps:
    return Taps.picking(np.minimum(np.floor(_outputs(axis) * _scale(axis)), axis.source - 1))


def _nearest_fixed_point(axis: Axis) -> Taps:
    step = (65536 * axis.source + axis.target // 2) // axis.target
    index = (step * _outputs(axis) + step // 2 - axis.source % 2) >> 16
    return Taps.picking(np.clip(index, 0, axis.source - 1))


def _linear(
    rows: Axis, columns: Axis, down: tuple[np.ndarray, np.ndarray], across: tuple[np.ndarray, np.ndarray]
) -> Filter:
    top, dy = down
    left, dx = across
    # Only columns collapse to one tap at an edge. Rows keep two, each truncated by itself.
    dx = np.where((left < 0) | (left >= columns.source - 1), f32(0), dx)
    horizontal = _quantize(np.clip(left, 0, columns.source - 1), [f32(1) - dx, dx], columns)
    return Filter(Arithmetic.TRUNCATE_ROWS, _quantize(top, [f32(1) - dy, dy], rows), horizontal)


def _linear_exact(axis: Axis) -> Taps:
    position = (_outputs(axis) + 0.5) * _scale(axis) - 0.5
    second = np.rint((position - np.floor(position)) * 256).astype(np.int32)
    return Taps.consecutive(np.floor(position), np.stack([256 - second, second], axis=1), axis.source, 8)


def _cubic(axis: Axis) -> Taps:
    def near(v: np.ndarray) -> np.ndarray:
        return np.asarray((f32(1.25) * v - f32(2.25)) * v * v + f32(1))

    pixel, t = _centers(axis)
    u = t + f32(1)
    weights = [((f32(-0.75) * u + f32(3.75)) * u - f32(6)) * u + f32(3), near(t), near(f32(1) - t)]
    return _quantize(pixel - 1, [*weights, f32(1) - weights[0] - weights[1] - weights[2]], axis)


def _lanczos4(axis: Axis) -> Taps:
    z = math.sqrt(0.5)
    pixel, t = _centers(axis)
    u = t + f32(3)
    angle = -u.astype(np.float64) * math.pi * 0.25
    sine, cosine = libm(math.sin, angle), libm(math.cos, angle)
    weights = []
    for k, (a, b) in enumerate([(1, 0), (-z, -z), (0, 1), (z, -z), (-1, 0), (z, z), (0, -1), (-z, z)]):
        distance = u - f32(k)
        on_pixel = abs(distance) < f32(1e-6)
        y = np.where(on_pixel, 1.0, -distance.astype(np.float64) * math.pi * 0.25)
        weights.append(np.where(on_pixel, 1e30, (a * sine + b * cosine) / (y * y)).astype(f32))
    reciprocal = f32(1) / np.cumsum(weights, axis=0, dtype=f32)[-1]
    return _quantize(pixel - 3, [weight * reciprocal for weight in weights], axis)


def _area(rows: Axis, columns: Axis) -> Filter:
    if rows.target > rows.source or columns.target > columns.source:
        return _linear(rows, columns, _area_edges(rows), _area_edges(columns))
    # OpenCV's own test, which some whole ratios (49, 93, 98...) fail.
    if any(abs(_scale(axis) - round(_scale(axis))) >= 2**-52 for axis in (rows, columns)):
        return Filter(Arithmetic.FLOAT_SUM, _coverage(rows), _coverage(columns))
    if round(_scale(rows)) == round(_scale(columns)) == 2:
        return Filter(Arithmetic.ROUND_ONCE, _block(rows, bits=1), _block(columns, bits=1))
    return Filter(Arithmetic.BLOCK_MEAN, _block(rows), _block(columns))


def _area_edges(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    output = _outputs(axis)
    pixel = np.floor(output * _scale(axis))
    t = ((output + 1) - (pixel + 1) * (axis.target / axis.source)).astype(f32)
    return pixel, np.where(t <= 0, f32(0), t - np.floor(t))


def _block(axis: Axis, bits: int = 0) -> Taps:
    side = round(_scale(axis))
    return Taps.consecutive(_outputs(axis) * side, np.ones((len(axis.kept), side), np.int32), axis.source, bits)


def _coverage(axis: Axis) -> Taps:
    scale = _scale(axis)
    low = (_outputs(axis) * scale)[:, None]
    high = low + scale
    extent = np.minimum(scale, axis.source - low)
    end = np.minimum(np.floor(high), axis.source - 1)
    begin = np.minimum(np.ceil(low), end)
    first = begin - (begin - low > 0.001)
    last = end - (high - end <= 0.001)
    pixel = first + np.arange(int((last - first).max()) + 1)
    covered = np.select(
        [pixel > last, pixel < begin, pixel < end],
        [0.0, begin - low, 1.0],
        np.minimum(np.minimum(high - end, 1.0), extent),
    )
    return Taps.consecutive(first[:, 0], (covered / extent).astype(f32), axis.source)


PLANNERS: dict[str, FilterPlanner] = {
    "opencv.nearest": alike_on_both_axes(Arithmetic.PICK, _nearest),
    "opencv.nearest_exact@4.8": alike_on_both_axes(Arithmetic.PICK, _nearest_fixed_point),
    "opencv.nearest_exact@5": alike_on_both_axes(Arithmetic.PICK, pillow.nearest),
    "opencv.linear": lambda rows, columns: _linear(rows, columns, _centers(rows), _centers(columns)),
    "opencv.linear_exact": alike_on_both_axes(Arithmetic.ROUND_ONCE, _linear_exact),
    "opencv.area": _area,
    "opencv.cubic": alike_on_both_axes(Arithmetic.ROUND_ONCE, _cubic),
    "opencv.lanczos4": alike_on_both_axes(Arithmetic.ROUND_ONCE, _lanczos4),
}
