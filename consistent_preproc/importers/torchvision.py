"""torchvision's v1 and v2 transforms and weight presets, and timm's additions to them."""

from __future__ import annotations

import enum
import functools
from typing import Any, Callable, Iterator

import numpy as np
from PIL import Image

from .._support.extras import require
from ..errors import InputError, choice
from ..pipeline import Pipeline
from ..plan.ops.window import fits_inside
from ..spec import CenterCrop, Cover, Exact, Fit, Grayscale, Output, Pad, Resize, ShortSide, SizeRule
from .draft import Draft, statistics
from .proof import USERS_LOADER, Source

Loader = Callable[[str], Any]

PIL_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
_WITHOUT_ANTIALIASING = {"bilinear": "opencv.linear_exact", "bicubic": "opencv.cubic"}


def from_torchvision(
    transform: Any,
    *,
    source: str = "pil",
    loader: Loader | None = None,
    gray: bool | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
) -> Pipeline:
    """The pipeline equal to an evaluation transform: v1, v2, or `weights.transforms()`.

    `source` is what the transform was fed: "pil" images, or "tensor" for uint8 tensors. `loader` is what made those
    from a path, if not ImageFolder's loader or `decode_image`. `gray=True` says that they had one channel, as MNIST's.
    The Pillow kernels are those of the installed Pillow, unless `pillow` names the version that trained the model.
    """
    torchvision = require("torchvision", "from_torchvision")
    source = choice("source", source, ("pil", "tensor"))
    if gray not in (None, True, False):
        raise InputError(f"gray must be true or false, not {gray!r}")
    draft = read_transform(transform, source, f"torchvision {torchvision.__version__}", gray=bool(gray))
    has_one_mean = any(np.size(getattr(step, "mean", ())) == 1 for step in _flatten(transform))
    if gray is None and has_one_mean and draft.output.channels != "gray":
        draft.caveats.append("Normalize has one mean, and images were taken to be RGB; say gray=True or gray=False")
    real = source_of(transform, source, loader, gray=bool(gray))
    return draft.finish(real, exif=exif, pillow=pillow, approximate=approximate)


def transforms_of_weights(name: str) -> list[Any]:
    """The argument for `from_torchvision`, from a name such as ResNet50_Weights.DEFAULT."""
    try:
        return [require("torchvision.models", "--from-torchvision").get_weight(name).transforms()]
    except (ValueError, KeyError) as error:
        raise InputError(f"torchvision has no weights {name!r}; write them as ResNet50_Weights.DEFAULT") from error


def source_of(transform: Any, source: str, loader: Loader | None, gray: bool = False) -> Source:
    import torch
    from torchvision import datasets, io

    def on_pixels(pixels: np.ndarray) -> Any:
        picture = Image.fromarray(pixels).convert("L" if gray else "RGB")
        if source == "pil":
            return transform(picture)
        return transform(torch.from_numpy(np.atleast_3d(np.array(picture))).permute(2, 0, 1).contiguous())

    def usual_loader(path: str) -> Any:
        if source == "tensor":
            return io.decode_image(io.read_file(path), mode=io.ImageReadMode.GRAY if gray else io.ImageReadMode.RGB)
        picture = datasets.folder.pil_loader(path)
        return picture.convert("L") if gray else picture

    load = checked_loader(loader) or usual_loader
    name = USERS_LOADER if loader else "decode_image" if source == "tensor" else "ImageFolder's loader"
    return Source(on_pixels, lambda path: transform(load(path)), name, is_gray=gray)


def checked_loader(loader: Loader | None) -> Loader | None:
    if loader is not None and not callable(loader):
        raise InputError(f"loader must be a function from a path to an image, not {loader!r:.60}")
    return loader


def read_transform(transform: Any, source: str, origin: str, gray: bool = False) -> Draft:
    draft = Draft(origin, steps=[Grayscale(formula="pillow")] if gray else [])
    reader = _Reader(draft, source, is_gray=gray)
    for step in _flatten(transform):
        reader.read(step)
    return reader.finished()


def filter_name(interpolation: Any) -> str:
    """From an InterpolationMode, its value, or one of Pillow's constants."""
    value = getattr(interpolation, "value", interpolation)
    return PIL_FILTERS.get(value, str(value)).replace("-", "_")


def _flatten(transform: Any) -> Iterator[Any]:
    kind = type(transform)
    if kind.__name__ in ("Compose", "Sequential") and kind.__module__.startswith("torch"):
        for child in transform.transforms if kind.__name__ == "Compose" else transform:
            yield from _flatten(child)
    else:
        yield transform


def _height_width(size: Any) -> tuple[int, int]:
    sides = list(size) if isinstance(size, (tuple, list)) else [size]
    return sides[0], sides[-1]


