"""Tables as people type them and spreadsheets save them: any usual separator, blank rows and padded cells."""

from __future__ import annotations

import collections
import csv
import itertools
import re
from typing import Iterator, NamedTuple, Sequence

from ..errors import InputError
from .files import PathLike, decode_text, read_bytes

_SEPARATORS = ";\t,| "  # the first wins a tie, since a table with semicolons may have commas in its numbers
_ROWS_FOR_LAYOUT = 200
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class TableRow(NamedTuple):
    """`cells` are stripped, and end with the last one that is not empty."""

    line: int
    cells: list[str]


class Table:
    """Only the text is kept, and each loop parses it row by row, since rows take many times its memory."""

    def __init__(self, path: PathLike) -> None:
        self.path, self._text = path, read_text(path)
        named = re.match(r'"?sep=(.)"?\1*(?=[\r\n]|$)', self._text, re.IGNORECASE)  # Excel's own first line
        self._start = named.end() if named else 0
        self._separator = named[1] if named else max(_SEPARATORS, key=self._fitness)

    def __iter__(self) -> Iterator[TableRow]:
        return self._rows(self._separator)

    def first_rows(self) -> list[TableRow]:
        """Enough of them to find the header and the columns."""
        return list(itertools.islice(self, _ROWS_FOR_LAYOUT))

    def _rows(self, separator: str) -> Iterator[TableRow]:
        lines = (line[0] for line in _LINE.finditer(self._text, self._start))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        number = 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield TableRow(number, cells)
                number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"line {number}: is not CSV ({error})", "save it as CSV", self.path) from None

    def _fitness(self, separator: str) -> int:
        """How many rows have the most usual number of cells, if that is more than one."""
        rows = itertools.islice(self._rows(separator), _ROWS_FOR_LAYOUT)
        widths = collections.Counter(len(cells) for _, cells in rows if sum(map(bool, cells)) > 1)
        return max(widths.values(), default=0)


def read_text(path: PathLike) -> str:
    content = read_bytes(path, "table_bytes")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("is a workbook or an archive, and not text", "save the sheet as CSV UTF-8", path)
    return decode_text(content, path)


def columns_named(cells: Sequence[str], wanted: Sequence[Sequence[str]]) -> list[int] | None:
    """The column of each of `wanted`, which are its possible headings with the best first, if the row has them all."""
    headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    found = [[headings.index(word) for word in words if word in headings] for words in wanted]
    return [columns[0] for columns in found] if all(found) else None
