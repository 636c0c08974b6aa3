"""Specs in plain words."""

from __future__ import annotations

from ..spec import Spec, Step
from .ops import op_of
from .ops.normalize import describe_normalize


def describe(spec: Spec) -> str:
    output = spec.output
    parts = [*map(describe_step, spec.steps), describe_normalize(spec.normalize)]
    return ", ".join([*parts, f"{output.channels.upper()} {output.layout.upper()} {output.dtype}"])


def describe_step(step: Step) -> str:
    return op_of(step).describe()
