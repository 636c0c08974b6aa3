"""From a spec and a source size to a plan."""

from __future__ import annotations

from typing import Callable, Sequence, Tuple

import numpy as np

from .._support.bounds import limits
from ..errors import InputError
from ..spec import Resize, Spec
from ..spec.wording import by
from .kernels.taps import Axis
from .matrices import Matrix
from .ops import AnyOp, WarpOp, op_of
from .ops.base import NothingLeft
from .ops.normalize import around_resize, lookup_table, operations_of, tensor_value
from .ops.window import fits_inside
from .stages import CropStage, Form, Formula, Lookup, NormalizeStage, PadStage, Resample, Size, Stage, TransposeStage

NumberedOps = Sequence[Tuple[int, AnyOp]]


class Plan:
    """All decisions for one source: stages that lead from RGB bytes, through one Lookup, to an Arrange.

    `table` has the tensor's value for each byte. It is the Lookup's own, unless a float resize follows that.
    `formula` leads from a byte to that value, for a backend that would rather compute it. It is only a suggestion.
    """

    def __init__(self, source_size: Size, stages: Sequence[Stage], table: np.ndarray, formula: Formula) -> None:
        *_, layout = stages
        assert isinstance(layout, TransposeStage)
        self.source_size, self.stages, self.layout, self.table = source_size, tuple(stages), layout, table
        self.formula = formula
        self.size, self.shape, self.dtype = layout.gives.size, layout.shape, layout.gives.dtype

    def split(self) -> tuple[tuple[Stage, ...], Lookup, tuple[Stage, ...]]:
        """The stages on bytes, the table, and the stages on its values."""
        for index, stage in enumerate(self.stages):
            if isinstance(stage, Lookup):
                return self.stages[:index], stage, self.stages[index + 1 :]
        raise AssertionError("every plan has a Lookup")


class Planner:
    """Plans for one spec. What does not depend on the size is done once, since sizes may change with every call."""

    def __init__(self, spec: Spec) -> None:
        self._output, self._table = spec.output, lookup_table(spec.normalize, spec.output)
        self._channels = spec.output.source_channels
        self._formula = Formula(operations_of(spec.normalize, len(self._channels)), spec.output.quantization)
        self._tensor_fill = (tensor_value(spec.tensor_fill or 0, spec.output),) * len(self._channels)
        self._around_resize = spec.floats and around_resize(spec.normalize, spec.floats, len(self._channels))
        ops = list(enumerate(map(op_of, spec.steps)))
        end = len(ops) - (spec.tensor_fill is not None)
        floats = next((number for number, op in ops if isinstance(op.step, Resize) and op.step.floats), end)
        self._on_pixels, self._on_floats, self._on_values = ops[:floats], ops[floats:end], ops[end:]

    def plan(self, source_size: Size, matrix: Matrix | None = None) -> Plan:
        """`matrix` takes the place of the one that the spec's warp would find."""
        limits.check_image("source_pixels", source_size)
        stages: list[Stage] = []
        size = _add_steps(stages, self._on_pixels, Form(source_size), matrix).size
        count, dtype = len(self._channels), self._output.dtype
        if self._around_resize:
            table, operations = self._around_resize
            stages.append(Lookup(table, self._channels, Form(size, count, "float32")))
            size = _add_steps(stages, self._on_floats, stages[-1].gives).size
            _refill(stages, lambda color: tuple(table[np.arange(count), color.take(self._channels)].tolist()))
            stages.append(NormalizeStage(operations, self._output.quantization, Form(size, count, dtype)))
        else:
            stages.append(Lookup(self._table, self._channels, Form(size, count, dtype)))
        if self._on_values:
            size = _add_steps(stages, self._on_values, stages[-1].gives).size
            _refill(stages, lambda color: self._tensor_fill)
        stages.append(TransposeStage(self._output.layout, self._output.shape(size), stages[-1].gives))
        return Plan(source_size, stages, self._table, self._formula)


def make_plan(spec: Spec, source_size: Size, matrix: Matrix | None = None) -> Plan:
    return Planner(spec).plan(source_size, matrix)


def _refill(stages: list[Stage], values_for: Callable[[np.ndarray], tuple[float, ...]]) -> None:
    """After the Lookup only the last step can pad, and its op knows only a colour."""
    if isinstance(last := stages[-1], PadStage):
        stages[-1] = last._replace(fill=values_for(np.array(last.fill)))


def _add_steps(stages: list[Stage], ops: NumberedOps, form: Form, matrix: Matrix | None = None) -> Form:
    allowed = 0, 0  # the last size that passed the limits, which are slow to read
    for number, op in ops:
        source = form
        try:
            for stage in op.lower(source, matrix) if matrix and isinstance(op, WarpOp) else op.lower(source):
                _add(stages, stage)
                form = stage.gives
        except NothingLeft:
            problem = f"{_where(number, op, source)} leaves nothing of it"
            raise InputError(problem, "use a larger image or change the step") from None
        if op.step.op != "grayscale" and not fits_inside(form.size, allowed):
            if not limits.allows_image("step_pixels", form.size):
                limits.check_image("step_pixels", form.size, f"the result of {_where(number, op, source)}")
            allowed = form.size
    return form


def _where(number: int, op: AnyOp, source: Form) -> str:
    return f"steps[{number}] ({op.step.op}) of a {by(source.size)} image"


def _add(stages: list[Stage], stage: Stage) -> None:
    """A cut is folded into the resize before it, so that only what it keeps is computed."""
    if isinstance(stage, CropStage) and stages and isinstance(last := stages[-1], Resample):
        rows, columns = _keeping(last.rows, stage.rows), _keeping(last.columns, stage.columns)
        stages[-1] = Resample(last.kernel, rows, columns, last.channels, last.dtype)
    else:
        stages.append(stage)


def _keeping(axis: Axis, part: range) -> Axis:
    return Axis(axis.source, axis.target, axis.kept[part.start : part.stop])
