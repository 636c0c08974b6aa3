"""A spec as the C kit's preproc_spec.h and preproc_spec.c."""

from __future__ import annotations

import functools

import numpy as np
from typing_extensions import assert_never

from ..backends.native.constants import constant_of, filter_and_revision
from ..plan.extent import fixed_size
from ..plan.ops import AnyOp, GrayOp, ResizeOp, WarpOp, WindowOp, op_of
from ..plan.ops.normalize import around_resize, lookup_table, operations_of, tensor_value
from ..plan.ops.warp import whole_image
from ..plan.stages import is_planar
from ..plan.wording import describe
from ..spec import Spec, Warp
from .c_edges import edges_function
from .kit_cases import braced, c_matrix, wrapped

HEADER = "preproc_spec.h"
BANNER_START = "/* Written by consistent-preproc export-c. Don't edit."
_HEAD = "extern const cp_head preproc_spec_head; /* for cp_classify or cp_detect */"
_NO_HEAD = "/* There is no preproc_spec_head: the kit reads only a classifier, a YOLO or a DETR, as it was recorded. */"
_ELEMENTS = {
    "float32": "float",
    "float16": "uint16_t /* the bits of an IEEE half */",
    "uint8": "uint8_t",
    "int8": "int8_t",
}


def banner(spec: Spec) -> str:
    return f"{BANNER_START}\n{wrapped(describe(spec), ' * ')}\n */\n"


def spec_header(spec: Spec, core_checksum: str, input_count: int, has_head: bool = False) -> str:
    """A second kit of the same name, or of another release, must not compile silently as the first."""
    size = fixed_size(spec)
    sides = "/* Height and width depend on the image: see cp_measure. */"
    if size:
        sides = f"#define PREPROC_HEIGHT {size[0]}\n#define PREPROC_WIDTH {size[1]}"
    return f"""{banner(spec)}#if defined(PREPROC_SPEC_H) && PREPROC_SPEC_H != 0x{spec.fingerprint[:8]}u
#error "two kits have this name; give each its own with export-c --name"
#endif
#if defined(CP_CORE_CHECKSUM) && CP_CORE_CHECKSUM != 0x{core_checksum}u
#error "two kits come from different releases; export both with the same one"
#endif

#ifndef PREPROC_SPEC_H
#define PREPROC_SPEC_H 0x{spec.fingerprint[:8]}u
#define CP_CORE_CHECKSUM 0x{core_checksum}u

#include "consistent_preproc.h"
#include "cp_other_inputs.h"
#include "cp_predict.h"

#define PREPROC_FINGERPRINT "{spec.fingerprint}"
#define PREPROC_APPLY_EXIF {int(spec.decode.exif != "ignore")} /* whether your decoder must turn a file upright */
#define PREPROC_CHANNELS {spec.output.channel_count}
{sides}
#define PREPROC_INPUT_COUNT {input_count} /* that the model takes beside the image */

typedef {_ELEMENTS[spec.output.dtype]} preproc_element;

#ifdef __cplusplus
extern "C" {{
#endif
extern const cp_spec preproc_spec;
extern const cp_input preproc_spec_inputs[];
{_HEAD if has_head else _NO_HEAD}
#ifdef __cplusplus
}}
#endif

#endif
"""


def spec_source(spec: Spec) -> str:
    output = spec.output
    element_bytes = np.dtype(output.dtype).itemsize
    table = ", ".join(_bits_of(lookup_table(spec.normalize, output)))
    (tensor_fill,) = _bits_of(np.array([tensor_value(spec.tensor_fill or 0, output)], output.dtype))
    float_table, more_fields = _floats_source(spec)
    if spec.decode.window:
        more_fields += f"    .window = {braced(spec.decode.window)},\n"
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
{wrapped(table)}
}};
static const uint{8 * element_bytes}_t tensor_fill = {tensor_fill};
{float_table}
const cp_spec preproc_spec = {{
    .steps = steps,
    .step_count = {len(spec.steps)},
    .channels = {output.channel_count},
    .source_channel = {braced(output.source_channels)},
    .planar = {int(is_planar(output.layout))},
    .element_bytes = {element_bytes},
    .table = table,
    .tensor_fill = &tensor_fill,
{more_fields}}};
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
        if step.floats:
            fields["keeps_floats"] = "1"
        return edges_function(function_name, op.edges), fields
    if isinstance(op, WindowOp):
        fields = {"op": "CP_OP_WINDOW", "edges_for": function_name, "fill": braced(op.step.fill)}
        if op.is_after_normalizing():
            fields["tensor_fill"] = "1"
        if border := op.border():
            fields["border"] = constant_of("border", border)
        return edges_function(function_name, op.edges), fields
    if isinstance(op, GrayOp):
        return "", {"op": "CP_OP_GRAYSCALE", "formula": constant_of("formula", op.step.formula)}
    if isinstance(op, WarpOp):
        return _warp_source(op.step, function_name)
    assert_never(op)


def _warp_source(step: Warp, function_name: str) -> tuple[str, dict[str, str]]:
    rule, functions = step.by, ""
    fields = {
        "op": "CP_OP_WARP",
        "fill": braced(step.fill),
        "border": constant_of("border", step.border or "none"),
        "warp.kernel": constant_of("warp", step.kernel),
        "warp.by": constant_of("by", rule.rule),
        "warp.size": braced(step.size),
    }
    if rule.rule == "matrix":
        fields["warp.matrix"] = c_matrix(rule.matrix)
    elif rule.rule == "box":
        fields.update({"warp.method": constant_of("method", rule.method), "warp.padding": rule.padding.hex()})
    elif rule.rule == "whole_image":
        sizes = functools.partial(whole_image, rule, step.size)
        fields.update({"edges_for": function_name, "warp.shown_for": f"{function_name}_shown"})
        functions = edges_function(function_name, lambda height, width: (0, 0, *sizes(height, width)[:2]))
        functions += edges_function(f"{function_name}_shown", lambda height, width: (0, 0, 0, sizes(height, width)[2]))
    elif rule.rule != "given":
        assert_never(rule)
    return functions, fields


def _floats_source(spec: Spec) -> tuple[str, str]:
    """The table before a float resize, if there is one, and the fields of cp_floats. Hexadecimal floats are exact."""
    output, declaration = spec.output, ""
    fields: dict[str, object] = {"dtype": constant_of("dtype", output.dtype)}
    operations = operations_of(spec.normalize, output.channel_count)
    if spec.floats:
        table, operations = around_resize(spec.normalize, spec.floats, output.channel_count)
        declaration = f"static const float float_table[] = {{\n{wrapped(', '.join(map(_exact, table.ravel())))}\n}};\n"
        fields["table"] = "float_table"
    fields["operation_count"] = len(operations)
    for index, (name, by) in enumerate(operations):
        fields[f"operations[{index}]"] = braced([constant_of("operator", name), braced(map(_exact, np.resize(by, 3)))])
    scale, zero_point = (output.quantization.scale, output.quantization.zero_point) if output.quantization else (1, 0)
    fields.update(scale=_exact(scale), zero_point=zero_point)
    return declaration, "".join(f"    .floats.{name} = {value},\n" for name, value in fields.items())


def _exact(value: float) -> str:
    digits, _, exponent = float(np.float32(value)).hex().partition("p")
    return f"{digits.rstrip('0')}p{exponent}f"


def _kernel(kernel: str) -> str:
    name, revision = filter_and_revision(kernel)
    return braced([constant_of("filter", name), constant_of("revision", revision)])
