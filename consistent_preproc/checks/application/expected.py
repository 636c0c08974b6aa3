"""Our own prediction for a frame, and the close calls that could have gone the other way."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, NamedTuple

import numpy as np

from ...adapters import AdaptedModel
from ...bundle import Bundle
from ...bundle.manifest import array_digest
from ...errors import UnavailableError
from ...outputs.boxes import Detections
from ...outputs.comparator import like_recorded
from ...outputs.tasks import Outputs
from ...outputs.tasks.detecting import Detector
from ...plan import Size
from ...plan.geometry import Geometry
from ...predicting.postprocessing import PostProcessor
from ...predicting.prediction import Prediction

_REMEMBERED_BYTES = 200_000_000


class Expected(NamedTuple):
    """A classifier's has every class, also those under the `threshold`."""

    found: Prediction
    threshold: float | None = None
    runners_up: Callable[[float], np.ndarray] | None = None  # the boxes that a threshold lower by this much would add
    candidates: Callable[[], Detections] | None = None  # the boxes before NMS

    @classmethod
    def of(
        cls, postprocess: PostProcessor, outputs: Outputs, geometry: Geometry, known: Prediction | None = None
    ) -> Expected:
        """`known` is the prediction, if the caller has it already."""
        task, threshold = postprocess.task, postprocess.score_threshold
        if not isinstance(task, Detector):
            return cls(known or dataclasses.replace(postprocess, score_threshold=None)(outputs, geometry), threshold)
        found = known or postprocess(outputs, geometry)

        def in_frame(objects: Detections) -> Detections:
            return task.in_source(objects, geometry, clip=task.head.clips_boxes is not False and objects.angles is None)

        def runners_up(tie: float) -> np.ndarray:
            more = task.detections(outputs, max((threshold or 0) - tie, 0))
            return in_frame(more.rows(~np.isin(more.scores, np.asarray(found.scores)))).boxes

        def candidates() -> Detections:
            every = task.candidates(outputs).found
            return in_frame(every.rows(every.scores > threshold))

        return cls(found, threshold, runners_up, candidates)


class KnownOutputs:
    """The model's outputs for a tensor: the recorded ones if there are any, or else those of a run."""

    def __init__(self, bundle: Bundle, model: AdaptedModel | None, trusts_recording: bool) -> None:
        self._bundle, self._model = bundle, model
        cases = bundle.model_cases if trusts_recording else ()
        self._recorded = {(case.tensor_sha256, bundle.source_size(case)): case for case in cases}
        sample = bundle.outputs(bundle.model_cases[0])
        self._ranks = {name: values.ndim for name, values in sample.items()}
        room = _REMEMBERED_BYTES // max(sum(values.nbytes for values in sample.values()), 1)
        self._outputs = functools.lru_cache(maxsize=min(room, 256))(self._outputs_of)

    def __call__(self, tensor: np.ndarray, size: Size) -> Outputs:
        return self._outputs(_Tensor(array_digest(tensor), tensor), size)

    def _outputs_of(self, tensor: _Tensor, size: Size) -> Outputs:
        if case := self._recorded.get((tensor.digest, size)):
            return self._bundle.outputs(case)
        if self._model is None:
            raise UnavailableError("its outputs were not recorded, and the model did not run")
        return like_recorded(self._ranks, self._model.run_one(tensor.values, size))


@dataclasses.dataclass(frozen=True)
class _Tensor:
    digest: str
    values: Any = dataclasses.field(compare=False)
