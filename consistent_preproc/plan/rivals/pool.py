"""The source sizes that are searched: ordinary ones, and those at which arithmetic that is equal on paper differs."""

from __future__ import annotations

import functools
import math
import random
from typing import Iterator

from ...spec import Exact, Resize
from ..extent import natural_size
from ..stages import Size
from .moves import Scale, Steps, moves_of, size_after_steps
from .sizing import KeepsRatio, reach_of

_LONGEST_SIDE, _MOST_PIXELS = 4096, 9_000_000
_SMALLEST_SIDE = 2


@functools.lru_cache(maxsize=32)
def sizes_to_try(steps: Steps) -> tuple[Size, ...]:
    """Small ones first, as they make cheap cases."""
    draw = random.Random(0)
    sizes = [*_around_each_step(steps), *_ordinary(natural_size(steps), draw)]
    for index, step in enumerate(steps):
        if isinstance(step, Resize) and not isinstance(step.to, Exact):
            delicate = [*_with_whole_or_half_results(step.to, draw), *_near_a_change_of_side(step.to, draw)]
            sizes += [_source_of(steps[:index], size) for size in delicate]
            break
    ordered = sorted(set(sizes), key=lambda size: (size[0] * size[1], size))
    if any(isinstance(step, Resize) and step.kernel.startswith("pillow") for step in steps):
        ordered.append(_needle(natural_size(steps)))
    return tuple(size for size in ordered if _is_ordinary(size) and is_fair(steps, size))


def is_fair(steps: Steps, size: Size) -> bool:
    """Whether right code must handle this size. It need not where we stop a side from shrinking to nothing."""
    moves = moves_of(steps, size)
    if moves is None:
        return False
    always_thin = any(isinstance(step, Resize) and min(natural_size([step])) == 1 for step in steps)
    return always_thin or all(min(move.size) > 1 for _, move in moves if isinstance(move, Scale))


def _is_ordinary(size: Size) -> bool:
    return min(size) >= _SMALLEST_SIDE and max(size) <= _LONGEST_SIDE and size[0] * size[1] <= _MOST_PIXELS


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
    height = min(max(2 * natural[0], 808), _LONGEST_SIDE)
    return height, height // 202 * 2


def _with_whole_or_half_results(rule: KeepsRatio, draw: random.Random) -> Iterator[Size]:
    """Float error changes a rounded side only where the true result is a whole number, or half of one."""
    for target in _targets(rule):
        usual = range(max(target // 4, 8) * 2, max(3 * target, 400), 2)
        # A half needs more factors of two in the deciding side than in its target.
        power = 2 * (target & -target)
        with_halves = range(power, min(60 * power, _LONGEST_SIDE) + 1, power)
        bases = [(draw.choice(usual) + (number % 8 == 0), 2) for number in range(160)]
        for base, count in [*bases, *((base, 240 // len(with_halves)) for base in with_halves)]:
            stride = base // math.gcd(base, 2 * target)
            for axis in (0, 1):
                sides = range(stride * max(base // 4 // stride, 1), 4 * base + 1, stride)
                sizes = [(side, base) if axis else (base, side) for side in _some(sides, 4 * count, draw)]
                yield from [size for size in sizes if reach_of(rule, size) == (axis, target)][:count]


def _some(sides: range, count: int, draw: random.Random) -> list[int]:
    return draw.sample(sides, min(count, len(sides)))


def _targets(rule: KeepsRatio) -> list[int]:
    """What the deciding side can become."""
    shapes = [(10**6, 10**6), (10**6, 10**8), (10**8, 10**6)]
    return sorted({reach_of(rule, shape).target for shape in shapes})


def _near_a_change_of_side(rule: KeepsRatio, draw: random.Random) -> Iterator[Size]:
    """Shapes at which the other side, or a cap on the long side, begins to decide."""
    short, *_, long = _targets(rule) * 2
    for _ in range(40):
        side = 2 * round(short * draw.uniform(0.3, 1.5))
        other = side * long // short + draw.choice((-1, 0, 1, 2))
        yield from ((side, other), (other, side))


def _source_of(earlier: Steps, size: Size) -> Size:
    """The source that has this size after the earlier steps, if those only add or cut fixed margins."""
    after = size_after_steps(earlier, size) if moves_of(earlier, size) else size
    return 2 * size[0] - after[0], 2 * size[1] - after[1]
