"""Whether boxes all moved one way. The room that a reduced precision gives is for noise, and such a move is none."""

from __future__ import annotations

import numpy as np

from ...outputs.precisions import Precision
from ...plan import Size

FEWEST_BOXES = 10
_EDGES = ("left", "top", "right", "bottom")
_DIRECTIONS = (("right", "left"), ("down", "up"))
_NEARLY_ALL = 0.9
# 2.2% of a box's side at int8. With three INT8 conversions of DETR on 30 frames, this failed none of 1,788 sound sets
# of frames, all of 600 whose boxes were moved by 15 pixels, and 6 of 600 that were moved by 5.
_OF_THE_TYPICAL = 1 / 16
_ALIKE = 1.5  # the largest of nearly equal moves, over the least


class Drift:
    def __init__(self, precision: Precision) -> None:
        self._precision = precision
        self._moves: list[np.ndarray] = []
        self._sides: list[float] = []
        self._rounding = 0.5  # pixels

    def add(self, was: np.ndarray, now: np.ndarray, frame_size: Size) -> None:
        is_clipped = (was <= 0) | (was >= np.tile(frame_size[::-1], 2))  # such an edge may not show a move
        self._moves.append(np.where(is_clipped, np.nan, now - was))
        self._sides.append(float((was[2:] - was[:2]).max()))
        self._rounding = max(self._rounding, self._precision.rounding * max(frame_size) / 2)

    @property
    def can_tell(self) -> bool:
        """Whether a shift would show, along both axes."""
        counts = np.isfinite(np.reshape(self._moves, (-1, 2, 2))).sum(axis=0)
        return bool((counts.max(axis=0) >= FEWEST_BOXES).all())

    def found(self) -> str:
        """In words, or empty. Noise has a bias too, but a small one, and it differs from box to box."""
        for edge, moves in enumerate(np.reshape(self._moves, (-1, 4)).T):
            is_free = np.isfinite(moves)
            if is_free.sum() < FEWEST_BOXES:
                continue
            for sign, direction in zip((1, -1), _DIRECTIONS[edge % 2]):
                pixels = sign * moves[is_free]
                least, usual, most = np.quantile(pixels, [1 - _NEARLY_ALL, 0.5, _NEARLY_ALL])
                share = np.quantile(pixels / np.array(self._sides)[is_free], 1 - _NEARLY_ALL)
                is_far = share > _OF_THE_TYPICAL * self._precision.typical
                if least > self._rounding and (is_far or most < _ALIKE * least):
                    return f"the {_EDGES[edge]} edge of nearly every box moved {direction}, by about {usual:.2g} px"
        return ""
