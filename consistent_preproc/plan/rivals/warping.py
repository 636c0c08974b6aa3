"""Slips in a warp's matrix."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

import numpy as np

from ..moves import Move
from ..ops import WarpOp
from ..stages import Size
from .moves import Rival

MATRIX_FIX = "Use the matrix that pre.geometry(size, box=box).matrix has, in float64, as it is."


def _about_pixel_centers(matrix: np.ndarray) -> np.ndarray:
    half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    whole = np.array([*matrix, (0, 0, 1)][:3])
    return np.asarray(np.linalg.inv(half) @ whole @ half)[: len(matrix)]


MATRIX_SLIPS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "it rounds the matrix to float32": lambda matrix: matrix.astype(np.float32),
    "it takes the matrix for pixel edges, and so is half a pixel off": _about_pixel_centers,
    "it gives the matrix where its inverse is wanted, as with WARP_INVERSE_MAP": lambda matrix: np.linalg.inv(
        [*matrix, (0, 0, 1)][:3]
    )[: len(matrix)],
}


def warp_slips(op: WarpOp) -> Iterator[Rival]:
    """Each has one step, to take this one's place."""

    def moves(change: Callable[[np.ndarray], np.ndarray], size: Size) -> list[Move]:
        own = op.move(size)
        return [own._replace(matrix=own.matrix and tuple(map(tuple, change(np.array(own.matrix)).tolist())))]

    for mistake, change in MATRIX_SLIPS.items():
        yield Rival("geometry", mistake, (functools.partial(moves, change),), MATRIX_FIX)
