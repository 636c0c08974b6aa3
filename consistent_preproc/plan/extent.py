"""What can be said of a spec's sizes without an image."""

from __future__ import annotations

from typing import Sequence

from ..spec import CenterCrop, Cover, Crop, Exact, Fit, Grayscale, PadToSize, Resize, ShortSide, Spec, Step
from .sizes import resized
from .stages import Size
from .windows import window


def fixed_size(spec: Spec) -> Size | None:
    """The output's height and width, if they are the same for every source."""
    size: Size | None = None
    previous: Step | None = None
    for step in spec.steps:
        if isinstance(step, Grayscale):
            continue
        if isinstance(step, Resize):
            if size or isinstance(step.to, Exact):
                size = resized(step.to, size or (1, 1))
        elif size:
            size = len(window(step, 0, size[0])), len(window(step, 1, size[1]))
        elif isinstance(step, (Crop, CenterCrop, PadToSize)) and _always_gives_its_size(step, previous):
            size = step.size
        previous = step
    return size


def natural_size(steps: Sequence[Step]) -> Size:
    """The source size that the steps have least to do with."""
    for step in steps:
        if isinstance(step, Resize):
            return step.to.size if isinstance(step.to, (Exact, Fit, Cover)) else (step.to.length,) * 2
        if isinstance(step, (CenterCrop, Crop, PadToSize)):
            return step.size
    return 96, 96


def fits_inside(inner: Size, outer: Size) -> bool:
    return inner[0] <= outer[0] and inner[1] <= outer[1]


def least_size(step: Step | None) -> Size:
    """A size that the step's output never falls below."""
    rule = step.to if isinstance(step, Resize) else None
    if isinstance(rule, ShortSide) and rule.max_long_side is None:
        return rule.length, rule.length
    return rule.size if isinstance(rule, Exact) else (1, 1)


def _always_gives_its_size(step: Crop | CenterCrop | PadToSize, previous: Step | None) -> bool:
    if isinstance(step, Crop):
        return True
    if isinstance(step, CenterCrop):
        return step.if_smaller != "keep" or fits_inside(step.size, least_size(previous))
    rule = previous.to if isinstance(previous, Resize) else None
    if step.stride or not isinstance(rule, Fit):
        return False
    height, width = (max(rule.size),) * 2 if rule.either_orientation else rule.size
    overshoot = int(rule.rounding == "ceil" and not rule.clamp)  # 1050 * (640 / 1050) is just over 640
    return fits_inside((height + overshoot, width + overshoot), step.size)
