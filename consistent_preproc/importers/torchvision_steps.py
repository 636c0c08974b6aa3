"""Reading torchvision's v1 and v2 transforms, its presets and its detectors' own, and what timm and open_clip add."""

from __future__ import annotations

import enum
import functools
from typing import Any, Callable, Iterator

import numpy as np

from ..plan.ops.window import fits_inside
from ..spec import CenterCrop, Cover, Exact, Fit, Grayscale, Output, Pad, PadToMultiple, Resize, ShortSide, SizeRule
from .builds import float_kernel
from .draft import Draft, statistics

PIL_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
BORDERS = {"edge": "replicate", "reflect": "reflect", "symmetric": "symmetric"}  # by torchvision's names, and mmcv's
_LIBRARIES = ("torch", "timm.", "open_clip.")


def read_transform(transform: Any, source: str, origin: str, gray: bool = False) -> Draft:
    draft = Draft(origin, steps=[Grayscale(formula="pillow")] if gray else [])
    reader = _Reader(draft, source, is_gray=gray)
    for step in flatten(transform):
        reader.read(step)
    return reader.finished()


def filter_name(interpolation: Any) -> str:
    """From an InterpolationMode, its value, or one of Pillow's constants."""
    value = getattr(interpolation, "value", interpolation)
    return PIL_FILTERS.get(value, str(value)).replace("-", "_")


def flatten(transform: Any) -> Iterator[Any]:
    kind = type(transform)
    if kind.__name__ in ("Compose", "Sequential") and kind.__module__.startswith("torch"):
        for child in transform.transforms if kind.__name__ == "Compose" else transform:
            yield from flatten(child)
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
        handler = _HANDLERS.get(self.name) if getattr(step, "__module__", "").startswith(_LIBRARIES) else None
        if handler is None:
            why = "no step of a spec does this; remove it, or apply it outside the pipeline"
            if self.name.startswith("Random") or "Augment" in self.name:
                why = "it is random; import the evaluation transform instead"
            elif kind.__module__.startswith("albumentations"):
                why = "it is albumentations' and not torchvision's; use from_albumentations"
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
        self.draft.round_floats_if_need_be()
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
        elif name.startswith("nearest"):
            kernel = f"torch.{name}"
        elif self.holds == "tensor" and self.is_v2:
            kernel = f"torch.{name}" if antialias else f"torch.{name}_no_antialias"
        else:
            self._add_float_resize(rule, name, bool(antialias))
            return
        self.draft.steps.append(Resize(kernel=kernel, to=rule))

    def _add_float_resize(self, rule: SizeRule, name: str, antialias: bool) -> None:
        kernel = float_kernel(name, antialias, channels=1 if self.is_gray else 3)
        if kernel is None or self.dtype == "float16":
            self.draft.inexact.append(f"{self.name} resizes in floating point, by {name} in {self.dtype} on this CPU")
            self.draft.steps.append(
                Resize(kernel=kernel or f"torch.{name}{'' if antialias else '_no_antialias'}", to=rule)
            )
            return
        floats = "normalized" if self.is_normalized else "unscaled" if self.formula == "standardize_bytes" else "scaled"
        self.draft.steps.append(Resize(kernel=kernel, to=rule, floats=floats if self.holds == "float" else None))

    def center_crop(self, step: Any) -> None:
        self._require_constant_padding(step)
        size = _height_width(step.size)
        last = self.draft.steps[-1] if self.draft.steps else None
        if self.is_normalized and not (isinstance(last, Resize) and fits_inside(size, last.to.least_size())):
            raise self.draft.refuse(f"{self.name} after Normalize", "it could pad with normalised zeros; crop first")
        self.draft.steps.append(CenterCrop(size=size, fill=self._byte_fill(getattr(step, "fill", 0))))

    def pad(self, step: Any) -> None:
        left, top, right, bottom = np.resize(step.padding, 4).tolist()
        margins = Pad(top=top, bottom=bottom, left=left, right=right)
        if step.padding_mode in BORDERS:
            self.draft.steps.append(margins.replace(border=BORDERS[step.padding_mode]))
        elif not self.is_normalized:
            self.draft.steps.append(margins.replace(fill=self._byte_fill(step.fill)))
        elif isinstance(step.fill, (int, float)):
            self.draft.steps.append(margins.replace(tensor_fill=step.fill))
        else:
            raise self.draft.refuse("Pad after Normalize", "its fill must be one number")

    def _require_constant_padding(self, step: Any) -> None:
        if getattr(step, "padding_mode", "constant") != "constant":
            raise self.draft.refuse(
                f"{self.name}(padding_mode={step.padding_mode!r})", "a crop pads with a constant only"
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
        self._standardize(step.mean, step.std)

    def _standardize(self, mean: Any, std: Any) -> None:
        if self.is_normalized or self.holds != "float":
            raise self.draft.refuse(self.name, "normalising must come once, after the conversion to float")
        self.draft.normalize = statistics(self.formula, mean, std)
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

    def convert_mode(self, step: Any) -> None:
        if getattr(step, "mode", "RGB") != "RGB":
            raise self.draft.refuse(f"{self.name}({step.mode!r})", "only the conversion to RGB is imported")
        self.is_gray = False

    def video_preset(self, step: Any) -> None:
        self.to_uint8_tensor(step)
        size = _height_width(step.resize_size)
        rule = ShortSide(length=size[0]) if len(step.resize_size) == 1 else Exact(size=size)
        self._add_resize(rule, step.interpolation, antialias=False)
        self.draft.steps.append(CenterCrop(size=_height_width(step.crop_size)))
        self._to_float("divide_then_standardize", "float32")
        self.normalize(step)

    def flow_preset(self, step: Any) -> None:
        self._to_float("divide_then_standardize", "float32")
        self._standardize(0.5, 0.5)

    def detector(self, step: Any) -> None:
        self._standardize(step.image_mean, step.image_std)
        box = Fit(size=(step.min_size[-1], step.max_size), rounding="floor", either_orientation=True)
        self._add_resize(Exact(size=step.fixed_size[::-1]) if step.fixed_size else box, "bilinear", antialias=False)
        if step.size_divisible > 1:
            self.draft.steps.append(PadToMultiple(multiple=step.size_divisible, tensor_fill=0))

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
    "VideoClassification": _Reader.video_preset,
    "OpticalFlow": _Reader.flow_preset,
    "GeneralizedRCNNTransform": _Reader.detector,
    "MaybeConvertMode": _Reader.convert_mode,
    "_convert_to_rgb": _Reader.convert_mode,
    "ToPureTensor": _Reader.unchanged,
    "Identity": _Reader.unchanged,
}
