"""A data set whose samples are augmented by their id and the epoch."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

import torch

from ..errors import InputError
from .augment import Augment
from .hashing import plain_ids, whole_number


class AugmentedDataset(torch.utils.data.Dataset[Any]):
    """`dataset[i]` is an image, a tuple that starts with one, or a dict of "image" and maybe "boxes" and "mask".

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
        options: Any = {"key": self.ids[index], "epoch": int(self._epoch), **self._options}
        if isinstance(sample, Mapping):
            moved = self.augment(sample["image"], boxes=sample.get("boxes"), mask=sample.get("mask"), **options)
            return {**sample, **(moved if isinstance(moved, dict) else {"image": moved})}
        if isinstance(sample, (tuple, list)):
            return (self.augment(sample[0], **options), *sample[1:])
        return self.augment(sample, **options)
