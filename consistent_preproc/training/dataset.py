"""A data set whose samples are augmented by their id and the epoch."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

import torch
from PIL import Image

from ..errors import InputError
from .augment import Augment
from .hashing import plain_ids, whole_number


class AugmentedDataset(torch.utils.data.Dataset[Any]):
    """`dataset[i]` is an image, a tuple that starts with one, or a dict with an "image".

    "boxes", and "mask" or "masks", are moved along: those of that dict, or of a dict that comes second in the tuple.
    `ids[i]` is that sample's id. `options` go to `augment`, as format="bgr" would.
    """

    def __init__(self, dataset: Any, augment: Augment, ids: Iterable[Any], **options: str) -> None:
        self.dataset, self.augment, self.ids, self._options = dataset, augment, plain_ids(ids), options
        if len(self.ids) != len(dataset):
            raise InputError(f"there are {len(self.ids)} ids for {len(dataset)} samples; give one for each, in order")
        # In shared memory, since a persistent worker holds a copy of this object from before set_epoch.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(whole_number(epoch, "epoch"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._epoch.share_memory_()  # a deep copy would be private again

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Any:
        sample = self.dataset[index]
        if isinstance(sample, Mapping):
            image, target = self._augmented(index, sample["image"], sample)
            return {**target, "image": image}
        if not isinstance(sample, (tuple, list)):
            return self._augmented(index, sample, {})[0]
        image, *rest = sample
        if any(isinstance(item, Image.Image) or getattr(item, "ndim", 0) > 1 for item in rest):
            raise InputError('a mask or boxes beside the image would not be moved; give {"mask": ..., "boxes": ...}')
        if rest and isinstance(rest[0], Mapping):
            return (*self._augmented(index, image, rest[0]), *rest[1:])
        return (self._augmented(index, image, {})[0], *rest)

    def _augmented(self, index: int, image: Any, target: Mapping[str, Any]) -> tuple[torch.Tensor, dict[str, Any]]:
        if "mask" in target and "masks" in target:
            raise InputError('a sample has both "mask" and "masks"; stack them under one name')
        mask = "masks" if "masks" in target else "mask"
        options: Any = {"key": self.ids[index], "epoch": int(self._epoch), **self._options}
        moved = self.augment(image, boxes=target.get("boxes"), mask=target.get(mask), **options)
        if not isinstance(moved, dict):
            return moved, dict(target)
        return moved.pop("image"), {**target, **{mask if key == "mask" else key: item for key, item in moved.items()}}