class _Reader:
    """Follows what the image is at each step, since that decides which arithmetic torchvision uses."""

    def __init__(self, draft: Draft, source: str, is_gray: bool) -> None:
        self.draft = draft
        self.holds = source  # "pil", "tensor" (uint8) or "float"
        self.formula = "standardize_bytes"
        self.dtype = "uint8"
        self.is_normalized = False
        self.is_gray = is_gray
        self.is_v2 = False
        self.name = ""

    def read(self, step: Any) -> None:
        kind = type(step)
        self.name = getattr(step, "__name__", kind.__name__)
        self.is_v2 = ".v2" in kind.__module__
        # By exact class: a subclass may do anything.
        handler = _HANDLERS.get(kind.__name__) if kind.__module__.startswith(("torch", "timm.")) else None
        if handler is None:
            why = "no step of a spec does this; remove it, or apply it outside the pipeline"
            if self.name.startswith("Random") or "Augment" in self.name:
                why = "it is random; import the evaluation transform instead"
            elif kind.__module__.startswith("albumentations"):
                why = "it is albumentations' and not torchvision's; diagnose() can recover a function that calls it"
            elif hasattr(step, "transforms") and not isinstance(step, enum.Enum):
                why = "only torchvision's own Compose is looked into; pass its steps in one of those"
            elif isinstance(step, (enum.Enum, functools.partial)):
                why = "pass the transform itself, such as weights.transforms() with its parentheses"
            raise self.draft.refuse(self.name, why)
        handler(self, step)

    def finished(self) -> Draft:
        if not self.is_normalized and self.formula != "standardize_bytes":
            self.draft.normalize = statistics(self.formula, 0.0, 1.0)
        layout = "hwc" if self.holds == "pil" else "chw"
        self.draft.output = Output(channels="gray" if self.is_gray else "rgb", layout=layout, dtype=self.dtype)
        return self.draft

    def resize(self, step: Any) -> None:
        max_size = getattr(step, "max_size", None)
        if step.size is None:
            raise self.draft.refuse("Resize(size=None)", "give it a size")
        size = _height_width(step.size)
        rule = ShortSide(length=size[0], max_long_side=max_size) if np.size(step.size) == 1 else Exact(size=size)
        self._add_resize(rule, step.interpolation, step.antialias)

    def resize_keeping_ratio(self, step: Any) -> None:
        is_random = step.random_scale_prob or step.random_aspect_prob or isinstance(step.interpolation, tuple)
        if is_random or step.longest not in (0, 1):
            raise self.draft.refuse(self.name, "only longest=0 or 1 without random scaling has a size rule")
        rule = (Fit if step.longest else Cover)(size=step.size, ratio="source_over_target")
        self._add_resize(rule, step.interpolation, antialias=True)

    def _add_resize(self, rule: SizeRule, interpolation: Any, antialias: bool | None) -> None:
        name = filter_name(interpolation)
        if self.holds == "pil":
            kernel = "pillow." + name.replace("_exact", "")
        elif name.startswith("nearest") or (self.holds == "tensor" and self.is_v2 and antialias):
            kernel = f"torch.{name}"
        else:
            kernel = f"torch.{name}" if antialias else _WITHOUT_ANTIALIASING.get(name, name)
            how = "resizes in floating point" if antialias else "resizes a tensor without antialiasing"
            self.draft.inexact.append(f"{self.name} {how}")
        self.draft.steps.append(Resize(kernel=kernel, to=rule))

    def center_crop(self, step: Any) -> None:
        self._require_constant_padding(step)
        size = _height_width(step.size)
        last = self.draft.steps[-1] if self.draft.steps else None
        if self.is_normalized and not (isinstance(last, Resize) and fits_inside(size, last.to.least_size())):
            raise self.draft.refuse(f"{self.name} after Normalize", "it could pad with normalised zeros; crop first")
        self.draft.steps.append(CenterCrop(size=size, fill=self._byte_fill(getattr(step, "fill", 0))))

    def pad(self, step: Any) -> None:
        self._require_constant_padding(step)
        left, top, right, bottom = np.resize(step.padding, 4).tolist()
        margins = Pad(top=top, bottom=bottom, left=left, right=right)
        if not self.is_normalized:
            self.draft.steps.append(margins.replace(fill=self._byte_fill(step.fill)))
        elif isinstance(step.fill, (int, float)):
            self.draft.steps.append(margins.replace(tensor_fill=step.fill))
        else:
            raise self.draft.refuse("Pad after Normalize", "its fill must be one number")

    def _require_constant_padding(self, step: Any) -> None:
        if getattr(step, "padding_mode", "constant") != "constant":
            raise self.draft.refuse(
                f"{self.name}(padding_mode={step.padding_mode!r})", "a spec pads with a constant only"
            )

    def _byte_fill(self, fill: Any) -> list[int]:
        if isinstance(fill, dict):
            raise self.draft.refuse(f"{self.name} with a fill for each type", "give the image's fill alone")
        scale = 1 if self.formula == "standardize_bytes" else 255
        levels = np.ravel(0 if fill is None else fill) * scale
        if np.abs(levels - np.rint(levels)).max() > 1e-4:
            raise self.draft.refuse(f"{self.name}(fill={fill})", "the fill is not a whole pixel level")
        return [round(float(level)) for level in levels]

    def grayscale(self, step: Any) -> None:
        if self.is_normalized:
            raise self.draft.refuse("Grayscale after Normalize", "it mixes normalised channels; move it before")
        if not self.is_gray:
            if self.holds == "float":
                self.draft.inexact.append("Grayscale works in floating point")
            on_tensors = "torchvision_v2_tensor" if self.is_v2 else "torchvision_tensor"
            self.draft.steps.append(Grayscale(formula=on_tensors if self.holds == "tensor" else "pillow"))
        self.is_gray = step.num_output_channels == 1

    def to_rgb(self, step: Any) -> None:
        self.is_gray = False

    def to_uint8_tensor(self, step: Any) -> None:
        self.holds = "tensor" if self.holds == "pil" else self.holds

    def to_pil(self, step: Any) -> None:
        if self.holds == "float":
            raise self.draft.refuse("ToPILImage of a float tensor", "it truncates the values; remove the round trip")
        self.holds = "pil"

    def to_tensor(self, step: Any) -> None:
        if self.holds == "pil":
            self._to_float("divide_then_standardize", "float32")

    def to_dtype(self, step: Any) -> None:
        dtype = str(step.dtype).replace("torch.", "")
        if self.holds == "pil" and self.is_v2:
            return  # v2 passes a PIL image through
        if dtype == "uint8" and self.holds == "tensor":
            return
        if dtype not in ("float32", "float16"):
            raise self.draft.refuse(f"{self.name}({step.dtype})", "a spec's floats are float32 or float16")
        formula = "multiply_then_standardize" if self.is_v2 else "divide_then_standardize"
        self._to_float(formula if getattr(step, "scale", True) else "standardize_bytes", dtype)

    def _to_float(self, formula: str, dtype: str) -> None:
        if self.holds != "float":
            self.holds, self.formula = "float", formula
        self.dtype = dtype

    def normalize(self, step: Any) -> None:
        if self.is_normalized or self.holds != "float":
            raise self.draft.refuse("Normalize", "it must come once, after the conversion to float")
        self.draft.normalize = statistics(self.formula, step.mean, step.std)
        self.is_normalized = True

    def weights_preset(self, step: Any) -> None:
        if getattr(step, "resize_size", None):
            size = step.resize_size[0]
            rule: SizeRule = ShortSide(length=size) if np.ndim(size) == 0 else Exact(size=size)
            self._add_resize(rule, step.interpolation, step.antialias)
        if hasattr(step, "crop_size"):
            self.draft.steps.append(CenterCrop(size=_height_width(step.crop_size)))
        self._to_float("divide_then_standardize", "float32")
        if hasattr(step, "mean"):
            self.normalize(step)

    def unchanged(self, step: Any) -> None:
        """For steps that only change the tensor's Python type."""


_HANDLERS: dict[str, Callable[[_Reader, Any], None]] = {
    "Resize": _Reader.resize,
    "ResizeKeepRatio": _Reader.resize_keeping_ratio,
    "CenterCrop": _Reader.center_crop,
    "CenterCropOrPad": _Reader.center_crop,
    "Pad": _Reader.pad,
    "Grayscale": _Reader.grayscale,
    "RGB": _Reader.to_rgb,
    "PILToTensor": _Reader.to_uint8_tensor,
    "MaybePILToTensor": _Reader.to_uint8_tensor,
    "ToImage": _Reader.to_uint8_tensor,
    "ToPILImage": _Reader.to_pil,
    "ToTensor": _Reader.to_tensor,
    "MaybeToTensor": _Reader.to_tensor,
    "ToDtype": _Reader.to_dtype,
    "ConvertImageDtype": _Reader.to_dtype,
    "Normalize": _Reader.normalize,
    "ImageClassification": _Reader.weights_preset,
    "SemanticSegmentation": _Reader.weights_preset,
    "ObjectDetection": _Reader.weights_preset,
    "ToPureTensor": _Reader.unchanged,
    "Identity": _Reader.unchanged,
}
