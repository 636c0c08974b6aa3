"""Which sizes and boxes a bundle gets: those that catch the mistakes of a port."""

from __future__ import annotations

import contextlib
import functools
from typing import Iterator, Tuple

import numpy as np

from ..errors import SpecError
from ..inputs import Frame
from ..mistakes import SizeSearch, StepMistake, Steps, mistakes_in, search_sizes, steps_for
from ..mistakes.pool import is_fair
from ..mistakes.probes import pattern
from ..pipeline import Pipeline
from ..plan import Size
from ..plan.extent import fixed_size, natural_size
from ..spec import Output, Resize, Spec, Warp
from ..spec.model import on_floats
from .manifest import SEED, Coverage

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
