"""Results on one screen. Our own text is ASCII, and names from files are never taken for markup."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Sequence

from rich.console import Console
from rich.text import Text

from ..checks.report import Difference, Report
from .words import STATUS_WORDS, environment_line, verdict

_COLORS = {"passed": "green", "failed": "bold red", "unavailable": "bold yellow", "skipped": "dim"}
_BY_EXIT_STATUS = {0: "bold green", 1: "bold red", 4: "bold yellow"}
_FINDINGS_SHOWN = 3


def say(*parts: str | tuple[str, str], error: bool = False) -> None:
    """One line, from plain strings and (text, style) pairs. The terminal wraps it, so a pipe gets it whole."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    line = Text.assemble(*((re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style) for text, style in pairs))
    Console(stderr=error, soft_wrap=True, highlight=False).print(line)


def show_report(report: Report) -> None:
    say((report.bundle, "bold"), f": spec {report.fingerprint[:12]}, on {report.backend}")
    for check in report.checks:
        say(f"  {check.name:<9}", (f"{STATUS_WORDS[check.status]:<8}", _COLORS[check.status]), check.summary)
        # What the whole pipeline shows of tensors, an earlier check has listed already.
        findings = [found for found in check.findings if check.name != "pipeline" or check.figures]
        for finding in findings[:_FINDINGS_SHOWN]:
            say(f"{'':19}{finding.case}: {finding.message}")
        if len(findings) > _FINDINGS_SHOWN:
            say((f"{'':19}and {len(findings) - _FINDINGS_SHOWN} more", "dim"))
    show_differences(report.differences)
    for note in report.notes:
        say(f"  {note}")
    if report.environment_changes or not report.ok:
        say((f"  {environment_line(report)}", "dim" if report.ok else ""))
    say((verdict(report), _BY_EXIT_STATUS[report.exit_status]))


def show_differences(differences: Sequence[Difference]) -> None:
    for difference in differences:
        hedge = "" if difference.certain else "probably: "
        say((f"  {difference.stage}: ", "bold"), (hedge, "yellow"), difference.message)
        say(("    mend: ", "dim"), difference.mend)


def show_many(reports: Sequence[Report]) -> None:
    """In full what failed or has a model, and the rest in one line."""
    brief = [report for report in reports if report.ok and report.check("model").summary.endswith("has none")]
    if brief:
        cases = sum(report.check("tensor").compared for report in brief)
        families = sorted({Path(report.bundle).name.partition(".")[0] for report in brief})
        say((f"{len(brief)} bundles", "bold"), f" ({', '.join(families)}), on {brief[0].backend}")
        say(f"  {'all':<9}", (f"{'pass':<8}", "green"), f"files, decoding and tensors of {cases} cases identical")
    for report in reports:
        if not any(report is other for other in brief):
            show_report(report)
    passed = sum(report.ok for report in reports)
    say((f"{passed} of {len(reports)} bundles passed", _BY_EXIT_STATUS[int(passed < len(reports))]))
