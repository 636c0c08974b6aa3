"""What can be said of a candidate that no spec equals."""

from __future__ import annotations

import dataclasses
from typing import Iterator

import numpy as np

from ..inputs import Frame
from ..mistakes import Steps
from ..results.report import Difference
from ..spec import Grayscale
from ..spec.kernels import FLOAT_KERNELS
from .observations import Role
from .search import CLOSE, Found, Scorer, kernel_of

USE_OURS = "Call the pipeline, its C kit or its ONNX graph in place of that code."
LOOK = f"Look at the pictures that --html writes. Or else: c{USE_OURS[1:]}"
_CONVERSION_ERROR = 6  # levels: libraries' arithmetic for one matrix and range differs by about half of this


def resize_fix(kernel: str) -> str:
    if kernel in FLOAT_KERNELS:
        return USE_OURS
    return f'Resize with cp.resize(image, (height, width), kernel="{kernel}").'


def unknown_cause(message: str, fix: str = LOOK) -> Difference:
    return Difference.guess("unknown", "unknown", message, fix)


def pixel_heuristics(scorer: Scorer, found: Found, expected: Steps) -> list[Difference]:
    """Why the pixels are not those of the steps."""
    if not (found.score or found.model) and scorer.scale.is_bytes:
        return []
    error = found.score / len(scorer.views)
    if found.model:
        rounded = ", and rounds the result to bytes" if scorer.scale.is_bytes else ""
        like = " (as cv2.INTER_CUBIC does on x86)" if rounded and found.model == ("bicubic", "centers") else ""
        message = f"it resizes in floating point, {found.model}{rounded}{like}, which no spec equals"
        fix = resize_fix(kernel_of(expected) or found.model.closest_kernel)
        return [Difference.guess("float-resize", "resize", message, fix)]

    pairs = [
        (view.content.of(ours).astype(np.float32), view.content.of(scorer.levels(view)).astype(np.float32))
        for view in scorer.views
        if (ours := scorer.render_if_possible(view, found.steps)) is not None and view.role is not Role.LEVELS
    ]
    if pairs and scorer.views[0].frame.yuv and error < _CONVERSION_ERROR and (known := list(_other_conversion(pairs))):
        return known
    if error > CLOSE and (known := list(_swapped_gray(scorer, found))):
        return known
    closest = f"the closest, with {kernel_of(found.steps) or 'no resize'}, is {error:.3g} levels off on average"
    has_color = scorer.views[0].frame.format != "gray"
    if has_color and error <= CLOSE and any(isinstance(step, Grayscale) for step in found.steps):
        message = f"its gray is by none of the known formulas, as when the decoder makes it; {closest}"
        return [Difference.guess("gray-formula", "color", message, "Decode in colour, and convert afterwards.")]
    return [unknown_cause(f"no known mistake gives its pixels; {closest}")]


def _other_conversion(pairs: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[Difference]:
    """No resize changes a flat area, so what differs there was converted differently."""
    gaps = np.concatenate([abs(ours - theirs)[2:-2, 2:-2][_is_flat(ours) & _is_flat(theirs)] for ours, theirs in pairs])
    if len(gaps) > 20 and (gaps > 0).mean() > 0.1 and gaps.max() <= _CONVERSION_ERROR:
        message = (
            "it converts YUV with arithmetic of its own, as FFmpeg does: "
            f"flat areas, which no resize changes, are up to {gaps.max():g} levels off"
        )
        yield Difference.guess(
            "yuv-arithmetic", "color", message, "Hand the YUV frame itself to the pipeline or its C kit."
        )


def _is_flat(image: np.ndarray) -> np.ndarray:
    """For each pixel but those within two of the edge, whether it equals the pixels two away from it."""
    middle = image[2:-2, 2:-2]
    neighbours = image[:-4, 2:-2], image[4:, 2:-2], image[2:-2, :-4], image[2:-2, 4:]
    return np.asarray(np.all([(other == middle).all(axis=2) for other in neighbours], axis=0))


def _swapped_gray(scorer: Scorer, found: Found) -> Iterator[Difference]:
    if any(isinstance(step, Grayscale) for step in found.steps):
        views = [dataclasses.replace(view, frame=Frame.of_pixels(view.frame.rgb()[..., ::-1])) for view in scorer.views]
        if (score := scorer.with_views(views).score(found.steps)) < min(found.score / 4, CLOSE * len(views)):
            fix = "Use the conversion for the order that the pixels are in, such as cv2.COLOR_BGR2GRAY after imread."
            yield Difference(
                "gray-channel-order", "color", "it converts to gray with red and blue swapped", fix, certain=score == 0
            )


def table_difference(table: np.ndarray) -> Difference:
    """Why no formula gives this table."""
    values = table[~np.isnan(table)]
    if is_float16(values):
        fix = "Normalise in float32. For a float16 model, cast once at the end, as output.dtype float16 does."
        return Difference("float16-rounding", "normalize", "its values went through float16 rounding", fix)
    message = "its values are rounded as no formula of a spec rounds them, or do not lie on a line"
    return Difference("value-table", "normalize", message, USE_OURS)


def is_float16(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float16) == values).all() and (values != np.rint(values)).any())
