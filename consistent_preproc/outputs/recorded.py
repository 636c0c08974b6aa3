"""The outputs that a model is compared with."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable, Sequence

from .tasks import Outputs


class Recorded(Sequence[Outputs]):
    """The outputs of several cases, each read when it is needed, so that memory stays flat."""

    def __init__(self, readers: Iterable[Callable[[], Outputs]]) -> None:
        self.readers = list(readers)

    @classmethod
    def in_memory(cls, cases: Iterable[Outputs]) -> Recorded:
        return cls(functools.partial(dict, outputs) for outputs in cases)

    def __getitem__(self, index: Any) -> Any:
        return self.readers[index]()

    def __len__(self) -> int:
        return len(self.readers)
