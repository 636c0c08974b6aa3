"""A candidate that has the right pixels, and gives each level a wrong value."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from ..pipeline import Pipeline
from ..plan.ops.normalize import lookup_table
from ..results.report import Difference
from ..spec import Spec
from .heuristics import LOOK, USE_OURS
from .observations import Observation, tensor_if_possible

_QUANTIZE_FIX = "Take the scale and the zero point from the model's input, and not from an earlier calibration."
_FEWEST_LEVELS = 100  # of each channel, that must have been seen


def wrong_table(spec: Spec, seen: Sequence[Observation], *, leaves_lines: bool) -> Difference | None:
    """Only if one table gives every byte of every tensor. `leaves_lines` is for a caller that can find a formula."""
    table = _table_of(spec, seen)
    if table is None or (~np.isnan(table)).sum(axis=1).min() < _FEWEST_LEVELS:
        return None
    right = lookup_table(spec.normalize, spec.output).astype(np.float64)
    if spec.output.quantization:
        return next(_quantization(spec, table, right), None) or _curve(table, right)
    if leaves_lines and all(
        _line(np.arange(256.0), row)[2] < abs(np.nanmax(row) - np.nanmin(row)) / 400 for row in table
    ):
        return None
    return next(_wrapped_or_clipped(table, right), None) or _curve(table, right)


def _table_of(spec: Spec, seen: Sequence[Observation]) -> np.ndarray | None:
    """NaN for a level that no tensor shows."""
    if spec.floats or spec.tensor_fill is not None:
        return None
    geometry, table = Pipeline(spec.geometry_only()), np.full((spec.output.channel_count, 256), np.nan)
    for each in seen:
        pixels = tensor_if_possible(geometry, each.frame(spec.decode))
        if pixels is None or each.tensor.shape != spec.output.shape(pixels.shape[:2]):
            return None
        values = spec.output.as_hwc(each.tensor)
        for row, source, plane in zip(table, spec.output.source_channels, np.moveaxis(values, 2, 0)):
            levels, own = pixels[..., source], np.full(256, np.nan)
            own[levels] = plane
            row[...] = np.where(np.isnan(row), own, row)
            if (row[levels] != plane).any():
                return None
    return table


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """Slope, intercept, and the largest miss."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    slope, intercept = np.polyfit(x, y, 1) if np.ptp(x) else (0.0, y.mean())
    return float(slope), float(intercept), float(abs(slope * x + intercept - y).max())


def _quantization(spec: Spec, table: np.ndarray, right: np.ndarray) -> Iterator[Difference]:
    quantization, bounds = spec.output.quantization, np.iinfo(spec.output.dtype)
    assert quantization
    reals = lookup_table(spec.normalize, spec.output.replace(dtype="float32", quantization=None)).astype(np.float64)
    is_free = (table > bounds.min) & (table < bounds.max) & (right > bounds.min) & (right < bounds.max)
    if is_free.sum() < _FEWEST_LEVELS // 2:
        return
    zero, offsets = quantization.zero_point, (table - right)[is_free]
    offset = int(np.median(offsets))
    if offset and not ((offsets - offset) % 256).any():
        message = f"its zero point is {zero + offset}, not {zero}"
        yield Difference("zero-point", "normalize", message, _QUANTIZE_FIX)
    slope, intercept, miss = _line(reals[is_free], table[is_free])
    if miss < 0.8 and slope and abs(slope * quantization.scale - 1) > 0.003:
        message = f"its scale is about {1 / slope:.3g}, not {quantization.scale:.4g}"
        if abs(intercept - zero) > 0.8:
            message += f", and its zero point {intercept:.0f}, not {zero}"
        yield Difference("quantization-scale", "normalize", message, _QUANTIZE_FIX)


def _as_levels(table: np.ndarray, right: np.ndarray) -> np.ndarray:
    black, white = right[:, :1], right[:, 255:]
    return np.asarray((table - black) / np.where(white == black, 255, white - black) * 255)


def _wrapped_or_clipped(table: np.ndarray, right: np.ndarray) -> Iterator[Difference]:
    levels, own = _as_levels(table, right), np.broadcast_to(np.arange(256), table.shape)
    known = ~np.isnan(levels)
    levels, own = levels[known], own[known]
    is_off = abs(levels - own) > 1  # a mean that is cast to bytes loses its fraction
    if is_off.any() and (abs(levels - own - 256)[is_off] <= 1).all():
        message = f"it subtracts from bytes, so that levels up to {own[is_off].max()} wrap round to bright ones"
        yield Difference("byte-wrap", "normalize", message, "Convert to float32 before subtracting.")
    low, high = levels.min(), levels.max()
    if (abs(levels - np.clip(own, low, high)) < 0.01).all() and is_off.any():
        yield Difference("clipped", "normalize", f"it clips the levels to {low:.4g} to {high:.4g}", "Remove the clip.")


def _curve(table: np.ndarray, right: np.ndarray) -> Difference | None:
    levels = _as_levels(table, right)
    errors = np.nan_to_num(abs(levels - _as_levels(right, right)))
    if not errors.any():
        return None
    channel = int(errors.max(axis=1).argmax())
    shown = [level for level in (0, 64, 128, 192, 255) if errors[channel, level]] or [int(errors[channel].argmax())]
    changes = ", ".join(f"{level} as {levels[channel, level]:.5g}" for level in shown)
    where = f" of channel {channel}" if not errors.any(axis=1).all() else ""
    if (np.nanmax(table, axis=1) == np.nanmin(table, axis=1)).all():  # which says nothing about its pixels
        return Difference.guess("constant", "unknown", "it gives the same values for every image", LOOK)
    message = f"it has the right pixels, but gives the level{where} {changes}"
    if len(set(table[channel][~np.isnan(table[channel])])) < len(set(right[channel])) * 0.55:
        message += ", and keeps only some of the levels"
    return Difference("value-table", "normalize", message, f"Normalise as the spec does. Or else: c{USE_OURS[1:]}")
