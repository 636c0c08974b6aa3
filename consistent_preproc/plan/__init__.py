"""The planner: every size, offset, weight and table entry is decided here."""

from .kernels import Resample
from .planner import Plan, Stage, make_plan
from .stages import Arithmetic, Axis, Border, Cut, Filter, Gray, Size, Taps

__all__ = [
    "Arithmetic",
    "Axis",
    "Border",
    "Cut",
    "Filter",
    "Gray",
    "Plan",
    "Resample",
    "Size",
    "Stage",
    "Taps",
    "make_plan",
]
