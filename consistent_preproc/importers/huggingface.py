"""The image processors of Hugging Face transformers, on either of their backends."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

import numpy as np
from PIL import Image

from .._support.extras import require
from ..errors import InputError, choice, first_line
from ..inputs.kinds import Kinds
from ..inputs.loaders import DISPUTED_KINDS
from ..pipeline import Pipeline
from ..presets import WITH_INIT
from .builds import on_threads, question_on_threads
from .draft import Draft
from .huggingface_inputs import read_other_inputs
from .huggingface_readings import fill_by_trial
from .proof import USERS_LOADER, Source
from .torchvision import Loader, checked_loader

_IMAGE_KEYS = ("pixel_values", "pixel_values_images", "images")


def from_huggingface(
    processor: Any,
    *,
    backend: str | None = None,
    model: Any = None,
    loader: Loader | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
    threads: int | None = None,
) -> Pipeline:
    """The pipeline equal to an image processor's `pixel_values`, given the processor, its folder or its hub name.

    For a folder or name, `backend` is "torchvision" or "pil", whose bytes differ. The default is the checkpoint's own.
    `loader` is what made the processor's images from a path, as in `from_torchvision`. Without it, files are read as
    `processor(path)` reads them; `exif="ignore"` stands for Image.open, and `exif="apply"` for `load_image`.
    A mask of the padding goes into the spec, for `export`. Anything else that a processor gives the model is refused,
    unless `model` shows that it changes nothing. `threads` is as in `from_torchvision`.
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
    load, name, disputed = _loader_for(processor, checked_loader(loader), exif)
    source = Source(lambda pixels: run(Image.fromarray(pixels)), lambda path: run(load(path)), name, disputed=disputed)
    with on_threads(threads):
        fill_by_trial(draft, processor, source.on_pixels, approximate)
        read_other_inputs(draft, processor, model, approximate)
        draft.questions += question_on_threads(draft.steps, draft.output, threads)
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


def _loader_for(
    processor: Any, loader: Callable[[str], Any] | None, exif: str | None
) -> tuple[Callable[[str], Any], str, Kinds]:
    """The loader, its name, and the kinds of file that another usual one reads differently."""
    if loader:
        return loader, USERS_LOADER, ()
    # Such a processor may lay a transparent image on white, if its loader has not dropped the alpha already.
    converts = getattr(processor, "do_convert_rgb", False)
    disputed: Kinds = (*DISPUTED_KINDS, "alpha") if converts else DISPUTED_KINDS
    if exif is None:
        return processor.fetch_images, "processor(path)", disputed
    if str(exif).lower().startswith("apply"):
        return require("transformers.image_utils", "from_huggingface").load_image, "load_image", disputed
    if converts:
        return Image.open, "Image.open", disputed
    return lambda path: Image.open(path).convert("RGB"), 'Image.open and convert("RGB")', disputed


def _load(transformers: Any, name: str, backend: str | None) -> Any:
    if backend is not None:
        backend = choice("backend", backend, ("torchvision", "pil"))
    try:
        backend = backend or _own_backend(transformers, name)
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False, backend=backend)
    except (OSError, ValueError) as error:
        raise InputError(f"no image processor could be loaded ({first_line(error)})", source=name) from error
    if backend is None:
        raise InputError(
            "does not say which backend it ran on",
            f'pass backend="pil", the default of transformers 4, '
            f'or backend="torchvision", the default of transformers 5. {WITH_INIT}',
            name,
        )
    return processor


def _own_backend(transformers: Any, name: str) -> str | None:
    """The backend that a checkpoint names, or else the default of the transformers that saved it."""
    settings = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    if str(settings.get("image_processor_type")).endswith("Fast"):
        return "torchvision"
    if version := transformers.PreTrainedConfig.get_config_dict(name)[0].get("transformers_version"):
        return "pil" if int(str(version).partition(".")[0]) < 5 else "torchvision"
    return "pil" if "feature_extractor_type" in settings else None
