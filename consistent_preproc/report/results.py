"""Each kind of result as a layout: its blocks and its verdict."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from .._support.plurals import counted
from ..checks.audit.result import Audit
from ..checks.compare import BundleComparison
from ..checks.runs import RunComparison
from ..diagnosis import Diagnosis
from ..errors import Error
from ..outputs.intervals import Share
from ..plan.wording import describe
from ..results.distance import Distance
from ..results.report import Check, Report, Reports, Result
from .layout import Block, Cases, Causes, Checks, Layout, Notes, Table, own_findings

_AGAINST_ONNX_OUTPUTS = "PASSED against the outputs of the bundle's own model file, and not those of its checkpoint"


def has_layout(result: object) -> bool:
    """The results of training's helpers have none."""
    return isinstance(result, (Report, Reports, Diagnosis, Audit, RunComparison, BundleComparison))


def layout_of(result: Result | Error) -> Layout:
    if isinstance(result, Error):
        return Layout("", "", [Notes([str(result)])], "ERROR: nothing was checked", result.exit_status)
    if isinstance(result, Report):
        return _of_report(result)
    if isinstance(result, Diagnosis):
        return _of_diagnosis(result)
    if isinstance(result, Audit):
        return _of_audit(result)
    if isinstance(result, RunComparison):
        return _of_runs(result)
    if isinstance(result, BundleComparison):
        return _of_bundles(result)
    assert isinstance(result, Reports), "every check's result has a layout"
    return _of_reports(result.bundles, result.exit_status)


def _of_report(report: Report) -> Layout:
    blocks: list[Block] = [Checks(report.checks), Causes(report.differences), Notes(report.notes)]
    if report.smallest_input:
        blocks.insert(2, Notes([f"The smallest input that fails is {report.smallest_input}. --save-input writes it."]))
    if moved := [f"{name} {was} -> {now}" for name, (was, now) in report.environment_changes.items()]:
        blocks.append(Notes([f"Changed since recording: {'; '.join(moved)}"], are_quiet=report.ok))
    elif not report.ok:
        blocks.append(Notes(["The environment is as it was recorded."]))
    if report.ok and report.rivals:
        blocks.append(Notes([str(report.rivals)], are_quiet=True))
    blocks += [Cases(f"Worst cases of the {check.name} check", own_findings(check)) for check in report.checks]
    details = f": spec {report.fingerprint[:12]}, on {report.backend}"
    return Layout(report.bundle, details, blocks, _report_verdict(report), report.exit_status)


def _report_verdict(report: Report) -> str:
    if report.exit_status == 4:
        return _without_a_verdict(report.checks)
    if report.ok:
        return _AGAINST_ONNX_OUTPUTS if report.against_onnx_outputs else "PASSED"
    worst, count = next(iter(report.differences), None), len(report.differences)
    if worst and worst.condition:
        return f"MISMATCH {worst.condition}"
    if worst and worst.code != "layer" and {each.stage for each in report.differences} == {"model"}:
        return f"MISMATCH: {worst.message}"
    if worst and count > 1 and worst.stage != "unknown":
        return f"MISMATCH: of {count} causes, the most damaging is in {worst.stage}: {worst.hedge}{worst.message}"
    if worst and not worst.certain:
        return "MISMATCH: the cause is " + ("unknown" if worst.stage == "unknown" else f"probably in {worst.stage}")
    return "MISMATCH" + (f": the first stage that differs is {report.stage}" if report.stage else "")


def _without_a_verdict(checks: Sequence[Check]) -> str:
    if all(check.is_unsure for check in checks if check.status == "unavailable"):
        return "INCONCLUSIVE: these cases can't tell a sound model from a broken one"
    return "INCOMPLETE: a check that was asked for could not run"


def _of_reports(reports: Sequence[Report], exit_status: int) -> Layout:
    """In full what failed or has a model, and the rest in one line."""
    blocks: list[Block] = []
    if brief := [report for report in reports if report.ok and not report.has_model]:
        cases = sum(report.check("tensor").compared for report in brief)
        families = sorted({Path(report.bundle).name.partition(".")[0] for report in brief})
        together = Check("all", "passed", f"files, decoding and tensors of {counted(cases, 'cases')} identical")
        details = f" ({', '.join(families)}), on {brief[0].backend}"
        blocks.append(Layout(counted(len(brief), "bundles"), details, [Checks([together])], "", 0))
    unable = [report for report in reports if report.exit_status == 4]
    repeated = [report for report in unable[1:] if _obstacles(report) == _obstacles(unable[0])]
    blocks += [_of_report(report) for report in reports if not any(report is other for other in brief + repeated)]
    if repeated:
        blocks.append(Notes([f"{counted(len(repeated), 'more bundles')} could not be checked, for the same reason"]))
    verdict = f"{sum(report.ok for report in reports)} of {counted(len(reports), 'bundles')} passed"
    return Layout("", "", blocks, verdict, exit_status)


def _obstacles(report: Report) -> set[str]:
    return {check.summary for check in report.checks if check.status == "unavailable"}


def _of_diagnosis(diagnosis: Diagnosis) -> Layout:
    rows = [("expected", describe(diagnosis.expected.spec))] if diagnosis.expected else []
    rows += [("it does" if diagnosis.exact else "closest", describe(diagnosis.pipeline.spec)), diagnosis.evidence]
    blocks: list[Block] = [
        Table(rows),
        Causes(diagnosis.differences),
        Cases("Images without a tensor", diagnosis.missed, essential=diagnosis.missed),
        Notes(diagnosis.notes, are_quiet=True),
        Cases(f"The candidate against the {'expected' if diagnosis.expected else 'closest'} spec", diagnosis.findings),
    ]
    return Layout(diagnosis.candidate, "", blocks, _diagnosis_verdict(diagnosis), diagnosis.exit_status)


