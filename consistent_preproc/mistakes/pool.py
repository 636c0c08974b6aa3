"""The source sizes that are searched: ordinary ones, and those at which arithmetic that is equal on paper differs."""

from __future__ import annotations

import functools
import itertools
import random
from typing import Iterator

from ..plan.extent import natural_size
from ..plan.moves import Scale
from ..plan.stages import Size
from ..spec import Detectron2ShortSide, Fit, FixedHeight, MmsegShortSide, Resize, SizeRule, Snap
from .delicate import LONGEST_SIDE, rounding_sizes, targets_of
from .moves import Steps, moves_of, size_after_steps
from .sizing import KeepsRatio, keeps_ratio, without_cap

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
    if any(isinstance(step, Resize) and step.kernel.startswith("pillow") for step in steps):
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
