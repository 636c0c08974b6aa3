"""A resize and its padding done as one affine warp, as most CUDA code does it."""

from __future__ import annotations

import functools
import itertools
from typing import Iterator

import numpy as np

from ..plan import Size
from ..plan.extent import fixed_size
from ..plan.matrices import Matrix
from ..results.report import Difference
from ..spec import WARP_KERNELS, Fit, GivenMatrix, PadToSize, Resize, Warp
from .base import Mistake, Runner, Source

# Where a source pixel lands, beyond scale * x: in pixels of the result, as shares of the scale and of one pixel.
_CENTERS = (0.5, -0.5), (0.0, 0.0), (-0.5, 0.0)


def as_one_warp(pipeline: Runner) -> Iterator[Mistake]:
    spec, size = pipeline.spec, fixed_size(pipeline.spec)
    resize, *rest = spec.steps or [None]
    if not (size and isinstance(resize, Resize) and isinstance(resize.to, Fit) and len(rest) == 1) or spec.floats:
        return
    if not isinstance(padding := rest[0], PadToSize) or padding.border or padding.tensor_fill is not None:
        return
    message = "it does the letterbox as one affine warp, so the image's size and place are not rounded to whole pixels"
    fix = "Resize to the rounded size first, and then pad. The cuda backend and the C kit do both in one pass."
    difference = Difference("letterbox-as-warp", "resize", message, fix)
    for kernel, center, rounds_offset in itertools.product(WARP_KERNELS, _CENTERS, (False, True)):
        if "linear" in kernel:
            step = Warp(kernel=kernel, size=size, by=GivenMatrix(), fill=padding.fill)
            matrix_of = functools.partial(_matrix, size, padding.position == "center", center, rounds_offset)
            act = functools.partial(_warped, pipeline.with_spec(spec.replace(steps=[step])), matrix_of)
            yield Mistake(difference, act, slack=1.01)  # a kernel of the user's own rounds otherwise


def _matrix(target: Size, is_centered: bool, center: tuple[float, float], rounds_offset: bool, size: Size) -> Matrix:
    scale = min(target[0] / size[0], target[1] / size[1])
    margins = [(wanted - scale * side) / 2 if is_centered else 0 for wanted, side in zip(target, size)]
    top, left = (
        (int(margin + 1e-6) if rounds_offset else margin) + center[0] * scale + center[1] for margin in margins
    )
    return (scale, 0.0, left), (0.0, scale, top)


def _warped(warper: Runner, matrix_of: functools.partial[Matrix], source: Source) -> np.ndarray:
    frame = source.frame if source.frame.is_whole else source.frame.converted()
    return warper.run_frame(frame._replace(matrix=matrix_of(frame.size)))
