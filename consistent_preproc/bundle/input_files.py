"""Inputs as a folder of files with cases.csv to describe them, for code that is not Python."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple

import numpy as np

from .._support.files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from ..plan import Size
from ..plan.matrices import Matrix
from .choosing import Box
from .manifest import RawLayout
from .rawframes import raw_bytes
from .routes import DEEP_GRAY, Route

INDEX = "cases.csv"
_COLUMNS = ("name", "file", "format", "height", "width", "pitch", "matrix", "range", "x1", "y1", "x2", "y2")


class InputFile(NamedTuple):
    name: str  # of the case, and so of its tensor
    file: str
    content: bytes
    fields: Mapping[str, Any] = {"format": "file"}


def frame_file(
    name: str, array: np.ndarray, route: Route, size: Size, box: Box | None, matrix: Matrix | None
) -> InputFile:
    """Its rows lie as far apart as the array's."""
    format = DEEP_GRAY if route.deep else route.format
    if route.deep:
        pitch, content = 2 * size[1], array.astype("<u2").tobytes()
    else:
        pitch = array.strides[0] if len(array) > 1 else array.size
        content = raw_bytes(array, RawLayout(format=format, size=size, pitch=pitch))
    fields = dict(zip(_COLUMNS[2:], [format, *size, pitch, route.matrix, route.range, *(box or ())]))
    if matrix:
        fields["warp"] = " ".join(repr(entry) for row in matrix for entry in row)
    return InputFile(name, f"{name}.{format}", content, fields)


def check_input_folder(folder: PathLike, overwrite: bool) -> None:
    def is_ours(name: str) -> bool:
        return name == INDEX or f",{name},".encode("utf-8", "replace") in read_bytes(as_path(folder) / INDEX)

    check_replaceable(folder, overwrite=overwrite, marker=INDEX, what="a bundle's inputs", is_ours=is_ours)


def write_input_folder(folder: PathLike, files: Iterable[InputFile], overwrite: bool) -> list[Path]:
    check_input_folder(folder, overwrite)
    rows = []
    with new_folder(folder, overwrite=overwrite) as scratch:
        for each in files:
            (scratch / each.file).write_bytes(each.content)
            rows.append({"name": each.name, "file": each.file, **each.fields})
        index = io.StringIO()
        columns = [*_COLUMNS, "warp"] if any("warp" in row for row in rows) else _COLUMNS
        table = csv.DictWriter(index, columns, lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        (scratch / INDEX).write_bytes(index.getvalue().encode())
    return [as_path(folder) / row["file"] for row in rows]
