"""A data set whose samples are augmented by their id and the epoch."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

import torch

from ..errors import InputError
from ..targets.parts import parts_to_move, replaced, with_only
from .augment import Augment
from .hashing import plain_ids, whole_number


class AugmentedDataset(torch.utils.data.Dataset[Any]):
    """`dataset[i]` is an image, a tuple that starts with one, or a dict with an "image".

    Its tv_tensors move along, and so do a dict's "boxes", "mask" or "masks", and "keypoints". Classes, ids and text
    stay as they are. Anything else is refused, unless its key, or its index in the tuple, is in `unmoved`.
    An object that the crop leaves out goes, with its labels and its row in each part that `per_object` names.
    `ids[i]` is that sample's id. `options` go to `augment`, as format="bgr" would.
    """

    unmoved: tuple[int | str, ...] = ()  # for pickles that were made without these
    per_object: tuple[int | str, ...] | None = None

    def __init__(
        self,
        dataset: Any,
        augment: Augment,
        ids: Iterable[Any],
        *,
        unmoved: Iterable[int | str] = (),
        per_object: Iterable[int | str] | None = None,
        **options: str,
    ) -> None:
        self.dataset, self.augment, self.ids, self._options = dataset, augment, plain_ids(ids), options
        self.unmoved, self.per_object = _as_names(unmoved), None if per_object is None else _as_names(per_object)
        if len(self.ids) != len(dataset):
            raise InputError(f"there are {len(self.ids)} ids for {len(dataset)} samples", "give one for each, in order")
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
        if not isinstance(sample, (Mapping, tuple, list)):
            return self.augment(sample, **options)
        at: Any = "image" if isinstance(sample, Mapping) else 0
        parts = parts_to_move(sample, (*self.unmoved, *(self.per_object or ())), "AugmentedDataset")
        targets = {kind: value for kind, (_, value) in parts.items()}
        tensor, moved, kept = self.augment.with_targets(sample[at], targets, **options)
        for kind, (place, _) in parts.items():
            sample = replaced(sample, place, moved[kind])
        if kept is not None:
            places = [place for place, _ in parts.values()]
            sample = with_only(sample, kept, len(moved["boxes"]), places, self.per_object)
        return replaced(sample, (at,), tensor)


def _as_names(names: Iterable[int | str]) -> tuple[int | str, ...]:
    return (names,) if isinstance(names, (int, str)) else tuple(names)
