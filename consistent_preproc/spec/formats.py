"""The oldest format that can hold a spec."""

from typing import Sequence

from .kernels import FORMAT_1_KERNELS
from .sections import Decode, Normalize, Output
from .sizes import LimitSides, Snap
from .steps import Resize, Step

NEWEST_FORMAT = 3

_FIRST_OPS = ("resize", "center_crop", "crop", "pad", "pad_to_size", "pad_to_multiple", "grayscale")
_FIRST_RULES = ("exact", "short_side", "detr_short_side", "detectron2_short_side", "fit", "cover")
_LATER_FORMULAS = ("scale_statistics_then_multiply", "scale_and_offset", "table")
_LATER_FIELDS = ("floats", "border", "at_least")


def oldest_format(decode: Decode, steps: Sequence[Step], normalize: Normalize, output: Output) -> int:
    if decode.guessed or decode.unmatched or output.mask_input or any(map(_limits_sides, steps)):
        return 3
    is_later = (
        decode.exif == "apply_with_xmp"
        or decode.window
        or any(map(_is_later, steps))
        or normalize.formula in _LATER_FORMULAS
        or output.quantization
    )
    return 2 if is_later else 1


def _limits_sides(step: Step) -> bool:
    if not isinstance(step, Resize):
        return False
    return isinstance(step.to.first if isinstance(step.to, Snap) else step.to, LimitSides)


def _is_later(step: Step) -> bool:
    if step.op not in _FIRST_OPS or any(vars(step).get(name) for name in _LATER_FIELDS):
        return True
    if not isinstance(step, Resize):
        return False
    has_later_rule = step.to.rule not in _FIRST_RULES or vars(step.to).get("ratio") == "aspect"
    return has_later_rule or any(name not in FORMAT_1_KERNELS for name in (step.kernel, step.enlarge_kernel) if name)
