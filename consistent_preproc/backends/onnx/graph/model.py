"""A preprocessing graph as a whole ONNX model: its input, its output and its metadata."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np
import onnx
from onnx import helper

from ...._support.version import __version__
from ....errors import InputError, choice
from ....plan import Plan, Size, make_plan
from ....plan.color import yuv_conversion, yuv_rule
from ....plan.extent import fixed_size
from ....runtimes.session import PIXELS_KEY, SPEC_KEY
from ....spec import Spec
from ....spec.storage import spec_text
from . import dynamic, static
from .builder import Count, Graph, Value, element_type
from .images import Images, from_nv12

OPSET, IR_VERSION = 13, 7
INPUT, OUTPUT = "image", "tensor"
_PREFIX = "preproc/"


class PixelInput(NamedTuple):
    """What a graph takes: N x H x W x 3, or for nv12 N x 3H/2 x W. A `size` of None stands for any."""

    size: Size | None
    format: str = "rgb"
    matrix: str | None = None
    range: str | None = None
    dtype: str = "uint8"

    def checked(self) -> PixelInput:
        format = choice("input format", self.format, ("rgb", "bgr", "nv12"))
        dtype = choice("input dtype", self.dtype, ("uint8", "float32"))
        if format != "nv12":
            if self.matrix or self.range:
                raise InputError(f"matrix and range apply to nv12, not to {format}")
            return PixelInput(self.size, format, dtype=dtype)
        if self.size and (self.size[0] % 2 or self.size[1] % 2):
            raise InputError(f"an nv12 frame has even sides, not {self.size[0]}x{self.size[1]}")
        return PixelInput(self.size, format, *yuv_conversion(self.matrix, self.range), dtype)


def build_model(spec: Spec, pixels: PixelInput, prefix: str = _PREFIX) -> onnx.ModelProto:
    if pixels.size:
        model = model_of_plan(make_plan(spec, pixels.size), pixels, prefix)
    else:
        size: Any = fixed_size(spec) or ("tensor_height", "tensor_width")
        model = _as_model(dynamic.preprocess(_read_input(pixels, prefix), spec), spec.output.shape(size), pixels)
    takes = " ".join(filter(None, (pixels.format, pixels.matrix, pixels.range)))
    helper.set_model_props(model, {SPEC_KEY: spec_text(spec), PIXELS_KEY: takes})
    return model


def model_of_plan(plan: Plan, pixels: PixelInput, prefix: str = _PREFIX) -> onnx.ModelProto:
    return _as_model(static.preprocess(_read_input(pixels, prefix), plan), plan.shape, pixels)


def _as_model(tensor: Value, shape: Sequence[int | str], pixels: PixelInput) -> onnx.ModelProto:
    graph = tensor.graph
    if tensor.name == INPUT:
        tensor = tensor.apply("Identity")
    while graph.nodes[-1].output[0] != tensor.name:  # sizes that nothing went on to use
        graph.nodes.pop()
    graph.nodes[-1].output[0] = OUTPUT
    return helper.make_model(
        helper.make_graph(
            graph.nodes,
            "preprocessing",
            [helper.make_tensor_value_info(INPUT, element_type(pixels.dtype), ["batch", *_input_shape(pixels)])],
            [helper.make_tensor_value_info(OUTPUT, element_type(tensor.dtype), ["batch", *shape])],
            graph.initializers,
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="consistent_preproc",
        producer_version=__version__,
    )


def _input_shape(pixels: PixelInput) -> Sequence[int | str]:
    if pixels.format == "nv12":
        return (pixels.size[0] * 3 // 2, pixels.size[1]) if pixels.size else ("rows", "width")
    return (*pixels.size, 3) if pixels.size else ("height", "width", 3)


def _read_input(pixels: PixelInput, prefix: str) -> Images:
    given = Value(Graph(prefix), INPUT, np.dtype(pixels.dtype))
    levels = given.cast(np.float32)  # the first thing, as TensorRT demands of uint8
    height: Count
    width: Count
    if pixels.size:
        height, width = pixels.size
    else:
        shape = levels.apply("Shape", dtype=np.int64).cast(np.float64)
        height, width = (shape.gather(np.array(axis), 0) for axis in (1, 2))
        height = height / 1.5 if pixels.format == "nv12" else height
    if pixels.matrix and pixels.range:
        return from_nv12(levels, height, width, yuv_rule(pixels.matrix, pixels.range))
    return Images(levels, "hwc", height, width, pixels.format)
