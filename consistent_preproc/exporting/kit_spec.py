"""A spec as the C kit's preproc_spec.h and preproc_spec.c."""

from __future__ import annotations

import textwrap

import numpy as np
from typing_extensions import assert_never

from ..backends.native.constants import constant_of, filter_and_revision
from ..plan.extent import fixed_size
from ..plan.numbers import Number
from ..plan.ops import AnyOp, AnyWindow, GrayOp, ResizeOp, WindowOp, op_of
from ..plan.ops.normalize import lookup_table
from ..plan.ops.sizes import new_sides
from ..plan.stages import is_planar
from ..plan.wording import describe
from ..spec import Spec
from .c_numbers import edges_function
from .kit_cases import braced

HEADER = "preproc_spec.h"
_ELEMENTS = {"float32": "float", "float16": "uint16_t /* the bits of an IEEE half */", "uint8": "uint8_t"}


def banner(spec: Spec) -> str:
    words = textwrap.fill(describe(spec), 110, initial_indent=" * ", subsequent_indent=" * ")
    return f"/* Written by consistent-preproc export-c. Don't edit.\n{words}\n */\n"


def spec_header(spec: Spec) -> str:
    size = fixed_size(spec)
    sides = "/* Height and width depend on the image: see cp_measure. */"
    if size:
        sides = f"#define PREPROC_HEIGHT {size[0]}\n#define PREPROC_WIDTH {size[1]}"
    return f"""{banner(spec)}#ifndef PREPROC_SPEC_H
#define PREPROC_SPEC_H

#include "consistent_preproc.h"

#define PREPROC_FINGERPRINT "{spec.fingerprint}"
#define PREPROC_APPLY_EXIF {int(spec.decode.exif != "ignore")} /* whether your decoder must turn a file upright */
#define PREPROC_CHANNELS {spec.output.channel_count}
{sides}

typedef {_ELEMENTS[spec.output.dtype]} preproc_element;

#ifdef __cplusplus
extern "C" {{
#endif
extern const cp_spec preproc_spec;
#ifdef __cplusplus
}}
#endif

#endif
"""


def spec_source(spec: Spec) -> str:
    output = spec.output
    element_bytes = np.dtype(output.dtype).itemsize
    table = ", ".join(_bits_of(lookup_table(spec.normalize, output)))
    (tensor_fill,) = _bits_of(np.array([spec.tensor_fill or 0], output.dtype))
    functions, steps = "", ""
    for index, op in enumerate(map(op_of, spec.steps)):
        function, fields = step_source(op, f"step_{index}")
        functions += function and f"/* {op.describe()} */\n{function}\n"
        steps += "    {\n" + "".join(f"        .{name} = {value},\n" for name, value in fields.items()) + "    },\n"
    return f"""{banner(spec)}#include <math.h>

#include "{HEADER}"

#ifdef __FAST_MATH__
#error "-ffast-math changes the sizes"
#endif

{functions}static const cp_step steps[] = {{
{steps or "    {0}, /* unused: C has no empty arrays */"}}};

/* The bits of each channel's 256 values, so that no compiler can round them. */
static const uint{8 * element_bytes}_t table[] = {{
{textwrap.fill(table, 110, initial_indent="    ", subsequent_indent="    ")}
}};
static const uint{8 * element_bytes}_t tensor_fill = {tensor_fill};

const cp_spec preproc_spec = {{
    .steps = steps,
    .step_count = {len(spec.steps)},
    .channels = {output.channel_count},
    .source_channel = {braced(output.source_channels)},
    .planar = {int(is_planar(output.layout))},
    .element_bytes = {element_bytes},
    .table = table,
    .tensor_fill = &tensor_fill,
}};
"""


def _bits_of(values: np.ndarray) -> list[str]:
    return [f"0x{bits:0{2 * values.itemsize}x}" for bits in values.ravel().view(f"u{values.itemsize}").tolist()]


def step_source(op: AnyOp, function_name: str) -> tuple[str, dict[str, str]]:
    """The function that gives the step's edges, if it has any, and its fields of cp_step."""
    if isinstance(op, ResizeOp):
        step = op.step
        fields = {"op": "CP_OP_RESIZE", "edges_for": function_name, "kernel": _kernel(step.kernel)}
        if step.enlarge_kernel:
            fields["enlarge_kernel"] = _kernel(step.enlarge_kernel)
        return edges_function(function_name, lambda height, width: (0, 0, *new_sides(step.to, height, width))), fields
    if isinstance(op, WindowOp):
        fields = {"op": "CP_OP_WINDOW", "edges_for": function_name, "fill": braced(op.step.fill)}
        if op.is_after_normalizing():
            fields["tensor_fill"] = "1"
        return edges_function(function_name, lambda height, width: _window_edges(op, height, width)), fields
    if isinstance(op, GrayOp):
        return "", {"op": "CP_OP_GRAYSCALE", "formula": constant_of("formula", op.step.formula)}
    assert_never(op)


def _window_edges(op: AnyWindow, height: Number, width: Number) -> tuple[Number, ...]:
    (top, bottom), (left, right) = op.span(0, height), op.span(1, width)
    return top, left, bottom, right


def _kernel(kernel: str) -> str:
    name, revision = filter_and_revision(kernel)
    return braced([constant_of("filter", name), constant_of("revision", revision)])
