"""Which sizes, boxes and matrices a bundle gets: those that catch the mistakes of a port."""

from __future__ import annotations

import collections
import contextlib
import functools
from typing import Iterator, NamedTuple, Sequence, Tuple

import numpy as np

from ..errors import SpecError
from ..inputs import Frame
from ..mistakes import Mistake, SizeSearch, Source, StepMistake, Steps, mistakes_in, search_sizes, steps_for
from ..mistakes.pool import is_fair
from ..mistakes.probes import noise, pattern, plan_if_possible
from ..mistakes.regions import in_matrices, in_warp_step
from ..pipeline import Pipeline
from ..plan import Size
from ..plan.extent import fixed_size, natural_size
from ..plan.matrices import Matrix, box_matrix
from ..spec import AroundBox, Output, Resize, Spec, Warp
from ..spec.model import on_floats
from .manifest import SEED, Coverage, RegionKind

Box = Tuple[float, float, float, float]

CAMERA_SIZES = ((1080, 1920), (1920, 1080))
LARGE_FRAME, PHOTO = (2160, 3840), (3024, 4032)  # for shortcuts that set in late


@functools.lru_cache(maxsize=8)
def exposing_sizes(steps: Steps, frame_sizes: tuple[Size, ...] = (), keeps_floats: bool = False) -> SizeSearch:
    """A mistake counts as caught only once it has been run on the probe of that size, and has given other pixels."""
    usual = [size for size in dict.fromkeys(_always_tried(steps)) if is_fair(steps, size)]
    steps = tuple(step for step in steps if not (isinstance(step, Warp) and step.by.rule == "given"))  # it is idle

    @functools.lru_cache(maxsize=2)
    def probe(size: Size) -> Frame:
        return Frame.of_pixels(pattern(size, 3, SEED))

    @functools.lru_cache(maxsize=16)
    def pixels(concrete: Steps, size: Size) -> np.ndarray:
        spec = Spec(steps=concrete, output=Output(layout="hwc", dtype="uint8"))
        if keeps_floats:  # two builds of a float kernel may differ in nothing that outlasts rounding
            with contextlib.suppress(SpecError):  # a mistake's order of steps may leave no place for floats
                spec = Spec(steps=on_floats(concrete, "unscaled"))
        return Pipeline(spec).run_frame(probe(size))

    def gives_other_pixels(mistake: StepMistake, size: Size) -> bool:
        theirs = steps_for(mistake.steps, size)
        return theirs is None or not np.array_equal(pixels(theirs, size), pixels(steps, size))

    return search_sizes(steps, mistakes_in(steps), [*usual, *frame_sizes], gives_other_pixels)


