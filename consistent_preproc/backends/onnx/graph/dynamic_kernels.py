"""Taps computed inside the graph, and summed in float64, which holds every sum exactly. Mirrors plan/kernels/."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

import numpy as np

from ...._support.dispatch import exhaustive
from ....errors import UnsupportedError
from ....plan.kernels.opencv import BITS as OPENCV_BITS
from ....plan.kernels.pillow import VERTICAL_FIRST
from ....plan.kernels.taps import FINAL_BITS, PRODUCT_BITS, ROW_BITS
from ....plan.kernels.windowed import PILLOW_BITS, RADIUS
from ....spec import KERNELS
from ....spec.kernels import split_kernel
from .builder import Value
from .images import Images


class FreeAxis(NamedTuple):
    source: Value
    target: Value
    first: Value  # the first output that is kept, and how many are
    kept: Value

    @property
    def outputs(self) -> Value:
        return self.source.graph.count_to(self.kept) + self.first

    @property
    def opencv_scale(self) -> Value:
        return 1 / (self.target / self.source)

    def clamped(self, index: Value) -> Value:
        return index.at_least(0).at_most(self.source - 1)


def resample(images: Images, kernel: str, rows: FreeAxis, columns: FreeAxis) -> Value:
    """The resized images, in the order hwc."""
    library, name, revision = split_kernel(kernel)
    axes = {"w": columns, "h": rows}
    if kernel in _NEAREST:
        down, across = (axis.clamped(_NEAREST[kernel](axis)) for axis in (rows, columns))
        return images.leading("h").value.gather(down, 1).gather(across, 2)
    if kernel == "opencv.linear":
        return _linear(images, rows, columns)
    if library not in ("pillow", "torch") or name not in _SHAPE:
        raise UnsupportedError(f"{kernel} needs a graph for one source size", "give input_size (--input-size)")

    def in_order(order: str) -> Value:
        result = images
        for axis in order:
            index, weights, unit = _windowed_taps(library, name, axes[axis])
            result = _weighted(result, axis, index, weights, axes[axis].kept)
            levels = (result.value / unit + 0.5).saturate().cast(np.int32)  # not negative, so truncating floors
            result = result._replace(value=levels.cast(np.float32))
        return result.leading("h").value

    vertical_first = VERTICAL_FIRST[revision]((rows.source, columns.source), (rows.target, columns.target))
    if not isinstance(vertical_first, Value):  # in this revision, never
        return in_order("wh")
    shrinks = rows.target < rows.source
    return shrinks.graph.branch(vertical_first & shrinks, lambda: in_order("hw"), lambda: in_order("wh"))


def _by_repeated_addition(axis: FreeAxis) -> Value:
    graph = axis.source.graph
    steps = (graph.count_to(axis.target) + 0.5).at_most(1) * (axis.source / axis.target)
    return steps.apply("CumSum", graph.constant(0, np.int64)).gather(axis.outputs, 0)


def _in_fixed_point(axis: FreeAxis) -> Value:
    step = ((axis.source * 65536 + (axis.target * 0.5).floor()) / axis.target).floor()
    is_odd = axis.source - (axis.source * 0.5).floor() * 2
    return (step * axis.outputs + (step * 0.5).floor() - is_odd) * 2.0**-16


def _in_float32(axis: FreeAxis, offset: float) -> Value:
    scale = axis.source.cast(np.float32) / axis.target.cast(np.float32)
    return ((axis.outputs.cast(np.float32) + offset) * scale).floor().cast(np.float64)


# For each output, the position of the source pixel that it picks.
_NEAREST: dict[str, Callable[[FreeAxis], Value]] = exhaustive(
    [kernel for kernel in KERNELS if "nearest" in kernel],
    {
        "pillow.nearest": _by_repeated_addition,
        "opencv.nearest": lambda axis: axis.outputs * axis.opencv_scale,
        "opencv.nearest_exact@4.8": _in_fixed_point,
        "opencv.nearest_exact@5": _by_repeated_addition,
        "torch.nearest": lambda axis: _in_float32(axis, 0),
        "torch.nearest_exact": lambda axis: _in_float32(axis, 0.5),
        "tensorflow.nearest": lambda axis: _in_float32(axis, 0.5),
    },
)


def _sinc(t: Value) -> Value:
    angle = t * math.pi
    return (abs(t) > 0).choose(angle.apply("Sin") / angle, 1)


def _hamming(t: Value) -> Value:
    cosine = (math.pi / 2 - abs(t) * math.pi).apply("Sin")  # onnxruntime long had no Cos for float64
    window = cosine * float(np.float32(0.46)) + float(np.float32(0.54))
    return (abs(t) > 0).choose((abs(t) < 1).choose(_sinc(abs(t)) * window, 0), 1)


def _bicubic(t: Value) -> Value:
    a = abs(t)
    return (a < 1).choose((a * 1.5 - 2.5) * a * a + 1, (a < 2).choose((((a - 5) * a + 8) * a - 4) * -0.5, 0))


_SHAPE: dict[str, Callable[[Value], Value]] = {
    "box": lambda t: ((t > -0.5) & ~(t > 0.5)).choose(1, 0),
    "bilinear": lambda t: (1 - abs(t)).at_least(0),
    "hamming": _hamming,
    "bicubic": _bicubic,
    "lanczos": lambda t: (~(t < -3) & (t < 3)).choose(_sinc(t) * _sinc(t / 3), 0),
}


def _real_weights(name: str, axis: FreeAxis, outputs: Value) -> tuple[Value, Value]:
    graph = outputs.graph
    scale = axis.source / axis.target
    stretch = scale.at_least(1)
    radius, center = stretch * RADIUS[name], ((outputs + 0.5) * scale).reshape(-1, 1)
    first = (center - radius + 0.5).floor().at_least(0)
    end = (center + radius + 0.5).floor().at_most(axis.source)
    position = first + graph.count_to((end - first).apply("ReduceMax", keepdims=0))
    weights = (position < end).choose(_SHAPE[name]((position - center + 0.5) * (1 / stretch)), 0)
    total = weights.apply("CumSum", graph.constant(1, np.int64)).gather(np.array([-1]), 1)  # adds in order
    return axis.clamped(position), weights / (abs(total) > 0).choose(total, 1)


def _windowed_taps(library: str, name: str, axis: FreeAxis) -> tuple[Value, Value, Value]:
    """Index and integer weights of shape (outputs, taps), and the weight that stands for one."""
    graph = axis.source.graph
    index, weights = _real_weights(name, axis, axis.outputs)
    unit = graph.constant(2.0**PILLOW_BITS, np.float64)
    if library == "torch":
        largest = _real_weights(name, axis, graph.count_to(axis.target))[1].apply("ReduceMax", keepdims=0)
        units = 2.0 ** np.arange(1, PILLOW_BITS + 1)
        unit = (largest * units + 0.5 < 2**15).choose(units, 2).apply("ReduceMax", keepdims=0)
    rounded = (weights * unit + (weights < 0).choose(-0.5, 0.5)).cast(np.int64)
    return index, rounded.cast(np.float64), unit


def _weighted(images: Images, axis: str, index: Value, weights: Value, count: Value) -> Images:
    images = images.leading(axis)
    pixels = images.value.reshape(0, 0, -1).cast(np.float64).gather(index, 1)
    sums = weights.reshape(1, count, 1, -1).apply("MatMul", pixels)
    return images.resized(sums.reshape(0, count, *map(images.length, images.order[1:])), axis, count)


def _linear_taps(axis: FreeAxis, is_across: bool) -> tuple[Value, Value]:
    position = ((axis.outputs + 0.5) * axis.opencv_scale - 0.5).cast(np.float32).reshape(-1, 1)
    pixel, t = position.floor().cast(np.float64), position - position.floor()
    if is_across:
        t = ((pixel < 0) | (pixel > axis.source - 2)).choose(0, t)
        pixel = axis.clamped(pixel)
    weights = ((1 - t).apply("Concat", t, axis=1) * 2**OPENCV_BITS).round()
    return axis.clamped(pixel + np.array([0, 1])), weights.cast(np.float64)


def _linear(images: Images, rows: FreeAxis, columns: FreeAxis) -> Value:
    def shifted(value: Value, bits: int) -> Value:
        return (value * 2.0**-bits).cast(np.int32).cast(np.float64)

    sums = _weighted(images, "w", *_linear_taps(columns, is_across=True), columns.kept)
    across = sums._replace(value=shifted(sums.value, ROW_BITS)).leading("h").value
    index, weights = _linear_taps(rows, is_across=False)

    def product(tap: int) -> Value:
        pixels, weight = across.gather(index.gather(np.array(tap), 1), 1), weights.gather(np.array(tap), 1)
        return shifted(pixels * weight.reshape(1, -1, 1, 1), PRODUCT_BITS)

    return shifted(product(0) + product(1) + 2**FINAL_BITS // 2, FINAL_BITS).cast(np.float32)
