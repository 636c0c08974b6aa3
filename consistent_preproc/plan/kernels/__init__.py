"""From a kernel's name and a pair of sizes to tap tables, one module per library."""

from __future__ import annotations

from dataclasses import dataclass

from ...spec.kernels import split_kernel
from ..stages import Axis, Filter
from . import opencv, pillow, torch

_LIBRARIES = {"pillow": pillow.plan_filter, "opencv": opencv.plan_filter, "torch": torch.plan_filter}


@dataclass(frozen=True)
class Resample:
    """A resize, with any crop that follows it folded into the axes."""

    kernel: str
    rows: Axis
    columns: Axis

    @property
    def filter(self) -> Filter:
        """Worked out on first use: sizes and box mapping don't need it."""
        # Not functools.cached_property, whose lock (before Python 3.12) can be inherited, held, by a fork.
        if "_filter" not in self.__dict__:
            library, name, revision = split_kernel(self.kernel)
            self.__dict__["_filter"] = _LIBRARIES[library](name, revision, self.rows, self.columns)
        planned: Filter = self.__dict__["_filter"]
        return planned
