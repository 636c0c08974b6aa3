"""Resizes in floating point, recognised by their filter alone. Some have kernels, which are then tried bit for bit."""

from __future__ import annotations

import contextlib
import itertools
from typing import Iterator, NamedTuple, Sequence, get_args

import numpy as np

from ..errors import SpecError
from ..mistakes.variations import other_kernels
from ..plan.kernels.taps import Axis
from ..plan.kernels.windowed import real_weights
from ..plan.stages import Resample
from ..spec import Normalize, Spec
from ..spec.kernels import builds_of
from ..spec.model import on_floats
from ..spec.sections import ON_BYTE_SCALE, StatisticsFormula
from ..spec.steps import Floats
from .reading import LevelScale
from .statistics import any_normalize


class FloatResize(NamedTuple):
    filter: str
    sampling: str  # where each output pixel's centre lies, or "antialiased"

    def __str__(self) -> str:
        return f"{self.filter} {_WORDS[self.sampling]}"

    @property
    def closest_kernel(self) -> str:
        if self.sampling == "antialiased":
            return f"torch.{self.filter}"
        return "opencv.linear" if self.filter == "bilinear" else "opencv.cubic"

    @property
    def kernels(self) -> Sequence[str]:
        if self.sampling == "antialiased":
            return builds_of(f"torch.float_{self.filter}_antialias")
        if self.sampling == "centers":
            return [*builds_of(f"torch.float_{self.filter}"), *builds_of(f"tensorflow.{self.filter}")]
        return ()

    def sample(self, pixels: np.ndarray, stage: Resample, rows: slice, columns: slice) -> np.ndarray:
        """These rows and columns of what the stage keeps, unrounded."""
        for axis, picked in ((stage.rows, rows), (stage.columns, columns)):
            first, weights = (part[picked] for part in self._taps(axis))
            index = np.clip(first.astype(int)[:, None] + np.arange(weights.shape[1]), 0, axis.source - 1)
            pixels = np.einsum("ok,okxc->xoc", weights.astype(np.float32), pixels[index].astype(np.float32))
        return pixels

    def _taps(self, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
        if self.sampling == "antialiased":
            return real_weights(self.filter, axis)
        output, scale = np.arange(axis.kept.start, axis.kept.stop), axis.source / axis.target
        position = {
            "centers": (output + 0.5) * scale - 0.5,
            "corners": output * (axis.source - 1) / max(axis.target - 1, 1),
            "origin": output * scale,
        }[self.sampling]
        radius = 1 if self.filter == "bilinear" else 2
        first = np.floor(position) - radius + 1
        t = abs(first[:, None] + np.arange(2 * radius) - position[:, None])
        if self.filter == "bilinear":
            return first, 1 - t
        return first, np.where(t < 1, (1.25 * t - 2.25) * t * t + 1, (((t - 5) * t + 8) * t - 4) * -0.75)


_WORDS = {
    "antialiased": "with antialiasing",
    "centers": "without antialiasing",
    "corners": "with align_corners",
    "origin": "without half-pixel centres (as TensorFlow 1 and many CUDA kernels have it)",
}
FLOAT_RESIZES = [FloatResize(name, sampling) for name in ("bilinear", "bicubic") for sampling in _WORDS]


_MOST_DECIMALS = 8  # CLIP's statistics have so many
_NEAR = 1e-3  # levels, at black and at white: a float resize leaves plain areas far closer than this


def with_float_resizes(
    closest: Spec, kernels: Sequence[str], scale: LevelScale, expected: Spec | None
) -> Iterator[Spec]:
    """The closest spec with each of these kernels, at each place in each formula that gives the scale."""
    normalizes = dict.fromkeys([*([expected.normalize] if expected else []), *_normalizes(scale)])
    for normalize, steps, floats in itertools.product(
        normalizes, other_kernels(closest.steps, kernels), get_args(Floats)
    ):
        with contextlib.suppress(SpecError):
            yield closest.replace(steps=on_floats(steps, floats), normalize=normalize)


def _normalizes(scale: LevelScale) -> Iterator[Normalize]:
    """Those with the shortest numbers first."""
    if abs(scale.black).max() < _NEAR and abs(scale.step * 255 - 255).max() < _NEAR:
        yield Normalize(formula="none")
    for decimals, unit in itertools.product(range(_MOST_DECIMALS + 1), (255, 1)):
        mean, std = np.round([-scale.black / scale.step / unit, 1 / scale.step / unit], decimals)
        ends = (np.array([[0], [255 / unit]]) - mean) / np.where(std, std, np.nan)
        if (abs(ends - [scale.black, scale.black + 255 * scale.step]) <= _NEAR * scale.step).all():
            formulas = [formula for formula in get_args(StatisticsFormula) if (formula in ON_BYTE_SCALE) == (unit == 1)]
            yield from (any_normalize(formula, mean.tolist(), std.tolist()) for formula in formulas)
