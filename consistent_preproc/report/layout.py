"""The few blocks that every result is laid out in. The terminal and the HTML page each know how to show them."""

from __future__ import annotations

from typing import NamedTuple, Sequence, Union

from ..results.report import Check, Difference, Finding


class Checks(NamedTuple):
    checks: Sequence[Check]


class Causes(NamedTuple):
    differences: Sequence[Difference]


class Table(NamedTuple):
    """With a header it holds figures. Without one, each row is a heading and its text."""

    rows: Sequence[Sequence[str]]
    has_header: bool = False


class Notes(NamedTuple):
    lines: Sequence[str]
    are_quiet: bool = False


class Cases(NamedTuple):
    """The page shows them with their pictures. A terminal lists the first few, if they are `essential`."""

    heading: str
    findings: Sequence[Finding]
    caption: str = "Predictions that changed:"
    essential: Sequence[Finding] = ()


class Layout(NamedTuple):
    subject: str
    details: str
    blocks: Sequence[Block]
    verdict: str
    exit_status: int | None  # None for a measurement, which has no pass


Block = Union[Checks, Causes, Table, Notes, Cases, Layout]


def status_word(check: Check) -> str:
    words = {"passed": "pass", "failed": "FAIL", "unavailable": "NOT RUN", "skipped": "skipped"}
    return "UNSURE" if check.is_unsure else words[check.status]


def own_findings(check: Check) -> list[Finding]:
    """What the whole pipeline shows of tensors, an earlier check has listed already."""
    return check.findings if check.name != "pipeline" or check.figures else []
