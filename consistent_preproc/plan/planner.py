"""From a spec and a source size to a plan."""

from __future__ import annotations

from typing import Sequence

from .._support.bounds import limits
from ..errors import InputError
from ..spec import Spec
from .kernels.taps import Axis
from .ops import GrayOp, op_of
from .ops.base import NothingLeft
from .ops.normalize import lookup_table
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
        self._ops = list(enumerate(map(op_of, spec.steps)))

    def plan(self, source_size: Size) -> Plan:
        limits.check_image("source_pixels", source_size, "the image")
        stages: list[Stage] = []
        pixels = self._add_steps(stages, Form(source_size), after_normalizing=False)
        channels = self._output.source_channels
        lookup = Lookup(self._table, channels, Form(pixels.size, len(channels), self._output.dtype))
        stages.append(lookup)
        values = self._add_steps(stages, lookup.gives, after_normalizing=True)
        stages.append(Arrange(self._output.layout, self._output.shape(values.size), values))
        return Plan(source_size, stages)

    def _add_steps(self, stages: list[Stage], form: Form, *, after_normalizing: bool) -> Form:
        for number, op in self._ops:
            if op.is_after_normalizing() != after_normalizing:
                continue
            where = f"steps[{number}] ({op.step.op}) of a {form.size[0]}x{form.size[1]} image"
            try:
                for stage in op.lower(form):
                    _add(stages, stage)
                    form = stage.gives
            except NothingLeft:
                raise InputError(f"{where} leaves nothing of it; use a larger image or change the step") from None
            if not isinstance(op, GrayOp):  # which makes nothing larger
                limits.check_image("step_pixels", form.size, f"the result of {where}")
        return form


def make_plan(spec: Spec, source_size: Size) -> Plan:
    return Planner(spec).plan(source_size)


def _add(stages: list[Stage], stage: Stage) -> None:
    """A cut is folded into the resize before it, so that only what it keeps is computed."""
    if isinstance(stage, Cut) and stages and isinstance(last := stages[-1], Resample):
        stages[-1] = Resample(last.kernel, _keeping(last.rows, stage.rows), _keeping(last.columns, stage.columns))
    else:
        stages.append(stage)


def _keeping(axis: Axis, part: range) -> Axis:
    return Axis(axis.source, axis.target, axis.kept[part.start : part.stop])
