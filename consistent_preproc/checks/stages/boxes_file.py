"""The table of boxes and labels that an application writes for one frame."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from ..._support.tables import Table, TableRow, columns_named
from ...errors import InputError

_HEADINGS = (
    ("x1", "xmin", "left"),
    ("y1", "ymin", "top"),
    ("x2", "xmax", "right"),
    ("y2", "ymax", "bottom"),
    ("label", "labelid", "classid", "class"),
)
_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_boxes(path: Path) -> np.ndarray:
    """A row of x1, y1, x2, y2 and the label for each box."""
    rows = list(Table(path))
    while rows[1:] and _is_title(rows[0]):
        del rows[0]
    columns = columns_named(rows[0].cells, _HEADINGS) if rows else None
    header = rows[0].cells if columns else None
    boxes = []
    for line, cells in rows:
        if cells == header:
            continue
        fits = max(columns) < len(cells) <= len(header) if columns and header else len(cells) == len(_HEADINGS)
        numbers = [cells[column] for column in columns or range(len(_HEADINGS))] if fits else []
        if not (numbers and all(map(_NUMBER.fullmatch, numbers))):
            raise InputError(
                f"{path}: line {line} is not the five numbers x1, y1, x2, y2 and label, in that order or under "
                f"a header with those names, but {str(cells)[:120]}"
            )
        boxes.append(TableRow(line, numbers))
    _check_commas(boxes, path)
    return np.reshape([[float(cell.replace(",", ".")) for cell in cells] for _, cells in boxes], (-1, len(_HEADINGS)))


def _is_title(row: TableRow) -> bool:
    """A header such as x,y,w,h,label is no title: it says that the numbers are something else."""
    return sum(map(bool, row.cells)) < 4 and not _NUMBER.fullmatch(row.cells[0])


def _check_commas(boxes: list[TableRow], path: Path) -> None:
    """1,234 has a decimal comma only if another number shows that the file uses those."""
    with_comma = [(line, cell) for line, cells in boxes for cell in cells if "," in cell]
    if with_comma and all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        line, cell = with_comma[0]
        raise InputError(
            f"{path}: line {line}: {cell} could be {cell.replace(',', '.')} or {cell.replace(',', '')}", "write that"
        )
