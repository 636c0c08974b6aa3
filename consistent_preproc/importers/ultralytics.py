"""Ultralytics' models. The library is AGPL, so it is never imported: a YOLO object brings its own code."""

from __future__ import annotations

import copy
import json
import os
from pathlib import Path
from typing import Any, NamedTuple, Sequence

import numpy as np

from .._support.extras import require
from .._support.plurals import counted
from ..errors import InputError, first_line
from ..pipeline import Pipeline
from ..presets import Side, ultralytics_spec
from ..runtimes.onnx_file import read_model_info
from ..runtimes.session import SPEC_KEY, ModelInfo
from ..spec import CenterCrop, Decode, Exact, Output, RelativeCrop, Resize, ShortSide
from ..spec.storage import parse_spec
from .checkpoints import read_inert
from .draft import Draft, statistics
from .proof import Source
from .torchvision_steps import read_transform

_USUAL_SIZE, _USUAL_STRIDE = 640, 32


class _Yolo(NamedTuple):
    """What decides a model's preprocessing."""

    size: Sequence[int]
    stride: int
    classifies: bool
    stretches: bool  # as RT-DETR and the depth models do
    channels: int = 3
    dtype: str = "float32"
    transforms: Any = None  # a classifier's own, if it kept them
    has_one_size: bool = False


def from_ultralytics(
    model: Any, *, size: Side | None = None, rect: bool = False, exif: str | None = None, approximate: bool = False
) -> Pipeline:
    """The pipeline of a YOLO object, a .pt file or an exported .onnx file, for its task.

    `size` defaults to the model's own. Images are padded to the whole of it, as an exported model takes them.
    With `rect` they are padded only to the stride, as `predict` does for a .pt model.
    Only a YOLO object's code can be run and compared. A file that `export` wrote gives the spec that it holds.
    """
    if not isinstance(rect, bool):
        raise InputError(f"rect must be true or false, not {rect!r}")
    wanted = None if size is None else _as_size(size)
    source: Source | str = "a file holds none of its code; pass YOLO(path) to have that compared"
    if not isinstance(model, (str, os.PathLike)):
        yolo, source = _of_object(model, wanted, rect)
    elif Path(model).suffix.lower() == ".onnx":
        info = read_model_info(Path(model))
        if SPEC_KEY in info.metadata:
            if wanted or rect or exif:
                raise InputError("holds the spec that it was exported with", "leave out size, rect and exif", model)
            return Pipeline(parse_spec(info.metadata[SPEC_KEY], model))
        yolo = _of_onnx(Path(model), info)
    elif Path(model).suffix.lower() == ".pt":
        yolo = _of_checkpoint(Path(model), wanted)
    else:
        raise InputError("is neither a .pt nor an .onnx file", "for other formats, pass YOLO(path)", model)
    sides = tuple(side + -side % yolo.stride for side in wanted or yolo.size)  # Ultralytics rounds up too
    if yolo.has_one_size and (rect or sides != tuple(yolo.size)):
        raise InputError(f"this model was exported for {list(yolo.size)} alone", "leave out size and rect")
    draft = classifier_draft(yolo.transforms, sides, wanted) if yolo.classifies else _letterbox(yolo, sides, rect)
    if yolo.channels != 3:
        raise draft.refuse(f"a model of {counted(yolo.channels, 'channels')}", "only colour models are imported")
    draft.decode, draft.output = Decode(exif="apply"), Output(dtype=yolo.dtype)
    if isinstance(source, str):
        draft.unmatched.add("cmyk")  # as a comparison with cv2.imread would find
    return draft.finish(source, exif=exif, pillow=None, approximate=approximate)


def _as_size(size: Any) -> tuple[int, int]:
    return Exact(size=size if np.ndim(size) else (size, size)).size


def _letterbox(yolo: _Yolo, size: Sequence[int], rect: bool) -> Draft:
    spec = ultralytics_spec(tuple(size), yolo.stride, auto=rect and not yolo.stretches, stretch=yolo.stretches)
    return Draft("Ultralytics", steps=list(spec.steps), normalize=spec.normalize)


def _of_object(model: Any, size: Sequence[int] | None, rect: bool) -> tuple[_Yolo, Source]:
    if not (
        type(model).__module__.startswith("ultralytics") and hasattr(model, "predict") and hasattr(model, "predictor")
    ):
        raise InputError(f"from_ultralytics takes a YOLO object or a path, not this {type(model).__name__}")
    cv2 = require("cv2", "from_ultralytics")
    own = copy.copy(model)  # predicting fuses a model's layers, and keeps its settings
    own._modules, own.predictor = copy.deepcopy(model._modules), None
    options = {"imgsz": list(size)} if size else {}
    own.predict(np.zeros((64, 64, 3), np.uint8), rect=rect, device="cpu", verbose=False, **options)
    predictor, backend = own.predictor, own.predictor.model
    yolo = _Yolo(
        predictor.imgsz,
        int(backend.stride),
        classifies=own.task == "classify",
        stretches=getattr(predictor, "scale_fill", False) or "RTDETR" in type(predictor).__name__,
        channels=getattr(backend, "channels", 3),
        dtype="float16" if backend.fp16 else "float32",
        transforms=getattr(predictor, "transforms", None),
        has_one_size=isinstance(own.model, (str, os.PathLike)) and not getattr(backend, "dynamic", False),
    )

    def run(bgr: np.ndarray) -> Any:
        return predictor.preprocess([bgr])[0]

    return yolo, Source(lambda rgb: run(rgb[..., ::-1].copy()), lambda path: run(cv2.imread(path)), "cv2.imread")


