"""albumentations' evaluation transforms, which work on RGB arrays with OpenCV."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import numpy as np

from .._support.extras import require
from ..inputs.loaders import DISPUTED_KINDS
from ..pipeline import Pipeline
from ..plan.ops.normalize import lookup_table
from ..spec import (
    CenterCrop,
    Cover,
    Crop,
    Decode,
    Exact,
    Fit,
    Grayscale,
    Output,
    Pad,
    PadToMultiple,
    PadToSize,
    Resize,
    SizeRule,
)
from ..spec.steps import Padding
from .draft import Draft, statistics, table_of
from .proof import USERS_LOADER, Source
from .torchvision import Loader, checked_loader

# By OpenCV's constants.
_FILTERS = {0: "nearest", 1: "linear", 2: "cubic", 3: "area", 4: "lanczos4", 5: "linear_exact", 6: "nearest_exact"}
_AREA = 3
_BORDERS = {0: None, 1: "replicate", 2: "symmetric", 4: "reflect"}
_NO_SPEC = "no step of a spec does this; remove it, or apply it outside the pipeline"


def from_albumentations(
    compose: Any, *, loader: Loader | None = None, exif: str | None = None, approximate: bool = False
) -> Pipeline:
    """The pipeline equal to `compose(image=rgb)["image"]`.

    `loader` is what made the RGB arrays from a path, as in `from_torchvision`. Without it, cv2.imread is assumed.
    """
    library, cv2 = require("albumentations", "from_albumentations"), require("cv2", "from_albumentations")
    draft = Draft(f"albumentations {library.__version__}", decode=Decode(exif="apply"))
    reader = _ComposeReader(draft, cv2.__version__)
    for step in _flatten(draft, compose):
        reader.read(step)
    reader.finish()

    def run(pixels: np.ndarray) -> Any:
        return compose(image=pixels, **_no_annotations(compose))["image"]

    load = checked_loader(loader) or (lambda path: cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB))
    name, disputed = (USERS_LOADER, ()) if loader else ("cv2.imread", DISPUTED_KINDS)
    source = Source(run, lambda path: run(load(path)), name, disputed=disputed)
    return draft.finish(source, exif=exif, pillow=None, approximate=approximate)


def _no_annotations(compose: Any) -> dict[str, list[Any]]:
    """A Compose for boxes or keypoints wants them, and their labels, with every image."""
    processors = getattr(compose, "processors", {})
    return {name: [] for key, each in processors.items() for name in (key, *(each.params.label_fields or ()))}


def _flatten(draft: Draft, step: Any) -> Iterator[Any]:
    kind = type(step)
    if not kind.__module__.startswith("albumentations"):  # a subclass may do anything
        raise draft.refuse(kind.__name__, "it is not one of albumentations' own transforms")
    if 0 < step.p < 1 or kind.__name__.startswith(("Random", "OneOf", "SomeOf")):
        raise draft.refuse(kind.__name__, "it is random; import the evaluation transform instead")
    if kind.__name__ in ("Compose", "Sequential"):
        if step.p:
            for child in step.transforms:
                yield from _flatten(draft, child)
    elif step.p:
        yield step


class _ComposeReader:
    def __init__(self, draft: Draft, opencv: str) -> None:
        self.draft, self.opencv, self.name = draft, opencv, ""
        self.on_values: list[Any] = []  # ToFloat and Normalize, which act on each byte alone
        self.channels, self.layout = "rgb", "hwc"

    def read(self, step: Any) -> None:
        self.name = type(step).__name__
        if self.name not in _HANDLERS:
            raise self.draft.refuse(self.name, _NO_SPEC)
        _HANDLERS[self.name](self, step)

    def finish(self) -> None:
        dtype = "float32" if self.on_values else "uint8"
        self.draft.output = output = Output(channels=self.channels, layout=self.layout, dtype=dtype)
        if not self.on_values:
            return
        values = np.arange(256, dtype=np.uint8)[None, :, None].repeat(output.channel_count, axis=2)
        for step in self.on_values:
            values = step(image=values)["image"]
        table, last = np.atleast_3d(values)[0].T, self.on_values[-1]
        if hasattr(last, "mean") and getattr(last, "max_pixel_value", None) == 255:
            known = statistics("scale_statistics_then_multiply", last.mean, last.std)
        else:
            known = statistics("divide_then_standardize", 0.0, 1.0)
        fits = {len(known.mean), len(known.std)} <= {1, len(table)} and np.array_equal(
            lookup_table(known, output), table
        )
        self.draft.normalize = known if fits else table_of(table)

    def resize(self, step: Any) -> None:
        if getattr(step, "area_for_downscale", None) and step.interpolation != _AREA:
            self.draft.inexact.append("Resize(area_for_downscale=...) also takes area where only one side shrinks")
        self._add_resize(step, Exact(size=(step.height, step.width)))

    def by_max_size(self, step: Any) -> None:
        sides = step.max_size if isinstance(step.max_size, (list, tuple)) else [step.max_size]
        if len(set(sides)) > 1:
            raise self.draft.refuse(f"{self.name}(max_size={step.max_size})", "it picks one at random; give one size")
        size = getattr(step, "max_size_hw", None) or (sides[0], sides[0])
        if None not in size:
            self._add_resize(step, (Fit if self.name == "LongestMaxSize" else Cover)(size=size))
        else:
            raise self.draft.refuse(f"{self.name}(max_size_hw={size})", "give both sides")

    def _add_resize(self, step: Any, rule: SizeRule) -> None:
        name = _FILTERS.get(step.interpolation, str(step.interpolation))
        if name == "cubic":
            self.draft.inexact.append("OpenCV's bicubic resize changes with its build and the CPU")
        if self.on_values and "nearest" not in name:
            self.draft.inexact.append(f"{self.name} has OpenCV resize floats")
        revision = "" if name != "nearest_exact" else "@4.8" if self.opencv.startswith("4.") else "@5"
        kernel = f"opencv.{name}{revision}"
        if getattr(step, "area_for_downscale", None):
            self.draft.steps.append(Resize(kernel="opencv.area", enlarge_kernel=kernel, to=rule))
        else:
            self.draft.steps.append(Resize(kernel=kernel, to=rule))

    def center_crop(self, step: Any) -> None:
        size = step.height, step.width
        if getattr(step, "pad_if_needed", False):
            self._add_padding(step, PadToSize(size=size, position=self._position(step.pad_position)))
        self.draft.steps.append(CenterCrop(size=size, offset="floor"))

    def crop(self, step: Any) -> None:
        if getattr(step, "pad_if_needed", False):
            raise self.draft.refuse("Crop(pad_if_needed=True)", "put a PadIfNeeded before it")
        size = step.y_max - step.y_min, step.x_max - step.x_min
        self.draft.steps.append(Crop(size=size, top=step.y_min, left=step.x_min))

    def pad(self, step: Any) -> None:
        left, top, right, bottom = np.resize(step.padding, 4).tolist()
        self._add_padding(step, Pad(top=top, bottom=bottom, left=left, right=right))

    def pad_if_needed(self, step: Any) -> None:
        position, size = self._position(step.position), (step.min_height, step.min_width)
        if None not in size:
            self._add_padding(step, PadToSize(size=size, position=position))
        elif step.pad_height_divisor == step.pad_width_divisor:
            self._add_padding(step, PadToMultiple(multiple=step.pad_height_divisor, position=position))
        else:
            raise self.draft.refuse(self.name, "give both sides a least length, or both the same divisor")

    def _position(self, position: Any) -> str:
        if position not in ("center", "top_left"):
            raise self.draft.refuse(f"{self.name}(position={position!r})", "a spec has center and top_left")
        return str(position)

    def _add_padding(self, step: Any, padding: Padding) -> None:
        if step.border_mode not in _BORDERS:
            raise self.draft.refuse(f"{self.name}(border_mode={step.border_mode})", _NO_SPEC)
        changes: dict[str, Any] = {"border": _BORDERS[step.border_mode]}
        if not changes["border"]:
            changes["tensor_fill" if self.on_values else "fill"] = step.fill
        self.draft.steps.append(padding.replace(**changes))  # type: ignore[arg-type]

    def to_gray(self, step: Any) -> None:
        if self.on_values or step.method != "weighted_average":
            raise self.draft.refuse(f"ToGray(method={step.method!r})", "only weighted_average on bytes is imported")
        self.draft.steps.append(Grayscale(formula="opencv"))
        self.channels = "gray" if step.num_output_channels == 1 else "rgb"

    def values(self, step: Any) -> None:
        if getattr(step, "normalization", "standard") != "standard":
            raise self.draft.refuse(f"Normalize({step.normalization!r})", "it takes each image's own statistics")
        self.on_values.append(step)

    def to_tensor(self, step: Any) -> None:
        self.layout = "chw"


_HANDLERS: dict[str, Callable[[_ComposeReader, Any], None]] = {
    "Resize": _ComposeReader.resize,
    "LongestMaxSize": _ComposeReader.by_max_size,
    "SmallestMaxSize": _ComposeReader.by_max_size,
    "CenterCrop": _ComposeReader.center_crop,
    "Crop": _ComposeReader.crop,
    "Pad": _ComposeReader.pad,
    "PadIfNeeded": _ComposeReader.pad_if_needed,
    "ToGray": _ComposeReader.to_gray,
    "ToFloat": _ComposeReader.values,
    "Normalize": _ComposeReader.values,
    "ToTensorV2": _ComposeReader.to_tensor,
    "NoOp": lambda reader, step: None,
}
