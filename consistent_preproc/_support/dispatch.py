"""Dispatch by table. Dispatch by `if` ends in `assert_never`, so that mypy finds a missing case."""

from __future__ import annotations

from typing import Iterable, TypeVar

Key = TypeVar("Key")
Entry = TypeVar("Entry")


def exhaustive(cases: Iterable[object], table: dict[Key, Entry]) -> dict[Key, Entry]:
    """The table, once it is known to have these cases. Call it at import, so that a missing one can't be shipped."""
    if missing := [case for case in cases if case not in table]:
        raise NotImplementedError(f"this table has no entry for {', '.join(map(repr, missing))}")
    return table
