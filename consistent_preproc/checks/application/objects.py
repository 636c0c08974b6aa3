"""An application's objects against ours: which were lost or gained, and what changed in the others."""

from __future__ import annotations

from typing import Iterator, Literal, Mapping, NamedTuple

import numpy as np

from ...outputs.boxes import SAME_BOX_IOU, Detections, is_same_box, paired
from ...outputs.comparator import Comparator
from ...outputs.counts import Counts
from ...outputs.precisions import PRECISIONS
from ...plan import Size
from ...predicting.prediction import Prediction
from ...results.report import Stage
from ...spec.wording import by
from .counting import Comparison, is_same_label, shown
from .drift import Drift
from .expected import Expected

WholePixels = Literal["any rounding", "same crop", "no rounding"]
"""Boxes in whole pixels may be rounded any way, unless they are cropped: then they must give the same pixels."""

_OTHER_CLASS = 0.3  # of IoU: what it costs to pair two boxes of different classes
_SCORE_NOISE = 0.1  # of the score tie: how close two boxes' scores must be for either to win
_MASK_NOISE = 0.002  # of a mask's pixels at fp32
_ON_AN_EDGE = 0.01  # pixels from a whole number, where noise moves the edge of a mask by a whole line


class ObjectComparison(Comparison):
    """Unless `needs_clipping` is set, boxes are compared only inside the frame."""

    def __init__(
        self, name: str, comparator: Comparator, needs_clipping: bool, whole_pixels: WholePixels = "any rounding"
    ) -> None:
        super().__init__(name, "boxes", comparator)
        self._needs_clipping, self._whole_pixels = needs_clipping, whole_pixels
        self.drift = Drift(self.precision)
        self._largest_move = 0.0
        self._not_finite = 0

    def add(self, case: str, size: Size, expected: Expected, actual: Prediction, flips: Mapping[int, str] = {}) -> None:
        """`flips` says, by a box's row, how its move changed the label of its crop."""
        ours = expected.found
        actual = _turned_alike(actual, ours)
        was, now = self._boxes(ours, size), self._boxes(actual, size)
        is_rounded = self._whole_pixels == "any rounding" and bool((now == np.round(now)).all())
        partners, gained = paired(now, was, penalties=_unlikeness(actual, ours)), []
        for row, box in enumerate(now):
            if row in partners:
                pair = _Pair(ours[partners[row]], actual[row], was[partners[row]], box, size, is_rounded)
                self._add_pair(f"{case} box {row}", pair, expected, flips.get(row, ""))
            elif np.isfinite(box).all():
                gained.append(row)
            else:
                self._not_finite += 1
                self.counts.predictions += 1
                self.add_change(f"{case} box {row}", "boxes", f"the box {shown(box)} is not four finite numbers")
        lost = [row for row in range(len(was)) if row not in partners.values()]
        self._add_unpaired(case, size, expected, ours.replace(boxes=was)[lost], actual.replace(boxes=now)[gained])

    def _boxes(self, found: Prediction, size: Size) -> np.ndarray:
        assert found.boxes is not None
        if self._needs_clipping or found.angles is not None or not np.isfinite(found.boxes).all():
            return found.boxes
        return np.asarray(np.clip(found.boxes, 0, np.tile(size[::-1], 2)))

    def _add_pair(self, name: str, pair: _Pair, expected: Expected, flip: str) -> None:
        self.counts.predictions += 1
        if pair.ours.classes is not None and pair.theirs.classes is not None:
            self.class_pairs.add((int(pair.ours.classes[0]), int(np.nan_to_num(pair.theirs.classes[0]))))
        change = next(self._changes(pair, flip), None)
        if change and not flip and self._won_a_tie(pair, expected):
            self.counts.near_ties += 1
            return
        if not pair.is_rounded:
            self.drift.add(pair.was, pair.now, pair.size)
        self._largest_move = max(self._largest_move, pair.move)
        if change:
            self.add_change(name, *change)

    def _room(self, pair: _Pair) -> float:
        """An application shows no raw outputs, so the room for a move takes the place of their tolerance."""
        room = PRECISIONS["fp32"].typical * max(pair.size)
        if self.precision.is_reduced:
            room = max(room, self.precision.typical / 2 * float((pair.was[2:] - pair.was[:2]).max()))
        return room

    def _is_in_place(self, pair: _Pair) -> bool:
        if self._whole_pixels == "same crop" and np.array_equal(np.rint(pair.now), np.rint(pair.was)):
            return True
        was, now = (Detections.of_boxes(box[None]) for box in (pair.was, pair.now))
        is_same = is_same_box(was, now, pair.is_rounded + self.precision.rounding * max(pair.size)).all()
        return bool(pair.move <= self._room(pair) + pair.is_rounded and is_same)

    def _changes(self, pair: _Pair, flip: str) -> Iterator[tuple[Stage, str]]:
        ours, theirs = pair.ours, pair.theirs
        if flip or not self._is_in_place(pair):
            yield "boxes", f"moved by {pair.move:.3g} px, from {shown(pair.was)} to {shown(pair.now)}{flip}"
        if ours.angles is not None and theirs.angles is not None:
            turn = (theirs.angles[0] - ours.angles[0] + np.pi / 2) % np.pi - np.pi / 2
            if not abs(turn) * (pair.was[2:] - pair.was[:2]).max() / 2 <= self._room(pair):
                yield "boxes", f"its angle is {theirs.angles[0]:.4g}, and ours is {ours.angles[0]:.4g} radians"
        if ours.classes is not None and theirs.classes is not None and theirs.classes[0] != ours.classes[0]:
            yield "labels", f"its class is {theirs.classes[0]:g}, and ours is {ours.classes[0]}"
        if ours.labels and theirs.labels and not is_same_label(theirs.labels[0], ours.labels[0]):
            yield "labels", f"its label is {theirs.labels[0]!r}, and ours is {ours.labels[0]!r}"
        has_scores = ours.scores is not None and theirs.scores is not None
        if has_scores and not abs(_first(theirs.scores) - _first(ours.scores)) <= self.precision.score_tie:
            yield "scores", f"its score is {_first(theirs.scores):.4g}, and ours is {_first(ours.scores):.4g}"
        if ours.keypoints is not None and theirs.keypoints is not None:
            yield from self._keypoint_changes(ours.keypoints[0], theirs.keypoints[0], pair)
        if ours.masks is not None and theirs.masks is not None:
            yield from self._mask_changes(ours.masks[0], theirs.masks[0], pair.was)

    def _keypoint_changes(self, was: np.ndarray, now: np.ndarray, pair: _Pair) -> Iterator[tuple[Stage, str]]:
        if now.shape not in (was.shape, (len(was), 2)):
            yield "keypoints", f"its keypoints have the shape {by(now.shape)}, and ours {by(was.shape)}"
            return
        places = [np.clip(points[:, :2], 0, pair.size[::-1]) for points in (was, now)]
        moves = np.nan_to_num(np.abs(places[1] - places[0]).max(axis=1), nan=np.inf)
        if moves.max() > self._room(pair) + (now[:, :2] == np.round(now[:, :2])).all():
            point = int(moves.argmax())
            yield (
                "keypoints",
                f"its keypoint {point} is at {shown(now[point, :2])}, and ours at {shown(was[point, :2])}",
            )
        if now.shape[1] == 3 and not np.abs(now[:, 2] - was[:, 2]).max() <= self.precision.score_tie:
            yield "keypoints", "the scores of its keypoints differ from ours"

    def _mask_changes(self, was: np.ndarray, now: np.ndarray, box: np.ndarray) -> Iterator[tuple[Stage, str]]:
        if now.shape != was.shape:
            yield "masks", f"its mask is {by(now.shape)}, and the frame is {by(was.shape)}"
            return
        differs = was != (now > 0.5)
        for index, edge in enumerate(box.tolist()):
            if abs(edge - round(edge)) < _ON_AN_EDGE and edge != round(edge) and edge > 0:
                (differs if index % 2 else differs.T)[round(edge) : round(edge) + 1] = False
        count, area = np.count_nonzero(differs), np.count_nonzero(was | differs)
        if count > 2 + max(_MASK_NOISE, self.precision.typical) * area:
            yield "masks", f"{count / area:.1%} of its mask's pixels differ from ours"

    def _won_a_tie(self, pair: _Pair, expected: Expected) -> bool:
        """Of two boxes on one object whose scores tie, NMS may keep either."""
        if expected.candidates is None or pair.ours.scores is None or self._is_in_place(pair):
            return False
        if pair.theirs.classes is not None and not np.array_equal(pair.theirs.classes, np.asarray(pair.ours.classes)):
            return False
        every = expected.candidates()
        is_tied = np.abs(every.scores - pair.ours.scores[0]) <= _SCORE_NOISE * self.precision.score_tie
        rivals = Prediction(boxes=every.boxes, angles=every.angles)[is_tied & (every.classes == pair.ours.classes)]
        return any(self._is_in_place(pair._replace(was=box)) for box in self._boxes(rivals, pair.size))

    def _add_unpaired(self, case: str, size: Size, expected: Expected, lost: Prediction, gained: Prediction) -> None:
        """A box whose score is close to the threshold may come or go."""
        for how, objects in (("lost", lost), ("gained", gained)):
            boxes = np.asarray(objects.boxes)
            if not len(boxes):
                continue
            tie = self.precision.score_tie
            if how == "gained" and expected.runners_up:
                close_calls = self._boxes(Prediction(boxes=expected.runners_up(tie), angles=objects.angles), size)
                near_ties = set(paired(boxes, close_calls, SAME_BOX_IOU))
            else:
                scores = np.full(len(boxes), np.inf) if objects.scores is None else objects.scores
                near_ties = set(np.flatnonzero(np.abs(scores - (expected.threshold or 0)) <= tie).tolist())
            self.counts += Counts(predictions=len(boxes), near_ties=len(near_ties))
            self.counts += Counts(ties_lost=len(near_ties)) if how == "lost" else Counts(ties_gained=len(near_ties))
            for row in sorted(set(range(len(boxes))) - near_ties):
                self.add_change(case, "boxes", f"the box {shown(boxes[row])} was {how}")

    def has_failed(self) -> bool:
        """Near ties that are too one-sided for noise all count as changes."""
        counts = self.counts
        surplus = abs(counts.ties_lost - counts.ties_gained) if counts.one_sided_ties else 0
        is_over_budget = counts.changed + surplus > self.comparator.budget(counts.predictions)
        return bool(super().has_failed() or is_over_budget or self.drift.found() or self._not_finite)

    def notes(self) -> list[str]:
        counts, notes = self.counts, []
        if counts.one_sided_ties:
            notes.append(f"those are too one-sided for noise: {counts.ties_lost} lost and {counts.ties_gained} gained")
        if drift := self.drift.found():
            notes.append(drift)
        if self._not_finite:
            notes.append(f"{self._not_finite} are NaN or infinite, which no precision allows")
        return [*notes, f"the largest move is {self._largest_move:.2g} px"]