def _of_onnx(path: Path, info: ModelInfo) -> _Yolo:
    try:
        task, size = info.metadata["task"], _as_size(json.loads(info.metadata["imgsz"]))
        names = f"{info.metadata.get('head')} {info.metadata.get('description')}"  # older files have no head
        stretches = task == "depth" or "rtdetr" in names.lower().replace("-", "")
        stride, channels = int(info.metadata["stride"]), int(info.metadata.get("channels", 3))
    except (KeyError, ValueError) as error:
        problem = f"lacks the metadata that Ultralytics' exporter writes ({first_line(error)})"
        raise InputError(problem, 'use preset("ultralytics", auto=False)', path) from error
    has_one_size = None not in (info.input.shape or [None])[-2:]
    return _Yolo(size, stride, task == "classify", stretches, channels, info.input.dtype, has_one_size=has_one_size)


def _of_checkpoint(path: Path, size: Sequence[int] | None) -> _Yolo:
    checkpoint = read_inert(path)
    model = checkpoint.get("ema") or checkpoint.get("model") if isinstance(checkpoint, dict) else None
    if not type(model).__module__.startswith("ultralytics"):
        raise InputError("holds no model of Ultralytics", 'for YOLOv5\'s own repository, use preset("yolov5")', path)
    name, fields = type(model).__name__, vars(model)
    try:
        stride = max(int(fields["stride"].max()), _USUAL_STRIDE)
        channels = int(fields.get("yaml", {}).get("channels", 3))
    except (LookupError, AttributeError, TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"its model has no usable stride or channels ({first_line(error)})", source=path) from error
    classifies, stretches = name == "ClassificationModel", name in ("RTDETRDetectionModel", "DepthModel")
    size = size or _trained_size(path, checkpoint.get("train_args") or {})
    return _Yolo(size, stride, classifies, stretches, channels, transforms=fields.get("transforms"))


def _trained_size(path: Path, arguments: Any) -> tuple[int, int]:
    settings = arguments if isinstance(arguments, dict) else getattr(arguments, "__dict__", {"imgsz": None})
    size = settings.get("imgsz", _USUAL_SIZE)
    try:
        return _as_size(size[0] if isinstance(size, (list, tuple)) and len(size) == 1 else size)
    except ValueError:
        raise InputError(f"its imgsz, {size!r:.40}, is no size", "pass the model's as size=", path) from None


def classifier_draft(transforms: Any, size: Sequence[int], wanted: Sequence[int] | None) -> Draft:
    """As Ultralytics' predictor chooses: the kept transforms, unless they state another size."""
    steps = list(getattr(transforms, "transforms", ()))
    if steps and not hasattr(steps[0], "size"):
        return _of_version_8_0(steps, wanted)
    if steps and np.resize(steps[0].size, 2).tolist() == list(size):
        return read_transform(transforms, "pil", "Ultralytics")
    rule = ShortSide(length=size[0]) if size[0] == size[1] else Exact(size=size)
    usual: Any = [Resize(kernel="pillow.bilinear", to=rule), CenterCrop(size=size)]
    return Draft("Ultralytics", steps=usual, normalize=statistics("divide_then_standardize", 0.0, 1.0))


def _of_version_8_0(steps: list[Any], wanted: Sequence[int] | None) -> Draft:
    """Its own CenterCrop cuts the largest square and resizes that with OpenCV."""
    draft, crop = Draft("Ultralytics"), steps[0]
    names = [f"{type(step).__module__.partition('.')[0]}.{type(step).__name__}" for step in steps]
    is_known = names[:2] == ["ultralytics.CenterCrop", "ultralytics.ToTensor"]
    if not is_known or names[2:] not in ([], ["torchvision.Normalize"]) or getattr(steps[1], "half", False):
        why = "of its own transforms, only CenterCrop and then ToTensor in float32 are imported"
        raise draft.refuse(", ".join(names), why)
    size = Exact(size=(getattr(crop, "h", None), getattr(crop, "w", None)))
    if wanted and tuple(wanted) != size.size:
        raise InputError(f"this classifier's own transforms always give {list(size.size)}", "leave out size")
    draft.steps = [RelativeCrop(share=1), Resize(kernel="opencv.linear", to=size)]
    mean, std = (steps[2].mean, steps[2].std) if steps[2:] else (0.0, 1.0)
    draft.normalize = statistics("divide_then_standardize", mean, std)
    return draft
