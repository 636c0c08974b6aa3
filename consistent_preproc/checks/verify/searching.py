"""The user's code on generated cases, and the explanation of a failure from those and the recorded ones."""

from __future__ import annotations

import contextlib
from typing import Iterator, Sequence

from ..._support.files import PathLike
from ...bundle import Bundle
from ...bundle.input_files import write_input_folder
from ...bundle.routes import InputCase, Route
from ...diagnosis.of_search import combined, explain_search
from ...errors import UnavailableError
from ...inputs.candidate import Candidate, FolderCandidate, FunctionCandidate
from ...inputs.kinds import KindRules
from ...plan import Size
from ...results.report import Check, Report
from ...search import FolderSearch, Framing, FunctionSearch, Search, SearchOptions, Space
from ...search.folders import files_of_failure


def framing_of(bundle: Bundle, given: InputCase) -> Framing:
    case = given.case
    return Framing(case.decoded_size if given.box or case.warp else bundle.source_size(case), given.box, case.warp)


def of_sizes(bundle: Bundle, inputs: Sequence[InputCase], only_frame_sizes: Sequence[Size]) -> list[InputCase]:
    return [given for given in inputs if not only_frame_sizes or framing_of(bundle, given).size in only_frame_sizes]


def space_of(
    bundle: Bundle, route: Route, options: SearchOptions, kinds: KindRules, inputs: Sequence[InputCase], of_files: bool
) -> Space:
    return Space(bundle.spec, route, options, kinds, [framing_of(bundle, given) for given in inputs], of_files)


def add_search(
    report: Report,
    bundle: Bundle,
    theirs: Candidate,
    space: Space,
    suspects: Sequence[Framing],
    save_to: PathLike | None,
) -> None:
    """`report` has what the recorded cases showed. `suspects` are the framings of those that failed."""
    position = report.checks.index(report.check("tensor")) + 1
    if report.differences and all(difference.certain for difference in report.differences) and save_to is None:
        report.checks.insert(position, Check("search", "skipped", "it runs once the recorded cases pass"))
        return
    try:
        with _search_of(bundle, theirs, space) as search:
            report.checks.insert(position, search.run(suspects))
            explanation = explain_search(search)
    except UnavailableError as error:
        report.checks.insert(position, Check("search", "unavailable", str(error)))
        return
    report.notes += search.notes
    report.differences = combined(report.differences, explanation.differences)
    if explanation.smallest:
        first, *others = map(space.describe, explanation.smallest)
        report.smallest_input = ", and then ".join([first, *("another like it" if o == first else o for o in others)])
        if save_to is not None:
            write_input_folder(save_to, files_of_failure(search, explanation.smallest), overwrite=True)


@contextlib.contextmanager
def _search_of(bundle: Bundle, theirs: Candidate, space: Space) -> Iterator[Search]:
    if isinstance(theirs, FolderCandidate):
        yield FolderSearch(space, bundle.oracle, theirs)
    else:
        assert isinstance(theirs, FunctionCandidate)
        with FunctionSearch(space, bundle.oracle, theirs) as search:
            yield search