class _Pair(NamedTuple):
    """One object, as we found it and as the application did. `was` and `now` are their boxes as they are compared."""

    ours: Prediction
    theirs: Prediction
    was: np.ndarray
    now: np.ndarray
    size: Size
    is_rounded: bool

    @property
    def move(self) -> float:
        return float(np.abs(self.now - self.was).max())


def _turned_alike(theirs: Prediction, ours: Prediction) -> Prediction:
    """An oriented box with its sides swapped and a quarter turn added is the same box. Each is given our way."""
    if theirs.angles is None or ours.angles is None or not len(ours.angles):
        return theirs
    (middles, sides), (our_middles, our_sides) = (
        ((boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2])
        for boxes in (np.asarray(theirs.boxes), np.asarray(ours.boxes))
    )
    gaps = np.abs(middles[:, None] - our_middles) + np.abs(np.sort(sides)[:, None] - np.sort(our_sides))
    is_swapped = np.abs(np.sin(theirs.angles - ours.angles[gaps.sum(axis=2).argmin(axis=1)])) > np.sin(np.pi / 4)
    swapped = np.hstack([middles - sides[:, ::-1] / 2, middles + sides[:, ::-1] / 2])
    boxes = np.where(is_swapped[:, None], swapped, np.asarray(theirs.boxes))
    return theirs.replace(boxes=boxes, angles=theirs.angles - is_swapped * np.pi / 2)


def _first(values: np.ndarray | None) -> float:
    assert values is not None
    return float(values[0])


def _unlikeness(theirs: Prediction, ours: Prediction) -> np.ndarray:
    """A table that keeps apart objects with nearly one box."""
    table = np.zeros((len(np.asarray(theirs.boxes)), len(np.asarray(ours.boxes))))
    if theirs.classes is not None and ours.classes is not None:
        table += _OTHER_CLASS * (theirs.classes[:, None] != ours.classes)
    elif theirs.labels and ours.labels:
        table += _OTHER_CLASS * ~np.array(
            [[is_same_label(one, other) for other in ours.labels] for one in theirs.labels]
        )
    if theirs.scores is not None and ours.scores is not None:
        table += np.fmin(np.abs(theirs.scores[:, None] - ours.scores), _OTHER_CLASS) / 10
    return table
