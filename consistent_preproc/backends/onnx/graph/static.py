"""The graph for one source size: the plan's taps as constants, in float32 unless a kernel fuses multiply-adds."""

from __future__ import annotations

import numpy as np
from typing_extensions import assert_never

from ....errors import UnsupportedError
from ....plan import Plan, Size
from ....plan.kernels.taps import FINAL_BITS, PRODUCT_BITS, ROW_BITS, Arithmetic, Filter, FloatArithmetic, Taps
from ....plan.stages import CropStage, Gray, Lookup, NormalizeStage, PadStage, Resample, TransposeStage, WarpStage
from ... import floats
from .arrays import GraphArrays
from .builder import Value
from .images import Images, as_tensor, cut, in_memory_order, looked_up, pad, to_gray
from .limbs import EXACT, TF32_EXACT, Limb, shift_right, split_constant, split_value

_BLOCK = 8  # outputs per band: more would multiply mostly zeros, and fewer would gather each pixel more often
_HALF_BITS = 10  # splits a horizontal sum, which is below 2**20, in two


def preprocess(images: Images, plan: Plan) -> Value:
    arrays = GraphArrays(images.value.graph)
    for stage in plan.stages:
        if isinstance(stage, Resample):
            arithmetic = stage.filter.arithmetic
            if isinstance(arithmetic, FloatArithmetic):
                images = _on_floats(images, floats.float_resize(arrays, stage, arithmetic), stage.gives.size)
            else:
                images = _resample(images, stage.filter, arithmetic)
        elif isinstance(stage, WarpStage):
            images = _on_floats(images.with_channels("rgb"), floats.warp(arrays, stage), stage.gives.size)
        elif isinstance(stage, NormalizeStage):
            images = _on_floats(images, floats.finish(arrays, stage), stage.gives.size)
        elif isinstance(stage, CropStage):
            images = cut(images, (stage.rows.start, stage.rows.stop), (stage.columns.start, stage.columns.stop))
        elif isinstance(stage, PadStage):
            images = _add_border(images, stage)
        elif isinstance(stage, Gray):
            images = to_gray(images, stage.formula)
        elif isinstance(stage, Lookup):  # transposed first, where that may undo a resize's own transpose
            images = looked_up(in_memory_order(images, plan.layout.order), stage.table, stage.source_channels)
        elif isinstance(stage, TransposeStage):
            tensor = as_tensor(images, stage.order, stage.gives.dtype)
        else:
            assert_never(stage)
    return tensor


def _on_floats(images: Images, run: floats.OnImages, size: Size) -> Images:
    return Images(run(images.leading("h").value), "hwc", *size, images.channels)


def _add_border(images: Images, border: PadStage) -> Images:
    if border.mode:
        rows, columns = border.sources(border.mode)
        return _pick(_pick(images, "h", rows), "w", columns)
    if border.gives.dtype == "uint8" or len(set(border.fill)) == 1:
        return pad(images, border.margins, border.fill)
    # `pad` takes a colour off and puts it back, which would round these values.
    (height, width), (top, bottom, left, right) = border.gives.size, border.margins
    is_image = np.zeros((height, width, 1), bool)
    is_image[top : height - bottom, left : width - right] = True
    padded = pad(images.leading("h"), border.margins, [0])
    where = padded.value.graph.constant(is_image, bool)
    return padded._replace(value=where.choose(padded.value, np.array(border.fill)))


def _resample(images: Images, kernel: Filter, arithmetic: Arithmetic) -> Images:
    if arithmetic is Arithmetic.PICK:
        return _pick(_pick(images, "h", kernel.vertical.index[:, 0]), "w", kernel.horizontal.index[:, 0])
    images, down = _rows_in_use(images, kernel.vertical)
    across = kernel.horizontal
    if arithmetic is Arithmetic.ROUND_EACH_PASS:
        passes = [("w", across), ("h", down)]
        for axis, taps in reversed(passes) if kernel.vertical_first else passes:
            images = _weighted(images, axis, taps, bits=taps.bits, rounded=True)
        return images
    if arithmetic is Arithmetic.FLOAT_SUM:
        images = _running_sum(_running_sum(images, "w", across), "h", down)
        return images._replace(value=images.value.round().saturate())
    if arithmetic is Arithmetic.TRUNCATE_ROWS:
        return _truncating_sum(_weighted(images, "w", across, bits=ROW_BITS), down)
    if 255 * across.weight.shape[1] >= 2 ** (2 * _HALF_BITS + 1):
        raise UnsupportedError("this shrinks each row over 8000 times, which a float32 graph can't sum exactly")
    sums = _weighted(images, "w", across, bits=0)
    if arithmetic is Arithmetic.ROUND_ONCE:
        return _weighted(sums, "h", down, bits=down.bits + across.bits, rounded=True, is_wide=True)
    if arithmetic is Arithmetic.BLOCK_MEAN:
        # The Floor changes nothing, but keeps an optimiser from moving the scale into the weights.
        sums = _weighted(sums, "h", down, bits=0, is_wide=True)
        return sums._replace(value=(sums.value.floor() * float(kernel.block_scale)).round().saturate())
    assert_never(arithmetic)


