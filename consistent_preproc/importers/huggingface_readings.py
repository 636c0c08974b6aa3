"""What a transformers processor's settings could mean. Its class decides that in code, so a few images choose."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import PIL

from ..errors import SpecError, first_line, without_caveats
from ..mistakes import Steps
from ..mistakes.probes import pattern, plan_if_possible
from ..pipeline import Pipeline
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
    Output,
    PadToMultiple,
    PadToSize,
    PadToSquare,
    RelativeCrop,
    Resize,
    ShortSide,
    SizeRule,
    Snap,
    Spec,
)
from .builds import float_kernel
from .draft import Draft, statistics, table_of
from .proof import mean_error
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


_LARGE = 1390, 2110  # at which a processor that tiles does so


def _trial_images() -> list[np.ndarray]:
    """The first shows every level. The last has white margins, which some processors for documents cut off."""
    rows, columns, channels = np.ogrid[:301, :455, :3]
    waves = abs((rows * 3 + columns + channels * 190) % 570 - 285) - 15
    page = np.pad(pattern((171, 90), 3, "page"), ((40, 23), (31, 20), (0, 0)), constant_values=255)
    sized = [pattern(size, 3, "trial") for size in ((150, 227), (903, 262), (45, 61), _LARGE)]
    return [np.clip(waves, 0, 255).astype(np.uint8), *sized, page]


def fill_by_trial(draft: Draft, processor: Any, run: Callable[[np.ndarray], np.ndarray], approximate: bool) -> None:
    """Fills the draft with the first reading that gives every byte, or else with the closest one."""
    images, settings = _trial_images(), Settings(processor)
    try:
        tensors = [run(image) for image in images]
    except Exception as error:  # a processor may raise anything
        raise draft.refuse(
            "the processor", f"it fails on one image with no other input ({first_line(error)})"
        ) from error
    if any(tensor.ndim != 3 or len(tensor) != 3 for tensor in tensors):
        why = "it is a patch sequence, tiles or several images, as for a vision-language model; a spec gives one image"
        raise draft.refuse("its output", why)
    sized = [steps for steps in dict.fromkeys(geometries(settings)) if _gives_sizes(steps, images, tensors)]
    if not sized:
        why = "no size rule gives them, as none gives a vision-language model's pixel budget or tiles; try diagnose()"
        raise draft.refuse("its sizes", why)
    exact = (spec for spec in _specs(settings, sized, images[0], tensors[0]) if _gives(spec, images, tensors))
    spec = next(exact, None)
    if spec is None:
        draft.inexact.append("no reading of its settings gives its bytes")
        if not approximate:  # it will be refused, and the search is long
            return
        candidates = _specs(settings, sized, images[0], tensors[0])
        spec = min(candidates, key=lambda each: mean_error(each, images[:3], tensors[:3]))
    draft.steps, draft.normalize, draft.output = list(spec.steps), spec.normalize, spec.output
    if spec.normalize.allow_unusual_scale:
        statistics(spec.normalize.formula, spec.normalize.mean, spec.normalize.std)  # which warns of it


def _gives_sizes(steps: Steps, images: Sequence[np.ndarray], tensors: Sequence[np.ndarray]) -> bool:
    spec = Spec(steps=steps)
    plans = (plan_if_possible(spec, image.shape[:2]) for image in images)
    return all(plan and plan.shape == tensor.shape for plan, tensor in zip(plans, tensors))


def _gives(spec: Spec, images: Sequence[np.ndarray], tensors: Sequence[np.ndarray]) -> bool:
    pipeline = Pipeline(spec.for_pillow(PIL.__version__))
    return all(np.array_equal(pipeline(image, format="rgb"), tensor) for image, tensor in zip(images, tensors))


def _specs(settings: Settings, sized: Sequence[Steps], image: np.ndarray, tensor: np.ndarray) -> Iterator[Spec]:
    """Formulas go before measured tables, which say less."""
    dtype = "uint8" if tensor.dtype == np.uint8 else "float32"
    for fields, steps, (normalize, channels) in itertools.product(kernels(settings), sized, values(settings)):
        with contextlib.suppress(SpecError):
            with_kernel = [step.replace(**fields) if isinstance(step, Resize) else step for step in steps]
            yield Spec(steps=with_kernel, normalize=normalize, output=Output(channels=channels, dtype=dtype))
    for steps, channels in itertools.product(sized, ("rgb", "bgr")):
        on_bytes = Spec(steps=steps, output=Output(channels=channels)).for_pillow(PIL.__version__)
        levels = Pipeline(on_bytes)(image, format="rgb").astype(np.intp).reshape(3, -1)
        table = np.full((3, 256), np.nan)
        np.put_along_axis(table, levels, tensor.reshape(3, -1), axis=1)
        if np.isfinite(table).all():
            yield on_bytes.replace(normalize=table_of(table))
