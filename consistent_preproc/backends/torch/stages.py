"""A plan's stages on N x H x W x C tensors."""

from __future__ import annotations

import functools
from typing import Iterator

import numpy as np
import torch

from ...inputs import Frame
from ...plan import Arithmetic, Border, Cut, Filter, Plan, Resample, Taps
from ...plan.color import YUV_BITS, gray_rule
from ...spec import Decode

_DOWN, _ACROSS = 1, 2


def run_plan(pixels: torch.Tensor, plan: Plan) -> torch.Tensor:
    for stage in plan.stages:
        if isinstance(stage, Resample):
            pixels = _resample(pixels, stage.filter)
        elif isinstance(stage, Cut):
            pixels = pixels[:, stage.rows.start : stage.rows.stop, stage.columns.start : stage.columns.stop]
        elif isinstance(stage, Border):
            pixels = _add_border(pixels, stage, np.array(stage.fill, np.uint8))
        else:
            pixels = _to_gray(pixels, stage.formula)
    channels = zip(_beside(pixels, plan.table), plan.output.source_channels)
    values = torch.stack([table[pixels[..., channel].long()] for table, channel in channels], dim=3)
    if plan.tensor_border:
        values = _add_border(values, plan.tensor_border, np.array(plan.tensor_fill, plan.table.dtype))
    if plan.output.layout == "chw":
        values = values.permute(0, 3, 1, 2)
    return values.contiguous().view(len(values), *plan.shape)


def to_rgb(batch: torch.Tensor, frame: Frame, policy: Decode) -> torch.Tensor:
    """`frame` describes one image of the batch."""
    count, (height, width), rule = len(batch), frame.size, frame.yuv
    if frame.format == "gray":
        return batch.reshape(count, height, width, 1).expand(-1, -1, -1, 3)
    if rule is None:
        colors = batch[..., :3].flip(3) if frame.format.startswith("bgr") else batch[..., :3]
        if batch.shape[3] == 3 or policy.alpha == "drop":
            return colors
        alpha = batch[..., 3:].int()
        blended = colors * alpha + _beside(batch, np.array(policy.background, np.int32)) * (255 - alpha)
        return ((blended + 127) // 255).to(torch.uint8)
    if frame.format in ("yuyv", "uyvy"):
        pairs, place = batch.reshape(count, height, width, 2), int(frame.format == "uyvy")
        y, chroma = pairs[..., place], pairs[..., 1 - place].reshape(count, height, width // 2, 2)
    else:
        rows = batch.reshape(count, -1, width)
        y, rest, half = rows[:, :height], rows[:, height:], (height // 2, width // 2)
        chroma = (
            rest.reshape(count, *half, 2)
            if frame.format == "nv12"
            else rest.reshape(count, 2, *half).permute(0, 2, 3, 1)
        )
        chroma = chroma.repeat_interleave(2, dim=_DOWN)
    u, v = (chroma.repeat_interleave(2, dim=_ACROSS).int() - 128).unbind(3)
    luma = (y.int() - rule.black).clamp(min=0) * rule.luma
    colors = torch.stack([rule.red_v * v, rule.green_u * u + rule.green_v * v, rule.blue_u * u], dim=3)
    return _round(luma[..., None] + colors, YUV_BITS)


def _beside(tensor: torch.Tensor, array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(array, order="C")).to(tensor.device)


def _resample(pixels: torch.Tensor, kernel: Filter) -> torch.Tensor:
    pixels = pixels[:, kernel.vertical.span, kernel.horizontal.span]
    down, across = kernel.vertical.within_span(), kernel.horizontal.within_span()
    if kernel.arithmetic in (Arithmetic.PICK, Arithmetic.ROUND_EACH_PASS):
        for axis, taps in [(_ACROSS, across), (_DOWN, down)][:: -1 if kernel.vertical_first else 1]:
            pixels = _round(_sum(pixels, taps, axis), taps.bits)
        return pixels
    rows = _sum(pixels, across, _ACROSS)
    if kernel.arithmetic is Arithmetic.TRUNCATE_ROWS:
        upper, lower = (product >> 16 for product in _products(rows >> 4, down, _DOWN))
        return _round(upper + lower, 2)
    if kernel.arithmetic is Arithmetic.ROUND_ONCE:
        return _round(_sum(rows, down, _DOWN), down.bits + across.bits)
    if kernel.arithmetic is Arithmetic.BLOCK_MEAN:
        return _saturate((_sum(rows.long(), down, _DOWN).float() * float(kernel.block_scale)).round())
    return _saturate(_sum(rows, down, _DOWN).round())


def _products(pixels: torch.Tensor, taps: Taps, axis: int) -> Iterator[torch.Tensor]:
    for index, weight in zip(_beside(pixels, taps.index.T), _beside(pixels, taps.weight.T)):
        yield pixels.index_select(axis, index) * weight.view(-1, *[1] * (3 - axis))


def _sum(pixels: torch.Tensor, taps: Taps, axis: int) -> torch.Tensor:
    # Products and sums are separate operations, so float weights are never fused into a multiply-add.
    return functools.reduce(torch.Tensor.add_, _products(pixels, taps, axis))


def _round(total: torch.Tensor, bits: int) -> torch.Tensor:
    return _saturate((total + ((1 << bits) >> 1)) >> bits)


def _saturate(values: torch.Tensor) -> torch.Tensor:
    return values.clamp(0, 255).to(torch.uint8)


def _to_gray(pixels: torch.Tensor, formula: str) -> torch.Tensor:
    rule = gray_rule(formula)
    red, green, blue = pixels.int().unbind(3)
    total = red * rule.weights[0] + green * rule.weights[1] + blue * rule.weights[2] + rule.bias
    if rule.dip is not None:
        total -= _beside(pixels, rule.dip)[red.long(), green.long()]
    return (total // rule.divisor).to(torch.uint8)[..., None].expand(-1, -1, -1, 3)


def _add_border(images: torch.Tensor, border: Border, fill: np.ndarray) -> torch.Tensor:
    count, height, width, channels = images.shape
    shape = count, border.top + height + border.bottom, border.left + width + border.right, channels
    canvas = _beside(images, fill).expand(shape).clone(memory_format=torch.contiguous_format)
    canvas[:, border.top : border.top + height, border.left : border.left + width] = images
    return canvas
