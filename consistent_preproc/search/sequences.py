"""Pairs of calls that have something in common, which a cache with too short a key takes for one input."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

from ..plan import Size
from .cases import Framing, GeneratedCase
from .contents import TOUCHES
from .space import Space

Pair = Callable[[Space, GeneratedCase, GeneratedCase], GeneratedCase]


class Relation(NamedTuple):
    """`second` gets the first case and one that shares nothing with it, and gives the case that is to follow."""

    words: str  # which complete the sentence "it is wrong ..."
    second: Pair
    applies: Callable[[Space], bool] = lambda space: True
    changes_size: bool = False


def _by_size(words: str, size_of: Callable[[Size, Size], Size]) -> Relation:
    def second(space: Space, first: GeneratedCase, other: GeneratedCase) -> GeneratedCase:
        return other._replace(framing=space.of_size(size_of(first.framing.size, other.framing.size)))

    return Relation(words, second, changes_size=True)


def _by_touch(touch: str) -> Relation:
    return Relation(f"after a frame that differs only {touch}", lambda space, first, other: first._replace(touch=touch))


def _with_another_part(first: GeneratedCase, shift: float) -> GeneratedCase:
    size, box, matrix = first.framing
    if box:
        left, top, right, bottom = (edge + shift for edge in box)
        return first._replace(framing=Framing(size, (left, top, right, bottom)))
    assert matrix
    moved = tuple((*row[:2], row[2] + shift) if number < 2 else row for number, row in enumerate(matrix))
    return first._replace(framing=Framing(size, matrix=moved))


def _takes_parts(space: Space) -> bool:
    return space.route.crops or space.route.warps


ANOTHER_SIZE = _by_size("after a frame of another size", lambda own, other: other)
SAME_SIZE = Relation(
    "after another frame of the same size", lambda space, first, other: first._replace(seed=other.seed)
)

# The more general come first: what fails after any frame of its size fails after a nearly equal one too.
RELATIONS = (
    ANOTHER_SIZE,
    SAME_SIZE,
    _by_size("after a frame of the same width and another height", lambda own, other: (other[0], own[1])),
    _by_size("after a frame of the same height and another width", lambda own, other: (own[0], other[1])),
    _by_size("after a frame of the same area, with its sides swapped", lambda own, other: (own[1], own[0])),
    _by_size("after a frame of the same shape and another size", lambda own, other: (2 * own[0], 2 * own[1])),
    Relation(
        "after the same frame with another box or matrix",
        lambda space, first, other: _with_another_part(first, 14),
        _takes_parts,
    ),
    Relation(
        "after the same frame with a box or matrix that has moved by a pixel",
        lambda space, first, other: _with_another_part(first, 1),
        _takes_parts,
    ),
    Relation(
        "after another frame with a box or matrix that has moved by a pixel",
        lambda space, first, other: _with_another_part(first, 1)._replace(seed=other.seed),
        _takes_parts,
    ),
    Relation(
        "after another file of the same name",
        lambda space, first, other: first._replace(seed=other.seed, reuses="name"),
        lambda space: not (space.of_files or space.route.format),
    ),
    Relation(
        "when the last call's buffer or path is filled again",
        lambda space, first, other: first._replace(seed=other.seed, reuses="place"),
        lambda space: not space.of_files,
    ),
    *map(_by_touch, TOUCHES),
)


class Sequences:
    """No two pairs share a side or a picture, so that what one leaves in a cache can't spoil another."""

    def __init__(self, space: Space) -> None:
        self._space, self._draw, self._count = space, space.draw("sequences"), 0
        used = [*space.recorded, *space.values("framing")]
        self._sides = {side for framing in used for side in framing.size}

    def pairs(self, relation: Relation, count: int) -> Iterator[tuple[GeneratedCase, GeneratedCase]]:
        """Every other pair comes the other way round, so that a fault of one of its cases alone shows as that.

        There are fewer pairs if the route allows no such sizes.
        """
        for number in range(count if relation.applies(self._space) else 0):
            first, other = self.fresh(), self.fresh(is_tall=True)
            second = relation.second(self._space, first, other)
            is_as_named = not relation.changes_size or second.framing.size != first.framing.size
            if is_as_named and self._space.plan(first.framing) and self._space.plan(second.framing):
                yield (second, first) if number % 2 and not second.reuses else (first, second)

    def fresh(self, is_tall: bool = False) -> GeneratedCase:
        space = self._space
        self._count += 1
        if only := space.options.only_frame_sizes:
            size = only[is_tall % len(only)]
        else:
            height, width = map(self._unused_side, space.ordinary.framing.size)
            size = (width, height) if is_tall else (height, width)
        return space.ordinary._replace(framing=space.of_size(size), seed=f"{space.ordinary.seed} pair {self._count}")

    def _unused_side(self, about: int) -> int:
        side = 2 * round(about * self._draw.uniform(0.25, 0.5))
        while side in self._sides:
            side += 2
        self._sides.add(side)
        return side
