"""from_torchvision: its transforms, open_clip's, and its detection models."""

from __future__ import annotations

import copy
import functools
from typing import Any, Callable, Union

import numpy as np
from PIL import Image

from .._support.extras import require
from ..errors import InputError, choice
from ..inputs.candidate import imported
from ..inputs.loaders import DISPUTED_KINDS
from ..pipeline import Pipeline
from .builds import on_threads, question_on_threads
from .proof import USERS_LOADER, Source
from .torchvision_steps import flatten, read_transform

Loader = Union[Callable[[str], Any], str]  # from a path to an image; as text, "module:function"


def from_torchvision(
    transform: Any,
    *,
    source: str = "pil",
    loader: Loader | None = None,
    gray: bool | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
    threads: int | None = None,
) -> Pipeline:
    """The pipeline equal to an evaluation transform: v1, v2, open_clip's or `weights.transforms()`.

    A detection model stands for its inner transform, which may also end a Compose.

    `source` is what the transform was fed: "pil" images, or "tensor" for uint8 tensors. `loader` is what made those
    from a path. Without it, ImageFolder's loader or `decode_image` is assumed, and a bundle refuses your images of the
    kinds on which loaders disagree. `gray` says whether they had one channel. It is required if Normalize has one mean.
    The Pillow kernels are those of the installed Pillow, unless `pillow` names the version that trained the model.
    `threads` is how many torch had where it resized floats, and is required where that changes the bytes.
    """
    torchvision = require("torchvision", "from_torchvision")
    source = choice("source", source, ("pil", "tensor"))
    if gray not in (None, True, False):
        raise InputError(f"gray must be true or false, not {gray!r}")
    transform = _inner_transform(transform, source)
    with on_threads(threads):
        draft = read_transform(transform, source, f"torchvision {torchvision.__version__}", gray=bool(gray))
        draft.questions += question_on_threads(draft.steps, draft.output, threads)
        if gray is None and _may_be_for_gray(transform):
            draft.questions.append(
                "Normalize has one mean; pass gray=True for images of one channel, as MNIST's, or gray=False for RGB"
            )
        real = source_of(transform, source, loader, gray=bool(gray))
        return draft.finish(real, exif=exif, pillow=pillow, approximate=approximate)


def _may_be_for_gray(transform: Any) -> bool:
    steps = list(flatten(transform))
    sets_channels = any(type(step).__name__ in ("Grayscale", "RGB") or _is_open_clips(step) for step in steps)
    return not sets_channels and any(np.size(getattr(step, "mean", ())) == 1 for step in steps)


def _is_open_clips(step: Any) -> bool:
    return str(getattr(step, "__module__", "")).startswith("open_clip")


def _inner_transform(given: Any, source: str) -> Any:
    """A detector, or its transform alone, takes what its weights' own preset gives: floats from 0 to 1."""
    import torch
    from torchvision import transforms
    from torchvision.models.detection.transform import GeneralizedRCNNTransform

    inner = getattr(given, "transform", given) if isinstance(given, torch.nn.Module) else given
    if not isinstance(inner, GeneralizedRCNNTransform):
        return given
    to_float = transforms.ToTensor() if source == "pil" else transforms.ConvertImageDtype(torch.float32)
    return transforms.Compose([to_float, inner])


def _as_detector(step: Any, image: Any) -> Any:
    evaluating = copy.copy(step)
    evaluating.training = False
    return evaluating([image])[0].tensors[0]


def _as_video(step: Any, image: Any) -> Any:
    from torchvision.transforms.functional import pil_to_tensor

    return step((pil_to_tensor(image) if isinstance(image, Image.Image) else image)[None])[:, 0]


# How to give one image to the steps that take several.
_ON_ONE_IMAGE: dict[str, Callable[[Any, Any], Any]] = {
    "GeneralizedRCNNTransform": _as_detector,
    "VideoClassification": _as_video,
    "OpticalFlow": lambda step, image: step(image, image)[0],
}


def _on_one_image(transform: Any) -> Callable[[Any], Any]:
    steps = list(flatten(transform))
    if not any(type(step).__name__ in _ON_ONE_IMAGE for step in steps):
        return transform  # type: ignore[no-any-return]

    def apply(image: Any, step: Any) -> Any:
        special = _ON_ONE_IMAGE.get(type(step).__name__)
        return special(step, image) if special else step(image)

    return lambda image: functools.reduce(apply, steps, image)


def transforms_of_weights(name: str) -> list[Any]:
    """The argument for `from_torchvision`, from a name such as ResNet50_Weights.DEFAULT."""
    try:
        models = require("torchvision.models", "--from-torchvision")
        weights = models.get_weight(name)
    except (ValueError, KeyError) as error:
        raise InputError(f"torchvision has no weights {name!r}", "write them as ResNet50_Weights.DEFAULT") from error
    for detector in models.list_models(models.detection):  # which does most of its preprocessing inside the model
        if models.get_model_weights(detector) is type(weights):
            return [models.get_model(detector, weights=None, weights_backbone=None)]
    return [weights.transforms()]


def source_of(transform: Any, source: str, loader: Loader | None, gray: bool = False) -> Source:
    import torch
    from torchvision import datasets, io

    run = _on_one_image(transform)

    def on_pixels(pixels: np.ndarray) -> Any:
        picture = Image.fromarray(pixels).convert("L" if gray else "RGB")
        if source == "pil":
            return run(picture)
        return run(torch.from_numpy(np.atleast_3d(np.array(picture))).permute(2, 0, 1).contiguous())

    def usual_loader(path: str) -> Any:
        if source == "tensor":
            return io.decode_image(io.read_file(path), mode=io.ImageReadMode.GRAY if gray else io.ImageReadMode.RGB)
        picture = datasets.folder.pil_loader(path)
        return picture.convert("L") if gray else picture

    if load := checked_loader(loader):
        return Source(on_pixels, lambda path: run(load(path)), USERS_LOADER, is_gray=gray)
    if source == "pil" and any(map(_is_open_clips, flatten(transform))):  # whose transform converts to RGB
        return Source(on_pixels, lambda path: run(Image.open(path)), "Image.open", disputed=DISPUTED_KINDS)
    name = "decode_image" if source == "tensor" else "ImageFolder's loader"
    return Source(on_pixels, lambda path: run(usual_loader(path)), name, is_gray=gray, disputed=DISPUTED_KINDS)


def checked_loader(loader: Loader | None) -> Callable[[str], Any] | None:
    if loader is None:
        return None
    if not (callable(loader) or (isinstance(loader, str) and ":" in loader)):
        raise InputError(f'loader must be a function from a path to an image, or "module:function", not {loader!r:.60}')
    return imported(loader) if isinstance(loader, str) else loader
