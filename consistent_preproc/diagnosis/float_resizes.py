"""Resizes in floating point, recognised by their filter alone. Some have kernels, which are then tried bit for bit."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ..plan import Axis, Resample
from ..plan.kernels.windowed import real_weights
from ..spec.kernels import builds_of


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
