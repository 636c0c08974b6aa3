"""What a run of verify-golden covers: the mistakes that its cases catch, and the kinds of file."""

from __future__ import annotations

import math
from typing import Iterable, Iterator, Sequence

from ...bundle import Bundle, Case
from ...bundle.manifest import RegionKind
from ...bundle.routes import DEEP_GRAY, InputCase, Route, all_as_recorded, as_recorded, own_conversions
from ...inputs.kinds import Kind, in_words
from ...results.report import Check
from ...results.scope import CaughtMistakes, FileKinds, missing_note
from ...search import SearchOptions

FIXED_CASES = "This bundle has a fixed list of cases, which wrong rounding, shortcuts and decoding can pass."


def caught_mistakes(bundle: Bundle, inputs: Sequence[InputCase] | None = None) -> CaughtMistakes | None:
    """By these inputs, or by all of its cases. None if the cases were not chosen against mistakes."""
    inputs = all_as_recorded(bundle) if inputs is None else inputs
    first, *others = {_region_kind(bundle, given.route) for given in inputs} or {None}
    kind = None if others else first  # cases that are all warps have mistakes of their own
    coverage = (bundle.manifest.warp_coverage or {}).get(kind) if kind else bundle.manifest.coverage
    if coverage is None or not inputs:
        return None
    has_only_even_sizes = all(given.route.matrix and not given.box for given in inputs)
    need_odd_sizes = coverage.told_only_by_odd_sizes if has_only_even_sizes else ()
    largest = max((bundle.source_size(given.case) for given in inputs), key=math.prod)
    told = coverage.told - len(need_odd_sizes)
    return CaughtMistakes(told, coverage.untold, need_odd_sizes, coverage.sizes_searched, largest, of_warps=bool(kind))


def own_images_note(bundle: Bundle) -> str | None:
    count = len({case.input for case in bundle.cases if not case.is_probe})
    if not count:
        return None
    return f"It holds {count} of your images, without their metadata. Whoever gets the bundle can see them."


def scope_checks(bundle: Bundle, route: Route, inputs: Sequence[InputCase], search: SearchOptions) -> list[Check]:
    """A check that could not run, if the user's code was never asked for what the bundle is about."""
    gaps = [*_gaps_in_cases(bundle, search), *_gaps_in_route(bundle, route), *_gaps_in_frames(bundle, route, inputs)]
    return [Check("scope", "unavailable", " ".join(gaps))] if gaps else []


def _gaps_in_cases(bundle: Bundle, search: SearchOptions) -> Iterator[str]:
    if bundle.manifest.coverage is None and not search.cases:
        yield f"{FIXED_CASES} Leave out --cases 0, so that more are generated."


def _gaps_in_route(bundle: Bundle, route: Route) -> Iterator[str]:
    rule = bundle.spec.warp.by.rule if bundle.spec.warp else None
    frames = "" if route.format else "--candidate-format bgr "
    if rule == "given" and not route.warps:
        yield f"None of these cases is warped. Check the code that warps, with {frames}--warps."
    if rule == "box" and not (route.crops or route.warps):
        yield f"In each of these cases the box is the whole image. Check other boxes, with {frames}--crops."
    if bundle.spec.decode.window and route.format and not route.deep:
        yield f"These frames have 8 bits. Check the 16-bit window, with --candidate-format {DEEP_GRAY}."


def _gaps_in_frames(bundle: Bundle, route: Route, inputs: Sequence[InputCase]) -> Iterator[str]:
    own = [case for case in bundle.cases if not case.is_probe]
    frames = [case for case in own if case.raw]
    if not frames or any(given.case in own for given in inputs):
        return
    if route.warps or route.deep or (route.crops and not any(case.box for case in frames)):
        # Only generated frames can be given so, but they must at least be converted as the user's own are.
        conversions = own_conversions(bundle)
        if route.matrix and conversions and (route.matrix, route.range) not in conversions:
            matrix, yuv_range = min(conversions)
            yield f"Your own frames are converted otherwise. Check those, with --matrix {matrix} --range {yuv_range}."
    else:
        yield f"None of your own frames was compared. Check those, with {_options_for(frames[0])}."


def notes_on_xmp(bundle: Bundle) -> Iterator[str]:
    for case in bundle.cases:
        if case.name in bundle.turned_by_xmp:
            yield (
                f"{case.origin} was recorded as its XMP turns it, and is checked so. A pipeline does that only with "
                'decode.exif "apply_with_xmp"; set it if training turned such files.'
            )


def notes_on_frames(bundle: Bundle, inputs: Sequence[InputCase]) -> Iterator[str]:
    """The user's own frames that were left out, where others of the user's images were compared."""
    given = {each.case.name for each in inputs}
    own = [case for case in bundle.cases if not case.is_probe]
    left_out = [case for case in own if case.raw and case.name not in given]
    if left_out and any(case.name in given for case in own):
        options = _options_for(left_out[0])
        yield f"{len(left_out)} of your frames and crops can't be given in this way. To check those, use {options}."


def _options_for(case: Case) -> str:
    route = as_recorded(case).route
    options = [f"--candidate-format {route.format}"]
    if route.crops:
        options.append("--crops")
    if route.matrix:
        options.append(f"--matrix {route.matrix} --range {route.range}")
    return " ".join(options)


def _region_kind(bundle: Bundle, route: Route) -> RegionKind | None:
    if route.warps:
        return "perspective" if route.perspective else "affine"
    return "boxes" if route.crops and bundle.spec.warp and bundle.spec.warp.by.rule == "box" else None


class KindCheck:
    def __init__(self, bundle: Bundle, file_kinds: str | Iterable[str] | None, all_file_kinds: bool) -> None:
        self._recorded = {case.kind for case in bundle.all_cases if case.kind and bundle.manifest.coverage}
        self._seen = bundle.manifest.file_kinds_seen
        asked = bundle.kind_rules.with_options(file_kinds, all_file_kinds)
        self.rules = asked.requiring(self._seen).without_unmatched(bundle.spec)
        self._differing: set[Kind] = set()
        self._refused: set[Kind] = set()
        self._missing: set[Kind] = set()
        self._others_differ = False

    def chosen(self, inputs: Iterable[InputCase]) -> list[InputCase]:
        return [given for given in inputs if _kind_of(given) not in self.rules.left_out]

    def excuses(self, given: InputCase, *, raised: bool) -> bool:
        """For an input that gave no tensor. Code may raise on a rare kind, but a missing file shows no refusal."""
        kind = _kind_of(given)
        if kind is None or kind in self.rules.required:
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
        kinds = set(self.rules.required) - self._recorded
        if not kinds:
            return []
        return [Check("kinds", "unavailable", f"the bundle has no probes of {in_words(kinds)}; record it again")]

    def result(self) -> FileKinds | None:
        """None for a bundle that was recorded without kinds of file."""
        differing = () if self._others_differ else self._differing  # only code that is right on plain files shows it
        return FileKinds.of(self.rules, differing, self._refused) if self._recorded else None

    def notes(self) -> list[str]:
        result = self.result()
        notes = list(result.notes(unavoidable=self._seen)) if result else []
        return [*notes, missing_note(self.rules, self._missing)] if self._missing else notes


def _kind_of(given: InputCase) -> Kind | None:
    """As a frame, a case has been decoded already."""
    return None if given.route.format else given.case.kind
