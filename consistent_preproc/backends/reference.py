"""The definition of every result, in plain NumPy. The other backends are tested against it."""

from __future__ import annotations

import functools

import numpy as np

from ..inputs import Frame
from ..plan import Arithmetic, Border, Cut, Filter, Gray, Plan, Resample, Stage, Taps
from ..plan.color import gray_rule
from .base import Backend


class ReferenceBackend(Backend):
    name = "reference"

    def run(self, frame: Frame, plan: Plan, out: np.ndarray) -> None:
        write_tensor(run_stages(frame.rgb(), plan), plan, out)

    def resize(self, pixels: np.ndarray, plan: Plan) -> np.ndarray:
        return np.array(run_stages(pixels, plan), order="C")


def run_stages(pixels: np.ndarray, plan: Plan) -> np.ndarray:
    return functools.reduce(run_stage, plan.stages, pixels)


def run_stage(pixels: np.ndarray, stage: Stage) -> np.ndarray:
    if isinstance(stage, Resample):
        return resample(pixels, stage.filter)
    if isinstance(stage, Cut):
        return pixels[stage.rows.start : stage.rows.stop, stage.columns.start : stage.columns.stop]
    if isinstance(stage, Gray):
        return to_gray(pixels, stage.formula)
    return _add_border(pixels, stage, stage.fill)


def write_tensor(pixels: np.ndarray, plan: Plan, out: np.ndarray) -> None:
    """RGB pixels through the table into `out`, which is C-contiguous and has the plan's shape."""
    channels = zip(plan.table, plan.output.source_channels)
    values = np.stack([table.take(pixels[..., channel]) for table, channel in channels]).transpose(1, 2, 0)
    if plan.tensor_border:
        values = _add_border(values, plan.tensor_border, plan.tensor_fill)
    plan.output.as_hwc(out)[...] = values


def resample(pixels: np.ndarray, kernel: Filter) -> np.ndarray:
    pixels = pixels[kernel.vertical.span, kernel.horizontal.span]
    down, across = kernel.vertical.within_span(), kernel.horizontal.within_span()
    if kernel.arithmetic is Arithmetic.PICK:
        return pixels.take(down.index[:, 0], axis=0).take(across.index[:, 0], axis=1)
    if kernel.arithmetic is Arithmetic.ROUND_EACH_PASS:
        if kernel.vertical_first:
            return _round(_sum_across(_round(_sum_down(pixels, down), down.bits), across), across.bits)
        return _round(_sum_down(_round(_sum_across(pixels, across), across.bits), down), down.bits)
    rows = _sum_across(pixels, across)
    if kernel.arithmetic is Arithmetic.TRUNCATE_ROWS:
        upper, lower = (((rows[down.index[:, k]] >> 4) * down.weight[:, k, None, None]) >> 16 for k in (0, 1))
        return _round(upper + lower, 2)
    if kernel.arithmetic is Arithmetic.ROUND_ONCE:
        return _round(_sum_down(rows, down), down.bits + across.bits)
    if kernel.arithmetic is Arithmetic.BLOCK_MEAN:
        return _saturate(np.rint(_sum_down(rows.astype(np.int64), down).astype(np.float32) * kernel.block_scale))
    return _saturate(np.rint(_sum_down(rows, down)))


def to_gray(pixels: np.ndarray, formula: str) -> np.ndarray:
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
    samples = np.ascontiguousarray(pixels).reshape(height, -1)
    total = np.zeros((height, len(taps.index) * channels), taps.weight.dtype)
    for index, weight in zip(taps.index.T, taps.weight.T):
        positions = (index[:, None] * channels + np.arange(channels)).ravel()
        total += samples.take(positions, axis=1) * weight.repeat(channels)
    return total.reshape(height, -1, channels)


def _round(total: np.ndarray, bits: int) -> np.ndarray:
    """Divides by 2**bits, rounding half up."""
    total += (1 << bits) >> 1
    total >>= bits
    return _saturate(total)


def _saturate(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(values, 0, 255, out=values), np.uint8)


def _add_border(image: np.ndarray, border: Border, fill: float | tuple[int, int, int]) -> np.ndarray:
    height, width, channels = image.shape
    shape = border.top + height + border.bottom, border.left + width + border.right, channels
    canvas = np.full(shape, fill, image.dtype)
    canvas[border.top : border.top + height, border.left : border.left + width] = image
    return canvas
