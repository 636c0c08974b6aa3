"""Results on one screen. Our own text is ASCII, and names from files are never taken for markup."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import Callable, Iterator, Sequence, Tuple, Union

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from ..auditing import Audit
from ..changes import BundleComparison
from ..diagnosis import Diagnosis
from ..results.report import Check, Difference, Report
from ..runs.comparing import RunComparison
from .words import (
    audit_notes,
    audit_table,
    audit_verdict,
    diagnosis_verdict,
    environment_line,
    own_findings,
    recovery,
    scope_line,
    status_word,
    verdict,
    verdict_of_many,
)

Line = Sequence[Union[str, Tuple[str, str]]]

_COLORS = {"passed": "green", "failed": "bold red", "unavailable": "bold yellow", "skipped": "dim"}
_BY_EXIT_STATUS = {0: "bold green", 1: "bold red", 4: "bold yellow"}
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


def _say_all(lines: Iterator[Line]) -> None:
    for parts in lines:
        say(*parts)


def _text(parts: Line) -> Text:
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style) for text, style in pairs))


def show_report(report: Report) -> None:
    _say_all(_report_lines(report))


def report_text(report: Report) -> str:
    return "\n".join(_text(parts).plain for parts in _report_lines(report))


def _report_lines(report: Report) -> Iterator[Line]:
    yield (report.bundle, "bold"), f": spec {report.fingerprint[:12]}, on {report.backend}"
    yield from _check_lines(report.checks)
    yield from _difference_lines(report.differences)
    yield from ([f"  {note}"] for note in report.notes)
    if report.ok and report.rivals:
        yield [(f"  {scope_line(report.rivals)}", "dim")]
    if report.environment_changes or not report.ok:
        yield [(f"  {environment_line(report)}", "dim" if report.ok else "")]
    yield [(verdict(report), _BY_EXIT_STATUS[report.exit_status])]


def _check_lines(checks: Sequence[Check]) -> Iterator[Line]:
    width = max([9, *(len(check.name) + 1 for check in checks)])
    indent = " " * (width + 10)
    for check in checks:
        yield f"  {check.name:<{width}}", (f"{status_word(check):<8}", _COLORS[check.status]), check.summary
        findings = own_findings(check)
        yield from ([f"{indent}{finding.case}: {finding.message}"] for finding in findings[:_FINDINGS_SHOWN])
        if len(findings) > _FINDINGS_SHOWN:
            yield [(f"{indent}and {len(findings) - _FINDINGS_SHOWN} more", "dim")]


def _difference_lines(differences: Sequence[Difference]) -> Iterator[Line]:
    for difference in differences:
        yield (f"  {difference.stage}: ", "bold"), (difference.hedge, "yellow"), difference.message
        yield ("    fix: ", "dim"), difference.mend


def show_many(reports: Sequence[Report]) -> None:
    """In full what failed or has a model, and the rest in one line."""
    brief = [report for report in reports if report.ok and report.check("model").summary.endswith("has none")]
    if brief:
        cases = sum(report.check("tensor").compared for report in brief)
        families = sorted({Path(report.bundle).name.partition(".")[0] for report in brief})
        say((f"{len(brief)} bundles", "bold"), f" ({', '.join(families)}), on {brief[0].backend}")
        say(f"  {'all':<9}", (f"{'pass':<8}", "green"), f"files, decoding and tensors of {cases} cases identical")
    unable = [report for report in reports if report.exit_status == 4]
    repeated = [report for report in unable[1:] if _obstacles(report) == _obstacles(unable[0])]
    for report in reports:
        if not any(report is other for other in brief + repeated):
            show_report(report)
    if repeated:
        say(f"{len(repeated)} more bundles could not be checked, for the same reason")
    say((verdict_of_many(reports), _BY_EXIT_STATUS[int(not all(reports))]))


def _obstacles(report: Report) -> set[str]:
    return {check.summary for check in report.checks if check.status == "unavailable"}


def show_diagnosis(diagnosis: Diagnosis) -> None:
    say((diagnosis.candidate, "bold"))
    for heading, text in recovery(diagnosis):
        say((f"  {heading:<10}", "dim"), text)
    _say_all(_difference_lines(diagnosis.differences))
    for missed in diagnosis.missed[:_FINDINGS_SHOWN]:
        say(f"  {missed.case}: {missed.message}")
    for note in diagnosis.notes:
        say((f"  {note}", "dim"))
    say((diagnosis_verdict(diagnosis), _BY_EXIT_STATUS[diagnosis.exit_status]))


def show_audit(audit: Audit) -> None:
    say((f"{audit.images} images", "bold"), f": spec {audit.fingerprint[:12]}, on {audit.engine}")
    rows = audit_table(audit)
    widths = [max(map(len, column)) for column in zip(*rows)]
    for number, (name, *cells) in enumerate(rows):
        line = "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        say((f"  {line}".rstrip(), "" if number else "bold"))
    for change in audit.outcomes[0].changes[:_FINDINGS_SHOWN] if audit.candidate or audit.against else ():
        say(f"  {change.case}: {change.message}")
    _say_all(_check_lines(audit.checks))
    for note in audit_notes(audit):
        say(f"  {note}")
    say((audit_verdict(audit), _BY_EXIT_STATUS[audit.exit_status]))


def show_runs(comparison: RunComparison) -> None:
    for name, (first, second) in comparison.environment_changes.items():
        say(f"  {name}: {first} in A, {second} in B")
    for note in comparison.notes:
        say(f"  {note}")
    word = {0: "IDENTICAL", 1: "DIVERGED", 4: "INCOMPLETE"}[comparison.exit_status]
    say((f"{word}: {comparison.message}", _BY_EXIT_STATUS[comparison.exit_status]))


def show_changes(comparison: BundleComparison) -> None:
    count = f"{len(comparison.predictions)} of {comparison.compared} shared cases changed"
    cases = [f"{case}: {change}" for case, change in comparison.predictions.items()]
    sections = {
        "spec": comparison.spec or ["the same"],
        "model": comparison.model or ["the same" if comparison.has_model else "neither bundle has one"],
        "predictions": [count, *cases] if comparison.compared else ["not compared"],
    }
    for heading, lines in sections.items():
        for number, line in enumerate(lines):
            say((f"  {'' if number else heading:<13}", "bold"), line)
    for note in comparison.notes:
        say(f"  {note}")
    changed = ", ".join(name for name in sections if getattr(comparison, name))
    say((f"CHANGED: {changed}" if changed else "UNCHANGED", _BY_EXIT_STATUS[comparison.exit_status]))


@contextlib.contextmanager
def progress_bar(what: str, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the work done and to do. A pipe gets no bar."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (shown and console.is_terminal)) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
