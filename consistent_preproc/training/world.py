"""This process's place among the ranks."""

from __future__ import annotations

from .._support import ranks
from ..errors import InputError


def own_rank_and_world_size() -> tuple[int, int]:
    """Without a process group, each of torchrun's ranks would take itself for the only one, and agree with itself."""
    rank, world_size = ranks.rank_and_world_size()
    if world_size == 1 and ranks.is_launched_by_torchrun():
        raise InputError("torchrun started this, but no process group is up", "call init_process_group first")
    return rank, world_size
