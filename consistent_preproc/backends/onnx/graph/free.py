"""The graph for any source size, which plans at run time. It needs float64, so it is for onnxruntime."""

from __future__ import annotations

from typing import NamedTuple

from ....spec import Grayscale, Resize, Spec
from .builder import Value
from .free_geometry import resized, window
from .free_kernels import FreeAxis, resample
from .images import Images, as_tensor, cut, normalized, pad_with_color, pad_with_value, tensor_fill, to_gray


class _Pending(NamedTuple):
    """A resize that waits for the crops after it, so that only what they keep is computed."""

    step: Resize
    rows: FreeAxis
    columns: FreeAxis


def preprocess(images: Images, spec: Spec) -> Value:
    pending: _Pending | None = None
    tensor_margins = None
    for step in spec.steps:
        if isinstance(step, (Resize, Grayscale)):
            images, pending = _carry_out(pending, images), None
            if isinstance(step, Grayscale):
                images = to_gray(images, step.formula)
                continue
            sides = _size(images, None)
            zero = sides[0].graph.constant(0, sides[0].dtype)
            pending = _Pending(
                step, *(FreeAxis(side, to, zero, to) for side, to in zip(sides, resized(step.to, *sides)))
            )
            continue
        spans, margins = [], []
        for axis, length in enumerate(_size(images, pending)):
            start, stop = window(step, axis, length)
            spans.append((start.at_least(0), stop.at_most(length)))
            margins += [(0 - start).at_least(0), (stop - length).at_least(0)]
        if pending:
            rows, columns = (axis._replace(first=a, kept=b - a) for axis, (a, b) in zip(pending[1:], spans))
            images, pending = _carry_out(_Pending(pending.step, rows, columns), images), None
        else:
            images = cut(images, *spans)
        if getattr(step, "tensor_fill", None) is None:
            images = pad_with_color(images, margins, step.fill)
        else:
            tensor_margins = margins
    images = normalized(_carry_out(pending, images), spec)
    if tensor_margins:
        images = pad_with_value(images, tensor_margins, tensor_fill(spec))
    return as_tensor(images, spec)


def _size(images: Images, pending: _Pending | None) -> tuple[Value, Value]:
    if pending:
        return pending.rows.kept, pending.columns.kept
    assert isinstance(images.height, Value) and isinstance(images.width, Value)
    return images.height, images.width


def _carry_out(pending: _Pending | None, images: Images) -> Images:
    if pending is None:
        return images
    step, rows, columns = pending
    enlarge_kernel = step.enlarge_kernel
    if enlarge_kernel is None:
        value = resample(images, step.kernel, rows, columns)
    else:
        value = images.value.graph.branch(
            (rows.target > rows.source) | (columns.target > columns.source),
            lambda: resample(images, enlarge_kernel, rows, columns),
            lambda: resample(images, step.kernel, rows, columns),
        )
    return Images(value, "hwc", rows.kept, columns.kept, images.channels)
