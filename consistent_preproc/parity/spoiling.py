"""Whether a check could have failed: each part of the recorded outputs is spoiled, and judged by the same rules."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..models.tasks import Outputs, Part
from ..models.tasks.detecting import Detector
from ..models.tasks.parts import UNKNOWN
from ..results.report import Check
from .judge import Judge
from .tally import FEWEST_IMAGES, MORE_IMAGES
from .totals import Totals

NAME = "spoiled"


class Doubt(NamedTuple):
    reason: str
    remedy: str


class _Spoiler(NamedTuple):
    """`spoil` gets a part's values on this case, and on the one before."""

    words: str
    spoil: Callable[[np.ndarray, np.ndarray], np.ndarray]
    needs_variation: bool = True  # or else it leaves the part as it was


def _constant(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.broadcast_to(own.mean(axis=1, keepdims=True) if own.shape[1] > 1 else other.mean(), own.shape)


def _another_cases(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return other[:, np.arange(own.shape[1]) % other.shape[1]]


_SPOILERS = (
    _Spoiler("zeros", lambda own, other: np.zeros_like(own), needs_variation=False),
    _Spoiler("a constant", _constant),
    _Spoiler("another case's values", _another_cases),
)


def self_test(judge: Judge, seen: Totals) -> tuple[list[Check], list[str]]:
    """For a model that has passed, and showed `seen`: whether that means anything, and what to add if not."""
    doubts = list(_doubts(judge, seen))
    if not doubts:
        return [Check(NAME, "passed", "zeros, a constant or another case's values in any part would have failed")], []
    reasons = "; ".join(doubt.reason for doubt in doubts)
    return [Check(NAME, "unavailable", reasons, is_unsure=True)], list(dict.fromkeys(doubt.remedy for doubt in doubts))


def _doubts(judge: Judge, seen: Totals) -> Iterator[Doubt]:
    if judge.precision.is_reduced and seen.counts["cases"] < FEWEST_IMAGES:
        count = f"there are {seen.counts['cases'] or 'none'} of the {FEWEST_IMAGES} that it takes"
        yield Doubt(f"at {judge.precision.name} only your own images are judged, and {count}", MORE_IMAGES)
        return
    yield from _on_predictions(judge, seen)
    if not any(scale.reach.any() for scale in judge.overall_scales.values()):
        yield Doubt("the recorded outputs are the same on every case", "Check that the model's weights were loaded.")
        return
    for part in judge.task.parts:
        if part.is_whole_numbers and part is not judge.task.parts[0]:
            continue  # these get no tolerance, and a count or a class that stays the same is no reason for doubt
        for spoiler in _SPOILERS:
            if (blind := _blind_channels(judge, part, spoiler)).any():
                where = part.name if blind.all() else f"channel {blind.argmax()} of {part.name}"
                advice = " Name the task, or leave out outputs that you don't use." * (part.meaning is UNKNOWN)
                yield Doubt(f"a broken model with {spoiler.words} in {where} would pass", MORE_IMAGES + advice)
                break


def _on_predictions(judge: Judge, seen: Totals) -> Iterator[Doubt]:
    counts = seen.counts
    if isinstance(judge.task, Detector) and not counts["total"]:
        threshold = judge.task.threshold(judge.rules)
        yield Doubt(
            f"no box has a score over {threshold:g}, so there was no prediction to compare",
            "Record the bundle with images in which the model finds something, or lower --score-threshold.",
        )
    elif counts["near_ties"] and counts["near_ties"] + counts["changed"] >= counts["total"]:
        yield Doubt(f"every one of the {judge.unit} is a near tie that went the other way", MORE_IMAGES)
    if unread := judge.task.unread:
        yield Doubt(
            f"the layout of {unread} is not known, so there was no prediction to compare in it",
            "Name the task with --task (task=), or give --task values if the values themselves are the result.",
        )


def _blind_channels(judge: Judge, part: Part, spoiler: _Spoiler) -> np.ndarray:
    """Where the spoiled part would pass: one answer for the whole of it, or one for each channel of an unknown one."""
    scale, totals = judge.scales[part.name], Totals()
    is_spoiled = judge.overall_scales[part.name].reach > 0
    for index, (expected, spoiled) in enumerate(_spoiled_cases(judge, part, spoiler)):
        if not spoiler.needs_variation:
            is_nonzero = part.of(expected).any(axis=1)
            is_spoiled = is_spoiled | (is_nonzero if part.meaning is UNKNOWN else is_nonzero.any())
        totals += judge.compare("", expected, spoiled, is_probe=index >= judge.image_count).totals
        if part.meaning is not UNKNOWN and totals.counts["off"]:
            return np.zeros(1, bool)
    if part.meaning is not UNKNOWN:
        fails = judge.predictions_fail(totals) or any(judge.typical_faults(totals, judge.scales))
        return is_spoiled & (not fails)
    errors = totals.errors[part.name]
    times = np.maximum(judge.times_the_largest(scale, errors), judge.times_the_typical(scale, errors))
    return np.asarray(is_spoiled & (times <= 1))


def _spoiled_cases(judge: Judge, part: Part, spoiler: _Spoiler) -> Iterator[tuple[Outputs, Outputs]]:
    other = part.of(judge.judged[-1])
    for expected in judge.judged:
        own = part.of(expected)
        values = spoiler.spoil(own, other if other.size else own) if own.size else own
        yield expected, part.replaced(expected, values)
        other = own