def _always_tried(steps: Steps) -> Iterator[Size]:
    """Sizes for which code often has a branch of its own, in which anything may be wrong."""
    height, width = natural_size(steps)
    yield fixed_size(Spec(steps=steps)) or (height, width)
    yield 3 * height, 3 * width  # a whole ratio, and not 2, at which several kernels agree
    yield (2 * (max(height, width) * 5 // 8 + 1),) * 2
    yield from CAMERA_SIZES
    if any(isinstance(step, Resize) for step in steps):
        yield LARGE_FRAME


def coverage_of(search: SizeSearch) -> Coverage:
    return Coverage(
        told=len(search.caught),
        told_only_by_odd_sizes=[mistake.description for mistake in search.caught_only_by_odd_sizes],
        untold=[mistake.description for mistake in search.indistinguishable],
        sizes_searched=search.searched,
    )


def crop_of_size(size: Size) -> tuple[Size, Box]:
    """A frame, and a box of this size in it. It starts on odd pixels, in the middle of a YUV frame's chroma."""
    height, width = size
    return (height // 2 * 2 + 8, width // 2 * 2 + 8), (5, 3, 5 + width, 3 + height)


def exposing_boxes(frame: Size) -> Iterator[tuple[str, Box]]:
    """Boxes that show each other way to round an edge, or to treat what lies outside the frame."""
    height, width = frame
    left, top, right, bottom = (2 * (side // 2) for side in (width // 8, height // 8, width * 7 // 8, height * 7 // 8))
    yield "halves-down", (left + 0.5, top + 0.5, right + 0.5, bottom + 0.5)
    yield "halves-up", (left + 1.5, top + 1.5, right + 1.5, bottom + 1.5)
    yield "rounded-out", (left + 0.4, top + 0.4, right + 0.6, bottom + 0.6)
    yield "rounded-in", (left + 0.6, top + 0.6, right + 0.4, bottom + 0.4)
    yield "past-top-left", (-6.7, -4.7, right, bottom)
    yield "past-bottom-right", (left, top, width + 7.2, height + 5.2)
    yield "small", (left + 1, top + 1, left + 10, top + 15)


_SEARCHED = 120  # a mistake that shows on one face in twenty is all but sure to be found
_SHOWINGS = 3  # for each mistake, so that another that only resembles it is likely to show as well


class Region(NamedTuple):
    """A part of a frame. A box has the matrix that the spec's rule gives it."""

    label: str
    frame: Size
    matrix: Matrix
    box: Box | None = None


def exposing_regions(spec: Spec, kind: RegionKind, frame_sizes: Sequence[Size]) -> tuple[list[Region], Coverage]:
    """Every size of frame gets one in its far corner, and the first camera's gets those that the search finds.

    A mistake in a matrix's last bits moves a few positions across a rounding step, on some faces and not on others. So
    ordinary ones are drawn, all over a camera's frame, and those are kept on which each mistake shows.
    """
    warp, pipeline = spec.warp, Pipeline(spec)
    assert warp
    regions = [
        _drawn(warp, kind, f"corner-{height}x{width}", (height, width), in_corner=True)
        for height, width in dict.fromkeys([*CAMERA_SIZES, *frame_sizes])
    ]
    frame = Frame.of_pixels(pattern(CAMERA_SIZES[0], 3, SEED)[..., ::-1].copy())  # as the BGR case shows it
    catalogue = [*in_warp_step(pipeline, warp), *in_matrices(pipeline, warp, has_boxes=kind == "boxes")]
    shown: collections.Counter[Mistake] = collections.Counter()
    for number in range(_SEARCHED):
        region = _drawn(warp, kind, f"drawn-{number}", frame.size)
        wanted = [mistake for mistake in catalogue if shown[mistake] < _SHOWINGS]
        if not wanted or not plan_if_possible(spec, frame.size, region.matrix):
            break
        source = Source(frame._replace(matrix=region.matrix), region.box)
        own = pipeline.run_frame(source.frame)
        if caught := [mistake for mistake in wanted if _shows(mistake, source, own)]:
            shown.update(caught)
            regions.append(region)
    never_shown = [mistake.difference.message for mistake in catalogue if not shown[mistake]]
    return regions, Coverage(told=len(shown), told_only_by_odd_sizes=(), untold=never_shown, sizes_searched=_SEARCHED)


def plain_matrices(frame: Size, size: Size, kind: RegionKind) -> Iterator[Region]:
    """Each puts the frame's middle near the result's. Between them they turn, land on ties, and leave the frame."""
    (y, x), (to_y, to_x) = (side / 2 for side in frame), (side / 2 for side in size)
    turns = {"turned": (0.96, 0.28), "shrunk": (0.3, -0.1), "enlarged": (3.3, 0.2), "halved": (0.5, 0)}
    for label, (a, b) in turns.items():
        rows = (a, -b, to_x + 0.25 - a * x + b * y), (b, a, to_y - 0.25 - b * x - a * y)
        if kind == "affine":
            yield Region(label, frame, rows)
        elif kind == "perspective":
            yield Region(f"perspective-{label}", frame, (*rows, (0.2 / x, -0.1 / y, 0.9)))


def _drawn(warp: Warp, kind: RegionKind, label: str, frame: Size, in_corner: bool = False) -> Region:
    """From `noise`, and with no sine or power, so that every machine draws the same."""
    label = f"perspective-{label}" if kind == "perspective" else label
    shares = iter((noise((10, 4), label).view("<u4")[:, 0] / 2**32).tolist())

    def between(low: float, high: float) -> float:
        return float(low + (high - low) * next(shares))

    y, x = (side * between(0.9 if in_corner else 0.1, 0.95) for side in frame)
    if kind == "boxes":
        assert isinstance(warp.by, AroundBox)
        half_height, half_width = min(frame) * between(0.05, 0.25), min(frame) * between(0.03, 0.2)
        edges = np.array([x - half_width, y - half_height, x + half_width, y + half_height], np.float32)
        left, top, right, bottom = edges.tolist()  # as a detector gives them
        return Region(label, frame, box_matrix(warp.by, warp.size, edges.tolist()), (left, top, right, bottom))
    scale, turn = max(warp.size) / min(frame) * between(2, 8), between(-0.4, 0.4)
    a, b, d, e = scale, -turn * scale, (turn + between(-0.1, 0.1)) * scale, between(0.8, 1.2) * scale
    to_y, to_x = (side / 2 for side in warp.size)
    rows: Matrix = (a, b, to_x - a * x - b * y), (d, e, to_y - d * x - e * y)
    if kind == "perspective":
        g, h = (between(-0.3, 0.3) / side for side in frame[::-1])
        rows = (*rows, (g, h, 1 - g * x - h * y))
    return Region(label, frame, rows)


def _shows(mistake: Mistake, source: Source, own: np.ndarray) -> bool:
    """A mistake whose matrix has no inverse shows too."""
    tensor = mistake.tensor_if_possible(source)
    return tensor is None or not np.array_equal(own, tensor)
