"""How one spec differs from another, stage by stage, in plain words and with the fix."""

from __future__ import annotations

from typing import Any, Iterator, Sequence, Tuple, get_args

import numpy as np

from .._support.dispatch import exhaustive
from ..inputs.kinds import Kind
from ..mistakes.variations import choices_of, without_gray
from ..plan.kernels.pillow import VERTICAL_FIRST
from ..plan.ops.normalize import describe_normalize, lookup_table
from ..plan.ops.pad import BORDER_WORDS, fill_words
from ..plan.wording import describe_step
from ..results.report import Difference, one_for_each_stage
from ..spec import (
    CenterCrop,
    Cover,
    Decode,
    Detectron2ShortSide,
    DetrShortSide,
    Exact,
    Fit,
    Grayscale,
    Normalize,
    Output,
    Resize,
    ShortSide,
    Spec,
    Step,
)
from ..spec.base import Model, Rounding
from ..spec.kernels import ANTIALIASING_KERNELS, FLOAT_KERNELS, NEAREST_KERNELS, TORCH_BUILDS, split_kernel
from ..spec.model import on_floats
from ..spec.sections import Order, StatisticsFormula
from ..spec.sizes import RULES, Ratio
from ..spec.steps import Padding, Position
from ..spec.wording import numbers
from .heuristics import resize_fix
from .search import with_kernels_of

_Problem = Tuple[str, str, str]  # its code, its message and its fix

_ROUNDING = exhaustive(
    get_args(Rounding), {"floor": "down", "ceil": "up", "round_half_even": "half to even", "round_half_up": "half up"}
)
_CODE = exhaustive(
    get_args(Rounding),
    {"floor": "int({})", "ceil": "math.ceil({})", "round_half_even": "round({})", "round_half_up": "int({} + 0.5)"},
)
_RATIOS = exhaustive(
    get_args(Ratio),
    {
        "target_over_source": "side * (target / source)",
        "source_over_target": "side / (source / target)",
        "aspect": "the source's aspect ratio",
    },
)
_POSITIONS = exhaustive(get_args(Position), {"center": "on both sides", "top_left": "below and to the right"})
_LAYOUTS = exhaustive(get_args(Order), {"chw": "CHW", "hwc": "HWC", "hwc_as_chw": "HWC memory under a CHW shape"})
_EXPRESSIONS = exhaustive(
    get_args(StatisticsFormula),
    {
        "divide_then_standardize": "(f32(pixels) / 255 - f32({mean})) / f32({std})",
        "multiply_then_standardize": "(f32(pixels) * f32(1 / 255) - f32({mean})) / f32({std})",
        "scale_statistics_then_standardize": "(f32(pixels) - 255 * f32({mean})) / (255 * f32({std}))",
        "scale_statistics_then_multiply": "(f32(pixels) - 255 * f32({mean})) * (1 / (255 * f32({std})))",
        "divide_then_standardize_in_float64": "f32((f64(f32(pixels) / 255) - {mean}) / {std})",
        "divide_and_standardize_in_float64": "f32((f64(pixels) / 255 - {mean}) / {std})",
        "standardize_bytes": "(f32(pixels) - f32({mean})) / f32({std})",
        "standardize_bytes_by_reciprocal": "(f32(pixels) - f32({mean})) * f32(1 / f64({std}))",
        "standardize_bytes_by_float64_reciprocal": "f32(f64(f32(pixels) - f32({mean})) * (1 / f64({std})))",
    },
)
_PILLOWS = exhaustive(VERTICAL_FIRST, {"": "before 12.2", "12.2": "12.2", "13": "13"})


def differences(found: Spec, expected: Spec) -> list[Difference]:
    """At most one for each stage after decoding, in the order in which the stages run."""
    swapped = {found.output.channels, expected.output.channels} == {"rgb", "bgr"}
    stages: Any = {
        "color": _color(found, expected),
        "resize": [*_warp(found, expected), *_resize(found.steps, expected.steps), *_floats(found, expected)],
        "geometry": _geometry(found.steps, expected.steps, swapped),
        "normalize": _normalize(found, expected, swapped),
        "layout": _layout(found.output, expected.output),
    }
    return one_for_each_stage(Difference(code, stage, *texts) for stage in stages for code, *texts in stages[stage])


