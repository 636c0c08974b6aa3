"""Ultralytics' classifiers, whose checkpoints keep the transforms that they were trained with."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..errors import InputError
from ..spec import CenterCrop, Exact, RelativeCrop, Resize, ShortSide
from .draft import Draft, statistics
from .torchvision_steps import read_transform


def classifier_draft(transforms: Any, size: Sequence[int], wanted: Sequence[int] | None) -> Draft:
    """As Ultralytics' predictor chooses: the kept transforms, unless they state another size."""
    steps = list(getattr(transforms, "transforms", ()))
    if steps and not hasattr(steps[0], "size"):
        return _of_version_8_0(steps, wanted)
    if steps and np.resize(steps[0].size, 2).tolist() == list(size):
        return read_transform(transforms, "pil", "Ultralytics")
    rule = ShortSide(length=size[0]) if size[0] == size[1] else Exact(size=size)
    usual: Any = [Resize(kernel="pillow.bilinear", to=rule), CenterCrop(size=size)]
    return Draft("Ultralytics", steps=usual, normalize=statistics("divide_then_standardize", 0.0, 1.0))


def _of_version_8_0(steps: list[Any], wanted: Sequence[int] | None) -> Draft:
    """Its own CenterCrop cuts the largest square and resizes that with OpenCV."""
    draft, crop = Draft("Ultralytics"), steps[0]
    names = [f"{type(step).__module__.partition('.')[0]}.{type(step).__name__}" for step in steps]
    is_known = names[:2] == ["ultralytics.CenterCrop", "ultralytics.ToTensor"]
    if not is_known or names[2:] not in ([], ["torchvision.Normalize"]) or getattr(steps[1], "half", False):
        why = "of its own transforms, only CenterCrop and then ToTensor in float32 are imported"
        raise draft.refuse(", ".join(names), why)
    size = Exact(size=(getattr(crop, "h", None), getattr(crop, "w", None)))
    if wanted and tuple(wanted) != size.size:
        raise InputError(f"this classifier's own transforms always give {list(size.size)}", "leave out size")
    draft.steps = [RelativeCrop(share=1), Resize(kernel="opencv.linear", to=size)]
    mean, std = (steps[2].mean, steps[2].std) if steps[2:] else (0.0, 1.0)
    draft.normalize = statistics("divide_then_standardize", mean, std)
    return draft
