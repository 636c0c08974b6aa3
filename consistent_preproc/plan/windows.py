"""Crops and pads. Each is a window on the image, and what the window shows beyond the edges is padding."""

from __future__ import annotations

from ..spec import CenterCrop, Crop, Pad, PadToSize
from ..spec.steps import WindowStep


def window(step: WindowStep, axis: int, length: int) -> range:
    """The source coordinates that the step's output shows. Axis 0 is vertical."""
    if isinstance(step, CenterCrop):
        return _centered(step, step.size[axis], length)
    if isinstance(step, Crop):
        start = (step.top, step.left)[axis]
        return range(start, start + step.size[axis])
    if isinstance(step, Pad):
        before, after = ((step.top, step.bottom), (step.left, step.right))[axis]
        return range(-before, length + after)
    if isinstance(step, PadToSize):
        padding = max(step.size[axis] - length, 0)
        padding = padding % step.stride if step.stride else padding
    else:
        padding = -length % step.multiple
    before = padding // 2 if step.position == "center" else 0
    return range(-before, length + padding - before)


def _centered(step: CenterCrop, crop: int, length: int) -> range:
    margin = length - crop
    floor, ceil = margin // 2, -(-margin // 2)
    if margin >= 0:
        start = {"round_half_even": round(margin / 2), "floor": floor, "ceil": ceil}[step.offset]
    elif step.if_smaller == "keep":
        return range(length)
    else:
        start = {"pad_odd_after": ceil, "pad_odd_before": floor, "pad_after": 0}[step.if_smaller]
    return range(start, start + crop)
