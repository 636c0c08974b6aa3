"""From a kernel's name and a pair of sizes to tap tables, one module per library."""

from __future__ import annotations

from ..._support.dispatch import exhaustive
from ...spec import KERNELS
from . import opencv, pillow, tensorflow, torch, torch_floats
from .taps import Axis, Filter

_PLANNERS = exhaustive(
    KERNELS, {**pillow.PLANNERS, **opencv.PLANNERS, **torch.PLANNERS, **torch_floats.PLANNERS, **tensorflow.PLANNERS}
)


def plan_filter(kernel: str, rows: Axis, columns: Axis) -> Filter:
    return _PLANNERS[kernel](rows, columns)