def decode_differences(found: Decode, expected: Decode) -> Iterator[tuple[Kind, Difference]]:
    """Each with the usual kind of file that it touches."""
    if found.exif == "ignore" != expected.exif:
        message = "it ignores the EXIF orientation, which the spec applies"
        yield "exif", Difference("exif-ignored", "decode", message, "Use ImageOps.exif_transpose, or cv2.imread.")
    elif expected.exif == "ignore" != found.exif:
        message = "it applies the EXIF orientation, which the spec ignores"
        fix = "Read files with cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION, or with cp.decode."
        yield "exif", Difference("exif-applied", "decode", message, fix)
    does, should = (
        "drops alpha" if policy.alpha == "drop" else f"composites alpha on {numbers(policy.background)}"
        for policy in (found, expected)
    )
    if does != should:
        fix = "Treat transparent files as the spec does."
        yield "alpha", Difference("alpha", "decode", f"it {does}, where the spec {should}", fix)


def _color(found: Spec, expected: Spec) -> Iterator[_Problem]:
    has, wanted = found.output.channels.upper(), expected.output.channels.upper()
    if has != wanted:
        fix = f"Convert with cv2.cvtColor(image, cv2.COLOR_{has}2{wanted}) before normalising."
        if "GRAY" in (has, wanted):
            fix = f"Do as the spec, which {_gray_words(expected.steps)}."
        elif (found.normalize.mean, found.normalize.std) != (expected.normalize.mean, expected.normalize.std):
            fix += f" Then give mean and std in {wanted} order."
        yield "channel-order", f"its channels are {has}, not {wanted}", fix
    elif (does := _gray_words(found.steps)) != (should := _gray_words(expected.steps)):
        fix = "Convert to gray only as, and where, the spec does."
        yield "gray-formula", f"it {does}, where the spec {should}", fix


def _gray_words(steps: Sequence[Step]) -> str:
    for index, step in enumerate(steps):
        if isinstance(step, Grayscale):
            is_late = any(isinstance(earlier, Resize) for earlier in steps[:index])
            return f"makes {describe_step(step)}{' after resizing' if is_late else ''}"
    return "keeps the colours"


def _floats(found: Spec, expected: Spec) -> Iterator[_Problem]:
    if found.floats != expected.floats:
        does, should = (f"{spec.floats} floats" if spec.floats else "bytes" for spec in (found, expected))
        yield "float-resize", f"it resizes {does}, not {should}", f"Resize {should}."


def _warp(found: Spec, expected: Spec) -> Iterator[_Problem]:
    if found.warp and expected.warp and found.warp.kernel != expected.warp.kernel:
        has, should = found.warp.kernel, expected.warp.kernel
        why = ": OpenCV 5 warps differently from OpenCV 4" if has[:-1] == should[:-1] else ""
        fix = f'Warp with cp.warp(image, matrix, size, kernel="{should}").'
        yield "warp-kernel", f"it warps with {has}, not {should}{why}", fix


def _resize(found: tuple[Step, ...], expected: tuple[Step, ...]) -> Iterator[_Problem]:
    found = on_floats(found, None)
    for step, wanted in zip(found, with_kernels_of(found, expected)):
        if step == wanted or not (isinstance(step, Resize) and isinstance(wanted, Resize)):
            continue
        has, should = split_kernel(step.kernel), split_kernel(wanted.kernel)
        names = [
            f"{s.kernel} ({s.enlarge_kernel} to enlarge)" if s.enlarge_kernel else s.kernel for s in (step, wanted)
        ]
        message = f"it resizes with {names[0]}, not {names[1]}"
        fix = resize_fix(wanted.kernel)
        if has[:2] == should[:2] and step.kernel in FLOAT_KERNELS and has != should:
            message += f": that is the same filter as computed by {TORCH_BUILDS[has[2]]}, and only the last bits differ"
            fix += f' If the model was trained that way, give the spec the kernel "{step.kernel}" instead.'
        elif has[:2] == should[:2] and has[0] == "pillow" and has != should:
            message += f": Pillow {_PILLOWS[has[2]]} orders the two passes differently from {_PILLOWS[should[2]]}"
            version = has[2] or "12.1"
            fix += f' If the model was trained with this Pillow, make the spec with pillow="{version}" instead.'
        elif wanted.kernel in ANTIALIASING_KERNELS and step.kernel not in ANTIALIASING_KERNELS:
            message += ", so it does not antialias"
            fix += " No flag of cv2.resize gives those bytes."
        elif step.kernel in NEAREST_KERNELS and wanted.kernel in NEAREST_KERNELS:
            message += ", which picks other pixels"
        yield "resize-kernel", message, fix


