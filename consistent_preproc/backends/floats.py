"""The stages that compute in float32, written once for NumPy, torch and ONNX graphs.

Each function makes its constants, and returns the function that runs on images of shape (..., H, W, C).
"""

from __future__ import annotations

from typing import Callable

import numpy as np
from typing_extensions import assert_never

from ..plan.arrays import Array, Arrays
from ..plan.kernels.taps import FloatArithmetic, Taps
from ..plan.stages import NormalizeStage, Resample, WarpStage

OnImages = Callable[[Array], Array]

_DOWN, _ACROSS = -3, -2


class _Tap:
    """One tap of every output along an axis."""

    def __init__(self, arrays: Arrays, taps: Taps, k: int, axis: int) -> None:
        self._arrays, self._axis = arrays, axis
        shape = (-1, 1, 1) if axis == _DOWN else (-1, 1)
        self._index, self.weight = arrays.indices(taps.index[:, k]), arrays.constant(taps.weight[:, k].reshape(shape))
        fused = np.zeros(1, bool) if taps.is_fused is None else taps.is_fused[:, k]
        self._is_ever_fused = bool(fused.any())
        self._where_fused = arrays.constant(fused.reshape(shape)) if fused.any() and not fused.all() else None

    def pixels(self, images: Array) -> Array:
        return self._arrays.take(images, self._index, self._axis)

    def add(self, pixels: Array, weight: Array, total: Array) -> Array:
        if not self._is_ever_fused:
            return total + pixels * weight
        fused = self._arrays.fma(pixels, weight, total)
        if self._where_fused is None:
            return fused
        return self._arrays.where(self._where_fused, fused, total + pixels * weight)


def float_resize(arrays: Arrays, stage: Resample, arithmetic: FloatArithmetic) -> OnImages:
    """Bytes are resized as floats, and rounded back."""
    down, across = (
        [_Tap(arrays, taps, k, axis) for k in range(taps.index.shape[1])]
        for taps, axis in ((stage.filter.vertical, _DOWN), (stage.filter.horizontal, _ACROSS))
    )

    def resize(images: Array) -> Array:
        if arithmetic is FloatArithmetic.EACH_AXIS:
            return _running_sum(down, _running_sum(across, images))
        if arithmetic is FloatArithmetic.FOUR_CORNERS:
            return _four_corners(down, across, images)
        if arithmetic is FloatArithmetic.INTERPOLATE:
            return _interpolated(down, _interpolated(across, images))
        assert_never(arithmetic)

    if stage.dtype != "uint8":
        return resize
    # A graph keeps bytes as floats, where a small negative sum would round to -0 but for the abs.
    return lambda images: abs(arrays.clip(arrays.round(resize(arrays.cast(images, "float32"))), 0, 255))


def _running_sum(taps: list[_Tap], images: Array) -> Array:
    first, *others = taps
    total = first.pixels(images) * first.weight
    for tap in others:
        total = tap.add(tap.pixels(images), tap.weight, total)
    return total


def _four_corners(down: list[_Tap], across: list[_Tap], images: Array) -> Array:
    (lower, upper), (right, left) = down, across  # the second pixel is always summed first
    total = right.pixels(upper.pixels(images)) * (upper.weight * right.weight)
    for row, column in ((upper, left), (lower, left), (lower, right)):
        total = column.add(column.pixels(row.pixels(images)), row.weight * column.weight, total)
    return total


def _interpolated(taps: list[_Tap], images: Array) -> Array:
    first, second = taps
    start = first.pixels(images)
    return start + (second.pixels(images) - start) * second.weight


def finish(arrays: Arrays, stage: NormalizeStage) -> OnImages:
    """Quantised values are left as whole float32 numbers."""
    operands = [arrays.constant(operation.by) for operation in stage.operations]
    # One for each channel, since on CUDA torch would multiply by a lone number's reciprocal.
    scale = stage.quantization and arrays.constant(np.full(stage.gives.channels, stage.quantization.scale, np.float32))

    def run(images: Array) -> Array:
        for operation, by in zip(stage.operations, operands):
            images = operation(images, by)
        if stage.quantization is None:
            return images
        bounds = np.iinfo(stage.gives.dtype)
        return arrays.clip(arrays.round(images / scale) + stage.quantization.zero_point, bounds.min, bounds.max)

    return run


def warp(arrays: Arrays, stage: WarpStage) -> OnImages:
    """From bytes to whole float32 levels."""
    samples = stage.samples()
    (height, width), shape = stage.source, (*stage.gives.size, 3)

    def corner(below: int, right: int) -> OnImages:
        rows, columns = samples.rows + below, samples.columns + right
        nearest_rows, nearest_columns = np.clip(rows, 0, height - 1), np.clip(columns, 0, width - 1)
        index = arrays.indices((nearest_rows * width + nearest_columns).ravel())
        is_shown = (((rows == nearest_rows) & (columns == nearest_columns)) | (stage.fill is None))[..., None]
        shown = arrays.constant(is_shown.astype(np.float32))
        fill = arrays.constant(np.where(is_shown, 0, stage.fill or 0).astype(np.float32))

        def pixels(line: Array) -> Array:
            picked = arrays.cast(arrays.reshape(arrays.take(line, index, _ACROSS), shape), "float32")
            return picked * shown + fill  # exact on bytes, and open to runtimes that lack a Where

        return pixels

    def as_one_line(images: Array) -> Array:
        return arrays.reshape(images, (1, height * width, 3))

    if samples.down is None or samples.across is None:
        only = corner(0, 0)
        return lambda images: only(as_one_line(images))
    corners = [corner(below, right) for below in (0, 1) for right in (0, 1)]
    down, across = arrays.constant(samples.down[..., None]), arrays.constant(samples.across[..., None])

    def mix(start: Array, end: Array, share: Array) -> Array:
        return start + (end - start) * share if samples.is_exact else arrays.fma(end - start, share, start)

    def run(images: Array) -> Array:
        line = as_one_line(images)
        upper_left, upper_right, lower_left, lower_right = (pixels(line) for pixels in corners)
        mixed = mix(mix(upper_left, upper_right, across), mix(lower_left, lower_right, across), down)
        return arrays.floor(mixed + 0.5) if samples.is_exact else arrays.round(mixed)

    return run
