"""Specs in plain words."""

from __future__ import annotations

from typing import Sequence

from .model import Spec
from .sections import Normalize
from .sizes import Cover, Exact, Fit, SizeRule
from .steps import CenterCrop, Crop, Grayscale, Pad, PadToSize, Resize, Step


def describe(spec: Spec) -> str:
    output = spec.output
    parts = [*map(describe_step, spec.steps), describe_normalize(spec.normalize)]
    return ", ".join([*parts, f"{output.channels.upper()} {output.layout.upper()} {output.dtype}"])


def describe_step(step: Step) -> str:
    if isinstance(step, Resize):
        kernels = step.kernel + (f" ({step.enlarge_kernel} to enlarge)" if step.enlarge_kernel else "")
        return f"{kernels} {describe_rule(step.to)}"
    if isinstance(step, Grayscale):
        return f"gray by the {step.formula} formula"
    if isinstance(step, CenterCrop):
        return f"centre crop {by(step.size)}"
    if isinstance(step, Crop):
        return f"crop {by(step.size)} at row {step.top} and column {step.left}"
    fill = numbers(step.fill) if step.tensor_fill is None else f"{step.tensor_fill:g} after normalising"
    if isinstance(step, Pad):
        margins = f"{step.top} above, {step.bottom} below, {step.left} left and {step.right} right"
        return f"pad {margins} with {fill}"
    if isinstance(step, PadToSize):
        target = by(step.size) + (f" modulo {step.stride}" if step.stride else "")
    else:
        target = f"a multiple of {step.multiple}"
    where = "on both sides" if step.position == "center" else "below and right"
    return f"pad to {target} {where} with {fill}"


def describe_rule(rule: SizeRule) -> str:
    if isinstance(rule, Exact):
        return f"stretch to {by(rule.size)}"
    if isinstance(rule, (Fit, Cover)):
        return f"{rule.rule} {by(rule.size)}"
    return f"short side {rule.length}" + (f" (long side up to {rule.max_long_side})" if rule.max_long_side else "")


def describe_normalize(normalize: Normalize) -> str:
    if normalize.formula == "none":
        return "values 0-255"
    if not normalize.on_byte_scale and (set(normalize.mean), set(normalize.std)) == ({0}, {1}):
        return "values 0-1"
    scale = "0-255" if normalize.on_byte_scale else "0-1"
    return f"mean {numbers(normalize.mean)} and std {numbers(normalize.std)} on {scale}"


def by(size: Sequence[int]) -> str:
    return "x".join(map(str, size))


def numbers(values: Sequence[float]) -> str:
    return f"{values[0]:g}" if len(set(values)) == 1 else f"({', '.join(f'{value:g}' for value in values)})"
