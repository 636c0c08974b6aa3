"""Whether a check could have failed: each part of the recorded outputs is corrupted, and compared by the same rules."""

from __future__ import annotations

import itertools
from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..results.report import Check
from .comparator import Comparator
from .counts import Counts
from .tasks import Outputs, Part
from .tasks.detecting import Detector
from .tasks.parts import UNKNOWN
from .verdict import FEWEST_IMAGES, MORE_IMAGES

NAME = "spoiled"


class FailedControl(NamedTuple):
    reason: str
    remedy: str


class _Corruption(NamedTuple):
    """`apply` gets a part's values on this case, and on the one before."""

    words: str
    apply: Callable[[np.ndarray, np.ndarray], np.ndarray]
    needs_variation: bool = True  # or else it leaves the part as it was


def _constant(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.broadcast_to(own.mean(1, np.float64, keepdims=True) if own.shape[1] > 1 else other.mean(), own.shape)


def _another_cases(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return other if other.shape == own.shape else other[:, np.arange(own.shape[1]) % other.shape[1]]


_CORRUPTIONS = (
    _Corruption("zeros", lambda own, other: np.broadcast_to(0, own.shape), needs_variation=False),
    _Corruption("a constant", _constant),
    _Corruption("another case's values", _another_cases),
)


def negative_controls(comparator: Comparator, counts: Counts) -> tuple[list[Check], list[str]]:
    """For a model that has passed, and showed `counts`: whether that means anything, and what to add if not."""
    failed = list(_failed_controls(comparator, counts))
    if not failed:
        return [Check(NAME, "passed", "zeros, a constant or another case's values in any part would have failed")], []
    reasons = "; ".join(control.reason for control in failed)
    return [Check(NAME, "unavailable", reasons, is_unsure=True)], list(
        dict.fromkeys(control.remedy for control in failed)
    )


def _failed_controls(comparator: Comparator, counts: Counts) -> Iterator[FailedControl]:
    image_count = counts.cases - counts.variations
    if comparator.precision.is_reduced and image_count < FEWEST_IMAGES:
        count = f"there are {image_count or 'none'} of the {FEWEST_IMAGES} that it takes"
        yield FailedControl(f"at {comparator.precision.name} only your own images are judged, and {count}", MORE_IMAGES)
        return
    yield from _on_predictions(comparator, counts)
    if not any(scale.reach.any() for scale in comparator.overall_scales.values()):
        yield FailedControl(
            "the recorded outputs are the same on every case", "Check that the model's weights were loaded."
        )
        return
    for part in comparator.task.parts:
        if part.is_whole_numbers and part is not comparator.task.parts[0]:
            continue  # these get no tolerance, and a count or a class that stays the same is no reason for doubt
        for corruption in _CORRUPTIONS:
            if (blind := _blind_channels(comparator, part, corruption)).any():
                where = part.name if blind.all() else f"channel {blind.argmax()} of {part.name}"
                advice = " Name the task, or leave out outputs that you don't use." if part.meaning is UNKNOWN else ""
                yield FailedControl(
                    f"a broken model with {corruption.words} in {where} would pass", MORE_IMAGES + advice
                )
                break


def _on_predictions(comparator: Comparator, counts: Counts) -> Iterator[FailedControl]:
    if isinstance(comparator.task, Detector) and not counts.predictions:
        threshold = comparator.task.threshold(comparator.rules)
        yield FailedControl(
            f"no box has a score over {threshold:g}, so there was no prediction to compare",
            "Record the bundle with images in which the model finds something, or lower --score-threshold.",
        )
    elif counts.near_ties and counts.near_ties + counts.changed >= counts.predictions:
        yield FailedControl(f"every one of the {comparator.unit} is a near tie that went the other way", MORE_IMAGES)
    if unread := comparator.task.unread:
        yield FailedControl(
            f"the layout of {unread} is not known, so there was no prediction to compare in it",
            "Name the task with --task (task=), or give --task values if the values themselves are the result.",
        )


def _blind_channels(comparator: Comparator, part: Part, corruption: _Corruption) -> np.ndarray:
    """Where the corrupted part would pass: one answer for all of it, or one for each channel of an unknown one."""
    scale, counts = comparator.scales[part.name], Counts()
    is_spoiled = comparator.overall_scales[part.name].reach > 0
    for index, (expected, corrupted) in enumerate(_corrupted_cases(comparator, part, corruption)):
        if not corruption.needs_variation:
            is_nonzero = part.of(expected).any(axis=1)
            is_spoiled = is_spoiled | (is_nonzero if part.meaning is UNKNOWN else is_nonzero.any())
        is_probe = comparator.image_count <= index < len(comparator.judged)
        counts += comparator.compare("", expected, corrupted, is_probe=is_probe).counts
        if part.meaning is not UNKNOWN and counts.off:
            return np.zeros(1, bool)
    if part.meaning is not UNKNOWN:
        fails = comparator.predictions_fail(counts) or any(comparator.typical_faults(counts, comparator.scales))
        return is_spoiled & (not fails)
    errors = counts.errors[part.name]
    times = np.maximum(comparator.times_the_largest(scale, errors), comparator.times_the_typical(scale, errors))
    return np.asarray(is_spoiled & (times <= 1))


def _corrupted_cases(comparator: Comparator, part: Part, corruption: _Corruption) -> Iterator[tuple[Outputs, Outputs]]:
    other = part.of(comparator.judged[-1])
    for expected in itertools.chain(comparator.judged, comparator.examples):
        own = part.of(expected)
        values = corruption.apply(own, other if other.size else own) if own.size else own
        yield expected, part.replaced(expected, values)
        other = own
