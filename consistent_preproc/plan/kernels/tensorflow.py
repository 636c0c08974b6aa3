"""tf.image.resize without antialiasing, which is Keras's Resizing too. All of it is float32, and nothing is fused."""

from __future__ import annotations

import functools

import numpy as np

from . import torch
from .taps import Arithmetic, Axis, FilterPlanner, FloatArithmetic, Taps, alike_on_both_axes

f32 = np.float32


def _bilinear(axis: Axis) -> Taps:
    centers = np.arange(axis.kept.start, axis.kept.stop, dtype=f32) + f32(0.5)
    position = centers * (f32(axis.source) / f32(axis.target)) - f32(0.5)
    t = position - np.floor(position)
    return Taps.consecutive(np.floor(position), np.stack([f32(1) - t, t], axis=1), axis.source)


PLANNERS: dict[str, FilterPlanner] = {
    "tensorflow.nearest": alike_on_both_axes(Arithmetic.PICK, functools.partial(torch.nearest, offset=0.5)),
    "tensorflow.bilinear": alike_on_both_axes(FloatArithmetic.INTERPOLATE, _bilinear),
}
