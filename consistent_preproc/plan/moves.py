"""What one step does to an image of one size, in plain numbers: light enough to compare by the hundred thousand."""

from __future__ import annotations

from typing import NamedTuple, Union

from typing_extensions import assert_never

from ..spec.steps import BorderMode, GrayFormula
from .matrices import Matrix
from .stages import Size


class Scale(NamedTuple):
    kernel: str
    size: Size


class Window(NamedTuple):
    """A crop or padding: these source coordinates, with `fill` or the image's own `border` beyond the edges."""

    rows: range
    columns: range
    fill: tuple[int, int, int]
    border: BorderMode | None = None


class Project(NamedTuple):
    """A warp. Without a `fill`, the edges are repeated. Without a `matrix` it does nothing."""

    kernel: str
    matrix: Matrix | None
    size: Size
    fill: tuple[int, int, int] | None


class Desaturate(NamedTuple):
    formula: GrayFormula


Move = Union[Scale, Window, Project, Desaturate]


def size_after(move: Move, size: Size) -> Size:
    if isinstance(move, (Scale, Project)):
        return move.size
    if isinstance(move, Window):
        return len(move.rows), len(move.columns)
    if isinstance(move, Desaturate):
        return size
    assert_never(move)
