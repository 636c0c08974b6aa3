"""What a backend is."""

from __future__ import annotations

import abc
from typing import Callable, ClassVar, Sequence

from ..inputs import HOST, Array, Frame, Memory
from ..plan import Plan

Run = Callable[[Sequence[Frame], Array], None]
"""Writes frame i's tensor to out[i]. Safe to call from several threads.

The frames have one format and the plan's source size. They and `out`, which has the plan's shape and dtype, lie in
the memory that was prepared for. On the host, `out` is C-contiguous.
"""


class Backend(abc.ABC):
    """Executes plans, and never sees a spec."""

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()

    @property
    def description(self) -> str:
        """The name, and whatever else says what really runs."""
        return self.name

    def memory_of(self, image: object) -> Memory:
        """Where this input is read, and its result is written."""
        return HOST

    @abc.abstractmethod
    def prepare(self, plan: Plan, memory: Memory) -> Run:
        """Does once all that does not depend on the pixels."""
