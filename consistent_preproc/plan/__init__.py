"""The planner: every size, offset, weight and table entry is decided here."""

from .kernels.taps import Arithmetic, Axis, Filter, Taps
from .planner import Plan, Planner, make_plan
from .stages import Arrange, Border, Cut, Form, Gray, Lookup, Resample, Size, Stage

__all__ = [
    "Arithmetic",
    "Arrange",
    "Axis",
    "Border",
    "Cut",
    "Filter",
    "Form",
    "Gray",
    "Lookup",
    "Plan",
    "Planner",
    "Resample",
    "Size",
    "Stage",
    "Taps",
    "make_plan",
]
