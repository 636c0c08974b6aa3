"""The planner: every size, offset, weight and table entry is decided here."""

from .planner import Plan, Planner, make_plan
from .stages import Size

__all__ = ["Plan", "Planner", "Size", "make_plan"]
