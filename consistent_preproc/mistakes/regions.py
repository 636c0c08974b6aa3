"""Mistakes in taking a part of a frame: by a box, or by a warp's matrix."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Callable, Iterator

import numpy as np

from ..results.report import Difference
from ..spec import WARP_KERNELS, AroundBox, Warp
from .base import Mistake, Runner, Source
from .warping import MATRIX_FIX, MATRIX_MISTAKES, BoxRule, box_mistakes, changed_matrix


def in_matrices(pipeline: Runner, warp: Warp, has_boxes: bool) -> Iterator[Mistake]:
    def changed(change: Callable[[np.ndarray], np.ndarray], source: Source) -> np.ndarray:
        frame = source.frame
        return pipeline.run_frame(frame._replace(matrix=frame.matrix and changed_matrix(change, frame.matrix)))

    def by_rule(rule: BoxRule, source: Source) -> np.ndarray:
        return pipeline.run_frame(source.frame._replace(matrix=rule(source.box) if source.box else None))

    for message, change in MATRIX_MISTAKES.items():
        yield Mistake(Difference("warp-matrix", "geometry", message, MATRIX_FIX), functools.partial(changed, change))
    if has_boxes and isinstance(warp.by, AroundBox):
        for message, rule in box_mistakes(warp.by, warp.size).items():
            yield Mistake(Difference("box-matrix", "geometry", message, MATRIX_FIX), functools.partial(by_rule, rule))


def in_warp_step(pipeline: Runner, warp: Warp) -> Iterator[Mistake]:
    """Those that a spec can state, for a frame that brings its own matrix."""

    def mistake(code: str, message: str, step: Warp) -> Mistake:
        other = pipeline.with_spec(pipeline.spec.replace(steps=[step, *pipeline.spec.steps[1:]]))
        return Mistake(Difference(code, "resize", message, ""), lambda source: other.run_frame(source.frame))

    for kernel in WARP_KERNELS:
        if kernel != warp.kernel:
            yield mistake("warp-kernel", f"it warps with {kernel}", warp.replace(kernel=kernel))
    other_border = warp.replace(fill=0, border=None if warp.border else "replicate")
    yield mistake("padding-fill", "it treats what lies outside the frame otherwise", other_border)


def in_boxes(pipeline: Runner) -> Iterator[Mistake]:
    rules: dict[str, Callable[[float, float], tuple[int, int]]] = {
        "": lambda low, high: (round(low), round(high)),
        "truncates a box's edges": lambda low, high: (int(low), int(high)),
        "rounds a box's edges down": lambda low, high: (math.floor(low), math.floor(high)),
        "rounds a box's edges half up": lambda low, high: (math.floor(low + 0.5), math.floor(high + 0.5)),
        "rounds a box's edges outwards": lambda low, high: (math.floor(low), math.ceil(high)),
        "rounds a box's corner and size, not its edges": lambda low, high: (round(low), round(low) + round(high - low)),
        "truncates a box's corner and size": lambda low, high: (int(low), int(low) + int(high - low)),
        "takes a box's far edges for its last pixels": lambda low, high: (round(low), round(high) + 1),
        "moves a box's edges to even pixels": lambda low, high: (round(low) // 2 * 2, round(high) // 2 * 2),
    }

    def act(words: str, clips: bool, source: Source) -> np.ndarray:
        if source.box is None:
            return pipeline.run_frame(source.frame)
        height, width = source.whole.size
        (left, right), (top, bottom) = rules[words](*source.box[0::2]), rules[words](*source.box[1::2])
        if clips:
            left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        return pipeline.run_frame(source.whole.crop((left, top, right, bottom)))

    fix = "Round each edge half to even, and fill what lies outside the frame with black, as pre.crops does."
    for clips, words in itertools.product((False, True), rules):
        if message := " and ".join(filter(None, [words, "clips a box to the frame" if clips else ""])):
            difference = Difference("box-rounding" if words else "box-clipped", "geometry", f"it {message}", fix)
            yield Mistake(difference, functools.partial(act, words, clips))
