"""A generated case: everything that a caller can choose about one input."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from ..bundle.choosing import Box
from ..plan import Size
from ..plan.matrices import Matrix
from ..spec.wording import by

Factor = Literal["framing", "content", "storage", "naming"]
"""A field of a case that can be varied on its own."""


class Framing(NamedTuple):
    """A frame's size, and the part of the frame that is asked for."""

    size: Size
    box: Box | None = None
    matrix: Matrix | None = None

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def shown(self) -> Size:
        """The box's size once it is rounded, or else the frame's."""
        if self.box is None:
            return self.size
        left, top, right, bottom = map(round, self.box)
        return bottom - top, right - left

    def __str__(self) -> str:
        if self.box:
            return f"the box ({', '.join(f'{edge:g}' for edge in self.box)}) in {by(self.size)}"
        if self.matrix:
            rows = ", ".join(f"[{', '.join(f'{entry:.4g}' for entry in row)}]" for row in self.matrix)
            return f"the matrix [{rows}] on {by(self.size)}"
        return by(self.size)


class GeneratedCase(NamedTuple):
    """`content`, `storage` and `naming` are keys of the tables in contents.py and storage.py."""

    framing: Framing
    content: str
    storage: str
    naming: str
    seed: str
    touch: str | None = None  # a key of TOUCHES in contents.py
    reuses: Literal["place", "name"] | None = None  # the last call's buffer or path, or only its file's name

    def varied(self, factor: Factor, value: Any) -> GeneratedCase:
        return self._replace(**{factor: value})
