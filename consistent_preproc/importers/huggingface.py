"""The image processors of Hugging Face transformers, on either of their backends."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np
from PIL import Image

from .._support.extras import require
from ..errors import InputError, choice, first_line
from ..pipeline import Pipeline
from .draft import Draft
from .huggingface_fitting import fill_by_trial
from .proof import USERS_LOADER, Source
from .torch_builds import note_threads, on_threads
from .torchvision import Loader, checked_loader

_IMAGE_KEYS = ("pixel_values", "pixel_values_images", "images")


def from_huggingface(
    processor: Any,
    *,
    backend: str | None = None,
    loader: Loader | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
    threads: int | None = None,
) -> Pipeline:
    """The pipeline equal to an image processor's `pixel_values`, given the processor, its folder or its hub name.

    For a folder or name, `backend` is transformers' own choice of "torchvision" (its default) or "pil".
    The two give different bytes. `loader` is what made the processor's images from a path, if not Image.open.
    `exif="apply"` stands for transformers' own `load_image`. `threads` is as in `from_torchvision`.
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
    run = functools.partial(_tensor_of, processor)
    load, name = _loader_for(processor, checked_loader(loader), exif)
    source = Source(lambda pixels: run(Image.fromarray(pixels)), lambda path: run(load(path)), name)
    with on_threads(threads):
        fill_by_trial(draft, processor, source.on_pixels)
        note_threads(draft, threads)
        return draft.finish(source, exif=exif, pillow=pillow, approximate=approximate)


def _tensor_of(processor: Any, picture: Any) -> np.ndarray:
    """A video processor's is its one frame. Tiles keep their extra axis, and so equal nothing."""
    outputs = processor(images=picture, **({"apply_ocr": False} if getattr(processor, "apply_ocr", False) else {}))
    if not hasattr(outputs, "keys"):
        outputs = {"pixel_values": outputs}
    key = next((key for key in _IMAGE_KEYS if key in outputs), None)
    others = [name for name in outputs if name != key and "pixel_values" in name and np.size(outputs[name])]
    if key is None or others:
        return np.zeros(0)  # no one image is the model's input
    tensor = np.asarray(outputs[key])
    while tensor.ndim > 3 and len(tensor) == 1:
        tensor = tensor[0]
    return tensor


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
