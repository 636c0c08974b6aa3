"""Calls that every rank makes together. Each gathers first and judges afterwards, so no mismatch leaves one waiting."""

from __future__ import annotations

import collections
import io
import pickle
import warnings
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Mapping, Sequence, TypeVar

import torch

from .._support import ranks
from .._support.ranks import own_rank_and_world_size
from .._support.torch_modules import unwrapped
from ..errors import Caveat, InputError, MismatchError, first_line
from ..pipeline import Pipeline, as_pipeline
from ..plan.wording import describe
from ..results import Result
from .hashing import digest, plain_id, plain_ids, sort_key

Item = TypeVar("Item")
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class RankReport(Result):
    """The same on every rank. `parameters` and `buffers` name all that differ."""

    world_size: int
    differences: list[str]
    parameters: list[str]
    buffers: list[str]

    @property
    def exit_status(self) -> int:
        return 1 if self.differences else 0

    def __str__(self) -> str:
        return "; ".join(self.differences) or f"{self.world_size} ranks agree"


def check_ranks(
    *, model: Any = None, ids: Iterable[Any] | None = None, pipeline: Pipeline | None = None, group: Any = None
) -> RankReport:
    """Compares what is given across the ranks, byte for byte. A difference is returned, and warned of."""

    def facts() -> dict[str, Any]:
        found: dict[str, Any] = {}
        if model is not None:
            inner = unwrapped(model)
            for kind, named in (("parameters", inner.named_parameters()), ("buffers", inner.named_buffers())):
                found[kind] = {name: digest(tensor) for name, tensor in named}
        if ids is not None:
            plain = plain_ids(ids)
            found["samples"] = len(plain), digest(repr(sorted(plain, key=sort_key)))
            found["order"] = repr(plain[:3]), digest(repr(plain))
        if pipeline is not None:
            found["spec"] = as_pipeline(pipeline, "pipeline").fingerprint, describe(pipeline.spec)
        if not found:
            raise InputError("there is nothing to compare", "give model=, ids= or pipeline=")
        return found

    everyone = _from_every_rank(facts, group)
    differences, names = [], {}
    if odd := _odd_ranks([sorted(found) for found in everyone]):
        differences.append(f"{_listed(odd)} gave check_ranks other arguments than rank 0")
    shared = {key: [found[key] for found in everyone] for key in everyone[0] if all(key in found for found in everyone)}
    for kind in ("parameters", "buffers"):
        digests = shared.get(kind, [])
        every_name = dict.fromkeys(name for own in digests for name in own)
        names[kind] = [name for name in every_name if _odd_ranks([own.get(name) for own in digests])]
        if names[kind]:
            differences.append(f"{kind} differ between rank 0 and {_listed(_odd_ranks(digests))}: {_some(names[kind])}")
    for key, wording in (
        ("samples", "the data set's ids differ: rank 0 has {0[0]}, and {2} another set of {1[0]}"),
        ("order", "the data set order differs: the ids begin {0[0]} on rank 0, and {1[0]} on {2}"),
        ("spec", "the spec differs: rank 0 has {0[1]} ({0[0]:.12}), and {2} {1[1]} ({1[0]:.12})"),
    ):
        odd = _odd_ranks(shared.get(key, []))
        if odd and not (key == "order" and _odd_ranks(shared["samples"])):
            differences.append(wording.format(shared[key][0], shared[key][odd[0]], _listed(odd[:1])))

    report = RankReport(len(everyone), differences, names["parameters"], names["buffers"])
    if not report.ok:
        warnings.warn(str(report), Caveat, stacklevel=2)
    return report


