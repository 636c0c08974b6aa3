"""The source sizes that are searched: ordinary ones, and those at which arithmetic that is equal on paper differs."""

from __future__ import annotations

import functools
import itertools
import random
from typing import Iterator

import numpy as np

from ..plan.extent import natural_size
from ..plan.moves import Scale
from ..plan.stages import Size
from ..spec import Detectron2ShortSide, Fit, FixedHeight, MmsegShortSide, Resize, SizeRule, Snap
from ..spec.kernels import split_kernel
from .moves import Steps, moves_of, size_after_steps
from .sizing import FORMULAS, KeepsRatio, keeps_ratio, reach_of, without_cap

SHORTEST_SIDE, LONGEST_SIDE = 16, 4096
_WIDEST_RATIO = 4


def targets_of(rule: KeepsRatio) -> list[int]:
    """What the deciding side can become."""
    shapes = [(10**6, 10**6), (10**6, 10**8), (10**8, 10**6)]
    return sorted({reach_of(rule, shape).target for shape in shapes})


def rounding_sizes(rule: KeepsRatio, of_each_sort: int = 1) -> Iterator[Size]:
    """Float error moves a rounded side only where the true result is a whole number, or half of one.

    All such sizes are sorted by which formulas land under, on or over the truth. The smallest of a sort stand for it.
    """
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


_MOST_PIXELS = 13_000_000
_SMALLEST_SIDE = 2


@functools.lru_cache(maxsize=32)
def sizes_to_try(steps: Steps) -> tuple[Size, ...]:
    """Small ones first, as they make cheap cases."""
    draw = random.Random(0)
    sizes = [*_around_each_step(steps), *_ordinary(natural_size(steps), draw)]
    for index, step in enumerate(steps):
        rule = _deciding_rule(step.to) if isinstance(step, Resize) else None
        if rule:
            sizes += [_source_of(steps[:index], size) for size in _for_a_rule(rule, draw)]
            break
    ordered = sorted(set(sizes), key=lambda size: (size[0] * size[1], size))
    if any(isinstance(step, Resize) and split_kernel(step.kernel)[0] == "pillow" for step in steps):
        ordered.append(_needle(natural_size(steps)))
    return tuple(size for size in ordered if _is_ordinary(size) and is_fair(steps, size))


def _deciding_rule(rule: SizeRule) -> KeepsRatio | None:
    """One that keeps the aspect ratio, and rounds closely at the same sizes."""
    if isinstance(rule, Snap):
        return _deciding_rule(rule.first) if rule.first else None
    if isinstance(rule, FixedHeight):
        return Fit(size=(rule.height, rule.max_width or LONGEST_SIDE))
    if isinstance(rule, MmsegShortSide):
        return Detectron2ShortSide(length=rule.length, max_long_side=rule.max_long_side)
    return rule if keeps_ratio(rule) else None


def is_fair(steps: Steps, size: Size) -> bool:
    """Whether right code must handle this size. It need not where we stop a side from shrinking to nothing."""
    moves = moves_of(steps, size)
    if moves is None:
        return False
    always_thin = any(isinstance(step, Resize) and min(natural_size([step])) == 1 for step in steps)
    return always_thin or all(min(move.size) > 1 for _, move in moves if isinstance(move, Scale))


def _is_ordinary(size: Size) -> bool:
    return min(size) >= _SMALLEST_SIDE and max(size) <= LONGEST_SIDE and size[0] * size[1] <= _MOST_PIXELS


def _around_each_step(steps: Steps) -> Iterator[Size]:
    """The sizes that the spec names, their halves and doubles, and those with one side a little off."""
    for index in range(len(steps)):
        height, width = natural_size(steps[index:])
        for factor in (0.25, 0.5, 1, 2, 4.1):
            rows, columns = round(height * factor), round(width * factor)
            for off in (0, 1, 2, 3, 4, 6, -1, -2, -3, -4, -6):
                yield from ((rows + off, columns), (rows, columns + off))


def _ordinary(natural: Size, draw: random.Random) -> Iterator[Size]:
    for number in range(240):
        height, width = (round(max(side, 32) * 2 ** draw.uniform(-1.2, 1.5)) for side in natural)
        yield (height, width) if number % 4 == 0 else (height // 2 * 2, width // 2 * 2)


def _needle(natural: Size) -> Size:
    """Pillow 12.2 changed the order of its passes only for images over 100 times as tall as wide."""
    height = min(max(2 * natural[0], 808), LONGEST_SIDE)
    return height, height // 202 * 2


def _for_a_rule(rule: KeepsRatio, draw: random.Random) -> Iterator[Size]:
    yield from rounding_sizes(rule)
    if before_cap := without_cap(rule):  # the cap hides most errors of the first computation, so it takes more tries
        yield from rounding_sizes(before_cap, of_each_sort=4)
    short, *_, long = targets_of(rule) * 2
    shapes = []
    # One side keeps its length, while the other, which decides, changes by a pixel or two.
    for target, off, share in itertools.product({short, long}, (-2, -1, 1, 2), (0.1, 0.2, 0.3)):
        shapes += [(2 * round(target * share / 2), target + off)]
    # The other side, or a cap on the long side, is about to decide.
    for _ in range(40):
        side = 2 * round(short * draw.uniform(0.3, 1.5))
        shapes.append((side, side * long // short + draw.choice((-1, 0, 1, 2))))
    # The short side is right already, and the cap then gives it a whole or half result.
    shapes += [(short, side) for side in range(long, LONGEST_SIDE + 1) if 2 * short * long % side == 0]
    yield from (*shapes, *(shape[::-1] for shape in shapes))


def _source_of(earlier: Steps, size: Size) -> Size:
    """The source that has this size after the earlier steps, if those only add or cut fixed margins."""
    after = size_after_steps(earlier, size) if min(size) > 0 and moves_of(earlier, size) else size
    return 2 * size[0] - after[0], 2 * size[1] - after[1]
