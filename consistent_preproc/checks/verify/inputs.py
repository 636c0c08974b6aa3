"""verify-golden --write-inputs: every case's input as a file, for code that is not Python."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Iterable

from ..._support.files import PathLike, read_bytes
from ...bundle import Bundle
from ...bundle.input_files import InputFile, frame_file, write_input_folder
from ...bundle.routes import InputCase, Route, all_as_recorded, cases_on, input_of
from ...errors import UnavailableError
from ...inputs.kinds import KINDS, KindRules
from ...plan import Size
from ...search import SearchOptions
from ...search.folders import files_of_search
from ..application.frames import FrameSource, own_cases
from .searching import framing_of, of_sizes, space_of


def write_inputs(
    bundle: PathLike,
    folder: PathLike,
    *,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    crops: bool = False,
    warps: bool = False,
    perspective: bool = False,
    containers: str | Iterable[str] | None = None,
    seed: int = 0,
    cases: int | None = None,
    only_frame_sizes: Iterable[Size] = (),
    for_results: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Writes the input of every case, or with `format` of every case in that format, and cases.csv to describe them.

    Your program turns each into NAME.npy or NAME.raw, in the order of the rows, for `verify(bundle, tensors=...)`
    with the same options. With `for_results` they are the frames of `verify(bundle, results=...)`.
    """
    opened = Bundle(bundle)
    route = Route.of(format, matrix, range, crops, warps, perspective, opened)
    options = SearchOptions.of(route, seed, cases, only_frame_sizes=only_frame_sizes, containers=containers)
    if for_results:
        source = FrameSource(opened, route, options.only_frame_sizes, cases)
        if not own_cases(opened):
            raise UnavailableError(
                "has no model's outputs on your images", "record it with a model and --images", bundle
            )
        frames = itertools.chain(source.recorded(), source.varied())
        return write_input_folder(folder, (frame.as_file(route) for frame in frames), overwrite)
    on_route = of_sizes(opened, cases_on(opened, route), options.only_frame_sizes)
    recorded = on_route if route.format else all_as_recorded(opened)
    if not (recorded or options.cases):
        raise UnavailableError(f"has no case that can be given as {route}", "leave out --cases 0", bundle)
    files: Iterable[InputFile] = (_file_of(opened, given) for given in recorded)
    if options.cases:
        space = space_of(
            opened, route, options, KindRules(KINDS).without_unmatched(opened.spec), on_route, of_files=True
        )
        files = itertools.chain(files, files_of_search(space, opened.oracle))
    return write_input_folder(folder, files, overwrite)


def _file_of(bundle: Bundle, given: InputCase) -> InputFile:
    source = input_of(bundle, given)
    if given.route.format is None:
        return InputFile(given.name, given.name + Path(source).suffix, read_bytes(source))
    return frame_file(given.name, source, given.route, *framing_of(bundle, given))
