"""Sizes and values as messages write them."""

from __future__ import annotations

from typing import Sequence


def by(size: Sequence[int]) -> str:
    return "x".join(map(str, size))


def numbers(values: Sequence[float]) -> str:
    return f"{values[0]:g}" if len(set(values)) == 1 else f"({', '.join(f'{value:g}' for value in values)})"
