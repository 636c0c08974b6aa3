"""Wording that the terminal and the HTML page share."""

from __future__ import annotations

from typing import Sequence

from ..auditing.result import Audit, Share
from ..diagnosis import Diagnosis
from ..plan.wording import describe
from ..results import Rivals
from ..results.distance import Distance
from ..results.report import Check, Finding, Report
from ..spec.wording import by

_STATUS_WORDS = {"passed": "pass", "failed": "FAIL", "unavailable": "NOT RUN", "skipped": "skipped"}
_AGAINST_ONNX_OUTPUTS = "PASSED against the outputs of the bundle's own ONNX file, and not those of its checkpoint"


def status_word(check: Check) -> str:
    return "UNSURE" if check.is_unsure else _STATUS_WORDS[check.status]


def _without_a_verdict(checks: Sequence[Check]) -> str:
    if all(check.is_unsure for check in checks if check.status == "unavailable"):
        return "INCONCLUSIVE: these cases can't tell a sound model from a broken one"
    return "INCOMPLETE: a check that was asked for could not run"


def verdict(report: Report) -> str:
    if report.exit_status == 4:
        return _without_a_verdict(report.checks)
    if report.ok:
        return _AGAINST_ONNX_OUTPUTS if report.against_onnx_outputs else "PASSED"
    worst, count = next(iter(report.differences), None), len(report.differences)
    if worst and count > 1:
        return f"MISMATCH: of {count} causes, the most damaging is in {worst.stage}: {worst.hedge}{worst.message}"
    if worst and not worst.certain:
        return "MISMATCH: the cause is " + ("unknown" if worst.stage == "unknown" else f"probably in {worst.stage}")
    return "MISMATCH" + (f": the first stage that differs is {report.stage}" if report.stage else "")


def scope_line(rivals: Rivals) -> str:
    slips = "kernels, borders and matrices" if rivals.of_warps else "rounding, kernels, shortcuts and orders of steps"
    line = f"The cases, up to {by(rivals.largest_size)}, tell the spec from {rivals.told} wrong ports of it: "
    line += f"other {slips}."
    if rivals.untold:
        searched = f"{rivals.sizes_searched:,} {'warps' if rivals.of_warps else 'sizes'}"
        line += f" They can't tell {len(rivals.untold)} more, which gave the same bytes in a search of {searched}."
    if rivals.need_odd_sizes:
        line += f" Another {len(rivals.need_odd_sizes)} showed only at odd sizes, which YUV frames don't have."
    return line


def verdict_of_many(reports: Sequence[Report]) -> str:
    return f"{sum(report.ok for report in reports)} of {len(reports)} bundles passed"


def own_findings(check: Check) -> list[Finding]:
    """What the whole pipeline shows of tensors, an earlier check has listed already."""
    return check.findings if check.name != "pipeline" or check.figures else []


def environment_line(report: Report) -> str:
    moved = [f"{name} {was} -> {now}" for name, (was, now) in report.environment_changes.items()]
    return f"Changed since recording: {'; '.join(moved)}" if moved else "The environment is as it was recorded."


def diagnosis_verdict(diagnosis: Diagnosis) -> str:
    if diagnosis.exit_status == 4:
        return "INCOMPLETE: the candidate gave no tensor for some images"
    if diagnosis.ok:
        return "IDENTICAL to the expected pipeline" if diagnosis.expected else "RECOVERED exactly"
    stages = ", ".join(
        "an unknown stage" if found.stage == "unknown" else found.stage + ("" if found.certain else " (probably)")
        for found in diagnosis.differences
    )
    if not diagnosis.expected:
        return "NO SPEC EQUALS IT" + (f": the cause is in {stages}" if stages else "")
    return "DIFFERS" + (f" in {stages}" if stages else "")


