"""What can be said of a candidate that no spec equals."""

from __future__ import annotations

import dataclasses
from typing import Iterator

import numpy as np

from ...inputs import Frame
from ...spec import Grayscale
from ..report import Difference
from .evidence import Role
from .proposals import Steps, kernel_of
from .reading import LIMITED_STEPS
from .scoring import Scorer
from .search import CLOSE, Found

USE_OURS = "Call the pipeline, its C kit or its ONNX graph in place of that code."
_BLOCK = 6


def pixel_symptoms(scorer: Scorer, found: Found, expected: Steps) -> list[Difference]:
    """Why the pixels are not those of the steps."""
    if not (found.score or found.model) and scorer.scale.is_bytes:
        return []
    error = found.score / len(scorer.views)
    if found.model:
        rounded = ", and rounds the result to bytes" if scorer.scale.is_bytes else ""
        like = " (as cv2.INTER_CUBIC does on x86)" if rounded and found.model == ("bicubic", "centers") else ""
        message = f"it resizes in floating point, {found.model}{rounded}{like}, which no spec equals"
        kernel = kernel_of(expected) or found.model.closest_kernel
        mend = f'Resize the bytes with cp.resize(image, size, kernel="{kernel}"): float results vary with the machine.'
        return [Difference("resize", message, mend, certain=error < 0.05)]

    pairs = [
        (view.content.of(ours).astype(np.float32), view.content.of(scorer.levels(view)).astype(np.float32))
        for view in scorer.views[:6]
        if (ours := scorer.render_if_possible(view, found.steps)) is not None and view.role is not Role.LEVELS
    ]
    if pairs and error > CLOSE and (known := [*_swapped_gray(scorer, found), *_tone(pairs)]):
        return known[:1]
    closest = f"the closest, with {kernel_of(found.steps) or 'no resize'}, is {error:.3g} levels off on average"
    message = f"no known kernel and steps give its pixels; {closest}"
    if not scorer.scale.is_bytes:
        message += ", and it has values between the 256 levels, so it computes on floats"
    elif pairs and error > CLOSE:
        detail = [sum(float(abs(np.diff(image, axis=1)).sum()) for image in side) for side in zip(*pairs)]
        if min(detail) < 0.85 * max(detail):
            message += ", and it blurs" if detail[1] < detail[0] else ", and it sharpens"
    elif any(isinstance(step, Grayscale) for step in found.steps):
        message = f"its gray is by none of the known formulas, as when the decoder makes it; {closest}"
        return [Difference("color", message, "Decode in colour, and convert afterwards.", certain=False)]
    return [Difference("resize", message, USE_OURS, certain=False)]


def _swapped_gray(scorer: Scorer, found: Found) -> Iterator[Difference]:
    if any(isinstance(step, Grayscale) for step in found.steps):
        views = [dataclasses.replace(view, frame=Frame.of_pixels(view.frame.rgb()[..., ::-1])) for view in scorer.views]
        if (score := scorer.with_views(views).score(found.steps)) < found.score / 4:
            mend = "Use the conversion for the order that the pixels are in, such as cv2.COLOR_BGR2GRAY after imread."
            yield Difference("color", "it converts to gray with red and blue swapped", mend, certain=score == 0)


def _tone(pairs: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[Difference]:
    """From the means of small blocks, which are the same under every kernel."""
    ours, theirs = (np.concatenate([_block_means(image) for image in side]) for side in zip(*pairs))
    unclipped = (np.minimum(ours, theirs) > 20) & (np.maximum(ours, theirs) < 235)
    ours, theirs = ours[unclipped], theirs[unclipped]
    if ours.size < 20 or ours.std() < 5:
        return
    off = abs(theirs - ours).mean()
    slope, intercept = np.polyfit(ours, theirs, 1)
    for ratio, message in (
        (255 / LIMITED_STEPS, "full-range YUV is read as limited range, which stretches levels 16-235 over 0-255"),
        (LIMITED_STEPS / 255, "limited-range YUV is read as full range, which squeezes the levels into 16-235"),
    ):
        if abs(slope / ratio - 1) < 0.03 and abs(slope * 125.5 + intercept - 127.5) < 5:
            yield Difference("color", message, "Convert with the range that the frames really have.", certain=False)
    gamma = float(np.median(np.log(theirs / 255) / np.log(ours / 255)))
    if off > 1.5 and abs(theirs - 255 * (ours / 255) ** gamma).mean() < off / 3:
        mend = "Remove it, or apply it in training too: a spec has no tone curves."
        yield Difference("color", f"it applies a gamma curve with an exponent near {gamma:.2f}", mend, certain=False)
    elif off > 3 and np.corrcoef(ours, theirs)[0, 1] > 0.9:
        message = f"it changes brightness or contrast, by {off:.2g} levels on average, in a way that no one table does"
        yield Difference("normalize", message, "Use a fixed mean and std, not each image's own.", certain=False)


def _block_means(image: np.ndarray) -> np.ndarray:
    rows, columns = (side // _BLOCK for side in image.shape[:2])
    blocks = image[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK * 3)
    return np.asarray(blocks.mean(axis=(1, 3)).ravel())


def table_symptom(table: np.ndarray) -> Difference:
    """Why no formula gives this table."""
    values = table[~np.isnan(table)]
    if is_float16(values):
        mend = "Normalise in float32. For a float16 model, cast once at the end, as output.dtype float16 does."
        return Difference("normalize", "its values went through float16 rounding", mend)
    message = "its values are rounded as no formula of a spec rounds them, or do not lie on a line"
    return Difference("normalize", message, USE_OURS)


def is_float16(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float16) == values).all() and (values != np.rint(values)).any())
