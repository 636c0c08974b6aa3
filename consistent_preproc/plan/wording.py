"""Specs in plain words."""

from __future__ import annotations

from ..spec import Spec, Step
from .ops import op_of
from .ops.normalize import describe_normalize


def describe(spec: Spec) -> str:
    output = spec.output
    parts = [*map(describe_step, spec.steps), describe_normalize(spec.normalize)]
    tensor = f"{output.channels.upper()} {output.layout.upper()} {output.dtype}"
    if output.quantization:
        tensor += f" with scale {output.quantization.scale:g} and zero point {output.quantization.zero_point}"
    return ", ".join([*parts, tensor])


def describe_step(step: Step) -> str:
    return op_of(step).describe()
