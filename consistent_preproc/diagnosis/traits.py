"""What the sizes, boxes or matrices on which code fails have in common, and the others lack."""

from __future__ import annotations

import itertools
import math
from fractions import Fraction
from typing import Callable, Iterator, NamedTuple, Sequence

import numpy as np

from ..plan import Size
from ..plan.stages import Resample
from ..search import Framing, Space
from ..spec.wording import by
from .search import content_of

_UNEXPLAINED = 0.1  # of the wrong framings: so many right ones may have a trait too, and it still counts as their rule
_FEWEST_FOR_TWO = 4  # wrong framings. Two traits can fence in any fewer


class Trait(NamedTuple):
    words: str  # which complete the sentence "it is wrong only when ..."
    holds: Callable[[Framing], bool]
    is_bound: bool = False  # it is fitted to the evidence, and so says less

    def __and__(self, other: Trait) -> Trait:
        return Trait(f"{self.words} and {other.words}", lambda each: self.holds(each) and other.holds(each))


class Measure(NamedTuple):
    of: Callable[[Framing], float]
    over: str  # with {} for the bound
    under: str


def rule_for(space: Space, wrong: Sequence[Framing], right: Sequence[Framing]) -> Trait | None:
    """One or two traits that every wrong framing has, and hardly any right one."""
    traits = [*_fixed_traits(space), *_traits_of(wrong[0], space)]
    shared = [trait for trait in traits if all(map(trait.holds, wrong))]
    shared += (bound for measure in _measures(space) for bound in _bounds(measure, wrong, right))
    also_right = {trait: {each for each in right if trait.holds(each)} for trait in shared}
    options: list[tuple[float, Trait]] = [(len(framings), trait) for trait, framings in also_right.items()]
    if len(wrong) >= _FEWEST_FOR_TWO and min((count for count, _ in options), default=0):
        pairs = sorted(itertools.combinations(shared, 2), key=lambda pair: pair[0].is_bound + pair[1].is_bound)
        fewest = _UNEXPLAINED * len(wrong) / 2  # what a second trait must gain
        options += [(len(also_right[one] & also_right[other]) + fewest, one & other) for one, other in pairs]
    count, best = min(options, key=lambda option: option[0], default=(math.inf, None))
    return best if count <= _UNEXPLAINED * len(wrong) and count < len(right) / 2 else None


