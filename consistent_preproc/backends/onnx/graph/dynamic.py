"""The graph for any source size. It runs the ops' own sizes and windows, in float64, so it is for onnxruntime."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from typing_extensions import assert_never

from ....errors import UnsupportedError
from ....plan.numbers import Number
from ....plan.ops import AnyOp, AnyWindow, GrayOp, ResizeOp, WarpOp, WindowOp, op_of
from ....plan.ops.normalize import lookup_table, tensor_value
from ....plan.ops.resize import grows
from ....plan.ops.sizes import new_sides
from ....spec import Resize, Spec
from ....spec.steps import BorderMode
from .builder import Value
from .dynamic_kernels import FreeAxis, resample
from .images import Images, as_tensor, cut, in_memory_order, looked_up, pad, to_gray


class _Pending(NamedTuple):
    """A resize that waits for the crop after it, so that only what that keeps is computed."""

    step: Resize
    rows: FreeAxis
    columns: FreeAxis


def preprocess(images: Images, spec: Spec) -> Value:
    ops, output = [op_of(step) for step in spec.steps], spec.output
    images = _run(images, [op for op in ops if not op.is_after_normalizing()])
    images = in_memory_order(images, output.layout)
    images = looked_up(images, lookup_table(spec.normalize, output), output.source_channels)
    images = _run(images, [op for op in ops if op.is_after_normalizing()], tensor_value(spec.tensor_fill or 0, output))
    return as_tensor(images, output.layout, output.dtype)


def _run(images: Images, ops: list[AnyOp], tensor_fill: float | None = None) -> Images:
    pending: _Pending | None = None
    for op in ops:
        if isinstance(op, ResizeOp):
            images = _carry_out(pending, images)
            pending = _start_resize(op.step, images)
        elif isinstance(op, WindowOp):
            fill = op.step.fill if tensor_fill is None else (tensor_fill,)
            images, pending = _show(op, fill, pending, images), None
        elif isinstance(op, WarpOp):
            raise UnsupportedError("a warp needs a graph for one source size", "give input_size (--input-size)")
        elif isinstance(op, GrayOp):
            images, pending = to_gray(_carry_out(pending, images), op.step.formula), None
        else:
            assert_never(op)
    return _carry_out(pending, images)


def _as_value(images: Images, number: Number) -> Value:
    return images.value.graph.constant(number, np.float64)


def _start_resize(step: Resize, images: Images) -> _Pending:
    height, width, zero = (_as_value(images, number) for number in (images.height, images.width, 0))
    new_height, new_width = (_as_value(images, side) for side in new_sides(step.to, height, width))
    return _Pending(step, FreeAxis(height, new_height, zero, new_height), FreeAxis(width, new_width, zero, new_width))


def _show(op: AnyWindow, fill: tuple[float, ...], pending: _Pending | None, images: Images) -> Images:
    size = (pending.rows.kept, pending.columns.kept) if pending else (images.height, images.width)
    kept, margins = [], []
    for axis, length in enumerate(size):
        start, stop = (_as_value(images, edge) for edge in op.span(axis, size))
        kept.append((start.at_least(0), stop.at_most(length)))
        margins += [(0 - start).at_least(0), (stop - length).at_least(0)]
    if pending:
        (top, bottom), (left, right) = kept
        rows = pending.rows._replace(first=top, kept=bottom - top)
        columns = pending.columns._replace(first=left, kept=right - left)
        images = _carry_out(_Pending(pending.step, rows, columns), images)
    elif not op.is_after_normalizing():  # which never cuts
        images = cut(images, *kept)
    mode = op.border()
    if mode is None:
        return pad(images, margins, fill)
    for name, (before, after) in (("h", margins[:2]), ("w", margins[2:])):
        inside = _as_value(images, images.length(name))
        padded = inside + before + after
        index = _mirrored(inside.graph.count_to(padded) - before, inside, mode)
        images = images.resized(images.value.gather(index, images.axis(name)), name, padded)
    return images


def _mirrored(index: Value, length: Value, mode: BorderMode) -> Value:
    if mode == "replicate":
        return index.at_least(0).at_most(length - 1)
    if mode == "reflect":
        period, last = (length * 2 - 2).at_least(1), length * 2 - 2
    elif mode == "symmetric":
        period, last = length * 2, length * 2 - 1
    else:
        assert_never(mode)
    index = index - (index / period).floor() * period
    return index.at_most(last - index)


def _carry_out(pending: _Pending | None, images: Images) -> Images:
    if pending is None:
        return images
    step, rows, columns = pending
    enlarge_kernel = step.enlarge_kernel
    if enlarge_kernel is None:
        value = resample(images, step.kernel, rows, columns)
    else:
        graph = images.value.graph
        value = graph.branch(
            graph.constant(grows((rows.source, columns.source), (rows.target, columns.target)), bool),
            lambda: resample(images, enlarge_kernel, rows, columns),
            lambda: resample(images, step.kernel, rows, columns),
        )
    return Images(value, "hwc", rows.kept, columns.kept, images.channels)
