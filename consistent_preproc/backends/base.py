"""What a backend is."""

from __future__ import annotations

import abc
from typing import Any, Callable, ClassVar, Optional, Sequence

from ..inputs import HOST, Array, Frame, Memory
from ..plan import Plan, Size
from ..spec import Spec

Run = Callable[[Sequence[Frame], Array], None]
"""Writes frame i's tensor to out[i]. Safe to call from several threads.

The frames have one format and the plan's source size. They lie in the memory that was prepared for, and `out`,
which has the plan's shape and dtype, where `memory_for` says. On the host, `out` is C-contiguous.
"""

OwnPlanner = Callable[[Size], Optional[Run]]
"""The run for frames of a size, on the host. None for a size that the planner may refuse, and so should explain."""


class Backend(abc.ABC):
    """Executes plans."""

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()

    @property
    def description(self) -> str:
        """The name, and whatever else says what really runs."""
        return self.name

    def adopt(self, image: Any) -> Any:
        """An input as the kind of array that this backend's memory knows."""
        return image

    def memory_of(self, image: object) -> Memory:
        """Where this input is read."""
        return HOST

    def memory_for(self, out: object, source: Memory) -> Memory:
        """Where the result of an input in `source` is written. `out` may be None."""
        return source

    @abc.abstractmethod
    def prepare(self, plan: Plan, memory: Memory) -> Run:
        """Does once all that does not depend on the pixels."""

    def own_planner(self, spec: Spec) -> OwnPlanner | None:
        """A quicker way to a run than through a plan, since a detector's boxes never have the same size twice."""
        return None


class GatheringBackend(Backend):
    """One that is fastest when it gets a whole stack at once, however its frames differ."""

    @abc.abstractmethod
    def run_together(self, runs: Sequence[Run], frames: Sequence[Frame], out: Array, slot: Size, blank: int) -> None:
        """Does for each frame what its run would. A tensor that is smaller than `slot` is padded with `blank`."""