def sync_buffers(model: Any, *, group: Any = None) -> None:
    """Gives every rank the first rank's buffers, such as BatchNorm's statistics, which are the ones that get saved."""

    def layout() -> dict[str, str]:
        return {name: f"{buffer.dtype} {buffer.shape}" for name, buffer in unwrapped(model).named_buffers()}

    layouts = _from_every_rank(layout, group)
    if odd := _odd_ranks([list(own.items()) for own in layouts]):
        names = sorted({name for name, _ in layouts[0].items() ^ layouts[odd[0]].items()}) or ["their order"]
        raise MismatchError(f"{_listed(odd)} and rank 0 have other buffers or shapes, so not one model: {_some(names)}")
    source = 0 if group is None else torch.distributed.get_global_rank(group, 0)
    for buffer in (buffer for buffer in unwrapped(model).buffers() if buffer.numel() and len(layouts) > 1):
        # As bytes, since a backend takes only some dtypes. An expanded constant is equal, and can't be written.
        own = buffer.detach().clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8)
        received = own.clone()
        torch.distributed.broadcast(received, source, group)
        if not torch.equal(received, own):
            buffer.detach().copy_(received.view(buffer.dtype).view(buffer.shape))


@dataclass(frozen=True)
class Gathered(Result):
    """`results` has each id once, in the order of the ids, so that a sum over it is the same for any ranks."""

    results: dict[Any, Any]
    overlaps: list[Any]  # ids that came more than once; the first rank's result is kept
    gaps: list[Any]  # ids that never came
    unknown: list[Any]  # ids that came and are not in the data set

    @property
    def exit_status(self) -> int:
        return 1 if self.overlaps or self.gaps or self.unknown else 0


def gather_results(
    results: Mapping[Any, Any] | Iterable[tuple[Any, Any]], ids: Iterable[Any], *, group: Any = None
) -> Gathered:
    """Every rank's (id, result) pairs, on every rank. `ids` is the whole data set's. Faults are also warned of.

    Tensors come back on the CPU, wherever in a result they lie.
    """

    def own() -> tuple[list[tuple[Any, Any]], set[Any]]:
        pairs = results.items() if isinstance(results, Mapping) else results
        return [(plain_id(key), value) for key, value in pairs], set(plain_ids(ids))

    everyone = _from_every_rank(own, group)
    pairs = [pair for own_pairs, _ in everyone for pair in own_pairs]
    wanted, counts, first = (
        set().union(*(own_ids for _, own_ids in everyone)),
        collections.Counter(key for key, _ in pairs),
        dict(reversed(pairs)),
    )
    faults = {
        "came more than once": sorted((key for key, count in counts.items() if count > 1), key=sort_key),
        "never came": sorted(wanted - counts.keys(), key=sort_key),
        "are not in the data set": sorted(counts.keys() - wanted, key=sort_key),
    }
    for words, keys in faults.items():
        if keys:
            warnings.warn(f"{len(keys)} samples {words}: {_some(keys)}", Caveat, stacklevel=2)
    return Gathered({key: first[key] for key in sorted(first, key=sort_key)}, *faults.values())


def _from_every_rank(compute: Callable[[], Item], group: Any) -> list[Item]:
    """If one rank's part fails, or can't be pickled for sending, all raise."""
    own_rank_and_world_size()  # refuses a job whose ranks can't reach each other
    try:
        own: tuple[Any, str] = _pickled(compute()), ""
    except Exception as error:
        own = None, first_line(error)
    gathered = ranks.from_every_rank(own, group)
    for rank, (_, problem) in enumerate(gathered):
        if problem:
            raise InputError(f"on rank {rank}: {problem}")
    return [pickle.loads(value) for value, _ in gathered]


class _CpuPickler(pickle.Pickler):
    """A plain pickle would load onto the sender's GPU, and hold the whole batch of which a tensor is one row."""

    def reducer_override(self, value: Any) -> Any:
        if torch.is_tensor(value):
            return value.detach().cpu().clone().__reduce_ex__(pickle.DEFAULT_PROTOCOL)  # type: ignore[no-untyped-call]
        return NotImplemented


def _pickled(value: Any) -> bytes:
    stream = io.BytesIO()
    _CpuPickler(stream).dump(value)
    return stream.getvalue()


def _odd_ranks(values: Sequence[Any]) -> list[int]:
    return [rank for rank, value in enumerate(values) if value != values[0]]


def _listed(odd: Sequence[int]) -> str:
    return f"{'ranks' if len(odd) > 1 else 'rank'} {_some(odd)}"


def _some(names: Sequence[Any]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + more
