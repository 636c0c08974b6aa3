"""A framework's own way to a prediction: its class names, its settings, and its code to compare with."""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
import types
from typing import Any, Mapping

import numpy as np
import torch

from .._support.torch_modules import unwrapped
from ..errors import InputError
from ..outputs.boxes import corners_of
from ..outputs.tasks import Outputs
from ..outputs.tasks.heads import class_names_in
from ..plan import Size
from ..predicting.postprocessing import PostProcessor
from ..predicting.prediction import Prediction
from .frameworks import is_from, is_yolo
from .prediction_recording import ClassNames


class Framework:
    """This base is a model that says nothing of itself."""

    name = ""  # of its code for a prediction, if it has any
    classes: ClassNames | None = None
    head: Mapping[str, Any] = {}  # fields of Head
    predicts_in_frame = True  # or else in the pixels of the model's input

    def predict(self, size: Size, tensor: np.ndarray, outputs: Outputs, ours: PostProcessor) -> Prediction:
        """By its own code, for an image of this `size`, with the thresholds of `ours`."""
        raise InputError("this model has no code for a prediction")


def framework_of(model: Any, network: Any, metadata: Mapping[str, str], outputs: Outputs, size: Size) -> Framework:
    """`network` is the copy that is exported, and `outputs` are its outputs on a tensor of this `size`."""
    if is_yolo(unwrapped(model)):
        return _Ultralytics(unwrapped(model), network, size)
    if is_from("transformers", network):
        return _Transformers(network, outputs)
    if any(kind.__module__.startswith("torchvision.models.detection") for kind in type(network).__mro__):
        return _Torchvision(network)
    framework = Framework()
    framework.classes = _timms_classes(network) if is_from("timm", network) else class_names_in(metadata)
    return framework


def _timms_classes(model: Any) -> ClassNames | None:
    """A head with another number of classes than the checkpoint's was trained on other classes."""
    data = importlib.import_module("timm.data")
    config = getattr(model, "pretrained_cfg", {})
    if getattr(model, "num_classes", None) != config.get("num_classes"):
        return None
    if names := config.get("label_names"):
        return [str(name) for name in names]
    subset = data.infer_imagenet_subset(model)
    if subset is None:
        return None
    info = data.ImageNetInfo(subset)
    return [info.index_to_description(number) for number in range(info.num_classes())]


class _Ultralytics(Framework):
    """The library is AGPL, so it is never imported: a YOLO object brings its own code."""

    name = "Ultralytics' predict"

    def __init__(self, yolo: Any, network: Any, size: Size) -> None:
        self._yolo, self._size, self._is_end_to_end = yolo, size, bool(getattr(network, "end2end", False))
        self.classes = yolo.names
        is_rt_detr = "RTDETR" in type(network.model[-1]).__name__
        if yolo.task in ("detect", "segment", "pose", "obb"):
            settings = {"max_detections": yolo.overrides.get("max_det"), "clips_boxes": not is_rt_detr}
            if not (self._is_end_to_end or is_rt_detr):
                settings.update(
                    iou_threshold=yolo.overrides.get("iou"), class_agnostic=yolo.overrides.get("agnostic_nms")
                )
            self.head = {name: value for name, value in settings.items() if value is not None}

    @functools.cached_property
    def _predictor(self) -> Any:
        own = copy.copy(self._yolo)  # predicting fuses a model's layers, and keeps its settings
        own._modules, own.predictor = copy.deepcopy(self._yolo._modules), None
        options = {"nms": False} if self._is_end_to_end else {}
        blank = np.zeros((*self._size, 3), np.uint8)
        own.predict(blank, imgsz=list(self._size), retina_masks=True, device="cpu", verbose=False, **options)
        return own.predictor

    def predict(self, size: Size, tensor: np.ndarray, outputs: Outputs, ours: PostProcessor) -> Prediction:
        """All that `predict` does after its preprocessing, which `from_ultralytics` has compared."""
        predictor, head = self._predictor, ours.task.head
        settings = {"conf": ours.score_threshold, "iou": head.iou_threshold, "max_det": head.max_detections}
        vars(predictor.args).update({name: value for name, value in settings.items() if value is not None})
        batch = torch.tensor(tensor[None]).float()
        with torch.inference_mode():
            first = next(iter(outputs.values()))  # Ultralytics' own file of a segmenter has only class numbers
            raw = predictor.inference(batch) if first.dtype.kind == "f" else torch.tensor(first)
            (result,) = predictor.postprocess(raw, batch, [np.zeros((*size, 3), np.uint8)])
        result = result.numpy()
        if result.probs is not None:
            classes = np.argsort(-result.probs.data)
            return Prediction(classes, scores=result.probs.data[classes])
        if result.obb is not None:
            turned = result.obb.xywhr
            return Prediction(result.obb.cls, None, result.obb.conf, corners_of(turned[:, :4]), turned[:, 4])
        if result.boxes is None:
            maps = getattr(result, "semantic_mask", None), getattr(result, "depth", None)
            return Prediction(map=next(each.data for each in maps if each is not None))
        keypoints, masks = (None if each is None else each.data for each in (result.keypoints, result.masks))
        return Prediction(result.boxes.cls, None, result.boxes.conf, result.boxes.xyxy, None, keypoints, masks)


