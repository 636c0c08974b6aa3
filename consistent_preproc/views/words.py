"""Wording that the terminal and the HTML page share."""

from __future__ import annotations

from ..checks.report import Report

STATUS_WORDS = {"passed": "pass", "failed": "FAIL", "unavailable": "NOT RUN", "skipped": "skipped"}


def verdict(report: Report) -> str:
    if report.exit_status == 1:
        return "MISMATCH" + (f": the first stage that differs is {report.stage}" if report.stage else "")
    return "PASSED" if report.ok else "INCOMPLETE: a check that was asked for could not run"


def environment_line(report: Report) -> str:
    moved = [f"{name} {was} -> {now}" for name, (was, now) in report.environment_changes.items()]
    return f"Changed since recording: {'; '.join(moved)}" if moved else "The environment is as it was recorded."
