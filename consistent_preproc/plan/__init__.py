"""The planner: every size, offset, weight and table entry is decided here."""

from .kernels.taps import Arithmetic, Axis, Filter, FloatArithmetic, Taps
from .planner import Plan, Planner, make_plan
from .stages import Arrange, Border, Cut, Finish, Form, Gray, Lookup, Remap, Resample, Size, Stage

__all__ = [
    "Arithmetic",
    "Arrange",
    "Axis",
    "Border",
    "Cut",
    "Filter",
    "Finish",
    "FloatArithmetic",
    "Form",
    "Gray",
    "Lookup",
    "Plan",
    "Planner",
    "Remap",
    "Resample",
    "Size",
    "Stage",
    "Taps",
    "make_plan",
]
