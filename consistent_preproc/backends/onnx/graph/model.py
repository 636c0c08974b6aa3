"""A preprocessing graph as a whole ONNX model: its input, its output and its metadata."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from ...._support.version import __version__
from ....errors import InputError, choice
from ....models.onnxfile import PIXELS_KEY, SPEC_KEY
from ....plan import Size, make_plan
from ....plan.color import YUV_MATRICES, YUV_RANGES, yuv_rule
from ....plan.extent import fixed_size
from ....spec import Spec
from ....spec.storage import spec_text
from . import fixed, free
from .builder import Count, Graph, Value, element_type
from .images import Images, from_nv12

OPSET, IR_VERSION = 13, 7
INPUT, OUTPUT = "image", "tensor"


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
        matrix = choice("matrix", self.matrix or "bt601", YUV_MATRICES)
        return PixelInput(self.size, format, matrix, choice("range", self.range or "limited", YUV_RANGES), dtype)


def build_model(spec: Spec, pixels: PixelInput, prefix: str = "preproc/") -> onnx.ModelProto:
    graph = Graph(prefix)
    images = _read_input(Value(graph, INPUT, np.dtype(pixels.dtype)), pixels)
    plan = make_plan(spec, pixels.size) if pixels.size else None
    tensor = fixed.preprocess(images, spec, plan) if plan else free.preprocess(images, spec)
    if tensor.name == INPUT:
        tensor = tensor.apply("Identity")
    while graph.nodes[-1].output[0] != tensor.name:  # sizes that nothing went on to use
        graph.nodes.pop()
    graph.nodes[-1].output[0] = OUTPUT

    height, width = pixels.size or ("height", "width")
    input_shape = (
        [height, width, 3]
        if pixels.format != "nv12"
        else [height * 3 // 2 if isinstance(height, int) else "rows", width]
    )
    size: Any = (plan.size if plan else fixed_size(spec)) or ("tensor_height", "tensor_width")
    output_shape = spec.output.shape(size)
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "preprocessing",
            [helper.make_tensor_value_info(INPUT, element_type(pixels.dtype), ["batch", *input_shape])],
            [helper.make_tensor_value_info(OUTPUT, element_type(spec.output.dtype), ["batch", *output_shape])],
            graph.initializers,
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="consistent_preproc",
        producer_version=__version__,
    )
    takes = " ".join(filter(None, (pixels.format, pixels.matrix, pixels.range)))
    helper.set_model_props(model, {SPEC_KEY: spec_text(spec), PIXELS_KEY: takes})
    return model


def _read_input(given: Value, pixels: PixelInput) -> Images:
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
