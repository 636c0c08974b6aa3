"""An order of samples that follows their ids, cut into one share per rank."""

from __future__ import annotations

import hashlib
import inspect
from typing import Any, Iterable, Iterator, Mapping

import numpy as np
import torch

from .._support.plurals import counted
from .._support.ranks import own_rank_and_world_size
from ..errors import InputError
from .hashing import plain_ids, random_words, sort_key, whole_number


class ShardSampler(torch.utils.data.Sampler[int]):
    """Yields indices into `ids`, in an order that does not depend on how this rank lists them.

    With `shuffle`, every rank gets the same number: the first few samples come twice, or with `drop_last` the last
    few are left out. Without, every sample comes exactly once over all ranks, as evaluation needs.
    `rank` and `world_size` default to the process group's.
    """

    def __init__(
        self,
        ids: Iterable[Any],
        *,
        seed: int = 0,
        shuffle: bool = True,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
    ) -> None:
        own_rank, own_size = own_rank_and_world_size() if None in (rank, world_size) else (0, 1)
        self.world_size = whole_number(own_size if world_size is None else world_size, "world_size", least=1)
        self.rank = whole_number(own_rank if rank is None else rank, "rank")
        if self.rank >= self.world_size:
            raise InputError(f"rank {self.rank} is outside a world of {self.world_size}")
        if drop_last and not shuffle:
            raise InputError("drop_last would leave samples out of an evaluation; it goes with shuffle=True")
        self.seed, self.shuffle, self.drop_last, self.epoch = whole_number(seed, "seed"), shuffle, drop_last, 0

        plain = plain_ids(ids)
        by_id = sorted(range(len(plain)), key=lambda index: sort_key(plain[index]))
        for first, second in zip(by_id, by_id[1:]):
            if plain[first] == plain[second]:
                raise InputError(
                    f"the id {plain[first]!r} is at both {first} and {second}", "duplicate ids can't be ordered"
                )
        self._by_id = np.array(by_id, np.int64)
        self._hashes = np.array([random_words(1, plain[index])[0] for index in by_id], "<u8")
        self._start = self._resume_at = 0  # places in the order of all ranks
        self._yielded, self._is_prefetched = 0, False

    def set_epoch(self, epoch: int) -> None:
        """Setting the epoch that was just loaded keeps its place."""
        if whole_number(epoch, "epoch") != self.epoch:
            self.epoch, self._start, self._resume_at, self._yielded = int(epoch), 0, 0, 0
            self._is_prefetched = False

    def __len__(self) -> int:
        """Of a whole epoch, also after a resume."""
        return len(self._share(np.arange(len(self._by_id))))

    def __iter__(self) -> Iterator[int]:
        self._start, self._yielded = self._resume_at, 0
        self._is_prefetched = _is_called_by_a_loader_with_workers()
        for index in self._share(self._order()[self._start :]).tolist():
            self._yielded += 1
            yield index
        self._resume_at = 0  # only now, so that a look at the first batch does not lose the place

    def _order(self) -> np.ndarray:
        if not self.shuffle:
            return self._by_id
        # SplitMix64's finaliser, on each id's hash and the epoch's.
        keys = self._hashes ^ np.uint64(random_words(1, "order", self.seed, self.epoch)[0])
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
        return np.asarray(self._by_id[np.argsort(keys, kind="stable")])

    def _share(self, order: np.ndarray) -> np.ndarray:
        if self.shuffle and (over := len(order) % self.world_size):
            filler = np.resize(self._order(), self.world_size - over)
            order = order[:-over] if self.drop_last else np.concatenate([order, filler])
        return order[self.rank :: self.world_size]

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """The place in the epoch, the same on every rank, and valid for any number of ranks.

        `consumed` is how many samples this rank has trained on since its loop over the loader began.
        It is needed if the loader has workers, which read ahead.
        """
        if consumed is None and self._is_prefetched:
            problem = "the DataLoader's workers have read ahead of your loop, so a resume would skip samples"
            advice = "pass consumed=, the number of samples that this rank has trained on since the loop began"
            raise InputError(problem, advice)
        consumed = self._yielded if consumed is None else whole_number(consumed, "consumed")
        if consumed > self._yielded:
            raise InputError(
                f"consumed={consumed}, but this loop has had {counted(self._yielded, 'samples')}",
                "count from its start",
            )
        return {**self._identity(), "epoch": self.epoch, "position": self._start + consumed * self.world_size}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next loop goes on from that place."""
        if not isinstance(state, Mapping):
            raise InputError(f"expected what state_dict() returned, not {type(state).__name__}")
        for key, value in self._identity().items():
            if state.get(key) != value:
                raise InputError(f"this state is of a sampler with other {key}: {state.get(key)!r}, not {value!r}")
        self.epoch = whole_number(state.get("epoch"), "the state's epoch")
        self._start = self._resume_at = whole_number(state.get("position"), "the state's position")
        self._yielded, self._is_prefetched = 0, False

    def _identity(self) -> dict[str, Any]:
        return {
            "ids": hashlib.sha256(self._hashes.tobytes()).hexdigest()[:16],
            "seed": self.seed,
            "shuffle": self.shuffle,
        }


def _is_called_by_a_loader_with_workers() -> bool:
    """A sampler is told nothing of its loader. A test fails if torch renames this class."""
    frame = inspect.currentframe()
    while frame and type(frame.f_locals.get("self")).__name__ != "_MultiProcessingDataLoaderIter":
        frame = frame.f_back
    return frame is not None
