"""The definition of every result, in plain NumPy. The other backends are tested against it."""

from __future__ import annotations

import functools
from typing import Iterable, Sequence

import numpy as np
from typing_extensions import assert_never

from .._support.host import contiguous
from ..inputs import Frame, Memory
from ..plan import Plan
from ..plan.arrays import NUMPY
from ..plan.color import gray_rule
from ..plan.kernels.taps import FINAL_BITS, PRODUCT_BITS, ROW_BITS, Arithmetic, Filter, FloatArithmetic, Taps
from ..plan.stages import CropStage, Gray, Lookup, NormalizeStage, PadStage, Resample, Stage, TransposeStage, WarpStage
from ..spec.steps import GrayFormula
from . import floats
from .base import Backend, Run

_BAND = 32  # rows, whose products stay in the cache


class ReferenceBackend(Backend):
    name = "reference"

    def prepare(self, plan: Plan, memory: Memory) -> Run:
        def run(frames: Sequence[Frame], out: np.ndarray) -> None:
            for frame, slot in zip(frames, out):
                slot[...] = run_stages(frame.rgb(), plan.stages)

        return run


def run_stages(image: np.ndarray, stages: Iterable[Stage]) -> np.ndarray:
    """The result may be a view, and in any memory order."""
    return functools.reduce(run_stage, stages, image)


def run_stage(image: np.ndarray, stage: Stage) -> np.ndarray:
    if isinstance(stage, Resample):
        arithmetic = stage.filter.arithmetic
        if isinstance(arithmetic, FloatArithmetic):
            image = contiguous(image)  # or else NumPy copies all of it again for each tap
            return np.asarray(floats.float_resize(NUMPY, stage, arithmetic)(image), stage.dtype)
        return _resample(image, stage.filter, arithmetic)
    if isinstance(stage, WarpStage):
        return np.asarray(floats.warp(NUMPY, stage)(image), np.uint8)
    if isinstance(stage, NormalizeStage):
        with np.errstate(over="ignore"):
            return np.asarray(floats.finish(NUMPY, stage)(image), stage.gives.dtype)
    if isinstance(stage, CropStage):
        return image[stage.rows.start : stage.rows.stop, stage.columns.start : stage.columns.stop]
    if isinstance(stage, PadStage):
        return _add_border(image, stage)
    if isinstance(stage, Gray):
        return to_gray(image, stage.formula)
    if isinstance(stage, Lookup):
        planes = [table.take(image[..., channel]) for table, channel in zip(stage.table, stage.source_channels)]
        return np.stack(planes).transpose(1, 2, 0)
    if isinstance(stage, TransposeStage):
        return image.transpose(2, 0, 1) if stage.is_planar else image.reshape(stage.shape)
    assert_never(stage)


def _resample(pixels: np.ndarray, kernel: Filter, arithmetic: Arithmetic) -> np.ndarray:
    pixels = pixels[kernel.vertical.span, kernel.horizontal.span]
    down, across = kernel.vertical.within_span(), kernel.horizontal.within_span()
    if arithmetic is Arithmetic.PICK:
        return pixels.take(down.index[:, 0], axis=0).take(across.index[:, 0], axis=1)
    if arithmetic is Arithmetic.ROUND_EACH_PASS:
        passes = [(_sum_across, across), (_sum_down, down)]
        for weighted_sum, taps in reversed(passes) if kernel.vertical_first else passes:
            pixels = _round(weighted_sum(pixels, taps), taps.bits)
        return pixels
    rows = _sum_across(pixels, across)
    if arithmetic is Arithmetic.TRUNCATE_ROWS:
        upper, lower = ((rows[down.index[:, k]] >> ROW_BITS) * down.weight[:, k, None, None] for k in (0, 1))
        return _round((upper >> PRODUCT_BITS) + (lower >> PRODUCT_BITS), FINAL_BITS)
    if arithmetic is Arithmetic.ROUND_ONCE:
        return _round(_sum_down(rows, down), down.bits + across.bits)
    if arithmetic is Arithmetic.BLOCK_MEAN:
        block_sums = _sum_down(rows.astype(np.int64), down)
        return _saturate(np.rint(block_sums.astype(np.float32) * kernel.block_scale))
    if arithmetic is Arithmetic.FLOAT_SUM:
        return _saturate(np.rint(_sum_down(rows, down)))
    assert_never(arithmetic)


def to_gray(pixels: np.ndarray, formula: GrayFormula) -> np.ndarray:
    rule = gray_rule(formula)
    total = np.full(pixels.shape[:2], rule.bias, np.int32)
    for channel, weight in enumerate(rule.weights):
        total += pixels[..., channel].astype(np.int32) * weight
    if rule.dip is not None:
        total -= rule.dip[pixels[..., 0], pixels[..., 1]]
    return np.broadcast_to((total // rule.divisor).astype(np.uint8)[..., None], pixels.shape)


def _sum_down(pixels: np.ndarray, taps: Taps) -> np.ndarray:
    total: np.ndarray = pixels[taps.index[:, 0]] * taps.weight[:, 0, None, None]
    for index, weight in zip(taps.index.T[1:], taps.weight.T[1:]):
        total += pixels[index] * weight[:, None, None]
    return total


def _sum_across(pixels: np.ndarray, taps: Taps) -> np.ndarray:
    # Each row is handled as flat samples: NumPy is slow along an axis as short as the channels.
    height, _, channels = pixels.shape
    samples = contiguous(pixels).reshape(height, -1)
    total = np.zeros((height, len(taps.index) * channels), taps.weight.dtype)
    for index, weight in zip(taps.index.T, taps.weight.T):
        positions = (index[:, None] * channels + np.arange(channels)).ravel()
        weights = weight.repeat(channels)
        for top in range(0, height, _BAND):
            total[top : top + _BAND] += samples[top : top + _BAND].take(positions, axis=1) * weights
    return total.reshape(height, -1, channels)


def _round(total: np.ndarray, bits: int) -> np.ndarray:
    """Divides by 2**bits, rounding half up."""
    total += (1 << bits) >> 1
    total >>= bits
    return _saturate(total)


def _saturate(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(values, 0, 255, out=values), np.uint8)


def _add_border(image: np.ndarray, border: PadStage) -> np.ndarray:
    if border.mode:
        rows, columns = border.sources(border.mode)
        return image.take(rows, axis=0).take(columns, axis=1)
    height, width, channels = image.shape
    canvas = np.full((*border.gives.size, channels), border.fill, image.dtype)
    canvas[border.top : border.top + height, border.left : border.left + width] = image
    return canvas
