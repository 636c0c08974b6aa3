"""Limits on what the package accepts, so that a bad file is refused before it fills the memory."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass

from ..errors import InputError, LimitError


@dataclass
class Limits:
    """Set an attribute of `consistent_preproc.limits`, or CONSISTENT_PREPROC_MAX_<NAME>, to move one."""

    source_pixels: int = 300_000_000
    step_pixels: int = 300_000_000
    side: int = 1_000_000
    steps: int = 64
    spec_bytes: int = 1_000_000
    manifest_bytes: int = 64_000_000
    nesting: int = 16
    output_bytes: int = 2_000_000_000
    video_frames: int = 1_000_000
    generator_bytes: int = 2_000_000_000
    table_bytes: int = 256_000_000
    checkpoint_bytes: int = 4_000_000_000
    variation_seconds: int = 20  # after which a slow model gets no more variations. It refuses nothing

    def check(self, name: str, amount: int, what: str, advice: str = "", source: object = "") -> None:
        if amount > (limit := self.value_of(name)):
            moving = f"if that is intended, raise consistent_preproc.limits.{name} or set {_variable(name)}"
            remedy = f"{advice}, or {moving}" if advice else moving
            raise LimitError(f"{what}: {amount:,} is over the {name} limit of {limit:,}", remedy, source)

    def allows_image(self, name: str, size: tuple[int, int]) -> bool:
        return size[0] * size[1] <= self.value_of(name) and max(size) <= self.value_of("side")

    def check_image(self, name: str, size: tuple[int, int], what: str = "the image", source: object = "") -> None:
        if not self.allows_image(name, size):
            what = f"{what} is {size[0]}x{size[1]}"
            self.check(name, size[0] * size[1], what, source=source)
            self.check("side", max(size), what, source=source)

    def value_of(self, name: str) -> int:
        text = os.environ.get(_variable(name))
        try:
            limit: int = getattr(self, name) if text is None else int(text)
        except ValueError:
            raise InputError(f"{_variable(name)} must be a whole number, not {text!r}") from None
        return limit


@functools.lru_cache(maxsize=None)
def _variable(name: str) -> str:
    return f"CONSISTENT_PREPROC_MAX_{name.upper()}"


limits = Limits()