def _geometry(found: tuple[Step, ...], expected: tuple[Step, ...], swapped: bool) -> Iterator[_Problem]:
    parts: list[list[Any]] = [list(map(choices_of, without_gray(steps))) for steps in (found, expected)]
    does, should = (", then ".join(map(_describe_part, side)) or "no resize, crop or padding" for side in parts)
    if list(map(type, parts[0])) != list(map(type, parts[1])):
        message = f"it does this: {does}. The spec does this: {should}"
        stretches, should_stretch = (any(isinstance(part, Exact) for part in side) for side in parts)
        advice = "Keep the aspect ratio" if stretches and not should_stretch else "Follow the spec"
        yield "steps", message, " ".join([f"{advice}: {should}.", *_formulas(parts[1])])
        return

    for part, wanted in zip(*parts):
        changed = {name: (value, getattr(wanted, name)) for name, value in part if value != getattr(wanted, name)}
        changed.pop("note", None)
        changed.pop("kernel", None)  # a warp's, which is not geometry
        # A fill that is written in the wrong channel order is the same fault as the channels'.
        if swapped and "fill" in changed and part.fill == wanted.fill[::-1]:
            del changed["fill"]
        if [changed.pop(name) for name in ("fill", "tensor_fill", "border") if name in changed]:
            fill = _fill_words(wanted)
            yield "padding-fill", f"it pads with {_fill_words(part)}, not {fill}", f"Pad with {fill}."
        yield from (_field(name, *values, wanted) for name, values in changed.items())


def _formulas(parts: list[Any]) -> Iterator[str]:
    """For the two roundings that a rewrite gets wrong most often."""
    for part in parts:
        if isinstance(part, ShortSide) and part.max_long_side is None:
            side = _CODE[part.rounding].format(f"{part.length} * side / min(height, width)")
            yield f"Compute each side as {side}."
        elif isinstance(part, CenterCrop) and part.offset in _CODE:
            yield f"Start the crop at {_CODE[part.offset].format('(side - crop) / 2')}."


def _describe_part(part: Any) -> str:
    """A window's step, or a size rule with what tells it from the rules that it resembles."""
    if not isinstance(part, RULES):
        return describe_step(part)
    words: str = part.describe()
    if isinstance(part, (Fit, Cover)):
        return f"{words} by a float scale, rounded {_ROUNDING[part.rounding]}"
    if isinstance(part, ShortSide):
        return f"{words}, rounded {_ROUNDING[part.rounding]}"
    if isinstance(part, (DetrShortSide, Detectron2ShortSide)):
        return f"{words} as {part.rule.partition('_')[0]} has it"
    return words


def _fill_words(step: Any) -> str:
    if isinstance(step, Padding):
        return fill_words(step)
    return BORDER_WORDS[step.border] if vars(step).get("border") else numbers(step.fill)


def _field(name: str, has: Any, wanted: Any, whole: Any) -> _Problem:
    part = _describe_part(whole)
    if isinstance(has, Model) and type(has) is type(wanted):  # a rule within the part
        name = next(name for name, value in has if value != getattr(wanted, name))
        has, wanted = getattr(has, name), getattr(wanted, name)
    elif name == "rounding" and isinstance(whole, (ShortSide, Fit, Cover)):
        side = f"{whole.length} * side / short_side" if hasattr(whole, "length") else "side * scale"
        message = f"it rounds the resized sides {_ROUNDING[has]}, not {_ROUNDING[wanted]}"
        return "resized-size", message, f"Compute a side as {_CODE[wanted].format(side)}."
    if name == "offset":
        message = f"it rounds the crop's offset {_ROUNDING[has]}, not {_ROUNDING[wanted]}"
        return "window-offset", message, f"Start the crop at {_CODE[wanted].format('(side - crop) / 2')}."
    if name == "ratio":  # only one of many formulas that give those sizes
        message = f"its resized size is one pixel off now and then, as with {_RATIOS[has]}"
        return "resized-size", message, f"Compute a side from {_RATIOS[wanted]}."
    if name == "position":
        return "padding-position", f"it pads {_POSITIONS[has]}, not {_POSITIONS[wanted]}", f"Pad {_POSITIONS[wanted]}."
    if name == "enlarge":
        does, should = ("enlarges" if value else "never enlarges" for value in (has, wanted))
        fix = "Change the bound on the scale."
        return "resize-skipped", f"it {does} small images, where the spec {should} them", fix
    if name == "size" and has == wanted[::-1]:
        fix = "Pillow and OpenCV take sizes as (width, height)."
        return "sides-swapped", f"it swaps height and width in {part}", fix
    return "step-field", f"its {name} is {has}, not {wanted}, in {part}", f"Set {name} to {wanted}."


