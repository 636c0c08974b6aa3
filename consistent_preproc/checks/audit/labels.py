"""Each image's label, and the class that it stands for. Of two usual answers, the model's predictions choose."""

from __future__ import annotations

import collections
import math
import re
from typing import Mapping, NamedTuple, Optional, Sequence, Tuple

from ..._support.files import PathLike
from ..._support.plurals import counted
from ...errors import InputError, suggest
from .label_files import LabelRow, caseless, normalized, read_class_names, read_label_file

Votes = Mapping[Tuple[str, Optional[int]], int]
"""How many images have each label and predicted class."""

_DEVIATIONS = 3  # by which one numbering must be right more often than another, to be beyond chance


class Numbering(NamedTuple):
    classes: dict[str, int]  # of each label
    meaning: str  # completes "The labels are ..."
    option: str  # what says so outright
    is_default: bool = False  # it needs no evidence for it, only none against it
    is_sorted: bool = False  # the names say nothing of their order, so it may be any other
    fault: str = ""  # why it can't be right

    def hits(self, votes: Votes) -> int:
        return sum(count for (label, predicted), count in votes.items() if self.classes[label] == predicted)

    def beats(self, other: Numbering, votes: Votes) -> bool:
        """A sign test. One label is no evidence, since a broken model may give one class for every image."""
        wins = {vote: n for vote, n in votes.items() if self.classes[vote[0]] == vote[1] != other.classes[vote[0]]}
        won, lead = sum(wins.values()), self.hits(votes) - other.hits(votes)
        return len(wins) > 1 and lead >= _DEVIATIONS * math.sqrt(2 * won - lead)


def sorted_numberings(labels: set[str]) -> list[Numbering]:
    """ImageFolder sorts even numbers as text, so that "10" comes before "2". A person does not."""
    as_text = sorted(labels)
    by_value = sorted(as_text, key=_by_value)
    has_words = not all(label.isdecimal() for label in labels)
    numberings = []
    for order, how in ((as_text, "as text, as by ImageFolder"), (by_value, "by their numbers")):
        shown = ", ".join([*order[:3], "..."] if order[3:] else order)
        is_default = order == as_text and (has_words or as_text == by_value)
        classes = {label: index for index, label in enumerate(order)}
        option = "--classes FILE (classes=) with the names in the model's order"
        numberings.append(Numbering(classes, f"sorted {how} ({shown})", option, is_default, is_sorted=True))
    return numberings


def _by_value(label: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,9})", label)]


def chosen_numbering(numberings: list[Numbering], votes: Votes) -> Numbering:
    """Raises InputError if the predictions don't decide."""
    distinct: list[Numbering] = []
    for numbering in numberings:
        if all(numbering.classes != other.classes for other in distinct):
            distinct.append(numbering)
    best, *others = sorted(distinct, key=lambda numbering: (-numbering.hits(votes), not numbering.is_default))
    if best.fault:
        raise InputError(best.fault)
    contender = next((other for other in others if not (best.is_default or best.beats(other, votes))), None)
    if contender:
        options = dict.fromkeys(numbering.option for numbering in (best, contender) if not numbering.fault)
        raise InputError(
            f"the model gets {best.hits(votes)} of {sum(votes.values())} images right if the labels are "
            f"{best.meaning}, and {contender.hits(votes)} if they are {contender.meaning}, which does not decide",
            f"give {' or '.join(options)}",
        )
    if best.is_sorted:
        _check_order(best, votes)
    return best


def _check_order(numbering: Numbering, votes: Votes) -> None:
    """Against the order in which each label is the class that the model gives its images most often."""
    counts: dict[str, collections.Counter[int | None]] = collections.defaultdict(collections.Counter)
    for (label, predicted), count in sorted(votes.items(), key=repr):  # so that ties don't depend on the ranks
        counts[label][predicted] = count
    usual = {label: own.most_common(1)[0] for label, own in counts.items()}
    hits, most = numbering.hits(votes), sum(count for _, count in usual.values())
    is_an_order = len({predicted for predicted, _ in usual.values()}) == len(usual)
    if hits < (most if is_an_order else most / 2):
        label = next(label for label, (_, count) in usual.items() if counts[label][numbering.classes[label]] < count)
        raise InputError(
            f"if the labels are {numbering.meaning}, {label} is class {numbering.classes[label]}, but the model "
            f"mostly gives its images class {usual[label][0]}",
            f"give {numbering.option}",
        )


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
            reason = f"it has {counted(len(folders), 'folders')} for {count} classes"
            if len(folders) == count:
                reason = f"no class folder holds {counted(len(images) - len(rows), 'images')}"
            return Labels({}, [], [f"No accuracy is given: {reason}. See --labels and --classes."] if folders else [])
        if not rows:
            raise InputError("no image is in a class folder", "give a CSV file of labels instead")

    numberings = _numberings(rows, count, names, first_label, is_folders=is_folders)
    by_image: dict[str, str] = {}
    for row in rows:
        earlier = by_image.setdefault(row.image, row.label)
        if numberings[0].classes[earlier] != numberings[0].classes[row.label]:
            raise InputError(f"{row.image} has another label on an earlier line", "keep one", row.where)
    if unlabelled := [image for image in images if image not in by_image]:
        notes.append(
            f"Accuracy leaves out {counted(len(unlabelled), 'images')} without a label, such as {unlabelled[0]}."
        )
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
            raise InputError(f"the label {label!r} is no class of the model", fix[:200], row.where)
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
        raise InputError(f"the label {row.label!r} could be class {classes}", "use numbers, or unique names", row.where)
    return fitting[0][0]
