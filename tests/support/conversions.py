"""Sound conversions of an ONNX file by onnxruntime's own tools, and faults planted in one. Neither uses the checks."""

import contextlib
import logging
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle

PRECISIONS = "fp32", "tf32", "fp16", "int8"
# onnxruntime's INT8 sums saturate on a CPU without VNNI. With this setting, a test sees the same outputs on either.
EXACT_INT8 = {"session.x64quantprecision": "1"}
EXACT_INT8_FLAG = "--runtime-option=session.x64quantprecision=1"


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, tensors):
        self._feeds = iter([{"input": tensor[None]} for tensor in tensors])

    def get_next(self):
        return next(self._feeds, None)


def quantized(source, target, tensors, **options):
    logging.disable(logging.WARNING)  # its advice to simplify the graph first
    try:
        quantization.quantize_static(source, target, _Calibration(tensors), **options)
    finally:
        logging.disable(logging.NOTSET)
    return target


def converted(source, target, precision, tensors=(), **options):
    """TF32 is emulated by rounding the weights to its 11 bits. FP16 takes and gives float16."""
    if precision == "int8":
        return quantized(source, target, tensors, per_channel=True, **options)
    model = onnx.load(source)
    if precision == "fp16":
        model = convert_float_to_float16(model)
    for weights in model.graph.initializer if precision == "tf32" else ():
        if weights.data_type == onnx.TensorProto.FLOAT:
            bits = (numpy_helper.to_array(weights).view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)
            weights.CopyFrom(numpy_helper.from_array(np.asarray(bits).view(np.float32), weights.name))
    onnx.save(model, target)
    return target


@contextlib.contextmanager
def computing_in(precision):
    """onnxruntime then says that it computes so, as a GPU's provider would. Its arithmetic stays float32."""
    with mock.patch("consistent_preproc.runtimes.onnxruntime.arithmetic_of", return_value=precision):
        yield


def calibration(pre, images):
    """Each image, a close-up of it, and a dark and a bright copy, so that the ranges hold for more than the images."""
    for number, pixels in enumerate(cp.decode(image) if isinstance(image, Path) else image for image in images):
        height, width = (side // 3 for side in pixels.shape[:2])
        top, left = height * (number % 3), width * (number // 3 % 3)
        close_ups = pixels[height:-height, width:-width], pixels[top : top + height, left : left + width]
        yield from (pre(each, format="rgb") for each in (pixels, *close_ups, pixels // 3, pixels // 2 + 128))


def planted(source, target, name, *, axis=1, order=None, gain=1, offset=0):
    """The file with its input or output `name` put through `x[order] * gain + offset`, each along `axis`."""
    model = onnx.load(source)
    graph = model.graph
    is_input = name == graph.input[0].name
    port = next(entry for entry in (*graph.input, *graph.output) if entry.name == name).type.tensor_type
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["planted/inner" if own == name else own for own in names]
    start, end = (name, "planted/inner") if is_input else ("planted/inner", name)

    dtype, trailing = helper.tensor_dtype_to_np_dtype(port.elem_type), (1,) * (len(port.shape.dim) - axis - 1)
    for key, values in (("gain", gain), ("offset", offset)):
        constant = np.asarray(values, dtype).reshape((-1, *trailing) if np.ndim(values) else ())
        graph.initializer.append(numpy_helper.from_array(constant, f"planted/{key}"))
    nodes = [helper.make_node("Identity", [start], ["planted/ordered"])]
    if order is not None:
        graph.initializer.append(numpy_helper.from_array(np.asarray(order, np.int64), "planted/order"))
        nodes = [helper.make_node("Gather", [start, "planted/order"], ["planted/ordered"], axis=axis)]
    nodes.append(helper.make_node("Mul", ["planted/ordered", "planted/gain"], ["planted/scaled"]))
    nodes.append(helper.make_node("Add", ["planted/scaled", "planted/offset"], [end]))
    nodes = [*nodes, *graph.node] if is_input else [*graph.node, *nodes]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    onnx.save(model, target)
    return target


def at(count, channels, value, elsewhere):
    """A gain or an offset that touches only some channels."""
    values = np.full(count, float(elsewhere))
    values[channels] = value
    return values


def swapped(count, first, second):
    order = np.arange(count)
    order[first], order[second] = order[second].copy(), order[first].copy()
    return order


def with_weights(path, change, layer=None, saved_as="changed.onnx"):
    """The model with the weights of one Conv, counted from 0, or of all, put through `change`. Returns its name."""
    model = onnx.load(path)
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    convs = convs if layer is None else [convs[layer]]
    for weights in model.graph.initializer:
        if weights.name in [node.input[1] for node in convs]:
            values = change(onnx.numpy_helper.to_array(weights)).astype(np.float32)
            weights.CopyFrom(onnx.numpy_helper.from_array(values, weights.name))
    onnx.save(model, saved_as)
    return convs[0].name


def tensors_of(bundle):
    opened = Bundle(bundle)
    images = [opened.recorded_frame(case).rgb() for case in opened.cases if not case.is_probe]
    return list(calibration(cp.load(bundle), images))
