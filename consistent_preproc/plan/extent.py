"""What can be said of a spec's sizes without an image."""

from __future__ import annotations

from typing import Sequence

from ..spec import Spec, Step
from ..spec.sizes import SizeRule
from .moves import size_after
from .ops import GrayOp, ResizeOp, op_of
from .stages import Size

_ANY_SIZE = 96, 96  # small enough to be cheap, and large enough to show a pattern


def fixed_size(spec: Spec) -> Size | None:
    """The output's height and width, if they are the same for every source."""
    size: Size | None = None
    resized_by: SizeRule | None = None
    for op in map(op_of, spec.steps):
        size = size_after(op.move(size), size) if size else op.forced_size(resized_by)
        if size and min(size) < 1:  # no image has a plan, and the planner says why
            return None
        if not isinstance(op, GrayOp):
            resized_by = op.step.to if isinstance(op, ResizeOp) else None
    return size


def natural_size(steps: Sequence[Step]) -> Size:
    """The source size that the steps have least to do with."""
    return next(filter(None, (op_of(step).natural_size() for step in steps)), _ANY_SIZE)
