"""The source sizes at which formulas that are equal on paper round differently.

Float error moves a rounded side only where the true result is a whole number, or half of one. So all such sizes are
listed, and sorted by which formulas land under, on or over the truth. The smallest few of each sort stand for it.
"""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..plan.stages import Size
from .sizing import FORMULAS, KeepsRatio, reach_of

SHORTEST_SIDE, LONGEST_SIDE = 16, 4096
_WIDEST_RATIO = 4


def targets_of(rule: KeepsRatio) -> list[int]:
    """What the deciding side can become."""
    shapes = [(10**6, 10**6), (10**6, 10**8), (10**8, 10**6)]
    return sorted({reach_of(rule, shape).target for shape in shapes})


def rounding_sizes(rule: KeepsRatio, of_each_sort: int = 1) -> Iterator[Size]:
    for target in targets_of(rule):
        if target > LONGEST_SIDE:
            continue
        bases, sides = _with_whole_or_half_results(target)
        halves = 2 * target * sides // bases
        # Whether a result is whole, a half above an even number or one above an odd, and what the search tells apart.
        traits = [halves % 2 * (halves % 4), sides < bases, (bases | sides) % 2, bases < target]
        sorts = [_sorts([*traits, *_errors(side, bases, target)]) for side in (sides, bases)]
        for axis in (0, 1):
            decides = np.flatnonzero(_is_deciding(rule, axis, target)[halves])
            for sort in sorts:
                for index in _first_of_each(sort, decides, of_each_sort):
                    size = int(bases[index]), int(sides[index])
                    yield size[::-1] if axis else size


def _with_whole_or_half_results(target: int) -> tuple[np.ndarray, np.ndarray]:
    """Every deciding side with every other side for which side * target / base is one, the smallest images first."""
    bases = np.arange(SHORTEST_SIDE, LONGEST_SIDE + 1)
    strides = bases // np.gcd(bases, 2 * target)
    counts = np.minimum(_WIDEST_RATIO * bases, LONGEST_SIDE) // strides
    multiples = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts) + 1
    bases, sides = np.repeat(bases, counts), np.repeat(strides, counts) * multiples
    usable = np.flatnonzero((sides >= SHORTEST_SIDE) & (_WIDEST_RATIO * sides >= bases))
    usable = usable[np.argsort((bases * sides)[usable], kind="stable")]
    return bases[usable], sides[usable]


def _errors(sides: np.ndarray, bases: np.ndarray, target: int) -> Iterator[np.ndarray]:
    """For each formula: 0 where it lands under the truth, 1 on it and 2 over it."""
    truth = sides * target / bases
    for formula in FORMULAS.values():
        yield np.sign(formula(sides, bases, target) - truth).astype(np.int64) + 1


def _sorts(traits: list[np.ndarray]) -> np.ndarray:
    """One number for each combination of traits, which run from 0 to 3."""
    return np.asarray(sum(trait.astype(np.int64) << 2 * place for place, trait in enumerate(traits)))


def _is_deciding(rule: KeepsRatio, axis: int, target: int) -> np.ndarray:
    """For each result, in halves, whether the rule lets this axis decide at that shape."""
    large = 10**3  # so that a rule which never enlarges does resize
    shapes = ((2 * target * large, max(halves, 1) * large) for halves in range(2 * target * _WIDEST_RATIO + 1))
    return np.array([reach_of(rule, shape[::-1] if axis else shape) == (axis, target) for shape in shapes])


def _first_of_each(sorts: np.ndarray, among: np.ndarray, count: int) -> Iterator[int]:
    for _ in range(count):
        firsts = np.unique(sorts[among], return_index=True)[1]
        yield from among[firsts].tolist()
        among = np.delete(among, firsts)
