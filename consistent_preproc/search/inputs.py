"""From a generated case to its array or file, and to the tensor that it must give."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from ..bundle.rawframes import as_frame, camera_layout, frame_of_colors, generated_array
from ..errors import without_caveats
from ..inputs import Frame, to_frame
from ..mistakes.probes import at_window_edges, tiled_noise
from ..pipeline import Pipeline
from .cases import GeneratedCase
from .contents import CONTENTS, DETAILED, OPACITIES, TOUCHES
from .space import Space
from .storage import CONTAINERS, PNG


class Input(NamedTuple):
    samples: np.ndarray  # of a frame, or the pixels of a file
    file: bytes  # empty for a frame
    frame: Frame  # the part that the spec takes
    expected: np.ndarray


class Inputs:
    """`oracle` is a pipeline whose backend is known to be right on this machine."""

    def __init__(self, space: Space, oracle: Pipeline) -> None:
        self._space, self._oracle = space, oracle
        self._recent = functools.lru_cache(maxsize=4)(self._made)

    def of(self, case: GeneratedCase) -> Input:
        return self._recent(case) if self._space.is_small(case.framing) else self._made(case)

    def _made(self, case: GeneratedCase) -> Input:
        route, policy = self._space.route, self._oracle.spec.decode
        samples, file = self._samples(case), b""
        if route.format:
            frame = as_frame(samples, camera_layout(route.format, case.framing.size, route.matrix, route.range), policy)
        else:
            file = CONTAINERS[case.storage].encode(samples)
            with without_caveats():
                frame = Frame.of_pixels(samples) if case.storage == PNG else to_frame(file, policy)
        _, box, matrix = case.framing
        frame = frame.at_box(self._oracle.spec, box) if box else frame._replace(matrix=matrix)
        return Input(samples, file, frame, self._oracle.run_frame(frame))

    def _samples(self, case: GeneratedCase) -> np.ndarray:
        route, size = self._space.route, case.framing.size
        format = route.format or "rgb"
        if case.content == DETAILED and route.format:
            samples = np.ascontiguousarray(generated_array(camera_layout(format, size), case.seed))
        else:
            samples = frame_of_colors(CONTENTS[case.content].paint(size, case.seed), format)
        if format in ("rgba", "bgra") and case.content != DETAILED and not CONTENTS[case.content].is_plain:
            samples[..., 3] = OPACITIES.get(case.content, tiled_noise(size, case.seed, (61, 67))[..., 0])
        if case.touch:
            touch = TOUCHES[case.touch]
            np.atleast_3d(samples)[touch.part(*samples.shape[:2])] ^= touch.bits
        window = self._oracle.spec.decode.window
        return at_window_edges(samples, window) if route.deep and window else samples


def region_of(case: GeneratedCase) -> list[Any]:
    """What a candidate gets beside its frame: a box, a matrix or nothing."""
    _, box, matrix = case.framing
    return [box] if box else [np.array(matrix)] if matrix else []
