"""A spec with its size rules written down, from which the extension plans each new size without Python's planner."""

from __future__ import annotations

from ...plan.expressions import Expression
from ...plan.numbers import Number, Symbol
from ...plan.ops import GrayOp, ResizeOp, WarpOp, op_of
from ...plan.ops.normalize import around_resize, lookup_table, operations_of, tensor_value
from ...plan.stages import Formula, is_planar
from ...spec import Spec
from .constants import FixedForm, FixedSpec, FixedStep, code_of
from .extension import GRAYSCALE, KERNEL_CODES, RESIZE, WINDOW, core, fixed_floats, fixed_form

# In the order of the enum in csrc/python/any_size.c.
_OPERATIONS = (
    *("constant", "height", "width", "add", "subtract", "multiply", "divide", "less", "greater"),
    *("floor", "ceil", "round", "larger", "smaller", "choose"),
)


class _Program:
    """Each line is an operation, the three earlier lines that it takes, and a constant."""

    def __init__(self) -> None:
        self.lines: list[tuple[int, int, int, int, float]] = []
        self._line_of: dict[int, int] = {}

    def line_of(self, number: Number) -> int:
        if not isinstance(number, Symbol):
            self.lines.append((_OPERATIONS.index("constant"), 0, 0, 0, number))
            return len(self.lines) - 1
        assert isinstance(number, Expression)
        if id(number) not in self._line_of:
            first, second, third = [*map(self.line_of, number.operands), 0, 0, 0][:3]
            self._line_of[id(number)] = len(self.lines)
            self.lines.append((_OPERATIONS.index(number.operation), first, second, third, 0))
        return self._line_of[id(number)]


def rules_of(spec: Spec) -> object | None:
    """What `core.prepare_size` takes. None for a spec that warps, since each of its boxes has a matrix of its own."""
    height: Number = Expression("height")
    width: Number = Expression("width")
    steps: list[FixedStep] = []
    edges: list[tuple[Number, ...]] = []
    for op in map(op_of, spec.steps):
        if isinstance(op, WarpOp):
            return None
        if isinstance(op, GrayOp):
            steps.append(FixedStep(GRAYSCALE, formula=code_of("formula", op.step.formula)))
            edges.append((0, 0, height, width))
            continue
        if isinstance(op, ResizeOp):
            enlarge_kernel = KERNEL_CODES[op.step.enlarge_kernel] if op.step.enlarge_kernel else (0, 0)
            step = FixedStep(RESIZE, kernel=KERNEL_CODES[op.step.kernel], enlarge_kernel=enlarge_kernel)
            steps.append(step._replace(keeps_floats=bool(op.step.floats)))
        else:
            border = code_of("border", op.border() or "none")
            steps.append(FixedStep(WINDOW, fill=op.step.fill, tensor_fill=op.is_after_normalizing(), border=border))
        top, left, bottom, right = op.edges(height, width)
        edges.append((top, left, bottom, right))
        height, width = bottom - top, right - left
    program = _Program()
    results = [tuple(map(program.line_of, each)) for each in edges]
    return core.prepare_rules(FixedSpec((0, 0), steps, _form_of(spec)), program.lines, results)


def _form_of(spec: Spec) -> FixedForm:
    output, float_table = spec.output, b""
    operations = operations_of(spec.normalize, output.channel_count)
    if spec.floats:
        table, operations = around_resize(spec.normalize, spec.floats, output.channel_count)
        float_table = table.tobytes()
    floats = fixed_floats(float_table, Formula(operations, output.quantization), output.dtype)
    tensor_fill, table = tensor_value(spec.tensor_fill or 0, output), lookup_table(spec.normalize, output)
    return fixed_form(output.source_channels, is_planar(output.layout), table, tensor_fill, floats)