def _bounds(measure: Measure, wrong: Sequence[Framing], right: Sequence[Framing]) -> Iterator[Trait]:
    """Each is put at the nearest right framing, so that it holds wherever between the two the truth lies."""
    values, others = [measure.of(each) for each in wrong], [measure.of(each) for each in right]
    below = max((value for value in others if value < min(values)), default=None)
    above = min((value for value in others if value > max(values)), default=None)
    if below is not None:
        low = below
        yield Trait(measure.over.format(_number(low)), lambda each: measure.of(each) > low, is_bound=True)
    if above is not None:
        high = above
        yield Trait(measure.under.format(_number(high)), lambda each: measure.of(each) < high, is_bound=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def _sides(space: Space) -> dict[str, Callable[[Framing], Size]]:
    box: dict[str, Callable[[Framing], Size]] = {"box": lambda each: each.shown} if space.route.crops else {}
    return {**box, "frame": lambda each: each.size}


def _fixed_traits(space: Space) -> Iterator[Trait]:
    if space.route.crops:
        yield from _box_traits()
    if space.route.warps:
        yield from _matrix_traits(space)
    for noun, size_of in _sides(space).items():
        for words, test in _SHAPES.items():
            yield _of_size(words.format(noun), size_of, test)
    if not space.route.warps:
        yield from _plan_traits(space)
    for (noun, size_of), multiple in itertools.product(_sides(space).items(), (4, 8, 16, 32, 64)):
        for words, test in _misaligned(multiple).items():
            yield _of_size(words.format(noun), size_of, test)


def _of_size(words: str, size_of: Callable[[Framing], Size], test: Callable[[int, int], object]) -> Trait:
    return Trait(words, lambda each: bool(test(*size_of(each))))


_SHAPES: dict[str, Callable[[int, int], object]] = {
    "the {} is taller than wide": lambda height, width: height > width,
    "the {} is wider than tall": lambda height, width: height < width,
    "the {} is square": lambda height, width: height == width,
    "the {} is not square": lambda height, width: height != width,
    "the {} is nearly square, but not quite": lambda height, width: (
        0 < abs(height - width) <= 0.11 * min(height, width)
    ),
    "the {}'s width is odd": lambda height, width: width % 2,
    "the {}'s height is odd": lambda height, width: height % 2,
    "the {} has an odd side": lambda height, width: height % 2 or width % 2,
    "the {} is 1 pixel high or wide": lambda height, width: min(height, width) == 1,
    "the {}'s height is 1, 3 or 4, like a number of channels": lambda height, width: height in (1, 3, 4),
}


def _misaligned(multiple: int) -> dict[str, Callable[[int, int], object]]:
    return {
        f"the {{}}'s width is no multiple of {multiple}": lambda height, width: width % multiple,
        f"the {{}}'s height is no multiple of {multiple}": lambda height, width: height % multiple,
        f"a side of the {{}} is no multiple of {multiple}": lambda height, width: height % multiple or width % multiple,
        f"the {{}}'s width is a multiple of {multiple}": lambda height, width: not width % multiple,
    }


def _traits_of(example: Framing, space: Space) -> Iterator[Trait]:
    """Code for certain cameras goes by their very numbers."""
    for noun, size_of in _sides(space).items():
        yield from _like(noun, size_of, *size_of(example))


def _like(noun: str, size_of: Callable[[Framing], Size], rows: int, columns: int) -> Iterator[Trait]:
    ratio = Fraction(columns, rows).limit_denominator(12)
    shape = f"the {noun}'s width is to its height as {ratio.numerator}:{ratio.denominator}"
    yield _of_size(f"the {noun} is {by((rows, columns))}", size_of, lambda *size: size == (rows, columns))
    yield _of_size(f"the {noun}'s height is {rows}", size_of, lambda height, width: height == rows)
    yield _of_size(f"the {noun}'s width is {columns}", size_of, lambda height, width: width == columns)
    yield _of_size(shape, size_of, lambda height, width: abs(width / height - ratio) < 0.01 * ratio)


def _resize_ratios(space: Space, framing: Framing) -> list[float]:
    """Of the source's sides to the resized ones."""
    plan = space.plan(framing)
    resizes = [stage for stage in (plan.stages if plan else ()) if isinstance(stage, Resample)][:1]
    return [axis.source / axis.target for stage in resizes for axis in (stage.rows, stage.columns)] or [1.0]


def _plan_traits(space: Space) -> Iterator[Trait]:
    def by_ratios(words: str, test: Callable[[list[float]], bool]) -> Trait:
        return Trait(words, lambda each: test(_resize_ratios(space, each)))

    def is_padded(framing: Framing) -> bool:
        plan = space.plan(framing)
        return plan is not None and content_of(plan) != (0, plan.size[0], 0, plan.size[1])

    yield by_ratios("the image has to be resized", lambda ratios: set(ratios) != {1})
    yield by_ratios("the image needs no resizing", lambda ratios: set(ratios) == {1})
    yield by_ratios("the image has to be enlarged", lambda ratios: min(ratios) < 1)
    yield by_ratios("the image has to be shrunk", lambda ratios: max(ratios) > 1)
    yield by_ratios(
        "the image is shrunk by a whole ratio", lambda ratios: max(ratios) > 1 and not any(r % 1 for r in ratios)
    )
    yield Trait("the image has to be padded", is_padded)


def _margins(framing: Framing) -> np.ndarray:
    """From the rounded box to the frame's left, top, right and bottom edge."""
    assert framing.box
    left, top, right, bottom = map(round, framing.box)
    return np.array([left, top, framing.size[1] - right, framing.size[0] - bottom])


def _box_traits() -> Iterator[Trait]:
    def by_margins(words: str, test: Callable[[np.ndarray], object]) -> Trait:
        return Trait(words, lambda each: bool(test(_margins(each))))

    def leaves(words: str, *sides: int) -> Trait:
        return by_margins(f"the box leaves the frame{words}", lambda margins: (margins[list(sides)] < 0).any())

    yield leaves("", 0, 1, 2, 3)
    yield from (leaves(" at the left or top", 0, 1), leaves(" at the right or bottom", 2, 3))
    yield from (leaves(" at the left or right", 0, 2), leaves(" at the top or bottom", 1, 3))
    yield from (leaves(f" at the {name}", side) for side, name in enumerate(("left", "top", "right", "bottom")))
    yield by_margins("the box leaves the frame on two opposite sides", lambda m: ((m[:2] < 0) & (m[2:] < 0)).any())
    yield by_margins("the box leaves the frame at a corner", lambda m: (m[0::2] < 0).any() and (m[1::2] < 0).any())
    yield by_margins("the box lies inside the frame", lambda margins: (margins >= 0).all())
    yield by_margins("the box reaches an edge of the frame", lambda margins: (margins <= 0).any())
    yield by_margins("the box reaches the frame's right or bottom edge", lambda margins: (margins[2:] <= 0).any())
    yield by_margins("the box covers the whole frame", lambda margins: (margins <= 0).all())
    yield by_margins("the box starts at an odd column", lambda margins: margins[0] % 2)
    yield by_margins("the box starts at an odd row", lambda margins: margins[1] % 2)
    yield by_margins("the box starts at an odd row or column", lambda margins: (margins[:2] % 2).any())
    yield Trait("an edge of the box lies on half a pixel", lambda each: any(edge % 1 == 0.5 for edge in each.box or ()))
    yield Trait("the box's edges are not whole numbers", lambda each: any(edge % 1 for edge in each.box or ()))


def _linear(framing: Framing) -> np.ndarray:
    return np.array(framing.matrix)[:2, :2]


def _turn(framing: Framing) -> float:
    """In degrees, of the frame's vertical, which a left-right mirror leaves alone."""
    (_, b), (_, e) = _linear(framing)
    return abs(math.degrees(math.atan2(b, e)))


def _is_similarity(framing: Framing) -> bool:
    (a, b), (d, e) = _linear(framing)
    return math.isclose(a, e, abs_tol=1e-9) and math.isclose(b, -d, abs_tol=1e-9)


def _matrix_traits(space: Space) -> Iterator[Trait]:
    def leaves_the_frame(framing: Framing) -> bool:
        height, width = space.spec.warp.size if space.spec.warp else (0, 0)
        matrix = np.array([*(framing.matrix or ()), (0, 0, 1)][:3])
        corners = np.linalg.inv(matrix) @ [[0, width - 1] * 2, [0, 0, height - 1, height - 1], [1] * 4]
        x, y = corners[:2] / corners[2]
        return bool(min(*x, *y) < 0 or x.max() > framing.size[1] - 1 or y.max() > framing.size[0] - 1)

    yield Trait("the matrix mirrors the image", lambda each: bool(np.linalg.det(_linear(each)) < 0))
    yield Trait("the matrix turns or shears the image", lambda each: bool(_linear(each)[[0, 1], [1, 0]].any()))
    yield Trait("the matrix only scales and moves the image", lambda each: not _linear(each)[[0, 1], [1, 0]].any())
    yield Trait("the matrix is more than a turn, one scale and a shift", lambda each: not _is_similarity(each))
    yield Trait("the warp reaches outside the frame", leaves_the_frame)


def _measures(space: Space) -> Iterator[Measure]:
    if space.route.warps:
        yield Measure(_turn, "the matrix turns by over {} degrees", "the matrix turns by under {} degrees")
        yield Measure(
            lambda each: math.sqrt(abs(np.linalg.det(_linear(each)))),
            "the matrix's scale is over {}",
            "the matrix's scale is under {}",
        )
    if space.route.crops:
        yield Measure(
            lambda each: 100 * math.prod(each.shown) / each.pixels,
            "the box's area is over {}% of the frame's",
            "the box's area is under {}% of the frame's",
        )
        yield Measure(
            lambda each: max(each.box or ()), "a coordinate of the box is over {}", "the box's coordinates are under {}"
        )
    for noun, size_of in _sides(space).items():
        yield from _measures_of_size(noun, size_of)


def _measures_of_size(noun: str, size_of: Callable[[Framing], Size]) -> Iterator[Measure]:
    def measure(value: Callable[[Size], float], over: str, under: str) -> Measure:
        return Measure(lambda each: value(size_of(each)), f"the {noun} is {over}", f"the {noun} is {under}")

    lengths: dict[str, Callable[[Size], float]] = {
        "its longer side is": max,
        "its shorter side is": min,
        "its area is": math.prod,
        "its width is": lambda size: size[1],
        "its height is": lambda size: size[0],
    }
    for words, length in lengths.items():
        yield measure(length, f"large ({words} over {{}} pixels)", f"small ({words} under {{}} pixels)")
    yield measure(
        lambda size: max(size) / min(size), "long and narrow (over {} to 1)", "close to square (under {} to 1)"
    )
    yield measure(lambda size: size[1] / size[0], "over {} times as wide as tall", "under {} times as wide as tall")
