"""The base of every check's result."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any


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

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an older release lacks the newer fields. The class has a plain default, but not a new list."""
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if field.default_factory is not dataclasses.MISSING:
                vars(self)[field.name] = field.default_factory()
        vars(self).update(state)
