"""The step `grayscale`. Its constants are in `plan/color.py`."""

from __future__ import annotations

from ...spec import Grayscale
from ..moves import Desaturate
from ..stages import Form, Gray, Size, Stage
from .base import Op


class GrayOp(Op[Grayscale]):
    def describe(self) -> str:
        return f"gray by the {self.step.formula} formula"

    def move(self, size: Size) -> Desaturate:
        return Desaturate(self.step.formula)

    def lower(self, source: Form) -> list[Stage]:
        return [Gray(self.step.formula, source)]
