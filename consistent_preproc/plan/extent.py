"""What can be said of a spec's sizes without an image."""

from __future__ import annotations

import operator
from typing import Any, Iterable, Sequence

from ..errors import InputError
from ..spec import FixedMatrix, Spec, Step
from ..spec.sizes import SizeRule
from .moves import size_after
from .ops import GrayOp, ResizeOp, op_of
from .stages import Size

_ANY_SIZE = 96, 96  # small enough to be cheap, and large enough to show a pattern


def as_size(size: Any, what: str) -> Size:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be (height, width) in whole pixels, not {size!r:.60}") from None
    if min(height, width) < 1:
        raise InputError(f"{what} must be at least 1x1, not {height}x{width}")
    return height, width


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


def for_given_matrices(spec: Spec) -> Spec:
    """The spec as `warps` runs it: with a warp to one size, whose own matrix is never used."""
    if spec.warp is None:
        size = list(fixed_size(spec) or (112, 112))
        raise InputError(
            "this spec has no warp step, so it does not say whether to warp as OpenCV 4 or as OpenCV 5 does. Make its "
            f'first step {{"op": "warp", "kernel": "opencv.linear@4", "size": {size}, "by": {{"rule": "given"}}}}, '
            'or take the kernel "opencv.linear@5"'
        )
    return spec.replace(steps=[spec.warp.replace(by=FixedMatrix(matrix=((1, 0, 0), (0, 1, 0)))), *spec.steps[1:]])


def as_frame_sizes(sizes: Iterable[Size], name: str) -> list[Size]:
    if isinstance(sizes, str) or not isinstance(sizes, Iterable):
        raise InputError(f"{name} must be a list such as [(1080, 1920)], not {sizes!r:.60}")
    return [as_size(size, f"each of {name}") for size in sizes]
