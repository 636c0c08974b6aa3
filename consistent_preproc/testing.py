"""For a user's own test suite. It needs no pytest, and works under any runner."""

from __future__ import annotations

from typing import Any

from ._support.files import PathLike
from .checks.verify import verify
from .inputs.candidate import UsersFunction
from .report.results import layout_of
from .report.terminal import plain_text
from .results.report import Report


def assert_golden(bundle: PathLike, candidate: UsersFunction | None = None, **options: Any) -> Report:
    """Fails with verify-golden's report, causes included, unless every check ran and passed.

    `candidate` is your function from a file's path to a tensor. `options` are those of `verify`.
    """
    __tracebackhide__ = True
    report = verify(bundle, candidate=candidate, **options)
    if not report.ok:
        raise AssertionError(plain_text(layout_of(report)))
    return report
