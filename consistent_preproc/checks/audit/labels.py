"""Each image's label, from a table or from class folders, and the classes that the labels may stand for."""

from __future__ import annotations

import collections
import re
from typing import NamedTuple, Sequence

from ..._support.files import PathLike
from ...errors import InputError, suggest
from .label_files import LabelRow, caseless, normalized, read_class_names, read_label_file
from .numbering import Numbering, sorted_numberings

FOLDERS = "folders"
_FIRST_LABELS = 0, 1, -1  # the last is for a model with a background class before the data set's own


class Labels(NamedTuple):
    by_image: dict[str, str]
    numberings: list[Numbering]
    notes: list[str]


def read_labels(
    source: PathLike | None, images: Sequence[str], count: int, classes: PathLike | None, first_label: int | None = None
) -> Labels:
    """`count` is the model's number of classes, `classes` a file of their names, and `first_label` that of class 0.

    Without a `source`, class folders are used if they fit the model.
    """
    names = None if classes is None else read_class_names(classes, count)
    is_folders = source is None or source == FOLDERS
    if source is not None and not is_folders:
        rows, notes = read_label_file(source, images)
    else:
        rows, notes = [LabelRow(image, image, image.partition("/")[0]) for image in images if "/" in image], []
        folders = {row.label for row in rows}
        is_asked_for = source is not None or names is not None or first_label is not None
        if not is_asked_for and (len(rows) < len(images) or len(folders) != count):
            reason = f"there are {len(folders)} folders for {count} classes"
            if len(folders) == count:
                reason = f"{len(images) - len(rows)} images are in no class folder"
            return Labels({}, [], [f"No accuracy is given: {reason}. See --labels and --classes."] if folders else [])
        if not rows:
            raise InputError("no image is in a class folder", "give a CSV file of labels instead")

    numberings = _numberings(rows, count, names, first_label, is_folders=is_folders)
    by_image: dict[str, str] = {}
    for row in rows:
        earlier = by_image.setdefault(row.image, row.label)
        if numberings[0].classes[earlier] != numberings[0].classes[row.label]:
            raise InputError(f"{row.where}: {row.image} has another label on an earlier line", "keep one")
    if unlabelled := [image for image in images if image not in by_image]:
        notes.append(f"Accuracy leaves out {len(unlabelled)} images without a label, such as {unlabelled[0]}.")
    return Labels(by_image, numberings, notes)


def _numberings(
    rows: list[LabelRow], count: int, names: list[set[str]] | None, first_label: int | None, *, is_folders: bool
) -> list[Numbering]:
    """The usual ways to read these labels."""
    first_rows: dict[str, LabelRow] = {}
    for row in rows:
        first_rows.setdefault(row.label, row)
    numbers = {label: number for label in first_rows if (number := _whole_number(label)) is not None}
    may_be_sorted = names is None and first_label is None and len(first_rows) == count
    if may_be_sorted and (is_folders or not numbers):
        if len(numbers) < count or sorted(numbers.values()) != list(range(count)):
            return sorted_numberings(set(first_rows))
        # Folders that are class numbers, unless ImageFolder has put 10 before 2.
        as_text, _ = sorted_numberings(set(first_rows))
        by_number = _counted_from(0, {}, numbers, first_rows, count)
        return [by_number._replace(is_default=as_text.classes == numbers), as_text]

    named = _named_classes(first_rows, names or [])
    for label, row in first_rows.items():
        if label not in named and label not in numbers:
            known = [name for own in (names or ())[:1000] for name in sorted(own)]
            fix = suggest(label, known) if known else "give the model's class names with --classes"
            raise InputError(f"{row.where}: the label {label!r} is no class of the model", f"{fix[:200]}")
    numbers = {label: number for label, number in numbers.items() if label not in named}
    firsts = _FIRST_LABELS if first_label is None else (first_label,)
    stated, *others = (_counted_from(first, named, numbers, first_rows, count) for first in firsts)
    others = [numbering for numbering in others if not numbering.fault]
    if stated.fault and not others:
        raise InputError(stated.fault)
    if may_be_sorted and all(label.isdecimal() for label in first_rows):  # a table that was made from class folders
        others.append(sorted_numberings(set(first_rows))[0]._replace(is_default=False))
    return [stated._replace(is_default=not stated.fault), *others]


def _whole_number(label: str) -> int | None:
    """Also as 3.0, or as np.savetxt writes it. 1,000 is none, since it could be either."""
    if not re.fullmatch(r"[-+]?\d{1,9}(?:[.,]0{1,2})?|\d(?:\.\d+)?[eE]\+0?\d", label):
        return None
    number = float(label.replace(",", "."))
    return int(number) if number.is_integer() else None


def _counted_from(
    first: int, named: dict[str, int], numbers: dict[str, int], rows: dict[str, LabelRow], count: int
) -> Numbering:
    classes = {label: number - first for label, number in numbers.items()}
    fault = ""
    if outside := [label for label, index in classes.items() if not 0 <= index < count]:
        fault = (
            f"{rows[outside[0]].where}: the label {numbers[outside[0]]} is outside the model's classes, {first} to "
            f"{first + count - 1}; if class 0 has another number, such as 1, give it with --first-label (first_label=)"
        )
    option = f"--first-label {first} (first_label={first})"
    return Numbering({**named, **classes}, f"class numbers from {first}", option, fault=fault)


def _named_classes(rows: dict[str, LabelRow], names: list[set[str]]) -> dict[str, int]:
    spellings = collections.defaultdict(list)
    for index, own in enumerate(names):
        for name in own:
            spellings[caseless(name)].append((index, name))
    return {
        label: _one_class(row, spellings[caseless(label)]) for label, row in rows.items() if spellings[caseless(label)]
    }


def _one_class(row: LabelRow, alike: list[tuple[int, str]]) -> int:
    """ImageNet has the dog Cardigan and the garment cardigan, and two classes called crane."""
    fitting = [(index, name) for index, name in alike if normalized(name) == normalized(row.label)] or alike
    if len(fitting) > 1:
        classes = " or ".join(f"{index} ({name})" for index, name in fitting[:3])
        raise InputError(
            f"{row.where}: the label {row.label!r} could be class {classes}", "use numbers, or unique names"
        )
    return fitting[0][0]
