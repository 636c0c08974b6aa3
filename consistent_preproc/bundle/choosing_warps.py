"""Which matrices, and which boxes for a pose model, a bundle gets.

A mistake in a matrix's last bits moves a few positions across a rounding step, on some faces and not on others. So
ordinary ones are drawn, all over a camera's frame, and those are kept on which each mistake shows.
"""

from __future__ import annotations

import collections
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ..inputs import Frame
from ..mistakes import Mistake, Source
from ..mistakes.probes import noise, pattern, plan_if_possible
from ..mistakes.regions import in_matrices, in_warp_step
from ..pipeline import Pipeline
from ..plan import Size
from ..plan.matrices import Matrix, box_matrix
from ..spec import AroundBox, Spec, Warp
from .choosing import CAMERA_SIZES, Box
from .manifest import SEED, Coverage, RegionKind

_SEARCHED = 120  # a mistake that shows on one face in twenty is all but sure to be found
_SHOWINGS = 3  # for each mistake, so that another that only resembles it is likely to show as well


class Region(NamedTuple):
    """A part of a frame. A box has the matrix that the spec's rule gives it."""

    label: str
    frame: Size
    matrix: Matrix
    box: Box | None = None


def exposing_regions(spec: Spec, kind: RegionKind, frame_sizes: Sequence[Size]) -> tuple[list[Region], Coverage]:
    """Every size of frame gets one in its far corner, and the first camera's gets those that the search finds."""
    warp, pipeline = spec.warp, Pipeline(spec)
    assert warp
    regions = [
        _drawn(warp, kind, f"corner-{height}x{width}", (height, width), in_corner=True)
        for height, width in dict.fromkeys([*CAMERA_SIZES, *frame_sizes])
    ]
    frame = Frame.of_pixels(pattern(CAMERA_SIZES[0], 3, SEED)[..., ::-1].copy())  # as the BGR case shows it
    catalogue = [*in_warp_step(pipeline, warp), *in_matrices(pipeline, warp, has_boxes=kind == "boxes")]
    mistakes = {mistake.difference.message: mistake for mistake in catalogue}
    shown: collections.Counter[str] = collections.Counter()
    for number in range(_SEARCHED):
        region = _drawn(warp, kind, f"drawn-{number}", frame.size)
        wanted = [words for words in mistakes if shown[words] < _SHOWINGS]
        if not wanted or not plan_if_possible(spec, frame.size, region.matrix):
            break
        source = Source(frame._replace(matrix=region.matrix), region.box)
        own = pipeline.run_frame(source.frame)
        if caught := [words for words in wanted if _shows(mistakes[words], source, own)]:
            shown.update(caught)
            regions.append(region)
    never_shown = [words for words in mistakes if not shown[words]]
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
