"""The base of every check's result."""

from __future__ import annotations

import abc


class Result(abc.ABC):
    """False unless it is `ok`, so that `assert check(...)` can fail. Each subclass is a dataclass."""

    @property
    @abc.abstractmethod
    def exit_status(self) -> int:
        """0 if all that was asked for ran and passed, 1 for a mismatch, 4 if a check could not run or tell."""

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        return self.ok