def recovery(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    """What was expected and what was found, each with its heading."""
    lines = [("expected", describe(diagnosis.expected.spec))] if diagnosis.expected else []
    lines.append(("it does" if diagnosis.exact else "closest", describe(diagnosis.pipeline.spec)))
    if diagnosis.exact:
        return [*lines, ("proof", f"every byte is equal on {diagnosis.held_out} images not used to infer this")]
    residual = f"{diagnosis.residual}" if diagnosis.residual else "the values are equal, as far as there are any"
    return [*lines, ("residual", f"not exact: {residual}")]


def _verdict_on_model(audit: Audit) -> str:
    changed = audit.outcomes[0].changed
    changes = f": {changed.count} of {changed.total} predictions change" if changed else ""
    if audit.exit_status == 1:
        failed = next(check for check in audit.checks if check.status == "failed")
        return f"MISMATCH at {audit.precision}: {failed.summary}"
    if audit.unreadable:
        return f"INCOMPLETE: {len(audit.unreadable)} images could not be compared"
    return (
        f"PASSED at {audit.precision} on {audit.images} images{changes}" if audit else _without_a_verdict(audit.checks)
    )


def audit_verdict(audit: Audit) -> str:
    if audit.against is not None:
        return _verdict_on_model(audit)
    counted = [outcome for outcome in audit.outcomes if outcome.changed]
    if audit.candidate is None and audit.unreadable:
        return f"INCOMPLETE: {len(audit.unreadable)} images could not be read"
    if audit.candidate is None and not audit.ok:
        return "INCOMPLETE: no predictions could be compared"
    if audit.candidate is None:
        worst = max(counted, key=lambda outcome: outcome.changed.count if outcome.changed else 0, default=None)
        most = f": {worst.name} changes most, {worst.changed.count} predictions" if worst and worst.changed else ""
        return f"MEASURED on {audit.images} images{most}"
    if audit.exit_status == 4:
        return f"INCOMPLETE: {audit.outcomes[0].missed + len(audit.unreadable)} images could not be compared"
    if audit.ok:
        return f"IDENTICAL on {audit.images} images"
    changes = [f", and {o.changed.count} of {o.changed.total} predictions change" for o in counted if o.changed]
    return f"MISMATCH: the tensors differ{''.join(changes)}"


def audit_table(audit: Audit) -> list[list[str]]:
    """With its header first, and without the columns that are empty."""
    header = ["model" if audit.against else "pipeline", "predictions changed", "confident ones", "near ties"]
    rows = [[*header, "accuracy", "change", "values differing", "largest"]]
    if audit.accuracy:
        rows.append([audit.model or "the spec", "", "", "", _percent(audit.accuracy), "", "", ""])
    for outcome in audit.outcomes:
        changes = [
            f"{part.count}/{part.total} {_interval(part)}" if part else ""
            for part in (outcome.changed, outcome.confident_changed)
        ]
        ties = str(outcome.near_ties) if audit.against and outcome.changed else ""
        accuracy = _percent(outcome.accuracy), _percent(outcome.accuracy_change, "+")
        tensors = ("", "") if audit.against else _tensor_cells(outcome.tensors)
        rows.append([outcome.name, *changes, ties, *accuracy, *tensors])
    used = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    return [[row[column] for column in used] for row in rows]


def _tensor_cells(gap: Distance) -> tuple[str, str]:
    share = f"{100 * gap.differing / gap.total:.3g}%" if gap.total else "not run"
    return share, "shape or dtype" if gap.form else f"{gap.largest:.3g}"


def audit_notes(audit: Audit) -> list[str]:
    unit = "" if audit.against else " The largest difference is in levels of 255."
    notes = [f"Brackets hold 95% intervals.{unit} Confident is p >= 0.5."]
    for outcome in audit.outcomes:
        if missed := outcome.first_missed:
            notes.append(f"{outcome.name}: no prediction for {outcome.missed} images; {missed.case}: {missed.message}")
    return [*notes, *audit.notes, *(f"Unreadable: {file.case}: {file.message}" for file in audit.unreadable)]


def _percent(share: Share | None, sign: str = "") -> str:
    return f"{100 * share.count / share.total:{sign}.1f}% {_interval(share, sign)}" if share else ""


def _interval(share: Share, sign: str = "") -> str:
    return f"[{100 * share.low:{sign}.1f}, {100 * share.high:{sign}.1f}%]"
