"""The way from a frame to its prediction. The predictor runs it, and the checks run it with one step changed."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Sequence

from ..bundle.manifest import Tiling
from ..errors import InputError
from ..inputs import Frame
from ..outputs.tasks import Outputs
from ..outputs.tasks.detecting import Detector
from ..pipeline import Pipeline
from ..plan import Size
from ..plan.geometry import Geometry
from .postprocessing import PostProcessor
from .prediction import Prediction
from .tiles import grid, merged

RunModel = Callable[[Sequence[Any], Sequence[Size]], Sequence[Outputs]]
"""From tensors and their sources' sizes to each one's outputs, as for a batch of one."""

AT_ONCE = 8  # images, which bounds the memory for a long list


def one_by_one(run_one: Callable[[Any, Size], Outputs]) -> RunModel:
    return lambda tensors, sizes: list(map(run_one, tensors, sizes))


@dataclasses.dataclass(frozen=True)
class Steps:
    preprocess: Callable[[Frame], Any]
    run_model: RunModel
    postprocess: PostProcessor
    geometry: Callable[[Frame, Size], Geometry]  # of a window in a frame of that size
    tiling: Tiling | None = None

    @classmethod
    def of(cls, pipeline: Pipeline, run_model: RunModel, postprocess: PostProcessor, tiling: Tiling | None) -> Steps:
        if tiling and not isinstance(postprocess.task, Detector):
            raise InputError("tiles merge a detector's boxes, and this model gives none", "leave out tiles")
        return cls(pipeline.run_frame, run_model, postprocess, pipeline.geometry_of, tiling)

    def replace(self, **changes: Any) -> Steps:
        return dataclasses.replace(self, **changes)

    def predict(self, frames: Sequence[Frame]) -> list[Prediction]:
        if self.tiling is None:
            return self.of_windows(frames)
        return [self._tiled(frame, self.tiling) for frame in frames]

    def of_windows(self, windows: Sequence[Frame], frame_size: Size | None = None) -> list[Prediction]:
        """Each in its own pixels, or with `frame_size` in those of the frame that they are cut from."""
        found = []
        for start in range(0, len(windows), AT_ONCE):
            some = windows[start : start + AT_ONCE]
            tensors = list(map(self.preprocess, some))
            for window, tensor, outputs in zip(some, tensors, self.run_model(tensors, [each.size for each in some])):
                place = (window, frame_size) if frame_size else (window._replace(origin=(0, 0)), window.size)
                found.append(self.postprocess(outputs, self.geometry(*place)).replace(tensor=tensor, outputs=outputs))
        return found

    def of_tiles(self, frame: Frame, tiles: Sequence[Sequence[int]]) -> list[Prediction]:
        """Without their tensors and outputs, of which a large frame has hundreds of megabytes."""
        found = []
        for start in range(0, len(tiles), AT_ONCE):
            windows = [frame.crop(tile) for tile in tiles[start : start + AT_ONCE]]
            found += [each.replace(tensor=None, outputs=None) for each in self.of_windows(windows)]
        return found

    def _tiled(self, frame: Frame, tiling: Tiling) -> Prediction:
        tiles = grid(frame.size, tiling)
        return merged(self.of_tiles(frame, tiles), tiles, frame.size, self.postprocess.score_threshold or 0)
