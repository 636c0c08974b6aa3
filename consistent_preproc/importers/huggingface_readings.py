"""What a transformers processor's settings could mean. Its class decides that in code, so each reading is a guess.

The likelier readings come first. A setting that only some processors have is read only if it is there.
"""

from __future__ import annotations

import itertools
from typing import Any, Iterator

from ..errors import without_caveats
from ..mistakes import Steps
from ..spec import (
    CenterCrop,
    Cover,
    Detectron2ShortSide,
    DetrShortSide,
    Exact,
    Fit,
    FixedHeight,
    LeastChange,
    Normalize,
    PadToMultiple,
    PadToSize,
    PadToSquare,
    RelativeCrop,
    Resize,
    ShortSide,
    SizeRule,
    Snap,
)
from .draft import statistics
from .torch_builds import float_kernel
from .torchvision_steps import filter_name

_UNSTATED_MULTIPLES = (16, 32)  # YOLOS's, and PaddleOCR's


class Settings:
    def __init__(self, processor: Any) -> None:
        self._processor = processor
        lineage = [kind.__name__ for kind in type(processor).__mro__]
        self.on_torch = "TorchvisionBackend" in lineage or "BaseImageProcessorFast" in lineage

    def __getitem__(self, name: str) -> Any:
        return getattr(self._processor, name, None)

    def sides(self, name: str) -> dict[str, int]:
        size = self[name]
        if size is None or isinstance(size, int):
            return dict.fromkeys(("height", "width"), size) if size else {}
        return {key: value for key, value in dict(size).items() if value is not None}

    def pair(self, name: str) -> tuple[int, int] | None:
        sides = self.sides(name)
        height, width = (sides.get(key, sides.get("shortest_edge")) for key in ("height", "width"))
        return (height, width) if height and width else None


def kernels(settings: Settings) -> Iterator[dict[str, Any]]:
    """Each is a Resize's fields."""
    name = filter_name(2 if settings["resample"] is None else settings["resample"])
    if not settings.on_torch:
        yield {"kernel": f"pillow.{name}"}
        return
    yield {"kernel": f"torch.{'nearest_exact' if name == 'nearest' else name}"}
    if name in ("bilinear", "bicubic"):
        yield {"kernel": f"torch.{name}_no_antialias"}
        for antialias, floats in itertools.product((True, False), ("scaled", "normalized", "unscaled", None)):
            if kernel := float_kernel(name, antialias):
                yield {"kernel": kernel, "floats": floats}


def geometries(settings: Settings) -> Iterator[Steps]:
    """With the first of `kernels`."""
    first = next(kernels(settings))
    resizes: list[Steps] = [(Resize(**first, to=rule),) for rule in _rules(settings)] if settings["do_resize"] else [()]
    for resize, crop, padding in itertools.product(resizes, _crops(settings), _paddings(settings)):
        yield (*resize, *crop, *padding)
    for before, resize, crop in itertools.product(_before_resizing(settings), resizes, [*_crops(settings), ()]):
        yield (before, *resize, *crop)


def _rules(settings: Settings) -> Iterator[SizeRule]:
    plain = list(_plain_rules(settings))
    if isinstance(settings["min_size"], int):
        yield from (Snap(first=rule, multiple=1, min_side=settings["min_size"]) for rule in plain)
    stated = [settings[name] for name in ("size_divisor", "size_divisibility", "ensure_multiple_of")]
    multiples = [
        each for each in (*stated, settings.sides("patch_size").get("height")) if isinstance(each, int) and each > 1
    ]
    yield from plain
    for multiple in dict.fromkeys([*multiples, *_UNSTATED_MULTIPLES]):
        for rule, rounding in itertools.product(plain or [None], ("ceil", "floor", "round_half_even")):
            yield Snap(first=rule, multiple=multiple, rounding=rounding)


