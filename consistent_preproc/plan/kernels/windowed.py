"""The antialiasing filters that Pillow and torch share. Expressions keep the libraries' order of operations."""

from __future__ import annotations

import math
from typing import Callable

import numpy as np

from .taps import Axis, Taps

PILLOW_BITS = 22


def libm(function: Callable[[float], float], values: np.ndarray) -> np.ndarray:
    """The C library's sin or cos. NumPy's own change with its version and the CPU."""
    return np.fromiter(map(function, values.ravel().tolist()), np.float64, values.size).reshape(values.shape)


def _sinc(t: np.ndarray) -> np.ndarray:
    angle = np.where(t == 0, 1.0, t * math.pi)
    return np.where(t == 0, 1.0, libm(math.sin, angle) / angle)


def _box(t: np.ndarray) -> np.ndarray:
    return np.where((t > -0.5) & (t <= 0.5), 1.0, 0.0)


def _bilinear(t: np.ndarray) -> np.ndarray:
    return np.where(abs(t) < 1, 1 - abs(t), 0.0)


def _hamming(t: np.ndarray) -> np.ndarray:
    a = abs(t)
    # Pillow writes these two constants as float32, and the integer weights show it.
    window = float(np.float32(0.54)) + float(np.float32(0.46)) * libm(math.cos, a * math.pi)
    return np.where(a == 0, 1.0, np.where(a < 1, _sinc(a) * window, 0.0))


def _bicubic(t: np.ndarray) -> np.ndarray:
    a = abs(t)
    return np.where(a < 1, (1.5 * a - 2.5) * a * a + 1, np.where(a < 2, (((a - 5) * a + 8) * a - 4) * -0.5, 0.0))


def _lanczos(t: np.ndarray) -> np.ndarray:
    return np.where((t >= -3) & (t < 3), _sinc(t) * _sinc(t / 3), 0.0)


RADIUS = {"box": 0.5, "bilinear": 1.0, "hamming": 1.0, "bicubic": 2.0, "lanczos": 3.0}
_SHAPE = {"box": _box, "bilinear": _bilinear, "hamming": _hamming, "bicubic": _bicubic, "lanczos": _lanczos}


def real_weights(name: str, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """The first tap of each kept output, and its float64 weights, which sum to one."""
    scale = axis.source / axis.target
    stretch = max(scale, 1.0)
    radius = RADIUS[name] * stretch
    center = (np.arange(axis.kept.start, axis.kept.stop) + 0.5) * scale
    first = np.maximum(np.trunc(center - radius + 0.5), 0)
    end = np.minimum(np.trunc(center + radius + 0.5), axis.source)
    position = first[:, None] + np.arange(int((end - first).max()))
    weight = _SHAPE[name]((position - center[:, None] + 0.5) * (1 / stretch))
    weight[position >= end[:, None]] = 0
    total = np.cumsum(weight, axis=1)[:, -1:]  # in order; np.sum adds pairwise
    return first, weight / np.where(total == 0, 1.0, total)


def quantize(first: np.ndarray, weight: np.ndarray, length: int, bits: int) -> Taps:
    rounded = np.trunc(weight * 2.0**bits + np.where(weight < 0, -0.5, 0.5))
    return Taps.consecutive(first, rounded.astype(np.int32), length, bits)


def unchanged(axis: Axis) -> Taps:
    return Taps.picking(np.arange(axis.kept.start, axis.kept.stop))