def _normalize(found: Spec, expected: Spec, swapped: bool) -> Iterator[_Problem]:
    dtype = "float16" if "float16" in (found.output.dtype, expected.output.dtype) else "float32"
    ours, theirs = (lookup_table(spec.normalize, Output(dtype=dtype)) for spec in (expected, found))
    if found.output.channel_count < expected.output.channel_count:
        ours, theirs = ours[:1], theirs[:1]
    if np.array_equal(ours, theirs) or (swapped and np.array_equal(ours[::-1], theirs)):
        return
    has, wanted = found.normalize, expected.normalize
    code, message = "normalization", f"it gives {describe_normalize(has)}, not {describe_normalize(wanted)}"
    fix = f"Compute {_expression(wanted)}."
    (mean, std), (right_mean, right_std) = _on_unit_scale(has), _on_unit_scale(wanted)
    if has.table or has.scale or wanted.table or wanted.scale:  # which have no mean and std to compare
        message += f": they differ by up to {abs(ours.astype(np.float64) - theirs).max():.1g}"
    elif np.allclose([mean, std], [right_mean, right_std], rtol=1e-5, atol=1e-7):
        gap = abs(ours.astype(np.float64) - theirs).max()
        code = "formula"
        message = f"it rounds differently, by up to {gap:.1g}: its formula is {has.formula}, not {wanted.formula}"
    elif np.allclose([mean * 255, std * 255], [right_mean, right_std], rtol=1e-3):
        code, message = "not-scaled", "it does not divide by 255"
    elif np.allclose([mean, std], [right_mean * 255, right_std * 255], rtol=1e-3):
        code, message = "scaled-twice", "it divides by 255 once too often"
    elif np.allclose([mean, std], [right_std, right_mean], rtol=1e-3):
        code, message = "mean-std-swapped", "it has mean and std swapped"
    elif np.allclose([mean, std], [right_mean[::-1], right_std[::-1]], rtol=1e-3):
        code, message = "mean-std-order", "it has mean and std in the reverse channel order"
    elif np.allclose(mean, right_mean, rtol=1e-3) and np.ptp(std) < 1e-6 < np.ptp(right_std):
        code, message = "one-std", f"it uses one std, {has.std[0]:g}, for all channels, not {numbers(wanted.std)}"
    yield code, message, fix


def _on_unit_scale(normalize: Normalize) -> np.ndarray:
    unit = 255 if normalize.on_byte_scale or normalize.formula == "none" else 1
    return np.array([np.resize(values, 3) / unit for values in (normalize.mean, normalize.std)])


def _expression(normalize: Normalize) -> str:
    """NumPy that can be pasted, for H x W x C pixels. Without the casts it would compute in float64."""
    if normalize.formula == "none":
        return "nothing: the model takes values from 0 to 255"
    if normalize.formula == "table":
        return "each value by looking it up in the spec's table"
    if normalize.scale and normalize.offset:
        code = f"f32(pixels) * f32({list(normalize.scale)}) + f32({list(normalize.offset)})"
    else:
        code = _EXPRESSIONS[normalize.formula].format(mean=list(normalize.mean), std=list(normalize.std))
    return code.replace("f32", "np.float32").replace("f64", "np.float64")


def _layout(found: Output, expected: Output) -> Iterator[_Problem]:
    if found.layout != expected.layout:
        fix = {"chw": "Use transpose(2, 0, 1), not reshape.", "hwc": "Leave the channels last."}
        message = f"it gives {_LAYOUTS[found.layout]}, not {_LAYOUTS[expected.layout]}"
        yield "layout", message, fix.get(expected.layout, "Reshape the HWC array, as training did.")
    if found.dtype != expected.dtype:
        yield "dtype", f"it gives {found.dtype}, not {expected.dtype}", f"Cast to {expected.dtype} at the end."
