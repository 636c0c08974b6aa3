"""Outputs that are the result as they stand, such as a depth map, or whose layout is not known."""

from __future__ import annotations

from typing import Sequence

from .base import Agreement, Rules, Task
from .heads import Layout
from .parts import Outputs, Part


class Values(Task):
    def __init__(self, layout: Layout, recorded: Sequence[Outputs]) -> None:
        super().__init__(layout.head, recorded)
        # A map or a vector is its own result. A table holds boxes, tokens or keypoints that an application picks from.
        tables = [name for name, values in recorded[0].items() if values.ndim == 3 and values.dtype.kind == "f"]
        if tables and layout.is_guess:
            self.unread = tables[0]

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        return []

    def unit(self, rules: Rules) -> None:
        return None

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        return Agreement()
