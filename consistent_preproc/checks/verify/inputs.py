"""verify-golden --write-inputs: every case's input as a file, for code that is not Python."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import Any

from ..._support.files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from ...bundle import Bundle
from ...bundle.rawframes import raw_bytes
from ...bundle.routes import DEEP_GRAY, InputCase, Route, all_as_recorded, cases_on, input_of, layout_of
from ...errors import UnavailableError

INDEX = "cases.csv"
_COLUMNS = ("name", "file", "format", "height", "width", "pitch", "matrix", "range", "x1", "y1", "x2", "y2")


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
    overwrite: bool = False,
) -> list[Path]:
    """Writes the input of every case, or with `format` of every case in that format, and cases.csv to describe them.

    Your program turns each into NAME.npy or NAME.raw, for `verify(bundle, tensors=...)` with the same options.
    """
    opened = Bundle(bundle)
    route = Route.of(format, matrix, range, crops, warps, perspective, opened)
    inputs = cases_on(opened, route) if route.format else all_as_recorded(opened)
    if not inputs:
        raise UnavailableError(f"has no case that can be given as {route}", "record it again", bundle)

    def is_ours(name: str) -> bool:
        index = read_bytes(as_path(folder) / INDEX)
        return name == INDEX or f",{name},".encode("utf-8", "replace") in index

    check_replaceable(folder, overwrite=overwrite, marker=INDEX, what="a bundle's inputs", is_ours=is_ours)
    with new_folder(folder, overwrite=overwrite) as scratch:
        rows = [_write_input(opened, given, scratch) for given in inputs]
        index = io.StringIO()
        columns = [*_COLUMNS, "warp"] if any("warp" in row for row in rows) else _COLUMNS
        table = csv.DictWriter(index, columns, lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        (scratch / INDEX).write_bytes(index.getvalue().encode())
    return [as_path(folder) / row["file"] for row in rows]


def _write_input(bundle: Bundle, given: InputCase, folder: Path) -> dict[str, Any]:
    """Returns its row of the index."""
    source = input_of(bundle, given)
    if given.route.format is None:
        file = given.name + Path(source).suffix
        (folder / file).write_bytes(read_bytes(source))
        return {"name": given.name, "file": file, "format": "file"}
    layout = layout_of(bundle, given, source)
    format = DEEP_GRAY if given.route.deep else layout.format
    file = f"{given.name}.{format}"
    (folder / file).write_bytes(source.astype("<u2").tobytes() if given.route.deep else raw_bytes(source, layout))
    fields = [given.name, file, format, *layout.size, layout.pitch, layout.matrix, layout.range, *(given.box or ())]
    row = dict(zip(_COLUMNS, fields))
    if given.case.warp:
        row["warp"] = " ".join(repr(entry) for line in given.case.warp for entry in line)
    return row
