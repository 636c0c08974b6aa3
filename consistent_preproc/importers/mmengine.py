"""OpenMMLab test pipelines and data preprocessors, as the dicts of a config. Their loaders give BGR."""

from __future__ import annotations

import importlib
import warnings
from typing import Any, Mapping, Sequence

import numpy as np

from .._support.extras import require
from ..errors import Error, InputError, choice, first_line
from ..pipeline import Pipeline
from ..spec import CenterCrop, Decode, Exact, Fit, Output, PadToMultiple, PadToSize, Resize, ShortSide, SizeRule
from .draft import Draft, statistics
from .proof import Source

Config = Mapping[str, Any]

_OPENCV_FILTERS = {
    "nearest": "nearest",
    "bilinear": "linear",
    "bicubic": "cubic",
    "area": "area",
    "lanczos": "lanczos4",
}
_LOADERS = ("LoadImageFromFile", "LoadImageFromNDArray", "LoadImage")
_LOADER_OPTIONS = ("color_type", "to_float32", "imdecode_backend")
_LOADER_WITHOUT_EFFECT = ("type", "_scope_", "backend_args", "file_client_args", "ignore_empty")
_NO_PIXELS = ("LoadAnnotations", "PackInputs", "PackDetInputs", "PackSegInputs", "PackClsInputs", "Collect")
_OPTIONS = {
    "Resize": ("scale", "keep_ratio", "backend", "interpolation", "clip_object_border"),
    "ResizeEdge": ("scale", "edge", "backend", "interpolation"),
    "CenterCrop": ("crop_size", "auto_pad", "clip_object_border"),
    "Pad": ("size", "size_divisor", "pad_val"),
    "Normalize": ("mean", "std", "to_rgb"),
}
_PREPROCESSORS = ("ImgDataPreprocessor", "DetDataPreprocessor", "ClsDataPreprocessor", "SegDataPreProcessor")
_PREPROCESSOR_OPTIONS = ("mean", "std", "bgr_to_rgb", "rgb_to_bgr", "to_rgb", "pad_size_divisor", "pad_value")
_TRAINING_ONLY = (
    *("type", "_scope_", "non_blocking", "batch_augments", "num_classes", "to_onehot", "boxtype2tensor"),
    *("pad_mask", "mask_pad_value", "pad_seg", "seg_pad_value", "seg_pad_val"),
)
_NEUTRAL = {"scale_factor": None, "pad_to_square": False, "padding_mode": "constant"}


def from_mmengine(
    pipeline: Sequence[Config],
    data_preprocessor: Config | None = None,
    *,
    channels: str | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
) -> Pipeline:
    """The pipeline equal to a config's `test_pipeline` followed by its `data_preprocessor`.

    It is compared with mmcv and mmengine if they are installed, and warns that it was not if they aren't.
    A pipeline with no loader gets arrays from its data set, whose `channels` are "rgb" (as CIFAR's) or "bgr".
    """
    if not isinstance(pipeline, (list, tuple)) or not all(isinstance(step, Mapping) for step in pipeline):
        raise InputError("from_mmengine takes a list of dicts, such as a config's test_pipeline")
    draft = Draft("an MMEngine config")
    try:
        draft.output = Output(channels=_first_channels(draft, pipeline, data_preprocessor or {}, channels))
        source = _read_config(draft, pipeline, data_preprocessor or {})
    except Error:
        raise
    except Exception as error:  # a config may hold any type anywhere, and mmcv asserts on some
        raise InputError(f"{draft.origin}: has a value of the wrong kind ({first_line(error)}); check it") from error
    return draft.finish(source, exif=exif, pillow=pillow, approximate=approximate)


def _read_config(draft: Draft, pipeline: Sequence[Config], data_preprocessor: Config) -> Source | str:
    """Fills the draft, and returns the real pipeline."""
    is_bgr = draft.output.channels == "bgr"
    loader: Config = {}
    transforms = []
    for step in pipeline:
        name = _type_name(step)
        if name in _LOADERS:
            loader = step
        elif name not in _NO_PIXELS:
            transforms.append(_read_transform(draft, name, step))
    loader_options = _read_loader(draft, loader)
    preprocessor = _read_preprocessor(draft, data_preprocessor)
    return _real_pipeline(loader_options, transforms, preprocessor, is_bgr, loader.get("to_float32", False))


