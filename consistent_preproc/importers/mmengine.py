"""OpenMMLab test pipelines and data preprocessors, as the dicts of a config. Their loaders give BGR."""

from __future__ import annotations

import contextlib
import importlib.util
from typing import Any, Callable, Iterator, Mapping, Sequence

from ..errors import Error, InputError, UnavailableError, choice, first_line
from ..inputs.loaders import DISPUTED_KINDS
from ..mistakes.probes import noise, scaled_size
from ..pipeline import Pipeline
from ..results.distance import distance
from ..spec import AroundBox, Decode, Output, PadToMultiple, Resize, Spec, Warp
from .draft import Draft, statistics
from .mmengine_files import real_pipeline, without_ipp
from .mmengine_steps import Config, read_transform, swapped
from .proof import Source
from .torchvision import Loader, checked_loader

_LOADERS = ("LoadImageFromFile", "LoadImageFromNDArray", "LoadImage")
_LOADER_OPTIONS = ("color_type", "to_float32", "imdecode_backend")
_LOADER_WITHOUT_EFFECT = ("type", "_scope_", "backend_args", "file_client_args", "ignore_empty")
_WRAPPERS = ("TransformBroadcaster", "ProposalBroadcaster", "ApplyToList")  # each image gets their `transforms`
_NO_PIXELS = (
    *(f"Load{what}Annotations" for what in ("", "Panoptic", "Track", "Text")),
    *(f"Pack{what}Inputs" for what in ("", "Det", "Seg", "Cls", "Pose", "Track", "ReID")),
    *("LoadDepthAnnotation", "LoadProposals", "CleanCaption", "OFAAddObjects", "Collect"),
)
_IPP_PROBES = 6  # IPP differs at some scales and not at others
_PREPROCESSORS = (
    *(f"{what}DataPreprocessor" for what in ("Img", "Det", "Cls", "Pose", "Track", "ReID", "BoxInst", "MultiModal")),
    "SegDataPreProcessor",
)
_PREPROCESSOR_OPTIONS = ("mean", "std", "bgr_to_rgb", "rgb_to_bgr", "to_rgb", "pad_size_divisor", "pad_value")
_TRAINING_ONLY = (
    *("type", "_scope_", "non_blocking", "batch_augments", "num_classes", "to_onehot", "boxtype2tensor"),
    *("pad_mask", "mask_pad_value", "pad_seg", "seg_pad_value", "seg_pad_val", "use_det_processor"),
    *("mask_stride", "pairwise_size", "pairwise_dilation", "pairwise_color_thresh", "bottom_pixels_removed"),
)


def from_mmengine(
    pipeline: Sequence[Config],
    data_preprocessor: Config | None = None,
    *,
    channels: str | None = None,
    loader: Loader | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
    opencv: int | None = None,
) -> Pipeline:
    """The pipeline equal to a config's `test_pipeline` followed by its `data_preprocessor`.

    It is compared with mmcv and mmengine if they are installed, and warns that it was not if they aren't.
    A pipeline with no loader gets arrays from its data set, and needs their `channels`: "rgb" (as CIFAR's) or "bgr".
    `loader` is what made such arrays from a path, as in `from_torchvision`.
    `opencv` says whether 4 or 5 trained a pose model. It is required where OpenCV 4 is not the one installed.
    """
    if not isinstance(pipeline, (list, tuple)) or not all(isinstance(step, Mapping) for step in pipeline):
        raise InputError("from_mmengine takes a list of dicts, such as a config's test_pipeline")
    draft = Draft("an MMEngine config")
    try:
        pipeline = list(_unwrapped(pipeline))
        draft.output = Output(channels=_first_channels(draft, pipeline, channels))
        source = _read_config(draft, pipeline, data_preprocessor or {}, checked_loader(loader))
    except Error:
        raise
    except Exception as error:  # a config may hold any type anywhere, and mmcv asserts on some
        raise InputError(f"has a value of the wrong kind ({first_line(error)})", "check it", draft.origin) from error
    if not any(isinstance(step, Warp) for step in draft.steps):
        return draft.finish(source, exif=exif, pillow=pillow, approximate=approximate)
    cv2 = importlib.import_module("cv2") if importlib.util.find_spec("cv2") else None
    installed = "4" if cv2 is None or cv2.__version__.startswith("4.") else "5"
    wanted = installed if opencv is None else choice("OpenCV version", str(opencv), ("4", "5"))
    draft.steps[0] = draft.steps[0].replace(kernel=f"opencv.linear@{installed}")
    if opencv is None and (cv2 is None or installed == "5"):
        draft.questions.append(
            "OpenCV 4 and 5 warp differently; pass opencv=4, which trained the published pose models, or opencv=5"
        )
    elif wanted == installed == "5" and not isinstance(source, str):
        draft.inexact += _difference_with_ipp(draft, source, cv2)
    with without_ipp(cv2) if cv2 else contextlib.nullcontext():
        proven = draft.finish(source, exif=exif, pillow=pillow, approximate=approximate).spec
    if wanted != installed:
        note = f"{proven.decode.note}; compared with OpenCV {installed}, then set to OpenCV {wanted}"
        steps = [proven.steps[0].replace(kernel=f"opencv.linear@{wanted}"), *proven.steps[1:]]
        proven = proven.replace(steps=steps, decode=proven.decode.replace(note=note))
    return Pipeline(proven)