def _plain_rules(settings: Settings) -> Iterator[Any]:
    size, share = settings.sides("size"), settings["crop_pct"]
    short, long = size.get("shortest_edge"), size.get("longest_edge")
    if length := settings["resize_short"]:
        yield Cover(size=(length, length))
    if length := settings["limit_side_len"]:
        yield from (Fit(size=(length, length), rounding="floor", enlarge=enlarge) for enlarge in (False, True))
    if short and long:
        yield DetrShortSide(length=short, max_long_side=long)
    elif short:
        lengths = [int(short / share)] if share else [short, int(256 / 224 * short)]
        yield from (ShortSide(length=length) for length in lengths)
        yield Exact(size=(short, short))
        yield Detectron2ShortSide(length=short, max_long_side=int(1333 / 800 * short))
    elif long:
        yield Fit(size=(long, long), rounding="round_half_up")
        yield Fit(size=(long, long), rounding="floor", ratio="source_over_target", enlarge=False)
    elif "max_height" in size:
        yield Fit(size=(size["max_height"], size["max_width"]), rounding="floor")
    elif box := settings.pair("size"):
        if settings["keep_aspect_ratio"] and isinstance(settings["ensure_multiple_of"], int):
            yield LeastChange(size=box, multiple=settings["ensure_multiple_of"])
        if settings["max_image_width"]:
            yield FixedHeight(height=box[0], max_width=settings["max_image_width"], floor_above=box[1])
        if share:
            yield ShortSide(length=int(box[0] / share))
        yield from (Exact(size=box), Fit(size=box), Fit(size=box, rounding="floor", enlarge=False))


def _crops(settings: Settings) -> Iterator[Steps]:
    if not settings["do_center_crop"]:
        yield ()
    size = settings.pair("crop_size" if settings["do_center_crop"] else "size")
    if size and (settings["do_center_crop"] or settings["crop_pct"]):
        if_smaller = "pad_odd_after" if settings.on_torch else "pad_odd_before"
        yield (CenterCrop(size=size, offset="floor", if_smaller=if_smaller),)


def _paddings(settings: Settings) -> Iterator[Steps]:
    if settings["do_pad"] and (size := settings.pair("pad_size")):
        yield (PadToSize(size=size, position="top_left", tensor_fill=0),)
    yield ()
    if not settings["do_pad"]:
        return
    if size := settings.pair("size"):
        yield (PadToSize(size=size, fill=settings["background_color"] or 0),)
        yield (PadToSize(size=size, position="top_left", fill=int(settings["padding_value"] or 0)),)
    if multiple := settings["size_divisor"]:
        yield (PadToMultiple(multiple=multiple, position="center", tensor_fill=0),)
        yield (PadToMultiple(multiple=multiple, border="symmetric", at_least=1),)


def _before_resizing(settings: Settings) -> Iterator[Any]:
    size, crop, mean = settings.pair("size"), settings.pair("crop_size"), settings["image_mean"]
    if settings["do_pad"] and isinstance(mean, (list, tuple)) and all(0 <= each <= 1 for each in mean):
        yield PadToSquare(fill=[int(each * 255) for each in mean])
    if settings["do_center_crop"] and size and crop and size[0] <= crop[0]:
        yield RelativeCrop(share=size[0] / crop[0])


def values(settings: Settings) -> Iterator[tuple[Normalize, str]]:
    """Each with its channel order."""
    rescales, normalizes = settings["do_rescale"], settings["do_normalize"]
    mean, std = (settings["image_mean"], settings["image_std"]) if normalizes else (0.0, 1.0)
    formulas = ["standardize_bytes" if normalizes else "none"]
    if rescales and settings.on_torch:
        formulas = ["scale_statistics_then_standardize"] if normalizes else []
        formulas.append("multiply_then_standardize")
    elif rescales:
        formulas = ["divide_then_standardize"]
    for formula in formulas:
        with without_caveats():
            normalize = statistics(formula, mean, std)
        yield normalize, "rgb"
        yield normalize, "bgr"
        yield normalize.replace(mean=normalize.mean[::-1], std=normalize.std[::-1]), "bgr"
