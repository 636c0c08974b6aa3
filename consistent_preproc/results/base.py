"""The base of every check's result."""

from __future__ import annotations

import abc


class Result(abc.ABC):
    """False unless it is `ok`, so that `assert check(...)` can fail."""

    @property
    @abc.abstractmethod
    def ok(self) -> bool: ...

    def __bool__(self) -> bool:
        return self.ok
