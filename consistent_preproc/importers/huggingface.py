"""The image processors of Hugging Face transformers, on either of their backends."""

from __future__ import annotations

import os
from typing import Any

from PIL import Image

from .._support.extras import require
from ..errors import InputError, choice, first_line
from ..pipeline import Pipeline
from ..spec import CenterCrop, DetrShortSide, Exact, Fit, Output, PadToSize, Resize, ShortSide, SizeRule
from .draft import Draft, statistics
from .proof import USERS_LOADER, Source
from .torchvision import Loader, checked_loader, filter_name

# Classes with pixel code of their own that is mirrored here. Any other must inherit all of it.
_FAMILIES = (
    "ViTImageProcessor",
    "CLIPImageProcessor",
    "BitImageProcessor",
    "ConvNextImageProcessor",
    "DetrImageProcessor",
)
_PIXEL_METHODS = ("_preprocess", "resize", "center_crop", "rescale", "normalize", "rescale_and_normalize", "pad")


def from_huggingface(
    processor: Any,
    *,
    backend: str | None = None,
    loader: Loader | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
) -> Pipeline:
    """The pipeline equal to an image processor's `pixel_values`, given the processor, its folder or its hub name.

    For a folder or name, `backend` is transformers' own choice of "torchvision" (its default) or "pil".
    The two give different bytes. `loader` is what made the processor's images from a path, if not Image.open.
    `exif="apply"` stands for transformers' own `load_image`.
    """
    transformers = require("transformers", "from_huggingface")
    if isinstance(processor, (str, os.PathLike)):
        processor = _load(transformers, os.fspath(processor), backend)
    elif backend is not None:
        raise InputError("backend= is for a folder or hub name; a processor has its backend already")
    processor = getattr(processor, "image_processor", processor)
    if not isinstance(processor, transformers.BaseImageProcessor):
        raise InputError(f"from_huggingface takes an image processor, folder or name, not {type(processor).__name__}")

    draft = Draft(f"{type(processor).__name__} of transformers {transformers.__version__}")
    lineage = [kind.__name__ for kind in type(processor).__mro__]
    on_torch = "TorchvisionBackend" in lineage or "BaseImageProcessorFast" in lineage
    _refuse_own_pixel_code(draft, processor)
    _read_geometry(draft, processor, on_torch, is_convnext=any(name.startswith("ConvNext") for name in lineage))
    _read_values(draft, processor, on_torch)

    def run(picture: Any) -> Any:
        return processor(images=picture)["pixel_values"][0]

    load, name = _loader_for(processor, checked_loader(loader), exif)
    source = Source(lambda pixels: run(Image.fromarray(pixels)), lambda path: run(load(path)), name)
    return draft.finish(source, exif=exif, pillow=pillow, approximate=approximate)


def _loader_for(processor: Any, loader: Loader | None, exif: str | None) -> tuple[Loader, str]:
    if loader:
        return loader, USERS_LOADER
    if str(exif).lower().startswith("apply"):
        return require("transformers.image_utils", "from_huggingface").load_image, "load_image"
    if getattr(processor, "do_convert_rgb", False):
        return Image.open, "Image.open"
    return lambda path: Image.open(path).convert("RGB"), 'Image.open and convert("RGB")'


def _load(transformers: Any, name: str, backend: str | None) -> Any:
    options = {} if backend is None else {"backend": choice("backend", backend, ("torchvision", "pil"))}
    try:
        return transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: no image processor could be loaded ({first_line(error)})") from error


def _refuse_own_pixel_code(draft: Draft, processor: Any) -> None:
    for kind in type(processor).__mro__:
        is_shared = kind.__module__.startswith("transformers.image_processing")
        if not is_shared and not (kind.__module__.startswith("transformers.") and kind.__name__.startswith(_FAMILIES)):
            for method in _PIXEL_METHODS:
                if method in vars(kind):
                    raise draft.refuse(f"{kind.__name__}.{method}", "it has steps of its own; try diagnose() on it")


def _sizes(size: Any) -> dict[str, int]:
    return {key: value for key, value in dict(size).items() if value is not None}


def _read_geometry(draft: Draft, processor: Any, on_torch: bool, is_convnext: bool) -> None:
    def crop(height: int, width: int) -> CenterCrop:
        return CenterCrop(
            size=(height, width), offset="floor", if_smaller="pad_odd_after" if on_torch else "pad_odd_before"
        )

    if getattr(processor, "do_resize", False):
        name = filter_name(2 if processor.resample is None else processor.resample)
        kernel = f"torch.{'nearest_exact' if name == 'nearest' else name}" if on_torch else f"pillow.{name}"
        size = _sizes(processor.size)
        if not (is_convnext and "shortest_edge" in size):
            draft.steps.append(Resize(kernel=kernel, to=_size_rule(draft, size)))
        elif (side := size["shortest_edge"]) < 384:
            draft.steps += [
                Resize(kernel=kernel, to=ShortSide(length=int(side / processor.crop_pct))),
                crop(side, side),
            ]
        else:
            draft.steps.append(Resize(kernel=kernel, to=Exact(size=(side, side))))
    if getattr(processor, "do_center_crop", False):
        draft.steps.append(crop(**_sizes(processor.crop_size)))
    if getattr(processor, "do_pad", False) and getattr(processor, "pad_size", None):
        size = _sizes(processor.pad_size)
        draft.steps.append(PadToSize(size=(size["height"], size["width"]), position="top_left", tensor_fill=0))


def _size_rule(draft: Draft, size: dict[str, int]) -> SizeRule:
    if size.keys() == {"shortest_edge", "longest_edge"}:
        return DetrShortSide(length=size["shortest_edge"], max_long_side=size["longest_edge"])
    if size.keys() == {"shortest_edge"}:
        return ShortSide(length=size["shortest_edge"])
    if size.keys() == {"max_height", "max_width"}:
        return Fit(size=(size["max_height"], size["max_width"]), rounding="floor")
    if size.keys() == {"height", "width"}:
        return Exact(size=(size["height"], size["width"]))
    raise draft.refuse(f"size={size}", "no size rule has these keys")


def _read_values(draft: Draft, processor: Any, on_torch: bool) -> None:
    rescales, normalizes = getattr(processor, "do_rescale", False), getattr(processor, "do_normalize", False)
    if rescales and abs(processor.rescale_factor * 255 - 1) > 1e-9:
        raise draft.refuse(f"rescale_factor={processor.rescale_factor}", "the formulas scale by 1/255")
    mean, std = (processor.image_mean, processor.image_std) if normalizes else (0.0, 1.0)
    if rescales and on_torch:
        formula = "scale_statistics_then_standardize" if normalizes else "multiply_then_standardize"
        draft.normalize = statistics(formula, mean, std)
    elif rescales or normalizes:
        draft.normalize = statistics("divide_then_standardize" if rescales else "standardize_bytes", mean, std)
    else:
        draft.output = Output(dtype="uint8")
