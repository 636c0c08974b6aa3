"""Limits on what the package accepts, so that a bad file is refused before it fills the memory."""

from __future__ import annotations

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

    def check(self, name: str, amount: int, what: str) -> None:
        variable = f"CONSISTENT_PREPROC_MAX_{name.upper()}"
        text = os.environ.get(variable)
        try:
            limit = getattr(self, name) if text is None else int(text)
        except ValueError:
            raise InputError(f"{variable} must be a whole number, not {text!r}") from None
        if amount > limit:
            raise LimitError(
                f"{what}: {amount:,} is over the {name} limit of {limit:,}; "
                f"if that is intended, raise consistent_preproc.limits.{name} or set {variable}"
            )

    def check_image(self, name: str, size: tuple[int, int], what: str) -> None:
        what = f"{what} is {size[0]}x{size[1]}"
        self.check(name, size[0] * size[1], what)
        self.check("side", max(size), what)


limits = Limits()
