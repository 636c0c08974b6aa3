"""cp.Predictor: a bundle made callable."""

from __future__ import annotations

import itertools
import threading
from typing import Any, Iterable, Iterator, Mapping, Sequence

import numpy as np

from .._support.files import PathLike
from .._support.host import as_host_array
from ..adapters import Reading
from ..bundle import Bundle
from ..bundle.models import ModelChoice, check_spec, open_model, recorded_model
from ..errors import InputError
from ..inputs import Frame
from ..outputs.comparator import like_recorded
from ..outputs.tasks import Outputs
from ..outputs.tasks.classifier import Classifier
from ..outputs.tasks.detecting import Detector
from ..outputs.tasks.listing import ListDetector
from ..pipeline import Pipeline, check_is_a_list
from ..plan import Size
from ..plan.extent import fixed_size
from ..runtimes import Runtime, UsersModel
from ..runtimes.session import is_on_gpu
from ..spec.wording import by
from .postprocessing import PostProcessor
from .prediction import Prediction
from .steps import AT_ONCE, Steps
from .tiles import tiling_of


class Predictor:
    """From anything that a pipeline takes to a `Prediction`. It needs no torch, and threads may share one.

    The bundle brings the model, the class names, the thresholds and the tiles. `model` is a converted file of any
    runtime, or a function, in place of its model. `model_input`, `model_outputs`, `model_boxes`, `runtime`, `provider`
    and `runtime_options` are as in `check_parity`. `backend` does the preprocessing.
    `score_threshold`, `iou_threshold` and `max_detections` take the place of the recorded ones.
    `tiles` is the (height, width) of tiles to cut each frame into, which share `overlap` of each side.
    """

    def __init__(
        self,
        bundle: PathLike,
        *,
        model: UsersModel | None = None,
        score_threshold: float | None = None,
        iou_threshold: float | None = None,
        max_detections: int | None = None,
        tiles: Size | None = None,
        overlap: float | None = None,
        backend: str | None = None,
        model_input: str | None = None,
        model_outputs: Mapping[str, str] | None = None,
        model_boxes: str | None = None,
        runtime: str | None = None,
        provider: str | None = None,
        runtime_options: Mapping[str, str] | None = None,
    ) -> None:
        opened = Bundle(bundle)
        recorded = recorded_model(opened)
        postprocess = PostProcessor.of(opened, score_threshold)
        postprocess.check_readable(bundle)
        postprocess = postprocess.with_head(iou_threshold=iou_threshold, max_detections=max_detections)
        tiling = tiling_of(tiles, overlap, recorded.tiling)

        reading = Reading.of(model_input, model_outputs, model_boxes)
        adapted = open_model(opened, ModelChoice(model, Runtime(runtime, provider, runtime_options, True), reading))
        check_spec(opened, adapted.info)
        if adapted.info.pixel_input:
            raise InputError("does its own preprocessing", "give the plain model", adapted.info.name)
        self._model, self._lock = adapted.taking_its_own_tensors(), threading.Lock()
        sample = opened.outputs(opened.model_cases[0])
        self._ranks = {name: values.ndim for name, values in sample.items()}
        # Where rows mean classes, coordinates or keypoints, a model of another task would be misread in silence.
        task = postprocess.task
        has_one_shape = (
            fixed_size(opened.spec) and isinstance(task, (Classifier, Detector)) and not isinstance(task, ListDetector)
        )
        self._shapes = {part.output: sample[part.output].shape for part in task.parts} if has_one_shape else {}

        self.pipeline: Pipeline = Pipeline(adapted.inputs.image.taken, backend=backend)
        """Its tensor is the model's input, as that file takes it."""
        self.class_names: Sequence[str] | None = recorded.classes
        """By their numbers, or None if the bundle has none."""
        self._steps = Steps.of(self.pipeline, self._run_model, postprocess, tiling)

    def __call__(
        self, image: Any, *, format: str | None = None, matrix: str | None = None, range: str | None = None
    ) -> Prediction:
        """One image's prediction, in its own pixels."""
        return self.of_frame(self.pipeline.frame_of(image, format, matrix, range))

    def of_frame(self, frame: Frame) -> Prediction:
        return self._steps.predict([frame])[0]

    def batch(
        self, images: Iterable[Any], *, format: str | None = None, matrix: str | None = None, range: str | None = None
    ) -> list[Prediction]:
        """A prediction for each image. The model gets them several at a time, if it can take that."""
        check_is_a_list(images)
        frames = (self.pipeline.frame_of(image, format, matrix, range) for image in images)
        # An iterator may fill one buffer again and again, so each of its frames is used up before the next comes.
        count = 1 if isinstance(images, Iterator) else AT_ONCE
        groups = iter(lambda: list(itertools.islice(frames, count)), [])
        return [found for group in groups for found in self._steps.predict(group)]

    def crops(
        self, frame: Any, boxes: Any, *, format: str | None = None, matrix: str | None = None, range: str | None = None
    ) -> list[Prediction]:
        """A prediction for each xyxy box, in the frame's pixels. The boxes are cut as `Pipeline.crops` cuts them."""
        whole = self.pipeline.frame_of(frame, format, matrix, range)
        return self._steps.of_windows(self.pipeline.windows(whole, boxes), whole.size)

    def _run_model(self, tensors: Sequence[Any], sizes: Sequence[Size]) -> list[Outputs]:
        model = self._model
        tensors = [tensor if model.takes_gpu_arrays and is_on_gpu(tensor) else _on_host(tensor) for tensor in tensors]
        with self._lock:  # few runtimes let threads share a session
            results = model.run_each(tensors, sizes)
        return [self._checked(like_recorded(self._ranks, outputs)) for outputs in results]

    def _checked(self, outputs: Outputs) -> Outputs:
        for name, shape in self._shapes.items():
            if outputs[name].shape != shape:
                problem = f"its output {name!r} is {by(outputs[name].shape)}, and the bundle's model gives {by(shape)}"
                raise InputError(problem, "give a conversion of the bundle's own model", self._model.info.name)
        return outputs

    def __repr__(self) -> str:
        return f"<Predictor: {self._model.info.name} on {self._model.session.description}; {self.pipeline!r}>"


def _on_host(tensor: Any) -> np.ndarray:
    is_our_device_array = is_on_gpu(tensor) and not hasattr(tensor, "detach")
    return np.asarray(tensor.numpy()) if is_our_device_array else as_host_array(tensor)
