"""The files that users write for an audit: a table of labels, and a model's class names in lines or as JSON."""

from __future__ import annotations

import collections
import re
import unicodedata
from typing import Any, Iterator, NamedTuple, Sequence

from ..._support import jsontext
from ..._support.files import PathLike
from ..._support.plurals import counted
from ..._support.tables import Table, columns_named, read_text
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
        raise InputError("has no row with both a file and a label", "check the columns", path)
    if not matched:
        raise InputError(f"no row names one of the images, such as {images[0]}", "check the paths", path)
    return list(matched.values()), [
        f"No image fits {counted(unknown, 'rows')}, such as {first_unknown}."
    ] if unknown else []


def _rows_of(table: Table) -> Iterator[LabelRow]:
    start, header, (image, label) = _layout(table)
    width = len(header) if header else max(image, label) + 1
    for line, cells in table:
        # The header may come again, where two files were joined.
        if line < start or cells == header or len(cells) <= max(image, label) or not (cells[image] and cells[label]):
            continue
        row = LabelRow(f"{table.path}: line {line}", cells[image], cells[label])
        if "\n" in row.image + row.label:
            raise InputError("a quote is opened and not closed on that line", "close it", row.where)
        if len(cells) > width:
            advice = "give each image one label, and put quotes around a name that has the separator in it"
            raise InputError(f"has {counted(len(cells), 'cells')}, and the table {width} columns", advice, row.where)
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
            f"has {counted(len(used), 'columns')}, and no header that names two of them file and label",
            "add one",
            table.path,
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
            raise InputError(f"{row.image} could be {fitting[0]} or {fitting[1]}", "give its whole path", row.where)
        return next(iter(fitting), None)


def _endings(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def normalized(name: str) -> str:
    # In an ASCII locale, Python hands over a file's UTF-8 name undecoded.
    return unicodedata.normalize("NFC", name.encode("utf-8", "surrogateescape").decode("utf-8", "replace"))


def caseless(name: str) -> str:
    return normalized(name).casefold()


_JSON = re.compile(r"""^[ \t]*(?:\[\s*["']|\{\s*["'\d])""", re.MULTILINE)
_NUMBERED = re.compile(r'"?(\d{1,9})"?(?:\s*[,;:|=)]|\.?\s)\s*(.+)')
_HEADING = re.compile(r"(?:(?:class|label|name|category|categories|id|index)(?:e?s)?[\W_]*)+|sep=.", re.IGNORECASE)
_TITLE = re.compile(r"#.+|.+:|.*\b(?:classes|labels|names|categories)\b.*", re.IGNORECASE)


def read_class_names(path: PathLike, count: int | None) -> list[set[str]]:
    """For each of the model's classes, what it may be called: the line "0 cat" serves the folders cat and 0 cat."""
    text = read_text(path)
    if _JSON.search(text):
        names = [{name} for name in _from_json(jsontext.parse(text, path), path)]
        if count not in (None, len(names)):
            raise InputError(f"has {counted(len(names), 'names')} for the model's {count} classes", source=path)
        return names

    lines = [_bare(line) for line in text.splitlines()]
    while lines and not lines[-1]:
        lines.pop()
    written = [line for line in lines if line]
    count = count or max(len(written), 1)  # a model that lists its boxes does not say
    surplus = max(len(written) - count, 0)
    above, rest = written[:surplus], written[surplus:]
    numbered = _by_number(rest)
    is_set_off = lines[-count - 1 :] == ["", *rest]  # by a blank line
    if len(rest) < count or not _are_titles(above, is_over_numbers=bool(numbered), is_set_off=is_set_off):
        advice = f'; if "{written[0][:60]}" is a title and no class, start it with #' if surplus else ""
        raise InputError(
            f"has {counted(len(written), 'names')} for the model's {count} classes, one to a line{advice}", source=path
        )
    if not above and (_HEADING.fullmatch(rest[0]) or re.match(r"#\s", rest[0])):
        raise InputError(
            f'"{rest[0][:60]}" looks like a title, which leaves {count - 1} names for the model\'s {count} classes',
            f'if it is a class, number the lines, as in "0 {rest[0][:60]}"',
            path,
        )
    return numbered or [{line} for line in rest]


def _bare(line: str) -> str:
    """Without the empty cells and the quotes that a spreadsheet adds."""
    cell = line.strip().rstrip(",; \t")
    return cell[1:-1].strip() if re.fullmatch(r'"[^"]+"', cell) else cell


def _are_titles(above: list[str], *, is_over_numbers: bool, is_set_off: bool) -> bool:
    """One line too many may as well be a class that the model lacks, such as the background."""
    if is_over_numbers:
        return not any(map(_NUMBERED.fullmatch, above))
    return is_set_off or all(_HEADING.fullmatch(line) or _TITLE.fullmatch(line) for line in above)


def _by_number(lines: list[str]) -> list[set[str]]:
    """Empty unless the lines count from 0 or from 1, in any order. So "10 km" and "20 km" are plain names."""
    found = {int(match[1]): {match[0], _bare(match[2])} for match in map(_NUMBERED.fullmatch, lines) if match}
    first = min(found, default=0)
    is_numbered = first in (0, 1) and sorted(found) == list(range(first, first + len(lines)))
    return [found[number] for number in sorted(found)] if is_numbered else []


def _from_json(value: Any, path: PathLike) -> list[str]:
    """A list, transformers' id2label, or torchvision's class_to_idx."""
    if isinstance(value, dict):
        is_by_name = all(isinstance(number, int) for number in value.values())
        by_number = {str(number): name for name, number in value.items()} if is_by_name else value
        value = [by_number.get(str(number)) for number in range(len(value))]
    if not all(isinstance(name, str) for name in value):
        raise InputError(
            'is JSON, but neither ["cat", "dog"] nor {"0": "cat", "1": "dog"}, counted from 0', source=path
        )
    return [name.strip() for name in value]
