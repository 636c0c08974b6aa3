"""Trying the suspects and the spec's rivals on every tensor that the candidate gave."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from ..errors import SpecError
from ..inputs import Frame
from ..pipeline import Pipeline
from ..plan import Size
from ..plan.moves import Move, Scale, Show
from ..plan.rivals import Rival, rivals_of, steps_for
from ..plan.rivals.moves import Slip, move_of, outcome, size_after_steps
from ..plan.rivals.placing import PLACE_FIX
from ..plan.rivals.sizing import SIZE_FIX
from ..results.report import Difference
from ..spec import Spec, Step
from ..spec.wording import by
from .evidence import Observation, tensor_if_possible
from .suspects import suspects


class _Exhibit(NamedTuple):
    seen: Observation
    frame: Frame
    is_wrong: bool


class Lineup:
    """The tensors of plain images, against a spec that gives some of them at most."""

    def __init__(self, spec: Spec, seen: Sequence[Observation]) -> None:
        self._spec, self._seen, self._steps = spec, seen, spec.geometry_only().steps
        pipeline, frames = Pipeline(spec), [each.frame(spec.decode) for each in seen]
        self._exhibits = [
            _Exhibit(each, frame, not each.is_given_by(tensor_if_possible(pipeline, frame)))
            for each, frame in zip(seen, frames)
        ]
        # Small and wrong ones first, on which an innocent suspect is cleared at once.
        self._exhibits.sort(key=lambda exhibit: (not exhibit.is_wrong, math.prod(exhibit.frame.size)))
        self._wrong = [exhibit for exhibit in self._exhibits if exhibit.is_wrong]

    def other_spec(self) -> Spec | None:
        """The rival spec that gives every byte of every tensor."""
        rival = self._fitting(rival for rival in rivals_of(self._steps) if not rival.fix)
        return None if rival is None else _with_steps(self._spec, [step for step in rival.steps if not callable(step)])

    def mistake(self) -> Difference | None:
        """The one mistake that no spec can state and that, added to the spec, gives every byte of every tensor."""
        if not self._wrong:
            return None
        for suspect in suspects(self._spec, self._seen):
            if all(each.seen.is_given_by(suspect.act(each.frame, each.seen)) for each in self._exhibits):
                return suspect.difference
        slip = self._fitting(rival for rival in rivals_of(self._steps) if rival.fix)
        one_off = None if slip and slip.fix not in (SIZE_FIX, PLACE_FIX) else _one_off(self._spec, self._wrong)
        if one_off and slip:  # several formulas may give these very numbers, so the slip is only an example
            return Difference("geometry", f"{one_off.message}, as when {slip.mistake}", slip.fix)
        return one_off or (Difference(slip.stage, slip.mistake, slip.fix) if slip else None)

    def _fitting(self, rivals: Iterable[Rival]) -> Rival | None:
        fitting = (rival for rival in rivals if all(self._fits(rival, each) for each in self._exhibits))
        return next(fitting, None) if self._wrong else None

    def _fits(self, rival: Rival, exhibit: _Exhibit) -> bool:
        size = exhibit.frame.size
        if exhibit.frame.matrix:  # which the rival must keep its warp for
            steps = [step for step in rival.steps if not callable(step)]
            other = _with_steps(self._spec, steps) if len(steps) == len(rival.steps) else None
            return bool(other and exhibit.seen.is_given_by(tensor_if_possible(Pipeline(other), exhibit.frame)))
        if outcome(rival.steps, size) == outcome(self._steps, size):
            return not exhibit.is_wrong
        return exhibit.seen.is_given_by(_tensor(self._spec, rival.steps, exhibit.frame))


def _with_steps(spec: Spec, steps: Sequence[Step]) -> Spec | None:
    try:
        return spec.with_geometry(steps)
    except SpecError:  # a gray output whose steps no longer end in gray
        return None


def _tensor(spec: Spec, steps: Sequence[Step | Slip], frame: Frame) -> np.ndarray | None:
    concrete = steps_for(steps, frame.size)
    other = None if concrete is None else _with_steps(spec, concrete)
    return None if other is None else tensor_if_possible(Pipeline(other), frame)


def _one_off(spec: Spec, wrong: Sequence[_Exhibit]) -> Difference | None:
    """Whatever the rule behind it: on each wrong tensor, one step's size or place is a pixel off."""
    steps = spec.geometry_only().steps

    def slip_for(exhibit: _Exhibit, index: int) -> Slip | None:
        for slip in _nudged(steps[index]):
            if exhibit.seen.is_given_by(_tensor(spec, [*steps[:index], slip, *steps[index + 1 :]], exhibit.frame)):
                return slip
        return None

    for index, step in enumerate(steps):
        example = slip_for(wrong[0], index)
        if example and all(slip_for(exhibit, index) for exhibit in wrong[1:]):
            return _described(step, example, size_after_steps(steps[:index], wrong[0].frame.size))
    return None


def _nudged(step: Step) -> Iterator[Slip]:
    def slip(down: int, across: int, size: Size) -> list[Move]:
        move = move_of(step, size)
        if isinstance(move, Scale):
            return [move._replace(size=(move.size[0] + down, move.size[1] + across))]
        assert isinstance(move, Show)
        rows, columns = (range(span.start + off, span.stop + off) for span, off in zip(move[:2], (down, across)))
        return [move._replace(rows=rows, columns=columns)]

    for down, across in itertools.product((0, -1, 1), repeat=2) if step.op not in ("grayscale", "warp") else ():
        if down or across:
            yield functools.partial(slip, down, across)


def _described(step: Step, slip: Slip, size: Size) -> Difference:
    right, (theirs,) = move_of(step, size), slip(size)
    if isinstance(right, Scale) and isinstance(theirs, Scale):
        message = f"its resized size is one pixel off: {by(size)} becomes {by(theirs.size)}, not {by(right.size)}"
        return Difference("geometry", message, SIZE_FIX)
    assert isinstance(right, Show) and isinstance(theirs, Show)
    has, wanted = (f"row {move.rows.start} and column {move.columns.start}" for move in (theirs, right))
    noun = "crop" if step.op.endswith("crop") else "padding"
    return Difference(
        "geometry", f"its {noun} is one pixel off: in {by(size)} it starts at {has}, not {wanted}", PLACE_FIX
    )
