"""torch's interpolate on float32 CPU tensors of three channels. Its builds differ in what they fuse."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple

import numpy as np

from ..._support.dispatch import exhaustive
from ...spec.kernels import FLOAT_KERNELS, TORCH_BUILDS, split_kernel
from ..arrays import NUMPY
from .taps import Axis, Filter, FilterPlanner, FloatArithmetic, Taps

f32 = np.float32
MultiplyAdd = Callable[[Any, Any, Any], np.ndarray]

_SMALL_RESULT = 128  # height plus width, up to which torch's bilinear sums four corners on any number of threads
_VECTOR_TAPS = 4  # torch 2.14's compiler multiplies this many antialiasing taps at once, and so can't fuse them


class _Build(NamedTuple):
    is_fused: bool = True
    is_old: bool = False  # leaves positions and cubic weights unfused, and fuses every antialiasing tap
    has_one_thread: bool = False


_BUILDS = exhaustive(
    TORCH_BUILDS,
    {
        "": _Build(),
        "one_thread": _Build(has_one_thread=True),
        "generic": _Build(is_fused=False),
        "generic_one_thread": _Build(is_fused=False, has_one_thread=True),
        "2.5": _Build(is_old=True),
    },
)


def _multiply_add(is_fused: bool) -> MultiplyAdd:
    return NUMPY.fma if is_fused else lambda a, b, c: np.asarray(f32(a) * f32(b) + f32(c))


def _scale(axis: Axis) -> np.float32:
    return f32(axis.source) / f32(axis.target)


def _centers(axis: Axis) -> np.ndarray:
    return np.arange(axis.kept.start, axis.kept.stop, dtype=f32) + f32(0.5)


def _pixel_and_fraction(position: np.ndarray, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    pixel = np.minimum(np.floor(position), f32(axis.source - 1))
    return pixel, np.clip(position - pixel, f32(0), f32(1))


def _taps(first: np.ndarray, weights: list[np.ndarray], order: list[int], is_fused: bool, axis: Axis) -> Taps:
    taps = Taps.consecutive(first, np.stack(weights, axis=1), axis.source)
    return Taps(taps.index[:, order], taps.weight[:, order], is_fused=np.full(taps.index.shape, is_fused))


def _bilinear(build: _Build, rows: Axis, columns: Axis) -> Filter:
    has_four_corners = build.has_one_thread or rows.target + columns.target <= _SMALL_RESULT
    multiply_add = _multiply_add(build.is_fused and (has_four_corners or not build.is_old))

    def taps(axis: Axis) -> Taps:
        pixel, t = _pixel_and_fraction(np.maximum(multiply_add(_scale(axis), _centers(axis), -0.5), f32(0)), axis)
        return _taps(pixel, [f32(1) - t, t], [1, 0], build.is_fused, axis)

    arithmetic = FloatArithmetic.FOUR_CORNERS if has_four_corners else FloatArithmetic.EACH_AXIS
    return Filter(arithmetic, taps(rows), taps(columns))


def _bicubic(build: _Build, axis: Axis) -> Taps:
    multiply_add = _multiply_add(build.is_fused and not build.is_old)

    def near(v: np.ndarray) -> np.ndarray:
        return np.asarray(multiply_add(1.25, v, -2.25) * v * v + f32(1))

    def far(v: np.ndarray) -> np.ndarray:
        return np.asarray(multiply_add(multiply_add(-0.75, v, 3.75), v, -6) * v + f32(3))

    pixel, t = _pixel_and_fraction(_multiply_add(build.is_fused)(_scale(axis), _centers(axis), -0.5), axis)
    weights = [far(t + f32(1)), near(t), near(f32(1) - t), far((f32(1) - t) + f32(1))]
    return _taps(pixel - 1, weights, [1, 0, 2, 3], build.is_fused, axis)


def _antialiased(radius: int, build: _Build, axis: Axis) -> Taps:
    if axis.source == axis.target:
        return _taps(_centers(axis), [np.ones(len(axis.kept), f32)], [0], False, axis)
    stretch = max(_scale(axis), f32(1))
    reach, center = f32(radius) * stretch, _scale(axis) * _centers(axis)
    first = np.maximum(np.trunc((center - reach).astype(np.float64) + 0.5), 0)
    end = np.minimum(np.trunc((center + reach).astype(np.float64) + 0.5), axis.source)
    count = np.minimum(end - first, 2 * np.ceil(reach) + 1)[:, None]
    tap = np.arange(int(count.max()))
    offset = ((first[:, None] + tap).astype(f32) - center[:, None]).astype(np.float64)
    distance = abs(((offset + 0.5) * float(f32(1) / stretch)).astype(f32))
    shape = np.maximum(f32(1) - distance, f32(0)) if radius == 1 else _antialiasing_cubic(build, distance)
    weight = np.where(tap < count, shape, f32(0))
    total = np.cumsum(weight, axis=1, dtype=f32)[:, -1:]
    taps = Taps.consecutive(first, weight / np.where(total == 0, f32(1), total), axis.source)
    last_unfused = np.zeros_like(count) if build.is_old else (count - 1) // _VECTOR_TAPS * _VECTOR_TAPS
    return Taps(taps.index, taps.weight, is_fused=(tap > last_unfused) & (tap < count) & build.is_fused)


def _antialiasing_cubic(build: _Build, a: np.ndarray) -> np.ndarray:
    multiply_add = _multiply_add(build.is_fused)
    near = multiply_add(multiply_add(1.5, a, -2.5) * a, a, 1)
    far = multiply_add(multiply_add(multiply_add(-0.5, a, 2.5), a, -4), a, 2)
    return np.where(a < 1, near, np.where(a < 2, far, f32(0)))


_ON_ONE_AXIS: dict[str, Callable[[_Build, Axis], Taps]] = {
    "float_bicubic": _bicubic,
    "float_bilinear_antialias": functools.partial(_antialiased, 1),
    "float_bicubic_antialias": functools.partial(_antialiased, 2),
}


def _planner(kernel: str) -> FilterPlanner:
    _, name, revision = split_kernel(kernel)
    if name == "float_bilinear":
        return functools.partial(_bilinear, _BUILDS[revision])
    taps = functools.partial(_ON_ONE_AXIS[name], _BUILDS[revision])
    return lambda rows, columns: Filter(FloatArithmetic.EACH_AXIS, taps(rows), taps(columns))


PLANNERS = {kernel: _planner(kernel) for kernel in FLOAT_KERNELS if split_kernel(kernel)[0] == "torch"}
