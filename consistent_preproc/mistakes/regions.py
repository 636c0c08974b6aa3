"""Mistakes in taking a part of a frame: by a box, or by a warp's matrix."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Callable, Iterator, Sequence

import numpy as np

from ..errors import InputError
from ..plan.matrices import Matrix, as_matrix, box_matrix
from ..plan.moves import Move
from ..plan.ops import WarpOp
from ..plan.stages import Size
from ..results.report import Difference
from ..spec import WARP_KERNELS, AroundBox, Warp
from .base import Mistake, Runner, Source
from .moves import StepMistake
from .variations import CHOICES

MATRIX_FIX = "Use the matrix that pre.geometry(size, box=box).matrix has, in float64, as it is."

BoxRule = Callable[[Sequence[float]], Matrix]


def _as_3x3(matrix: np.ndarray) -> np.ndarray:
    return np.array([*matrix, (0, 0, 1)][:3], np.float64)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.inv(_as_3x3(matrix))[: len(matrix)]


def _about_pixel_centers(matrix: np.ndarray) -> np.ndarray:
    half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    return np.asarray(_inverse(half) @ _as_3x3(matrix) @ half)[: len(matrix)]


def _as_similarity(matrix: np.ndarray) -> np.ndarray:
    changed = matrix.copy()
    changed[0, 1], changed[1, 1] = -matrix[1, 0], matrix[0, 0]
    return changed


MATRIX_MISTAKES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "it rounds the matrix to float32": lambda matrix: matrix.astype(np.float32),
    "it rounds the matrix's inverse to float32": lambda matrix: _inverse(_inverse(matrix).astype(np.float32)),
    "it rounds the matrix to six decimals, as %f prints it": lambda matrix: matrix.round(6),
    "it takes the matrix for pixel edges, and so is half a pixel off": _about_pixel_centers,
    "it gives the matrix where its inverse is wanted, as with WARP_INVERSE_MAP": _inverse,
    "it takes the matrix for a turn and one scale": _as_similarity,
}


def changed_matrix(change: Callable[[np.ndarray], np.ndarray], matrix: Matrix) -> Matrix:
    return as_matrix(change(np.array(matrix)), "the matrix")


def box_mistakes(rule: AroundBox, size: Size) -> dict[str, BoxRule]:
    """Other ways from a box to a matrix."""
    mistakes: dict[str, BoxRule] = {
        f"its box rule's {name} is {value}, not {getattr(rule, name)}": functools.partial(
            box_matrix, rule.replace(**{name: value}), size
        )
        for name in ("method", "padding")
        for value in CHOICES[name]
        if value != getattr(rule, name)
    }
    for real in (np.float64, np.float32):
        words = f"it works out a box's matrix in closed form and {real.__name__}, and not as mmpose does"
        mistakes[words] = functools.partial(_in_closed_form, real, rule, size)
    mistakes["it rounds a box to whole pixels"] = lambda box: box_matrix(rule, size, np.rint(box).tolist())
    return mistakes


def _in_closed_form(real: type[np.floating], rule: AroundBox, size: Size, box: Sequence[float]) -> Matrix:
    low, high = np.array(box, real).reshape(2, 2)
    sides = np.array(size[::-1], real)
    shown = sides * ((high - low) * real(rule.padding) / sides).max()
    scales = (sides - (rule.method != "three_points")) / shown
    (x_scale, y_scale), (x_offset, y_offset) = scales.tolist(), (scales * (shown - low - high) / 2).tolist()
    return (x_scale, 0.0, x_offset), (0.0, y_scale, y_offset)


def warp_mistakes(op: WarpOp) -> Iterator[StepMistake]:
    """For a whole image. Each has one step, to take this one's place."""

    def moves(change: Callable[[np.ndarray], np.ndarray], size: Size) -> list[Move]:
        own = op.move(size)
        try:
            return [own._replace(matrix=own.matrix and changed_matrix(change, own.matrix))]
        except InputError:  # what is left has no inverse, which no port would outlast
            return [own]

    for description, change in MATRIX_MISTAKES.items():
        yield StepMistake("warp-matrix", "geometry", description, (functools.partial(moves, change),), MATRIX_FIX)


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
