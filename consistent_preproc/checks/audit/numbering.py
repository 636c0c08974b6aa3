"""Which class of the model a label stands for. Where there are two usual answers, the model's predictions decide."""

from __future__ import annotations

import collections
import math
import re
from typing import Mapping, NamedTuple, Optional, Tuple

from ...errors import InputError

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
