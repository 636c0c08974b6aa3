"""The planner: every size, offset, weight and table entry is decided here."""

from .kernels.taps import Arithmetic, Axis, Filter, FloatArithmetic, Taps
from .planner import Plan, Planner, make_plan
from .stages import (
    CropStage,
    Form,
    Gray,
    Lookup,
    NormalizeStage,
    PadStage,
    Resample,
    Size,
    Stage,
    TransposeStage,
    WarpStage,
)

__all__ = [
    "Arithmetic",
    "Axis",
    "CropStage",
    "Filter",
    "FloatArithmetic",
    "Form",
    "Gray",
    "Lookup",
    "NormalizeStage",
    "PadStage",
    "Plan",
    "Planner",
    "Resample",
    "Size",
    "Stage",
    "Taps",
    "TransposeStage",
    "WarpStage",
    "make_plan",
]
