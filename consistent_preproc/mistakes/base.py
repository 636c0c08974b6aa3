"""A mistake that is acted out on an image."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, NamedTuple, Protocol, Sequence

import numpy as np

from ..errors import InputError, LimitError
from ..inputs import Frame
from ..results.report import Difference
from ..spec import Spec


class Runner(Protocol):
    """A pipeline. Its own class can't be named here, since it checks its ONNX graphs on this folder's probes."""

    @property
    def spec(self) -> Spec: ...

    def run_frame(self, frame: Frame) -> np.ndarray: ...

    def with_spec(self, spec: Spec) -> Runner: ...


class Source(NamedTuple):
    """What a port is given. `frame` is the part that the spec takes: all of `whole`, its `box`, or a warp."""

    frame: Frame
    box: Sequence[float] | None = None
    name: str = ""
    file: Path | None = None  # if it is an image file

    @property
    def whole(self) -> Frame:
        height, width = self.frame.planes[0].shape[:2]
        return self.frame._replace(size=(height, width), origin=(0, 0), matrix=None)


class Mistake(NamedTuple):
    """`act` gives the tensor of a port that does as the spec does, but for this one thing.

    Where ports of this kind round in ways of their own, one that stays within `slack` levels is probably of it.
    """

    difference: Difference
    act: Callable[[Source], np.ndarray]
    slack: float = 0.0

    def tensor_if_possible(self, source: Source) -> np.ndarray | None:
        try:
            return self.act(source)
        except (InputError, LimitError):
            return None
