"""From a spec and a source size to a plan."""

from __future__ import annotations

from typing import Sequence

from .._support.bounds import limits
from ..errors import InputError
from ..spec import Spec
from ..spec.wording import by
from .kernels.taps import Axis
from .ops import AnyOp, op_of
from .ops.base import NothingLeft
from .ops.normalize import lookup_table
from .ops.window import fits_inside
from .stages import Arrange, Cut, Form, Lookup, Resample, Size, Stage


class Plan:
    """All decisions for one source size: stages that lead from RGB bytes, through one Lookup, to an Arrange."""

    def __init__(self, source_size: Size, stages: Sequence[Stage]) -> None:
        *_, layout = stages
        assert isinstance(layout, Arrange)
        self.source_size, self.stages, self.layout = source_size, tuple(stages), layout
        self.size, self.shape, self.dtype = layout.gives.size, layout.shape, layout.gives.dtype

    def split(self) -> tuple[tuple[Stage, ...], Lookup, tuple[Stage, ...]]:
        """The stages on bytes, the table, and the stages on the tensor's values."""
        for index, stage in enumerate(self.stages):
            if isinstance(stage, Lookup):
                return self.stages[:index], stage, self.stages[index + 1 :]
        raise AssertionError("every plan has a Lookup")


class Planner:
    """Plans for one spec. What does not depend on the size is done once, since sizes may change with every call."""

    def __init__(self, spec: Spec) -> None:
        self._output, self._table = spec.output, lookup_table(spec.normalize, spec.output)
        self._channels = spec.output.source_channels
        ops = list(enumerate(map(op_of, spec.steps)))
        self._on_pixels = [(number, op) for number, op in ops if not op.is_after_normalizing()]
        self._on_values = [(number, op) for number, op in ops if op.is_after_normalizing()]

    def plan(self, source_size: Size) -> Plan:
        limits.check_image("source_pixels", source_size, "the image")
        stages: list[Stage] = []
        pixels = _add_steps(stages, self._on_pixels, Form(source_size))
        lookup = Lookup(self._table, self._channels, Form(pixels.size, len(self._channels), self._output.dtype))
        stages.append(lookup)
        values = _add_steps(stages, self._on_values, lookup.gives)
        stages.append(Arrange(self._output.layout, self._output.shape(values.size), values))
        return Plan(source_size, stages)


def make_plan(spec: Spec, source_size: Size) -> Plan:
    return Planner(spec).plan(source_size)


def _add_steps(stages: list[Stage], ops: Sequence[tuple[int, AnyOp]], form: Form) -> Form:
    allowed = 0, 0  # the last size that passed the limits, which are slow to read
    for number, op in ops:
        source = form
        try:
            for stage in op.lower(source):
                _add(stages, stage)
                form = stage.gives
        except NothingLeft:
            problem = f"{_where(number, op, source)} leaves nothing of it"
            raise InputError(f"{problem}; use a larger image or change the step") from None
        if op.step.op != "grayscale" and not fits_inside(form.size, allowed):
            if not limits.allows_image("step_pixels", form.size):
                limits.check_image("step_pixels", form.size, f"the result of {_where(number, op, source)}")
            allowed = form.size
    return form


def _where(number: int, op: AnyOp, source: Form) -> str:
    return f"steps[{number}] ({op.step.op}) of a {by(source.size)} image"


def _add(stages: list[Stage], stage: Stage) -> None:
    """A cut is folded into the resize before it, so that only what it keeps is computed."""
    if isinstance(stage, Cut) and stages and isinstance(last := stages[-1], Resample):
        stages[-1] = Resample(last.kernel, _keeping(last.rows, stage.rows), _keeping(last.columns, stage.columns))
    else:
        stages.append(stage)


def _keeping(axis: Axis, part: range) -> Axis:
    return Axis(axis.source, axis.target, axis.kept[part.start : part.stop])
