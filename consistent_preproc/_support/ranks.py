"""The processes of a torchrun job, or this one alone."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from typing import Any, Iterator, TypeVar

from ..errors import InputError, UnavailableError, first_line
from .extras import require

Item = TypeVar("Item")
_GLOO_TWINS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _distributed() -> Any:
    """torch.distributed if a process group is up, else None. It never imports torch."""
    module = sys.modules.get("torch.distributed")
    return module if module is not None and module.is_available() and module.is_initialized() else None


def rank_and_world_size(group: Any = None) -> tuple[int, int]:
    module = _distributed()
    return (module.get_rank(group), module.get_world_size(group)) if module else (0, 1)


def from_every_rank(own: Item, group: Any = None) -> list[Item]:
    """A collective call, with one picklable value per rank, in rank order."""
    module = _distributed()
    if module is None:
        return [own]
    gathered = [own] * module.get_world_size(group)
    module.all_gather_object(gathered, own, group=_on_the_cpu(module, group))
    return gathered


def _on_the_cpu(module: Any, group: Any) -> Any:
    """NCCL sends objects through the current GPU, which is the same one on every rank unless each has set its own."""
    backend = str(module.get_backend(group))
    if "nccl" not in backend or "cpu:" in backend:
        return group
    own = module.group.WORLD if group is None else group
    if own not in _GLOO_TWINS:
        # The ranks outside a subgroup don't make this call.
        only_members = {} if own is module.group.WORLD else {"use_local_synchronization": True}
        _GLOO_TWINS[own] = module.new_group(module.get_process_group_ranks(own), backend="gloo", **only_members)
    return _GLOO_TWINS[own]


def is_launched_by_torchrun() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def own_rank_and_world_size() -> tuple[int, int]:
    """Without a process group, each of torchrun's ranks would take itself for the only one, and agree with itself."""
    rank, world_size = rank_and_world_size()
    if world_size == 1 and is_launched_by_torchrun():
        raise InputError("torchrun started this, but no process group is up", "call init_process_group first")
    return rank, world_size


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Joins torchrun's process group for the length of the block, unless one is up."""
    if _distributed() or not is_launched_by_torchrun():
        yield
        return
    module = require("torch.distributed", "sharing the work under torchrun")
    try:
        module.init_process_group("gloo")
    except (ValueError, RuntimeError) as error:
        raise UnavailableError(f"RANK and WORLD_SIZE are set, but the ranks can't meet: {first_line(error)}") from error
    try:
        yield
    finally:
        module.destroy_process_group()
