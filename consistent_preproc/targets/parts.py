"""Which parts of a data set's sample move with its image, which stay as they are, and which are refused."""

from __future__ import annotations

import numbers
import os
from typing import Any, Collection, Iterator, Mapping, Sequence, Tuple, Union

import numpy as np
import torch

from ..errors import InputError
from .moving import rows_of, tv_kind

Name = Union[int, str]
Place = Tuple[Name, ...]  # an index into the sample, a key, or an index and then a key

_KINDS = {"boxes": "boxes", "mask": "mask", "masks": "mask", "keypoints": "keypoints"}
_OF_EACH_OBJECT = "label", "labels", "class", "class_labels", "category_id", "id", "iscrowd"
_WITHOUT_A_POSITION = (*_OF_EACH_OBJECT, "image_id", "index")


def parts_to_move(sample: Any, unmoved: Collection[Name], taker: str) -> dict[str, tuple[Place, Any]]:
    """The place and value of each of boxes, mask, keypoints and area that the sample has beside its image.

    `taker` names what takes `unmoved`, for the message that refuses any other part.
    """
    found: dict[str, tuple[Place, Any]] = {}
    has_boxes = any(
        (tv_kind(value) or place[-1]) == "boxes" and place[-1] not in unmoved for place, value in _parts(sample)
    )
    for place, value in _parts(sample):
        if value is None or any(name in unmoved for name in place):
            continue
        if kind := _kind_at(place, value):
            if kind in found:
                names = f"{found[kind][0][-1]!r} and {place[-1]!r}"
                raise InputError(f"a sample has {kind} under both {names}", "stack them under one name")
            found[kind] = place, value
        elif place[-1] == "area" and has_boxes:
            found["area"] = place, value
        elif not _has_no_position(place, value):
            raise InputError(f"{_refusal(place, value, unmoved)} to {taker}")
    return found


def with_only(
    sample: Any, kept: np.ndarray, count: int, moved: Collection[Place], per_object: Collection[Name] | None
) -> Any:
    """The sample with only some of its `count` objects. What else has a row for each is known, or the user must say."""
    for place, value in list(_parts(sample)):
        has_rows = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0
        if not has_rows or len(value) != count:
            continue
        if place in moved:
            is_per_object = not (getattr(value, "ndim", 0) == 2 and _kind_at(place, value) in ("mask", "keypoints"))
        elif place[-1] in _WITHOUT_A_POSITION or per_object is not None:
            is_per_object = place[-1] in (*_OF_EACH_OBJECT, *(per_object or ()))
        else:
            raise InputError(
                f"the crop leaves an object out, and {place[-1]!r} has as many rows as there are objects",
                f"pass per_object=[{place[-1]!r}] to AugmentedDataset if it has one for each, or else per_object=[]",
            )
        if is_per_object:
            sample = replaced(sample, place, rows_of(value, kept))
    return sample


def _kind_at(place: Place, value: Any) -> str | None:
    return tv_kind(value) or _KINDS.get(str(place[-1]))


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
        f"If it does not change when the image moves, pass unmoved={[*unmoved, place[-1]]}"
    )


def replaced(sample: Any, place: Place, value: Any) -> Any:
    """A copy, so that the data set's own sample stays as it is."""
    name, *rest = place
    copy: Any = dict(sample) if isinstance(sample, Mapping) else list(sample)
    copy[name] = replaced(sample[name], tuple(rest), value) if rest else value
    return copy if isinstance(copy, dict) else tuple(copy)
