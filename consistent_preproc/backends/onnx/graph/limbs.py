"""Integers wider than float32 holds, as sums of limbs that it holds exactly.

Every product and partial sum stays a whole number below 2**24, so the order of summation and fused
multiply-adds can't change it. Every MatMul input has at most 11 significant bits, so TF32 can't either.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np

from .builder import Value

EXACT = 2**24
TF32_EXACT = 2**11


class Limb(NamedTuple):
    """Stands for value * 2**shift."""

    value: Value
    shift: int


def split_constant(weights: np.ndarray, bits: int) -> list[tuple[np.ndarray, int]]:
    """Parts from -2**(bits - 1) to 2**(bits - 1), each with its shift. Those that are all zero are left out."""
    parts, rest, shift = [], weights.astype(np.int64), 0
    while rest.any():
        above = (rest + 2 ** (bits - 1)) >> bits if abs(rest).max() > 2 ** (bits - 1) else np.zeros_like(rest)
        parts.append((rest - (above << bits), shift))
        rest, shift = above, shift + bits
    return [(part, shift) for part, shift in parts if part.any()] or [(weights, 0)]


def split_value(value: Value, bits: int) -> list[Limb]:
    high = (value * 2.0**-bits).floor()
    return [Limb(value - high * 2.0**bits, 0), Limb(high, bits)]


def shift_right(limbs: Sequence[Limb], bits: int, bias: int = 0) -> Value:
    """(the limbs' sum + bias) >> bits. What a lower limb carries into the next is all that matters of it."""
    ordered = sorted(limbs, key=lambda limb: limb.shift)
    total, shift = ordered[0]
    for value, next_shift in ordered[1:]:
        # The bias joins at the last limb that it is a multiple of, where it is smallest.
        level = min(next_shift, bits)
        if bias % 2**level:
            total, bias = total + math.ldexp(bias, -shift), 0
        if level != shift:
            total = (total * 2.0 ** (shift - level)).floor()
        total, shift = total + value * 2.0 ** (next_shift - level), level
    total = total + math.ldexp(bias, -shift)
    return total if shift == bits else (total * 2.0 ** (shift - bits)).floor()
