"""From a kernel's name and a pair of sizes to tap tables, one module per library."""

from __future__ import annotations

from ..._support.dispatch import exhaustive
from ...spec import KERNELS
from . import opencv, pillow, torch
from .taps import Axis, Filter

_PLANNERS = exhaustive(KERNELS, {**pillow.PLANNERS, **opencv.PLANNERS, **torch.PLANNERS})


def plan_filter(kernel: str, rows: Axis, columns: Axis) -> Filter:
    return _PLANNERS[kernel](rows, columns)