def _pick(images: Images, axis: str, index: np.ndarray) -> Images:
    if np.array_equal(index, np.arange(images.length(axis))):  # type: ignore[arg-type]
        return images
    return images.resized(images.value.gather(index, images.axis(axis)), axis, len(index))


def _rows_in_use(images: Images, down: Taps) -> tuple[Images, Taps]:
    used = np.unique(down.index[down.weight != 0])
    index = np.minimum(np.searchsorted(used, down.index), len(used) - 1)
    return _pick(images, "h", used), Taps(index, down.weight, down.bits)


def _bands(taps: Taps) -> tuple[np.ndarray, np.ndarray]:
    """For each block of outputs the pixels that it reads, and the dense matrix of their weights."""
    blocks = [np.s_[start : start + _BLOCK] for start in range(0, len(taps.index), _BLOCK)]
    pixels = [
        np.unique(np.append(taps.index[block][taps.weight[block] != 0], taps.index[block][0, 0])) for block in blocks
    ]
    index = np.zeros((len(blocks), max(map(len, pixels))), np.int64)
    weights = np.zeros((len(blocks), _BLOCK, index.shape[1]), np.int64)
    for number, (block, used) in enumerate(zip(blocks, pixels)):
        index[number, : len(used)] = used
        columns = np.minimum(np.searchsorted(used, taps.index[block]), len(used) - 1)
        np.add.at(weights[number], (np.arange(len(columns))[:, None], columns), taps.weight[block])
    return index, weights


def _weighted(
    images: Images, axis: str, taps: Taps, *, bits: int, rounded: bool = False, is_wide: bool = False
) -> Images:
    """The sums along one axis, shifted right by `bits`. `is_wide` says that the input is more than bytes."""
    if taps.weight.shape[1] == 1 and not (taps.bits or bits) and (taps.weight == 1).all():
        return _pick(images, axis, taps.index[:, 0])
    images = images.leading(axis)
    others = [int(images.length(name)) for name in images.order[1:]]  # type: ignore[arg-type]
    index, weights = _bands(taps)
    bands = images.value.reshape(0, 0, others[0] * others[1]).gather(index, 1)
    inputs = split_value(bands, _HALF_BITS) if is_wide else [Limb(bands, 0)]
    graph = bands.graph
    limbs = [
        Limb(graph.constant(part[None], np.float32).apply("MatMul", value), shift + input_shift)
        for part, shift in _weight_limbs(weights, TF32_EXACT if is_wide else 255)
        for value, input_shift in inputs
    ]
    total = shift_right(limbs, bits, 2**bits // 2 if rounded else 0)
    if rounded and (is_wide or weights.min() < 0 or 255 * weights.sum(axis=2).max() >= 255.5 * 2**bits):
        total = total.saturate()
    count = len(taps.index)
    total = total.reshape(0, len(index) * _BLOCK, *others)
    return images.resized(total.slice({1: (0, count)}) if count % _BLOCK else total, axis, count)


def _weight_limbs(weights: np.ndarray, largest_input: int) -> list[tuple[np.ndarray, int]]:
    """The widest limbs whose sums stay exact, with room left for a carry and the rounding bias."""
    for bits in range(12, 1, -1):
        parts = split_constant(weights, bits)
        if all(largest_input * abs(part).sum(axis=2).max() < EXACT // 2 for part, _ in parts):
            return parts
    raise UnsupportedError("this resize has too many taps for a float32 graph to sum exactly", "shrink in two steps")


def _tap(images: Images, axis: str, taps: Taps, k: int) -> tuple[Value, np.ndarray]:
    return images.value.gather(taps.index[:, k], images.axis(axis)), taps.weight[:, k].reshape(1, -1, 1, 1)


def _truncating_sum(sums: Images, down: Taps) -> Images:
    sums = sums.leading("h")
    products = []
    for k in (0, 1):
        rows, weights = _tap(sums, "h", down, k)
        if weights.any():
            limbs = [Limb(rows * part, shift) for part, shift in split_constant(weights, 7)]  # 15 + 7 bits are exact
            products.append(Limb(shift_right(limbs, PRODUCT_BITS), 0))
    return sums.resized(shift_right(products, FINAL_BITS, 2**FINAL_BITS // 2), "h", len(down.index))


def _running_sum(images: Images, axis: str, taps: Taps) -> Images:
    images = images.leading(axis)
    total: Value | float = 0
    for k in range(taps.index.shape[1]):
        pixels, weights = _tap(images, axis, taps, k)
        # No product is negative. The Abs only makes it be rounded, where a fused multiply-add would not.
        total = abs(pixels * weights) + total
    assert isinstance(total, Value)
    return images.resized(total, axis, len(taps.index))
