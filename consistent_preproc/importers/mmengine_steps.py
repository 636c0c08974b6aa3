"""Reading the transforms of mmcv, mmpretrain, mmdet, mmseg and mmpose, as the dicts of a config."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple

import numpy as np

from .._support.extras import require
from ..errors import InputError
from ..spec import (
    AroundBox,
    CenterCrop,
    Exact,
    Fit,
    MmsegShortSide,
    Output,
    PadToMultiple,
    PadToSize,
    PadToSquare,
    RelativeCrop,
    Resize,
    ShortSide,
    SizeRule,
    Snap,
    Warp,
    WholeImage,
)
from .draft import Draft, statistics
from .torchvision_steps import BORDERS

Config = Mapping[str, Any]

_OPENCV_FILTERS = {
    "nearest": "nearest",
    "bilinear": "linear",
    "bicubic": "cubic",
    "area": "area",
    "lanczos": "lanczos4",
}
_NEUTRAL = {"scale_factor": None, "aug_scales": None, "use_udp": False}


def read_transform(draft: Draft, name: str, step: Config) -> dict[str, Any]:
    """Adds the step to the draft, and returns it as its library builds it."""
    if name not in TRANSFORMS:
        raise draft.refuse(name, "no step of a spec does this; remove it, or apply it outside the pipeline")
    # JSON and YAML configs have lists where mmcv insists on tuples.
    options = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in step.items()
        if key not in ("type", "_scope_")
    }
    for key, value in options.items():
        if key not in TRANSFORMS[name].options and _NEUTRAL.get(key, key) != value:
            raise draft.refuse(f"{name}({key}={value!r})", "no step of a spec has this option")
    if draft.normalize.formula != "none" and name != "Pad":
        raise draft.refuse(f"{name} after Normalize", "only Pad may follow it")
    try:
        TRANSFORMS[name].read(draft, options)
    except KeyError as error:
        raise InputError(f"{name} needs {error}", "add it", draft.origin) from None
    return {"type": name, **options}


def swapped(output: Output) -> Output:
    return Output(channels="rgb" if output.channels == "bgr" else "bgr")


def _height_width(width_height: Any) -> Any:
    return width_height[::-1] if isinstance(width_height, tuple) else (width_height, width_height)


def _as_rgb(draft: Draft, value: Any) -> Any:
    return np.ravel(value)[:: -1 if draft.output.channels == "bgr" else 1]


def _add_resize(draft: Draft, options: Config, rule: SizeRule, usual_filter: str = "bilinear") -> None:
    name = options.get("interpolation") or usual_filter
    kernel = f"opencv.{_OPENCV_FILTERS.get(name, name)}"
    if options.get("backend", "cv2") == "pillow":
        kernel = f"pillow.{name}"
    elif name == "bicubic":
        draft.inexact.append("OpenCV's bicubic resize changes with its build and the CPU")
    draft.steps.append(Resize(kernel=kernel, to=rule))


def _resize(draft: Draft, options: Config, rounding: str = "round_half_up") -> None:
    exact = Exact(size=_height_width(options["scale"]))
    fit = Fit(size=sorted(exact.size), rounding=rounding, either_orientation=True)
    _add_resize(draft, options, fit if options.get("keep_ratio") else exact)


def _resize_edge(draft: Draft, options: Config) -> None:
    if options.get("edge", "short") != "short":
        raise draft.refuse(f"ResizeEdge(edge={options['edge']!r})", "only the short edge has a size rule")
    _add_resize(draft, options, ShortSide(length=options["scale"]))


def _resize_shortest_edge(draft: Draft, options: Config) -> None:
    _add_resize(draft, options, MmsegShortSide(length=np.min(options["scale"]), max_long_side=options["max_size"]))


def _resize_to_multiple(draft: Draft, options: Config) -> None:
    _add_resize(draft, options, Snap(multiple=options.get("size_divisor", 32), rounding="ceil"))


def _center_crop(draft: Draft, options: Config) -> None:
    if_smaller = "pad_after" if options.get("auto_pad") else "keep"
    draft.steps.append(CenterCrop(size=_height_width(options["crop_size"]), if_smaller=if_smaller))


def _efficientnet_crop(draft: Draft, options: Config) -> None:
    side = options["crop_size"]
    draft.steps.append(RelativeCrop(share=side / (side + options.get("crop_padding", 32)), rounded_first="offset"))
    _add_resize(draft, options, Exact(size=(side, side)), "bicubic")


def _pad(draft: Draft, options: Config) -> None:
    value, mode = options.get("pad_val", 0), options.get("padding_mode", "constant")
    value = value.get("img", 0) if isinstance(value, Mapping) else value
    fill: dict[str, Any] = (
        {"fill": _as_rgb(draft, value)} if draft.normalize.formula == "none" else {"tensor_fill": value}
    )
    if mode != "constant":
        fill = {"border": BORDERS.get(mode, mode)}
    if options.get("pad_to_square"):
        last = draft.steps[-1] if draft.steps else None
        box = last.to.most_size() if isinstance(last, Resize) and isinstance(last.to, Fit) else None
        # After a fit into a square, the size can be stated.
        is_known = box and box[0] == box[1]
        draft.steps.append(
            PadToSize(size=box, position="top_left", **fill) if is_known else PadToSquare(position="top_left", **fill)
        )
    if options.get("size_divisor"):
        draft.steps.append(PadToMultiple(multiple=options["size_divisor"], **fill))
    elif not options.get("pad_to_square"):
        draft.steps.append(PadToSize(size=_height_width(options["size"]), position="top_left", **fill))


def _normalize(draft: Draft, options: Config) -> None:
    version = require("cv2", "mmcv's Normalize, whose rounding depends on OpenCV's version,").__version__
    # mmcv holds std as float32 and takes its reciprocal in float64, so the spec needs that exact value.
    std = np.array(options["std"], np.float32).astype(np.float64)
    if tuple(map(int, version.split(".")[:2])) >= (5, 1):
        draft.normalize = statistics("standardize_bytes_by_reciprocal", options["mean"], std)
    else:
        draft.normalize = statistics("standardize_bytes_by_float64_reciprocal", options["mean"], std)
    if options.get("to_rgb", True):
        draft.output = swapped(draft.output)


def _add_warp(draft: Draft, options: Config, rule: AroundBox | WholeImage, fill: Any = 0) -> None:
    """The kernel is set once it is known which OpenCV counts."""
    size = _height_width(options["input_size"])
    draft.steps.append(Warp(kernel="opencv.linear@4", size=size, by=rule, fill=_as_rgb(draft, fill)))


def _top_down(draft: Draft, options: Config) -> None:
    udp = "udp_numpy1" if np.__version__.startswith("1.") else "udp"
    _add_warp(draft, options, AroundBox(method=udp if options.get("use_udp") else "three_points"))


def _bottom_up(draft: Draft, options: Config) -> None:
    rule = WholeImage(covers=options.get("resize_mode", "fit") == "expand", multiple=options.get("size_factor", 32))
    _add_warp(draft, options, rule, options.get("pad_val", 0))


class _Transform(NamedTuple):
    library: str
    options: tuple[str, ...]
    read: Callable[[Draft, Config], None]


_RESIZE_OPTIONS = ("scale", "keep_ratio", "backend", "interpolation", "clip_object_border")
TRANSFORMS = {
    "Resize": _Transform("mmcv", _RESIZE_OPTIONS, _resize),
    "CenterCrop": _Transform("mmcv", ("crop_size", "auto_pad", "clip_object_border"), _center_crop),
    "Pad": _Transform("mmcv", ("size", "size_divisor", "pad_val", "pad_to_square", "padding_mode"), _pad),
    "Normalize": _Transform("mmcv", ("mean", "std", "to_rgb"), _normalize),
    "ResizeEdge": _Transform("mmpretrain.datasets", ("scale", "edge", "backend", "interpolation"), _resize_edge),
    "EfficientNetCenterCrop": _Transform(
        "mmpretrain.datasets", ("crop_size", "crop_padding", "backend", "interpolation"), _efficientnet_crop
    ),
    "FixScaleResize": _Transform(
        "mmdet.datasets", _RESIZE_OPTIONS, lambda draft, options: _resize(draft, options, "floor")
    ),
    "ResizeShortestEdge": _Transform("mmseg.datasets", ("scale", "max_size"), _resize_shortest_edge),
    "ResizeToMultiple": _Transform("mmseg.datasets", ("size_divisor", "interpolation"), _resize_to_multiple),
    "GetBBoxCenterScale": _Transform("mmpose.datasets", ("padding",), lambda draft, options: None),
    "TopdownAffine": _Transform("mmpose.datasets", ("input_size", "use_udp"), _top_down),
    "BottomupResize": _Transform(
        "mmpose.datasets", ("input_size", "size_factor", "resize_mode", "pad_val"), _bottom_up
    ),
}
