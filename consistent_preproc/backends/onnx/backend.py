"""The graphs that `to_onnx` writes, run on a runtime: one graph for each source size and format."""

from __future__ import annotations

import functools
from typing import Sequence

import numpy as np

from ..._support.extras import require
from ...inputs import Frame, Memory
from ...plan import Plan, make_plan
from ...plan.color import YUV_NAMES
from ...runtimes import DEFAULT_RUNTIME, Runtime, Session
from ...spec import Spec
from ..base import Backend, Run

require("onnx", "the onnx backend")
from .graph import PixelInput, model_of_plan  # noqa: E402

_OPEN_SESSIONS = 8  # fewer than plans, since each holds a runtime's buffers


class OnnxBackend(Backend):
    name = "onnx"
    options = ("provider", "runtime")

    def __init__(self, provider: str | None = None, runtime: str = DEFAULT_RUNTIME) -> None:
        self._runtime = Runtime(runtime, provider)
        self._session = functools.lru_cache(_OPEN_SESSIONS)(self._new_session)
        # An empty spec's graph, so that a runtime or provider that is missing shows now.
        self._latest = self._new_session(make_plan(Spec(), (2, 2)), PixelInput((2, 2)))

    @property
    def description(self) -> str:
        return f"onnx ({self._latest.description})"

    def prepare(self, plan: Plan, memory: Memory) -> Run:
        """A graph also depends on the format, so it is built for the first frame that has one."""

        def run(frames: Sequence[Frame], out: np.ndarray) -> None:
            for frame, slot in zip(frames, out):
                takes, pixels = _as_graph_input(frame)
                session = self._latest = self._session(plan, takes)
                (slot[None],) = session.run_batch(pixels[None]).values()

        return run

    def _new_session(self, plan: Plan, takes: PixelInput) -> Session:
        return self._runtime.open(model_of_plan(plan, takes).SerializeToString())


def _as_graph_input(frame: Frame) -> tuple[PixelInput, np.ndarray]:
    """Graphs convert NV12 and BGR themselves. Anything else goes in as RGB."""
    if frame.is_whole and frame.format == "nv12" and frame.yuv and frame.size[0] % 2 == frame.size[1] % 2 == 0:
        stacked = np.concatenate([frame.planes[0], frame.planes[1].reshape(-1, frame.size[1])])
        return PixelInput(frame.size, "nv12", *YUV_NAMES[frame.yuv]), stacked
    if frame.is_whole and frame.format == "bgr":
        return PixelInput(frame.size, "bgr"), frame.planes[0]
    return PixelInput(frame.size), frame.rgb()
