"""What a row of the benchmark is, and the photos that it runs on."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import os
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

import numpy as np
from PIL import Image

import consistent_preproc as cp

SECONDS_PER_TURN = 0.03


class Contender:
    """A function, called on each of its inputs in turn. They are prepared in its own native form, untimed."""

    def __init__(self, function: Callable[[Any], Any], *inputs: Any, turn: float = SECONDS_PER_TURN) -> None:
        self._turn = turn
        self._function, self._first, self._inputs = function, inputs[0], itertools.cycle(inputs)

    def call(self) -> Any:
        return self._function(self._first)

    def result(self) -> np.ndarray:
        return np.asarray(self.call())

    def seconds_per_call(self) -> float:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < self._turn:
            self._function(next(self._inputs))
            calls += 1
        return elapsed / calls


class Row(NamedTuple):
    ours: Contender
    peers: dict[str, Any]  # the first gives the training tensor
    targets: dict[str, float]  # the least that peer's time / ours may be
    spec: cp.Spec | None  # None where the results are not compared


def photo_folder() -> Path:
    """scikit-image's. An emulated Python is told where the host has it."""
    return Path(os.environ.get("BENCHMARK_PHOTOS") or Path(importlib.util.find_spec("skimage").origin).parent / "data")


@functools.lru_cache(maxsize=1)
def _three_photos() -> np.ndarray:
    photos = [np.asarray(Image.open(photo_folder() / f"{name}.png")) for name in ("coffee", "astronaut", "chelsea")]
    return np.hstack([np.vstack([each, each[::-1]])[:600] for each in photos])


def photo(height: int, width: int) -> np.ndarray:
    """A mosaic of photos at their own resolution. An enlarged photo has less detail, and decodes faster."""
    tile = _three_photos()
    return np.tile(tile, (height // len(tile) + 1, width // tile.shape[1] + 1, 1))[:height, :width].copy()
