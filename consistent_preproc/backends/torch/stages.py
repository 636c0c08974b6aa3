"""A plan's stages on N x H x W x C tensors. Each is prepared by putting its constants on the device."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

import torch
from typing_extensions import assert_never

from ...plan.color import GrayRule, gray_rule
from ...plan.kernels.taps import FINAL_BITS, PRODUCT_BITS, ROW_BITS, Arithmetic, Filter, FloatArithmetic, Taps
from ...plan.stages import CropStage, Gray, Lookup, NormalizeStage, PadStage, Resample, Stage, TransposeStage, WarpStage
from .. import floats
from .arrays import TorchArrays
from .memory import TorchMemory

OnTensors = Callable[[torch.Tensor], torch.Tensor]

_DOWN, _ACROSS = 1, 2


def prepare_stage(stage: Stage, memory: TorchMemory) -> OnTensors:
    arrays = TorchArrays(memory)

    def in_its_dtype(run: OnTensors) -> OnTensors:
        return lambda images: arrays.cast(run(images), stage.gives.dtype)

    if isinstance(stage, WarpStage):
        return in_its_dtype(floats.warp(arrays, stage))
    if isinstance(stage, NormalizeStage):
        return in_its_dtype(floats.finish(arrays, stage))
    if isinstance(stage, Resample):
        kernel = stage.filter
        if isinstance(kernel.arithmetic, FloatArithmetic):
            return in_its_dtype(floats.float_resize(arrays, stage, kernel.arithmetic))
        down, across = _DeviceTaps(kernel.vertical, _DOWN, memory), _DeviceTaps(kernel.horizontal, _ACROSS, memory)
        return functools.partial(_resample, kernel, kernel.arithmetic, down, across)
    if isinstance(stage, CropStage):
        rows, columns = stage.rows, stage.columns
        return lambda images: images[:, rows.start : rows.stop, columns.start : columns.stop]
    if isinstance(stage, PadStage) and stage.mode:
        each_row, each_column = map(arrays.indices, stage.sources(stage.mode))
        return lambda images: images.index_select(_DOWN, each_row).index_select(_ACROSS, each_column)
    if isinstance(stage, PadStage):
        return functools.partial(_add_border, stage, memory.upload(stage.fill, stage.gives.dtype))
    if isinstance(stage, Gray):
        rule = gray_rule(stage.formula)
        return functools.partial(_to_gray, rule, None if rule.dip is None else memory.upload(rule.dip))
    if isinstance(stage, Lookup):
        return functools.partial(_look_up, memory.upload(stage.table), stage.source_channels)
    if isinstance(stage, TransposeStage):
        return functools.partial(_arrange, stage)
    assert_never(stage)


class _DeviceTaps:
    def __init__(self, taps: Taps, axis: int, memory: TorchMemory) -> None:
        self.span, self.bits, self._axis = taps.span, taps.bits, axis
        self._index = memory.upload(taps.within_span().index.T)
        self._weight = memory.upload(taps.weight.T[:, :, None, None] if axis == _DOWN else taps.weight.T[:, :, None])

    def products(self, pixels: torch.Tensor) -> Iterator[torch.Tensor]:
        """One for each tap, from pixels that are cut to `span`."""
        for index, weight in zip(self._index, self._weight):
            yield pixels.index_select(self._axis, index) * weight

    def sum(self, pixels: torch.Tensor) -> torch.Tensor:
        # Products and sums are separate operations, so float weights are never fused into a multiply-add.
        return functools.reduce(torch.Tensor.add_, self.products(pixels))


def _resample(
    kernel: Filter, arithmetic: Arithmetic, down: _DeviceTaps, across: _DeviceTaps, pixels: torch.Tensor
) -> torch.Tensor:
    pixels = pixels[:, down.span, across.span]
    if arithmetic is Arithmetic.PICK or arithmetic is Arithmetic.ROUND_EACH_PASS:
        for taps in (down, across) if kernel.vertical_first else (across, down):
            pixels = round_to_bytes(taps.sum(pixels), taps.bits)
        return pixels
    rows = across.sum(pixels)
    if arithmetic is Arithmetic.TRUNCATE_ROWS:
        upper, lower = down.products(rows >> ROW_BITS)
        return round_to_bytes((upper >> PRODUCT_BITS) + (lower >> PRODUCT_BITS), FINAL_BITS)
    if arithmetic is Arithmetic.ROUND_ONCE:
        return round_to_bytes(down.sum(rows), down.bits + across.bits)
    if arithmetic is Arithmetic.BLOCK_MEAN:
        return _saturate((down.sum(rows.long()).float() * float(kernel.block_scale)).round())
    if arithmetic is Arithmetic.FLOAT_SUM:
        return _saturate(down.sum(rows).round())
    assert_never(arithmetic)


def round_to_bytes(total: torch.Tensor, bits: int) -> torch.Tensor:
    """Divides by 2**bits, rounding half up."""
    half = (1 << bits) >> 1
    return _saturate((total + half) >> bits)


def _saturate(values: torch.Tensor) -> torch.Tensor:
    return values.clamp(0, 255).to(torch.uint8)


def _add_border(border: PadStage, fill: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
    count, height, width, channels = images.shape
    canvas = fill.expand(count, *border.gives.size, channels).clone(memory_format=torch.contiguous_format)
    canvas[:, border.top : border.top + height, border.left : border.left + width] = images
    return canvas


def _to_gray(rule: GrayRule, dip: torch.Tensor | None, pixels: torch.Tensor) -> torch.Tensor:
    red, green, blue = pixels.int().unbind(3)
    total = red * rule.weights[0] + green * rule.weights[1] + blue * rule.weights[2] + rule.bias
    if dip is not None:
        total -= dip[red.long(), green.long()]
    return (total // rule.divisor).to(torch.uint8)[..., None].expand(-1, -1, -1, 3)


def _look_up(tables: torch.Tensor, source_channels: tuple[int, ...], pixels: torch.Tensor) -> torch.Tensor:
    return torch.stack([table[pixels[..., channel].long()] for table, channel in zip(tables, source_channels)], dim=3)


def _arrange(stage: TransposeStage, images: torch.Tensor) -> torch.Tensor:
    return images.permute(0, 3, 1, 2) if stage.is_planar else images.reshape(len(images), *stage.shape)
