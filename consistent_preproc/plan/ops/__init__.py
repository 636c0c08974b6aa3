"""One module for each kind of step: its size or window, its stages, and its description."""

from __future__ import annotations

from typing import Union

from typing_extensions import assert_never

from ...spec.steps import Step, WindowStep
from .crop import CenterCropOp, CropOp, RelativeCropOp
from .gray import GrayOp
from .pad import PadOp, PadToMultipleOp, PadToSizeOp, PadToSquareOp
from .resize import ResizeOp
from .warp import WarpOp
from .window import WindowOp

__all__ = ["AnyOp", "AnyWindow", "GrayOp", "ResizeOp", "WarpOp", "WindowOp", "op_of"]

AnyWindow = WindowOp[WindowStep]
AnyOp = Union[ResizeOp, AnyWindow, GrayOp, WarpOp]
"""The four families. Code that treats them differently dispatches on these, so a new crop or pad needs no more."""


def op_of(step: Step) -> AnyOp:
    if step.op == "resize":
        return ResizeOp(step)
    if step.op == "center_crop":
        return CenterCropOp(step)
    if step.op == "crop":
        return CropOp(step)
    if step.op == "relative_crop":
        return RelativeCropOp(step)
    if step.op == "pad":
        return PadOp(step)
    if step.op == "pad_to_size":
        return PadToSizeOp(step)
    if step.op == "pad_to_multiple":
        return PadToMultipleOp(step)
    if step.op == "pad_to_square":
        return PadToSquareOp(step)
    if step.op == "warp":
        return WarpOp(step)
    if step.op == "grayscale":
        return GrayOp(step)
    assert_never(step)