def _difference_with_ipp(draft: Draft, source: Source, cv2: Any) -> Iterator[str]:
    if not cv2.ipp.useIPP():
        return
    spec = Spec(steps=draft.steps, normalize=draft.normalize, output=draft.output)
    probes = [noise((*scaled_size(spec, 1.5 + step / 7, 2.5 - step / 9), 3), "ipp") for step in range(_IPP_PROBES)]
    as_it_is = [source.on_pixels(pixels).numpy() for pixels in probes]
    with without_ipp(cv2):
        gaps = [distance(source.on_pixels(pixels).numpy(), theirs, spec) for pixels, theirs in zip(probes, as_it_is)]
    if worst := max(gaps, key=lambda gap: gap.differing):
        yield f"OpenCV 5 hands the warp to IPP unless training calls cv2.ipp.setUseIPP(False), and on a probe {worst}"


def _unwrapped(pipeline: Sequence[Config]) -> Iterator[Config]:
    for step in pipeline:
        if _type_name(step) in _WRAPPERS:
            yield from _unwrapped(step["transforms"])
        elif _type_name(step) not in _NO_PIXELS:
            yield step


def _read_config(
    draft: Draft, pipeline: Sequence[Config], data_preprocessor: Config, own_loader: Callable[[str], Any] | None
) -> Source | str:
    """Fills the draft, and returns the real pipeline."""
    is_bgr = draft.output.channels == "bgr"
    loader: Config = next((step for step in pipeline if _type_name(step) in _LOADERS), {})
    transforms = [
        read_transform(draft, _type_name(step), step) for step in pipeline if _type_name(step) not in _LOADERS
    ]
    _read_box_padding(draft, transforms)
    loader_options = _read_loader(draft, loader)
    preprocessor = _read_preprocessor(draft, data_preprocessor)
    if loader_options is not None and own_loader:
        raise InputError("loader= is for a pipeline that gets arrays, and this one reads its files itself")
    if loader_options is None and not own_loader:
        draft.guessed.update(DISPUTED_KINDS)
    as_float = loader.get("to_float32", False)
    source = real_pipeline(own_loader or loader_options, transforms, preprocessor, is_bgr, as_float)
    if isinstance(source, str) and loader_options is not None:  # as a comparison with mmcv's loader would find
        draft.unmatched.add("alpha" if loader.get("imdecode_backend") == "pillow" else "cmyk")
    elif isinstance(source, str) and own_loader:
        raise UnavailableError(f"loader= can't be compared, because {source}", source=draft.origin)
    return source


def _read_box_padding(draft: Draft, transforms: list[dict[str, Any]]) -> None:
    """mmpose has its box rule in two steps."""
    first = draft.steps[0] if draft.steps else None
    if not (isinstance(first, Warp) and isinstance(first.by, AroundBox)):
        return
    if transforms[0]["type"] != "GetBBoxCenterScale":
        raise InputError(
            "nothing says how far boxes are padded",
            "before TopdownAffine, add "
            '{"type": "GetBBoxCenterScale", "padding": 1.25}, or the padding that your data set applies',
            draft.origin,
        )
    draft.steps[0] = first.replace(by=first.by.replace(padding=transforms[0].get("padding", 1.25)))


def _first_channels(draft: Draft, pipeline: Sequence[Config], channels: str | None) -> str:
    if any(_type_name(step) in _LOADERS for step in pipeline):
        if channels is not None:
            raise InputError("channels= is for a pipeline with no loader", "OpenMMLab's loaders give BGR")
        return "bgr"
    if channels is not None:
        return choice("channel order", channels, ("rgb", "bgr"))
    # The config's to_rgb is no evidence: it is often left in from another data set's.
    draft.questions.append(
        'it has no loader, so its data set gives arrays; pass channels="rgb" if they are RGB, as CIFAR\'s, '
        'or channels="bgr" if OpenCV read them'
    )
    return "bgr"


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
        isinstance(step, (Resize, Warp)) and "nearest" not in step.kernel for step in draft.steps
    ):
        draft.inexact.append("LoadImageFromFile(to_float32=True) has OpenCV work in floating point")
    draft.decode = Decode(exif="apply" if color_type == "color" else "ignore")
    if not loader or _type_name(loader) == "LoadImageFromNDArray":
        return None
    if loader.get("imdecode_backend") == "pillow":
        exif = "apply_with_xmp" if color_type == "color" else "ignore"
        draft.decode = Decode(exif=exif, sixteen_bit="clip_gray")
    return {key: loader[key] for key in _LOADER_OPTIONS if key in loader}


def _read_preprocessor(draft: Draft, config: Config) -> dict[str, Any] | None:
    """Adds it to the draft, and returns the arguments of the equal ImgDataPreprocessor, or None if it does nothing."""
    name = _type_name({"type": _PREPROCESSORS[0], **config})
    if name == "MultiBranchDataPreprocessor":
        return _read_preprocessor(draft, config["data_preprocessor"])
    if name == "BaseDataPreprocessor":
        if draft.normalize.formula == "none":
            draft.output = draft.output.replace(dtype="uint8")
        return None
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
        raise InputError(f"{name} needs both mean and std, or neither", source=draft.origin)
    if draft.normalize.formula != "none" and (swaps or "mean" in options):
        raise draft.refuse(f"{name} after Normalize", "only one of them may normalise or swap channels")
    if swaps:
        draft.output = swapped(draft.output)
    if "mean" in options:
        draft.normalize = statistics("standardize_bytes", options["mean"], options["std"])
    if options.get("pad_size_divisor", 1) > 1:
        draft.steps.append(PadToMultiple(multiple=options["pad_size_divisor"], tensor_fill=options.get("pad_value", 0)))
    return {**options, "bgr_to_rgb": swaps}
