"""Which parts of a data set's sample move with its image, which stay as they are, and which are refused."""

from __future__ import annotations

import numbers
import os
from typing import Any, Collection, Iterator, Mapping, Sequence, Tuple, Union

import numpy as np
import torch

from ..errors import InputError
from .moving import tv_kind

Name = Union[int, str]
Place = Tuple[Name, ...]  # an index into the sample, a key, or an index and then a key

_KINDS = {"boxes": "boxes", "mask": "mask", "masks": "mask", "keypoints": "keypoints"}
_WITHOUT_A_POSITION = "label", "labels", "class", "class_labels", "category_id", "id", "image_id", "index", "iscrowd"


def parts_to_move(sample: Any, unmoved: Collection[Name]) -> dict[str, tuple[Place, Any]]:
    """The place and value of each of boxes, mask and keypoints that the sample has beside its image."""
    found: dict[str, tuple[Place, Any]] = {}
    for place, value in _parts(sample):
        if value is None or any(name in unmoved for name in place):
            continue
        if kind := tv_kind(value) or _KINDS.get(str(place[-1])):
            if kind in found:
                names = f"{found[kind][0][-1]!r} and {place[-1]!r}"
                raise InputError(f"a sample has {kind} under both {names}", "stack them under one name")
            found[kind] = place, value
        elif not _has_no_position(place, value):
            raise InputError(_refusal(place, value, unmoved))
    return found


def _parts(sample: Mapping[Any, Any] | Sequence[Any]) -> Iterator[tuple[Place, Any]]:
    if isinstance(sample, Mapping):
        yield from (((key,), value) for key, value in sample.items() if key != "image")
        return
    for index, item in enumerate(sample[1:], 1):
        if isinstance(item, Mapping):
            yield from (((index, key), value) for key, value in item.items())
        else:
            yield (index,), item


def _has_no_position(place: Place, value: Any) -> bool:
    values = _flat_values(value)
    if values is None:
        return False
    if place[-1] in _WITHOUT_A_POSITION or all(isinstance(each, (str, os.PathLike)) for each in values):
        return True
    # After the image comes its class, or a 0 or 1 for each class.
    return place == (1,) and (len(values) == 1 or all(each in (0, 1) for each in values))


def _flat_values(value: Any) -> Sequence[Any] | None:
    """Those of a number, a text, or a flat list or array of them."""
    if isinstance(value, (np.ndarray, np.generic, torch.Tensor)):
        if value.ndim > 1:
            return None
        value = value.tolist()
    values = value if isinstance(value, (list, tuple)) else [value]
    return values if all(isinstance(each, (numbers.Real, str, os.PathLike)) for each in values) else None


def _refusal(place: Place, value: Any, unmoved: Collection[Name]) -> str:
    is_coco = isinstance(value, list) and any(isinstance(each, Mapping) and "bbox" in each for each in value)
    if is_coco or place[-1] == "annotation":
        fix = "Wrap the data set in torchvision.datasets.wrap_dataset_for_transforms_v2(dataset), whose targets move"
    else:
        fix = 'If it has positions, give it as a tv_tensor, or in a dict as "boxes" (xyxy), "mask" or "keypoints"'
    where = "sample" + "".join(f"[{name!r}]" for name in place)
    return (
        f"{where} would not be moved with the image. {fix}. "
        f"If a crop and a flip don't change it, pass unmoved={[*unmoved, place[-1]]} to AugmentedDataset"
    )


def replaced(sample: Any, place: Place, value: Any) -> Any:
    """A copy, so that the data set's own sample stays as it is."""
    name, *rest = place
    copy: Any = dict(sample) if isinstance(sample, Mapping) else list(sample)
    copy[name] = replaced(sample[name], tuple(rest), value) if rest else value
    return copy if isinstance(copy, dict) else tuple(copy)