class _Transformers(Framework):
    def __init__(self, network: Any, outputs: Outputs) -> None:
        processors = importlib.import_module("transformers").IMAGE_PROCESSOR_MAPPING
        config, logits = network.config, outputs.get("logits", np.zeros(0))
        names = getattr(config, "id2label", None) or {}
        self.classes = None if all(str(name).startswith("LABEL_") for name in names.values()) else names
        if logits.ndim == 2 and (config.problem_type == "multi_label_classification" or logits.shape[1] == 1):
            self.head = {"sigmoid": True}
            return
        self._result = "segmentation" if logits.ndim == 4 else ""
        if {"logits", "pred_boxes"} <= outputs.keys():
            self._result, self.head = "detection", {"clips_boxes": False, "shares_of_image": True}
        elif "predicted_depth" in outputs:
            self._result, self.head = "depth", {"enlargement": "bicubic"}
        method = _POST_PROCESSES.get(self._result, "")
        kinds = processors[type(config)] if method and type(config) in processors else ()
        kinds = kinds.values() if isinstance(kinds, Mapping) else kinds
        if kind := next((kind for kind in kinds if hasattr(kind, method)), None):
            self.name, self._post_process = f"{kind.__name__}.{method}", getattr(kind(), method)
            if top_k := inspect.signature(self._post_process).parameters.get("top_k"):
                self.head = {**self.head, "max_detections": top_k.default}

    def predict(self, size: Size, tensor: np.ndarray, outputs: Outputs, ours: PostProcessor) -> Prediction:
        tensors = types.SimpleNamespace(**{name: torch.tensor(values).float() for name, values in outputs.items()})
        options = {"threshold": ours.score_threshold} if self._result == "detection" else {}
        (result,) = self._post_process(tensors, target_sizes=[size], **options)
        if self._result == "detection":
            return _listed(result, ours)
        return Prediction(map=(result["predicted_depth"] if self._result == "depth" else result).numpy())


_POST_PROCESSES = {
    "detection": "post_process_object_detection",
    "segmentation": "post_process_semantic_segmentation",
    "depth": "post_process_depth_estimation",
}


class _Torchvision(Framework):
    """Such a detector resizes by itself, and answers in the pixels of the tensor that it was given."""

    name, predicts_in_frame = "torchvision's detector", False

    def __init__(self, network: Any) -> None:
        self._network = network

    def predict(self, size: Size, tensor: np.ndarray, outputs: Outputs, ours: PostProcessor) -> Prediction:
        with torch.inference_mode():
            (result,) = self._network([torch.tensor(tensor)])
        return _listed(result, ours)


def _listed(result: Mapping[str, torch.Tensor], ours: PostProcessor) -> Prediction:
    arrays = {name: values.numpy() for name, values in result.items()}
    masks = arrays["masks"][:, 0] > 0.5 if "masks" in arrays else None
    found = Prediction(arrays["labels"], None, arrays["scores"], arrays["boxes"], None, arrays.get("keypoints"), masks)
    best_first = np.argsort(-arrays["scores"], kind="stable")
    return found[best_first[arrays["scores"][best_first] > ours.score_threshold]][: ours.task.head.max_detections]