def _diagnosis_verdict(diagnosis: Diagnosis) -> str:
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


def _of_runs(comparison: RunComparison) -> Layout:
    moved = [f"{name}: {first} in A, {second} in B" for name, (first, second) in comparison.environment_changes.items()]
    word = {0: "IDENTICAL", 1: "DIVERGED", 4: "INCOMPLETE"}[comparison.exit_status]
    return Layout("", "", [Notes([*moved, *comparison.notes])], f"{word}: {comparison.message}", comparison.exit_status)


def _of_bundles(comparison: BundleComparison) -> Layout:
    count = f"{len(comparison.predictions)} of {counted(comparison.compared, 'shared cases')} changed"
    cases = [f"{case}: {change}" for case, change in comparison.predictions.items()]
    sections = {
        "spec": comparison.spec or ["the same"],
        "model": comparison.model or ["the same" if comparison.has_model else "neither bundle has one"],
        "predictions": [count, *cases] if comparison.compared else ["not compared"],
    }
    rows = [("" if number else name, line) for name, lines in sections.items() for number, line in enumerate(lines)]
    changed = ", ".join(name for name in sections if getattr(comparison, name))
    verdict = f"CHANGED: {changed}" if changed else "UNCHANGED"
    return Layout("", "", [Table(rows), Notes(comparison.notes)], verdict, comparison.exit_status)


def _of_audit(audit: Audit) -> Layout:
    is_a_check = bool(audit.candidate or audit.against)
    blocks: list[Block] = [
        Table(_audit_table(audit), has_header=True),
        Checks(audit.checks),
        Notes(_audit_notes(audit)),
    ]
    for outcome in sorted(audit.outcomes, key=lambda outcome: -len(outcome.changes)):
        if audit.against:
            worst = [*outcome.changes, *outcome.worst, *(found for check in audit.checks for found in check.findings)]
            blocks.append(Cases(outcome.name, worst, "The worst images:", essential=outcome.changes))
        else:
            worst = [*(finding for finding in outcome.worst if finding.pictures), *outcome.changes]
            blocks.append(Cases(outcome.name, worst, essential=outcome.changes if is_a_check else ()))
    details = f": spec {audit.fingerprint[:12]}, on {audit.engine}"
    status = audit.exit_status if is_a_check or not audit.ok else None
    return Layout(counted(audit.images, "images"), details, blocks, _audit_verdict(audit), status)


def _audit_verdict(audit: Audit) -> str:
    if audit.against is not None:
        return _verdict_on_model(audit)
    with_changes = [outcome for outcome in audit.outcomes if outcome.changed]
    if audit.candidate is None and audit.unreadable:
        return f"INCOMPLETE: {counted(len(audit.unreadable), 'images')} could not be read"
    if audit.candidate is None and not audit.ok:
        return "INCOMPLETE: no predictions could be compared"
    if audit.candidate is None:
        worst = max(with_changes, key=lambda outcome: outcome.changed.count if outcome.changed else 0, default=None)
        most = (
            f": {worst.name} changes most, {counted(worst.changed.count, 'predictions')}"
            if worst and worst.changed
            else ""
        )
        return f"MEASURED on {counted(audit.images, 'images')}{most}"
    if audit.exit_status == 4:
        return (
            f"INCOMPLETE: {counted(audit.outcomes[0].missed + len(audit.unreadable), 'images')} could not be compared"
        )
    if audit.ok:
        return f"IDENTICAL on {counted(audit.images, 'images')}"
    changes = [f", and {o.changed.count} of {o.changed.total} predictions change" for o in with_changes if o.changed]
    return f"MISMATCH: the tensors differ{''.join(changes)}"


def _verdict_on_model(audit: Audit) -> str:
    changed = audit.outcomes[0].changed
    changes = f": {changed.count} of {changed.total} predictions change" if changed else ""
    if audit.exit_status == 1:
        failed = next(check for check in audit.checks if check.status == "failed")
        return f"MISMATCH at {audit.precision}: {failed.summary}"
    if audit.unreadable:
        return f"INCOMPLETE: {counted(len(audit.unreadable), 'images')} could not be compared"
    return (
        f"PASSED at {audit.precision} on {counted(audit.images, 'images')}{changes}"
        if audit
        else _without_a_verdict(audit.checks)
    )


def _audit_table(audit: Audit) -> list[list[str]]:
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


def _audit_notes(audit: Audit) -> list[str]:
    unit = "" if audit.against else " The largest difference is in levels of 255."
    notes = [f"Brackets hold 95% intervals.{unit} Confident is p >= 0.5."]
    for outcome in audit.outcomes:
        if missed := outcome.first_missed:
            images = counted(outcome.missed, "images")
            notes.append(f"{outcome.name}: no prediction for {images}; {missed.case}: {missed.message}")
    return [*notes, *audit.notes, *(f"Unreadable: {file.case}: {file.message}" for file in audit.unreadable)]


def _percent(share: Share | None, sign: str = "") -> str:
    return f"{100 * share.count / share.total:{sign}.1f}% {_interval(share, sign)}" if share else ""


def _interval(share: Share, sign: str = "") -> str:
    return f"[{100 * share.low:{sign}.1f}, {100 * share.high:{sign}.1f}%]"
