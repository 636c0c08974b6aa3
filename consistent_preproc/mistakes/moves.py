"""A mistake, and what its steps do to a source of one size."""

from __future__ import annotations

import functools
from typing import Any, Callable, List, Literal, NamedTuple, Sequence, Tuple

from typing_extensions import assert_never

from ..plan.kernels import plan_filter
from ..plan.kernels.pillow import is_vertical_first
from ..plan.kernels.taps import Axis
from ..plan.moves import Desaturate, Move, Project, Scale, Window, size_after
from ..plan.ops import op_of
from ..plan.stages import Size
from ..spec import Crop, Exact, FixedMatrix, Grayscale, Pad, Resize, Step, Warp
from ..spec.kernels import NEAREST_KERNELS, split_kernel
from ..spec.steps import BLACK

Steps = Tuple[Step, ...]

_LARGEST_PIXELS = 16_000_000  # of any step's result: more than a photo, and quick enough to compute


WrongStep = Callable[[Size], List[Move]]
"""A step that no spec can state: from the size of its input to what it does."""


class StepMistake(NamedTuple):
    """One way to get a spec's steps wrong. `fix` is empty for one that is a spec too, and so explains itself."""

    code: str
    stage: Literal["color", "resize", "geometry"]
    description: str
    steps: tuple[Step | WrongStep, ...]
    fix: str = ""

    @property
    def is_a_spec(self) -> bool:
        return not any(map(callable, self.steps))


def move_of(step: Step, size: Size) -> Move:
    return op_of(step).move(size)


def moves_by(step: Step | WrongStep, size: Size) -> list[Move]:
    return step(size) if callable(step) else [move_of(step, size)]


def size_after_steps(steps: Steps, size: Size) -> Size:
    for step in steps:
        size = size_after(move_of(step, size), size)
    return size


def moves_of(steps: Sequence[Step | WrongStep], size: Size) -> list[tuple[Size, Move]] | None:
    """Each move that changes something, with the size of its input. None if nothing is left, or far too much."""
    moves = []
    for step in steps:
        for move in moves_by(step, size):
            result = size_after(move, size)
            if isinstance(move, Window):
                (top, bottom), (left, right) = ((span.start, span.stop) for span in move[:2])
                if top >= size[0] or left >= size[1] or bottom <= 0 or right <= 0:
                    return None
                if top >= 0 and left >= 0 and bottom <= size[0] and right <= size[1]:
                    move = Window(move.rows, move.columns, (0, 0, 0))  # the fill does not show
                is_idle = result == size and top == left == 0
            elif isinstance(move, Project):
                is_idle = move.matrix is None
            else:
                is_idle = result == size and isinstance(move, Scale)
            if min(result) < 1 or result[0] * result[1] > _LARGEST_PIXELS:
                return None
            if not is_idle:
                moves.append((size, move))
            size = result
    return moves


def outcome(steps: Sequence[Step | WrongStep], size: Size) -> list[Any] | None:
    """Steps with equal outcomes give equal pixels from a source of this size. Unequal ones very likely don't."""
    moves = moves_of(steps, size)
    if moves is None:
        return None
    return [_arithmetic(source, move) if isinstance(move, Scale) else move for source, move in moves]


@functools.lru_cache(maxsize=256)
def _arithmetic(source: Size, scale: Scale) -> Any:
    """The same for two names of one computation."""
    rows, columns = (Axis(length, target, range(target)) for length, target in zip(source, scale.size))
    library, name, revision = split_kernel(scale.kernel)
    if scale.kernel in NEAREST_KERNELS:
        picks = plan_filter(scale.kernel, rows, columns)
        return picks.vertical.index.tobytes(), picks.horizontal.index.tobytes()
    has_two_passes = rows.source != rows.target and columns.source != columns.target
    order = library == "pillow" and has_two_passes and is_vertical_first(revision, rows, columns)
    return library, name, order if library == "pillow" else revision, scale.size


def steps_for(steps: Sequence[Step | WrongStep], size: Size) -> Steps | None:
    """Ordinary steps that do the same to a source of this one size, so that any backend can run a mistake."""
    moves = moves_of(steps, size)
    return None if moves is None else tuple(_as_step(move, source) for source, move in moves)


def _as_step(move: Move, source: Size) -> Step:
    if isinstance(move, Scale):
        return Resize(kernel=move.kernel, to=Exact(size=move.size))
    if isinstance(move, Project):
        border = None if move.fill else "replicate"
        return Warp(
            kernel=move.kernel,
            size=move.size,
            by=FixedMatrix(matrix=move.matrix),
            fill=move.fill or BLACK,
            border=border,
        )
    if isinstance(move, Window) and move.border:
        bottom, right = move.rows.stop - source[0], move.columns.stop - source[1]
        return Pad(top=-move.rows.start, bottom=bottom, left=-move.columns.start, right=right, border=move.border)
    if isinstance(move, Window):
        size = len(move.rows), len(move.columns)
        return Crop(size=size, top=move.rows.start, left=move.columns.start, fill=move.fill)
    if isinstance(move, Desaturate):
        return Grayscale(formula=move.formula)
    assert_never(move)
