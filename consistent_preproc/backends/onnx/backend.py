"""The graphs that `to_onnx` writes, run on a runtime: one graph for each source size and format."""

from __future__ import annotations

import functools

import numpy as np

from ..._support.extras import require
from ...inputs import Frame
from ...models.runtimes import Session, open_session
from ...plan import Plan
from ...spec import Spec
from ..base import Backend
from ..native.cspec import YUV_NAMES

require("onnx", "the onnx backend")
from .graph import PixelInput, build_model  # noqa: E402


class OnnxBackend(Backend):
    name = "onnx"
    options = ("provider", "runtime")

    def __init__(self, spec: Spec, provider: str | None = None, runtime: str = "onnxruntime") -> None:
        super().__init__(spec)
        self._open = functools.partial(open_session, runtime=runtime, provider=provider)
        self._session = functools.lru_cache(8)(self._new_session)
        # An empty spec's graph, so that a runtime or provider that is missing shows now.
        self._latest = self._open(build_model(Spec(), PixelInput((2, 2))).SerializeToString())

    @property
    def description(self) -> str:
        return f"onnx ({self._latest.description})"

    def run(self, frame: Frame, plan: Plan, out: np.ndarray) -> None:
        is_whole = frame.origin == (0, 0) and frame.size == frame.planes[0].shape[:2]
        if is_whole and frame.format == "nv12" and frame.yuv:
            takes = PixelInput(frame.size, "nv12", *YUV_NAMES[frame.yuv].split("_"))
            pixels = np.concatenate([frame.planes[0], frame.planes[1].reshape(-1, frame.size[1])])
        elif is_whole and frame.format == "bgr":
            takes, pixels = PixelInput(frame.size, "bgr"), frame.planes[0]
        else:
            takes, pixels = PixelInput(frame.size), frame.rgb()
        session = self._latest = self._session(takes)
        out[...] = session.run(pixels[None])[session.output_names[0]][0]

    def _new_session(self, takes: PixelInput) -> Session:
        return self._open(build_model(self.spec, takes).SerializeToString())
