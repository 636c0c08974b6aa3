"""Results on one screen. Our own text is ASCII, and names from files are never taken for markup."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import Callable, Iterator, Sequence, Tuple, Union

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from ..results.report import Check, Finding
from .layout import Block, Cases, Causes, Checks, Layout, Notes, Table, own_findings, status_word

Line = Sequence[Union[str, Tuple[str, str]]]

_COLORS = {"passed": "green", "failed": "bold red", "unavailable": "bold yellow", "skipped": "dim"}
_BY_EXIT_STATUS = {None: "bold", 0: "bold green", 4: "bold yellow"}
_FINDINGS_SHOWN = 3


def say(*parts: str | tuple[str, str], error: bool = False) -> None:
    """One line, from plain strings and (text, style) pairs. The terminal wraps it, so a pipe gets it whole."""
    console = Console(stderr=error, soft_wrap=True, highlight=False)
    if console.legacy_windows:  # which would show escape codes as they are
        console = Console(stderr=error, soft_wrap=True, highlight=False, color_system=None)
    try:
        with console.capture() as rendered:
            console.print(_text(parts))
        print(rendered.get(), end="", file=console.file, flush=True)  # Rich itself would exit with 1
    except OSError:  # the reader has gone, as `head` does, which must not change the exit status
        os.dup2(os.open(os.devnull, os.O_WRONLY), console.file.fileno())


def _text(parts: Line) -> Text:
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style) for text, style in pairs))


def show(layout: Layout) -> None:
    for parts in _lines(layout):
        say(*parts)


def plain_text(layout: Layout) -> str:
    return "\n".join(_text(parts).plain for parts in _lines(layout))


def _lines(block: Block) -> Iterator[Line]:
    if isinstance(block, Layout):
        if block.subject:
            yield (block.subject, "bold"), block.details
        for inner in block.blocks:
            yield from _lines(inner)
        if block.verdict:
            yield [(block.verdict, _BY_EXIT_STATUS.get(block.exit_status, "bold red"))]
    elif isinstance(block, Checks):
        yield from _check_lines(block.checks)
    elif isinstance(block, Causes):
        for difference in block.differences:
            yield (f"  {difference.heading}: ", "bold"), (difference.hedge, "yellow"), difference.message
            yield ("    fix: ", "dim"), difference.mend
    elif isinstance(block, Table):
        yield from _table_lines(block)
    elif isinstance(block, Notes):
        yield from ([(f"  {line}", "dim" if block.are_quiet else "")] for line in block.lines)
    elif isinstance(block, Cases):
        yield from _finding_lines(block.essential, "  ")


def _check_lines(checks: Sequence[Check]) -> Iterator[Line]:
    width = max([9, *(len(check.name) + 1 for check in checks)])
    for check in checks:
        yield f"  {check.name:<{width}}", (f"{status_word(check):<8}", _COLORS[check.status]), check.summary
        yield from _finding_lines(own_findings(check), " " * (width + 10))


def _finding_lines(findings: Sequence[Finding], indent: str) -> Iterator[Line]:
    yield from ([f"{indent}{finding.case}: {finding.message}"] for finding in findings[:_FINDINGS_SHOWN])
    if len(findings) > _FINDINGS_SHOWN:
        yield [(f"{indent}and {len(findings) - _FINDINGS_SHOWN} more", "dim")]


def _table_lines(table: Table) -> Iterator[Line]:
    first, *widths = (max(map(len, column)) for column in zip(*table.rows))
    for number, (name, *cells) in enumerate(table.rows):
        if table.has_header:
            line = "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
            yield [(f"  {line}".rstrip(), "" if number else "bold")]
        else:
            yield (f"  {name:<{first + 2}}", "dim"), *cells


@contextlib.contextmanager
def progress_bar(what: str, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the work done and to do. A pipe gets no bar."""
    console = Console(stderr=True)
    is_hidden = not (shown and console.is_terminal)
    with Progress(console=console, transient=True, disable=is_hidden, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