def _first_channels(draft: Draft, pipeline: Sequence[Config], preprocessor: Config, channels: str | None) -> str:
    if any(_type_name(step) in _LOADERS for step in pipeline):
        if channels is not None:
            raise InputError("channels= is for a pipeline with no loader; OpenMMLab's loaders give BGR")
        return "bgr"
    if channels is not None:
        return choice("channel order", channels, ("rgb", "bgr"))
    # CIFAR's arrays are RGB, and its configs convert nothing. One that converts to RGB expects BGR.
    converts = any(step.get("to_rgb", _type_name(step) == "Normalize") for step in pipeline)
    channels = "bgr" if converts or preprocessor.get("to_rgb") or preprocessor.get("bgr_to_rgb") else "rgb"
    draft.caveats.append(
        f"it has no loader, so its data set was taken to give {channels.upper()}; say so with channels="
    )
    return channels


def _swapped(output: Output) -> Output:
    return Output(channels="rgb" if output.channels == "bgr" else "bgr")


def _type_name(step: Config) -> str:
    kind = step.get("type", "a step without a type")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def _read_loader(draft: Draft, loader: Config) -> dict[str, Any] | None:
    """Returns the arguments of mmcv's LoadImageFromFile, or None if the pipeline reads no files."""
    for key, value in loader.items():
        if key not in (*_LOADER_OPTIONS, *_LOADER_WITHOUT_EFFECT):
            raise draft.refuse(f"{_type_name(loader)}({key}={value!r})", "what this option does is not known")
    color_type = loader.get("color_type", "color")
    if color_type not in ("color", "color_ignore_orientation"):
        raise draft.refuse(f"LoadImageFromFile(color_type={color_type!r})", "only colour loading is imported")
    if loader.get("to_float32") and any(
        isinstance(step, Resize) and "nearest" not in step.kernel for step in draft.steps
    ):
        draft.inexact.append("LoadImageFromFile(to_float32=True) makes Resize work in floating point")
    draft.decode = Decode(exif="apply" if color_type == "color" else "ignore")
    if not loader or _type_name(loader) == "LoadImageFromNDArray":
        return None
    if loader.get("imdecode_backend") == "pillow":
        exif = "apply_with_xmp" if color_type == "color" else "ignore"
        draft.decode = Decode(exif=exif, sixteen_bit="clip_gray")
    return {key: loader[key] for key in _LOADER_OPTIONS if key in loader}


def _read_transform(draft: Draft, name: str, step: Config) -> dict[str, Any]:
    """Adds the step to the draft, and returns it as mmcv builds it."""
    if name not in _OPTIONS:
        raise draft.refuse(name, "no step of a spec does this; remove it, or apply it outside the pipeline")
    # JSON and YAML configs have lists where mmcv insists on tuples.
    options = {key: tuple(value) if isinstance(value, list) else value for key, value in step.items() if key != "type"}
    for key, value in options.items():
        if key not in _OPTIONS[name] and _NEUTRAL.get(key, key) != value:
            raise draft.refuse(f"{name}({key}={value!r})", "no step of a spec has this option")
    is_normalized = draft.normalize.formula != "none"
    if is_normalized and name != "Pad":
        raise draft.refuse(f"{name} after Normalize", "only Pad may follow it")
    try:
        if name == "Normalize":
            _read_normalize(draft, options)
        elif name == "Pad":
            _read_pad(draft, options, is_normalized)
        elif name == "CenterCrop":
            if_smaller = "pad_after" if options.get("auto_pad") else "keep"
            draft.steps.append(CenterCrop(size=_height_width(options["crop_size"]), if_smaller=if_smaller))
        else:
            draft.steps.append(Resize(kernel=_kernel(draft, options), to=_size_rule(draft, name, options)))
    except KeyError as error:
        raise InputError(f"{draft.origin}: {name} needs {error}; add it") from None
    return {"type": name, **options}


def _height_width(width_height: Any) -> Any:
    return width_height[::-1] if isinstance(width_height, tuple) else (width_height, width_height)


def _kernel(draft: Draft, options: Config) -> str:
    name = options.get("interpolation", "bilinear")
    if options.get("backend", "cv2") == "pillow":
        return f"pillow.{name}"
    if name == "bicubic":
        draft.inexact.append("OpenCV's bicubic resize changes with its build and the CPU")
    return f"opencv.{_OPENCV_FILTERS.get(name, name)}"


def _size_rule(draft: Draft, name: str, options: Config) -> SizeRule:
    if name == "ResizeEdge":
        if options.get("edge", "short") != "short":
            raise draft.refuse(f"ResizeEdge(edge={options['edge']!r})", "only the short edge has a size rule")
        return ShortSide(length=options["scale"])
    exact = Exact(size=_height_width(options["scale"]))
    if options.get("keep_ratio"):
        return Fit(size=sorted(exact.size), rounding="round_half_up", either_orientation=True)
    return exact


