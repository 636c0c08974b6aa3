"""Outputs that are the result as they stand, such as a depth map, or whose layout is not known."""

from __future__ import annotations

from typing import Sequence

from .base import Agreement, Rules, Task
from .parts import Outputs, Part


class Values(Task):
    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        return []

    def unit(self, rules: Rules) -> None:
        return None

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        return Agreement()
