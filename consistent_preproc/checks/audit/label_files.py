"""The rows of a labels file, each matched to its image."""

from __future__ import annotations

import collections
import re
import unicodedata
from typing import Iterator, NamedTuple, Sequence

from ..._support.files import PathLike
from ..._support.tables import Table, columns_named
from ...errors import InputError

_HEADINGS = (
    ("filepath", "imagepath", "path", "filename", "file", "imagename", "image", "img", "imageid", "name", "id"),
    ("label", "labels", "labelid", "classid", "classindex", "class", "classname", "target", "category", "y"),
)
_ROWS_ABOVE_A_HEADER = 20


class LabelRow(NamedTuple):
    where: str
    image: str
    label: str


def read_label_file(path: PathLike, images: Sequence[str]) -> tuple[list[LabelRow], list[str]]:
    """The rows that name one of the images, and a note on the others, which are not kept."""
    finder = _ImageFinder(images)
    matched: dict[tuple[str, str], LabelRow] = {}
    unknown, first_unknown = 0, ""
    for row in _rows_of(Table(path)):
        if image := finder.image_of(row):
            matched.setdefault((image, row.label), row._replace(image=image))
        else:
            unknown, first_unknown = unknown + 1, first_unknown or row.image
    if not matched and not unknown:
        raise InputError(f"{path}: has no row with both a file and a label", "check the columns")
    if not matched:
        raise InputError(f"{path}: no row names one of the images, such as {images[0]}", "check the paths")
    return list(matched.values()), [f"{unknown} rows name no image, such as {first_unknown}."] if unknown else []


def _rows_of(table: Table) -> Iterator[LabelRow]:
    start, header, (image, label) = _layout(table)
    width = len(header) if header else max(image, label) + 1
    for line, cells in table:
        # The header may come again, where two files were joined.
        if line < start or cells == header or len(cells) <= max(image, label) or not (cells[image] and cells[label]):
            continue
        row = LabelRow(f"{table.path}: line {line}", cells[image], cells[label])
        if "\n" in row.image + row.label:
            raise InputError(f"{row.where}: a quote is opened and not closed on that line", "close it")
        if len(cells) > width:
            raise InputError(
                f"{row.where}: has {len(cells)} cells, and the table {width} columns",
                "give each image one label, and put quotes around a name that has the separator in it",
            )
        yield row


def _layout(table: Table) -> tuple[int, list[str] | None, list[int]]:
    """The line where the table starts, its header if it has one, and the columns of the image and of its label."""
    rows = table.first_rows()
    for line, cells in rows[:_ROWS_ABOVE_A_HEADER]:
        if columns := columns_named(cells, _HEADINGS):
            return line, cells, columns
    filled = [tuple(column for column, cell in enumerate(cells) if cell) for _, cells in rows]
    shapes = collections.Counter(reversed([columns for columns in filled if len(columns) > 1] or filled))
    used = shapes.most_common(1)[0][0] if rows else ()
    if len(used) != 2:
        raise InputError(
            f"{table.path}: has {len(used)} columns, and no header that names two of them file and label", "add one"
        )
    data = [row for row, columns in zip(rows, filled) if columns == used]
    suffixes = [sum(bool(re.search(r"\.[a-zA-Z]", cells[column])) for _, cells in data) for column in used]
    return data[0].line, None, [used[1], used[0]] if suffixes[1] > suffixes[0] else list(used)


class _ImageFinder:
    """A row may give more of an image's path than the folder does, or less, and may leave out the extension."""

    def __init__(self, images: Sequence[str]) -> None:
        self._whole: dict[str, list[str]] = collections.defaultdict(list)
        self._endings: dict[str, list[str]] = collections.defaultdict(list)
        for image in images:
            for name in {caseless(image), re.sub(r"\.[^./]*$", "", caseless(image))}:
                self._whole[name].append(image)
                for ending in _endings(name)[1:]:
                    self._endings[ending].append(image)

    def image_of(self, row: LabelRow) -> str | None:
        name = re.sub(r"^(\./)+", "", re.sub(r"[\\/]+", "/", row.image))
        key = caseless(name)
        fitting = self._whole.get(key) or self._endings.get(key)
        fitting = fitting or next(filter(None, map(self._whole.get, _endings(key))), [])
        fitting = [image for image in fitting if f"/{name}".endswith(f"/{image}")] or fitting
        if len(fitting) > 1:
            raise InputError(f"{row.where}: {row.image} could be {fitting[0]} or {fitting[1]}", "give its whole path")
        return next(iter(fitting), None)


def _endings(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def normalized(name: str) -> str:
    # In an ASCII locale, Python hands over a file's UTF-8 name undecoded.
    return unicodedata.normalize("NFC", name.encode("utf-8", "surrogateescape").decode("utf-8", "replace"))


def caseless(name: str) -> str:
    return normalized(name).casefold()
