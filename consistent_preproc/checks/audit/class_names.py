"""A file of a model's class names: one to a line, with or without its number, or JSON."""

from __future__ import annotations

import re
from typing import Any

from ..._support import jsontext
from ..._support.files import PathLike
from ..._support.tables import read_text
from ...errors import InputError

_JSON = re.compile(r"""^[ \t]*(?:\[\s*["']|\{\s*["'\d])""", re.MULTILINE)
_NUMBERED = re.compile(r'"?(\d{1,9})"?(?:\s*[,;:|=)]|\.?\s)\s*(.+)')
_HEADING = re.compile(r"(?:(?:class|label|name|category|categories|id|index)(?:e?s)?[\W_]*)+|sep=.", re.IGNORECASE)
_TITLE = re.compile(r"#.+|.+:|.*\b(?:classes|labels|names|categories)\b.*", re.IGNORECASE)


def read_class_names(path: PathLike, count: int) -> list[set[str]]:
    """For each of the model's classes, what it may be called: the line "0 cat" serves the folders cat and 0 cat."""
    text = read_text(path)
    if _JSON.search(text):
        names = [{name} for name in _from_json(jsontext.parse(text, path), path)]
        if len(names) != count:
            raise InputError(f"{path}: has {len(names)} names for the model's {count} classes")
        return names

    lines = [_bare(line) for line in text.splitlines()]
    while lines and not lines[-1]:
        lines.pop()
    written = [line for line in lines if line]
    surplus = max(len(written) - count, 0)
    above, rest = written[:surplus], written[surplus:]
    numbered = _by_number(rest)
    is_set_off = lines[-count - 1 :] == ["", *rest]  # by a blank line
    if len(rest) < count or not _are_titles(above, is_over_numbers=bool(numbered), is_set_off=is_set_off):
        advice = f'; if "{written[0][:60]}" is a title and no class, start it with #' if surplus else ""
        raise InputError(f"{path}: has {len(written)} names for the model's {count} classes, one to a line{advice}")
    if not above and (_HEADING.fullmatch(rest[0]) or re.match(r"#\s", rest[0])):
        raise InputError(
            f'{path}: "{rest[0][:60]}" looks like a title, which leaves {count - 1} names for the model\'s {count} '
            f"classes",
            f'if it is a class, number the lines, as in "0 {rest[0][:60]}"',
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
        raise InputError(f'{path}: is JSON, but neither ["cat", "dog"] nor {{"0": "cat", "1": "dog"}}, counted from 0')
    return [name.strip() for name in value]