def _read_pad(draft: Draft, options: Config, is_normalized: bool) -> None:
    value = options.get("pad_val", 0)
    value = value.get("img", 0) if isinstance(value, Mapping) else value
    is_bgr = draft.output.channels == "bgr"
    fill = {"tensor_fill": value} if is_normalized else {"fill": np.ravel(value)[:: -1 if is_bgr else 1]}
    if options.get("size_divisor"):
        draft.steps.append(PadToMultiple(multiple=options["size_divisor"], **fill))
    else:
        draft.steps.append(PadToSize(size=_height_width(options["size"]), position="top_left", **fill))


def _read_normalize(draft: Draft, options: Config) -> None:
    version = require("cv2", "mmcv's Normalize, whose rounding depends on OpenCV's version,").__version__
    # mmcv holds std as float32 and takes its reciprocal in float64, so the spec needs that exact value.
    std = np.array(options["std"], np.float32).astype(np.float64)
    if tuple(map(int, version.split(".")[:2])) >= (5, 1):
        draft.normalize = statistics("standardize_bytes_by_reciprocal", options["mean"], std)
    else:
        draft.normalize = statistics("standardize_bytes_by_float64_reciprocal", options["mean"], std)
    if options.get("to_rgb", True):
        draft.output = _swapped(draft.output)


def _read_preprocessor(draft: Draft, config: Config) -> dict[str, Any]:
    """Adds it to the draft, and returns the arguments of the equal ImgDataPreprocessor."""
    name = _type_name({"type": _PREPROCESSORS[0], **config})
    if name not in _PREPROCESSORS:
        raise draft.refuse(name, f"the data preprocessors that can be imported are {', '.join(_PREPROCESSORS)}")
    options = {key: value for key, value in config.items() if key not in _TRAINING_ONLY and value is not None}
    if name == "SegDataPreProcessor":
        # Its size and size_divisor are for training. At test time only test_cfg pads.
        at_test = dict(options.pop("test_cfg", {}))
        options = {key: value for key, value in options.items() if key not in ("size", "size_divisor")}
        options.update(pad_size_divisor=at_test.pop("size_divisor", 1), pad_value=options.pop("pad_val", 0), **at_test)
    for key in options:
        if key not in _PREPROCESSOR_OPTIONS:
            raise draft.refuse(f"{name}({key}={options[key]!r})", "no step of a spec has this option")
    swaps = sum(options.pop(key, False) for key in ("bgr_to_rgb", "rgb_to_bgr", "to_rgb")) > 0
    if ("mean" in options) != ("std" in options):
        raise InputError(f"{draft.origin}: {name} needs both mean and std, or neither")
    if draft.normalize.formula != "none" and (swaps or "mean" in options):
        raise draft.refuse(f"{name} after Normalize", "only one of them may normalise or swap channels")
    if swaps:
        draft.output = _swapped(draft.output)
    if "mean" in options:
        draft.normalize = statistics("standardize_bytes", options["mean"], options["std"])
    if options.get("pad_size_divisor", 1) > 1:
        draft.steps.append(PadToMultiple(multiple=options["pad_size_divisor"], tensor_fill=options.get("pad_value", 0)))
    return {**options, "bgr_to_rgb": swaps}


def _real_pipeline(
    loader: Config | None, transforms: list[dict[str, Any]], preprocessor: Config, is_bgr: bool, as_float: bool
) -> Source | str:
    def build(type: str, **options: Any) -> Any:
        home = "mmpretrain.datasets.transforms" if type == "ResizeEdge" else "mmcv.transforms"
        return getattr(importlib.import_module(home), type)(**options)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about compiled operators that preprocessing never uses
            built = [build(**transform) for transform in transforms]
            load = None if loader is None else build("LoadImageFromFile", **loader)
            finish = importlib.import_module("mmengine.model").ImgDataPreprocessor(**preprocessor)
    except (ImportError, AssertionError) as error:  # OpenMMLab asserts on versions that don't go together
        return f"it can't be run here ({first_line(error)})"

    def run(results: dict[str, Any]) -> Any:
        import torch

        for transform in built:
            results = transform(results)
        return finish({"inputs": [torch.from_numpy(results["img"].transpose(2, 0, 1).copy())]})["inputs"][0]

    def on_pixels(pixels: np.ndarray) -> Any:
        ordered = pixels[..., ::-1] if is_bgr else pixels
        return run({"img": ordered.astype(np.float32 if as_float else np.uint8, order="C")})

    if load is None:
        return Source(on_pixels)
    return Source(on_pixels, lambda path: run(load({"img_path": path})), "LoadImageFromFile")
