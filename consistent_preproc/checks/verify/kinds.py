"""The kinds of file in one run of verify-golden: which are shown to the code, and what became of each."""

from __future__ import annotations

from typing import Iterable

from ...bundle import Bundle
from ...bundle.routes import InputCase
from ...inputs.kinds import Kind, in_words, missing_note
from ...results import FileKinds
from ...results.report import Check


class KindCheck:
    def __init__(self, bundle: Bundle, file_kinds: str | Iterable[str] | None, all_file_kinds: bool) -> None:
        self._recorded = {case.kind for case in bundle.all_cases if case.kind and bundle.manifest.coverage}
        self._seen = bundle.manifest.file_kinds_seen
        asked = bundle.kind_rules.with_options(file_kinds, all_file_kinds)
        self._rules = asked.requiring(self._seen).without_unmatched(bundle.spec)
        self._differing: set[Kind] = set()
        self._refused: set[Kind] = set()
        self._missing: set[Kind] = set()
        self._others_differ = False

    def chosen(self, inputs: Iterable[InputCase]) -> list[InputCase]:
        return [given for given in inputs if _kind_of(given) not in self._rules.left_out]

    def excuses(self, given: InputCase, *, raised: bool) -> bool:
        """For an input that gave no tensor. Code may raise on a rare kind, but a missing file shows no refusal."""
        kind = _kind_of(given)
        if kind is None or kind in self._rules.required:
            return False
        (self._refused if raised else self._missing).add(kind)
        return raised

    def differs(self, given: InputCase) -> None:
        if kind := _kind_of(given):
            self._differing.add(kind)
        else:
            self._others_differ = True

    def lacking(self) -> list[Check]:
        """A kind that is required, and of which the bundle has no probe, is a check that could not run."""
        kinds = set(self._rules.required) - self._recorded
        if not kinds:
            return []
        return [Check("kinds", "unavailable", f"the bundle has no probes of {in_words(kinds)}; record it again")]

    def result(self) -> FileKinds | None:
        """None for a bundle that was recorded without kinds of file."""
        differing = () if self._others_differ else self._differing  # only code that is right on plain files shows it
        return FileKinds.of(self._rules, differing, self._refused) if self._recorded else None

    def notes(self) -> list[str]:
        result = self.result()
        notes = list(result.notes(unavoidable=self._seen)) if result else []
        return [*notes, missing_note(self._rules, self._missing)] if self._missing else notes


def _kind_of(given: InputCase) -> Kind | None:
    """As a frame, a case has been decoded already."""
    return None if given.route.format else given.case.kind
