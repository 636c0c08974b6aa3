"""Normalisation as one 256-entry table per channel, so that no backend can round it differently."""

from __future__ import annotations

import functools

import numpy as np

from ..spec import Normalize, Output

f32 = np.float32


@functools.lru_cache(maxsize=64)
def lookup_table(normalize: Normalize, output: Output) -> np.ndarray:
    """Shape (channels, 256), in output channel order and dtype. float16 is rounded from float32."""
    values = apply_formula(normalize.formula, np.array(normalize.mean)[:, None], np.array(normalize.std)[:, None])
    table = np.broadcast_to(values, (output.channel_count, 256)).astype(output.dtype, order="C")
    table.flags.writeable = False
    return table


def apply_formula(formula: str, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The float32 value of each byte, along the last axis. `mean` and `std` are float64 columns."""
    byte = np.arange(256, dtype=f32)
    mean32, std32 = mean.astype(f32), std.astype(f32)
    formulas = {
        "none": lambda: byte,
        "divide_then_standardize": lambda: (byte / f32(255) - mean32) / std32,
        "multiply_then_standardize": lambda: (byte * f32(1 / 255) - mean32) / std32,
        "scale_statistics_then_standardize": lambda: (byte - mean32 * f32(255)) / (std32 * f32(255)),
        "divide_then_standardize_in_float64": lambda: ((byte / f32(255)).astype(np.float64) - mean) / std,
        "divide_and_standardize_in_float64": lambda: (byte.astype(np.float64) / 255 - mean) / std,
        "standardize_bytes": lambda: (byte - mean32) / std32,
        "standardize_bytes_by_reciprocal": lambda: (byte - mean32) * (1 / std).astype(f32),
        "standardize_bytes_by_float64_reciprocal": lambda: (byte - mean32).astype(np.float64) * (1 / std),
    }
    return np.asarray(formulas[formula](), f32)  # type: ignore[no-untyped-call]
