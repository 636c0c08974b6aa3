"""From a spec and a source size to a plan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Union

import numpy as np

from .._support.bounds import limits
from ..errors import InputError
from ..spec import Grayscale, Output, Resize, Spec
from .kernels import Resample
from .sizes import resized
from .stages import Axis, Border, Cut, Gray, Size
from .tables import lookup_table
from .windows import window

Stage = Union[Resample, Cut, Border, Gray]


@dataclass(frozen=True)
class Plan:
    """All decisions for one source size: run the stages, look up the table, add `tensor_border`."""

    source_size: Size
    stages: tuple[Stage, ...]
    table: np.ndarray
    tensor_border: Border | None
    tensor_fill: float
    size: Size
    output: Output

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.output.shape(self.size)


def make_plan(spec: Spec, source_size: Size) -> Plan:
    limits.check_image("source_pixels", source_size, "the image")
    stages: list[Stage] = []
    tensor_border = None
    size = source_size
    for number, step in enumerate(spec.steps):
        if isinstance(step, Grayscale):
            stages.append(Gray(step.formula))
            continue
        where = f"steps[{number}] ({step.op}) of a {size[0]}x{size[1]} image"
        if isinstance(step, Resize):
            size = _add_resize(stages, step, size)
        else:
            rows, columns = window(step, 0, size[0]), window(step, 1, size[1])
            border = _add_cut(stages, rows, columns, size, step.fill, where)
            size = len(rows), len(columns)
            if getattr(step, "tensor_fill", None) is not None:
                tensor_border = border
            elif border:
                stages.append(border)
        limits.check_image("step_pixels", size, f"the result of {where}")
    table = lookup_table(spec.normalize, spec.output)
    return Plan(source_size, tuple(stages), table, tensor_border, spec.tensor_fill or 0.0, size, spec.output)


def _add_resize(stages: list[Stage], step: Resize, size: Size) -> Size:
    height, width = resized(step.to, size)
    if (height, width) != size:
        grows = height > size[0] or width > size[1]
        kernel = step.enlarge_kernel if grows and step.enlarge_kernel else step.kernel
        stages.append(Resample(kernel, Axis(size[0], height, range(height)), Axis(size[1], width, range(width))))
    return height, width


def _add_cut(
    stages: list[Stage], rows: range, columns: range, size: Size, fill: tuple[int, int, int], where: str
) -> Border | None:
    """Adds the part of a window that cuts, and returns the part that pads."""
    top, bottom = max(rows.start, 0), min(rows.stop, size[0])
    left, right = max(columns.start, 0), min(columns.stop, size[1])
    if top >= bottom or left >= right:
        raise InputError(f"{where} leaves nothing of it; use a larger image or change the step")
    if (bottom - top, right - left) != size:
        last = stages[-1] if stages else None
        if isinstance(last, Resample):
            stages[-1] = Resample(
                last.kernel,
                last.rows._replace(kept=last.rows.kept[top:bottom]),
                last.columns._replace(kept=last.columns.kept[left:right]),
            )
        else:
            stages.append(Cut(size, range(top, bottom), range(left, right)))
    margins = top - rows.start, rows.stop - bottom, left - columns.start, columns.stop - right
    return Border(*margins, fill) if any(margins) else None
