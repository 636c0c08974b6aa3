"""Normalisation as one 256-entry table per channel, so that no backend can round it differently."""

from __future__ import annotations

import functools
from typing import Callable, get_args

import numpy as np

from ..._support.dispatch import exhaustive
from ...spec import Normalize, Output
from ...spec.sections import Formula
from ...spec.wording import numbers


def f32(values: np.ndarray | float) -> np.ndarray:
    return np.asarray(values, np.float32)


def f64(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float64)


# Each takes the bytes as float32, and mean and std as float64.
_FORMULAS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = exhaustive(
    get_args(Formula),
    {
        "none": lambda x, mean, std: x,
        "divide_then_standardize": lambda x, mean, std: (x / f32(255) - f32(mean)) / f32(std),
        "multiply_then_standardize": lambda x, mean, std: (x * f32(1 / 255) - f32(mean)) / f32(std),
        "scale_statistics_then_standardize": lambda x, mean, std: (x - f32(mean) * f32(255)) / (f32(std) * f32(255)),
        "divide_then_standardize_in_float64": lambda x, mean, std: (f64(x / f32(255)) - mean) / std,
        "divide_and_standardize_in_float64": lambda x, mean, std: (f64(x) / 255 - mean) / std,
        "standardize_bytes": lambda x, mean, std: (x - f32(mean)) / f32(std),
        "standardize_bytes_by_reciprocal": lambda x, mean, std: (x - f32(mean)) * f32(1 / std),
        "standardize_bytes_by_float64_reciprocal": lambda x, mean, std: f64(x - f32(mean)) * (1 / std),
    },
)


@functools.lru_cache(maxsize=64)
def lookup_table(normalize: Normalize, output: Output) -> np.ndarray:
    """Shape (channels, 256), in output channel order and dtype. float16 is rounded from float32."""
    values = apply_formula(normalize.formula, np.array(normalize.mean)[:, None], np.array(normalize.std)[:, None])
    table = np.broadcast_to(values, (output.channel_count, 256)).astype(output.dtype, order="C")
    table.flags.writeable = False
    return table


def apply_formula(formula: str, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The float32 value of each byte, along the last axis. `mean` and `std` are float64 columns."""
    return f32(_FORMULAS[formula](np.arange(256, dtype=np.float32), mean, std))


def describe_normalize(normalize: Normalize) -> str:
    if normalize.formula == "none":
        return "values 0-255"
    if not normalize.on_byte_scale and (set(normalize.mean), set(normalize.std)) == ({0}, {1}):
        return "values 0-1"
    scale = "0-255" if normalize.on_byte_scale else "0-1"
    return f"mean {numbers(normalize.mean)} and std {numbers(normalize.std)} on {scale}"
