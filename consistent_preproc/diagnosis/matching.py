"""Testing a hypothesis: each mistake of the catalogue is tried on every tensor that the candidate gave."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from typing import Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from ..errors import SpecError
from ..inputs import Frame
from ..mistakes import Mistake, Source, StepMistake, mistakes_in, steps_for
from ..mistakes.frames import in_frames
from ..mistakes.moves import WrongStep, move_of, outcome, size_after_steps
from ..mistakes.orders import in_orders
from ..mistakes.placing import PLACE_FIX
from ..mistakes.regions import in_boxes, in_matrices
from ..mistakes.sizing import SIZE_FIX
from ..mistakes.values import in_values
from ..mistakes.warping import as_one_warp
from ..pipeline import Pipeline
from ..plan import Size
from ..plan.moves import Move, Scale, Window
from ..results.distance import as_levels
from ..results.report import Difference
from ..spec import Spec, Step
from ..spec.steps import Padding
from ..spec.wording import by
from .observations import Observation, tensor_if_possible

_MUCH_CHEAPER = 8
_NEARLY_ALL = 0.96  # of a tensor's values. Ports of one kind differ in how they treat the image's outermost pixels


class _Case(NamedTuple):
    seen: Observation
    frame: Frame
    is_wrong: bool


class HypothesisTest:
    """The tensors of plain images, against a spec that gives some of them at most."""

    def __init__(self, spec: Spec, seen: Sequence[Observation]) -> None:
        self._spec, self._steps = spec, spec.geometry_only().steps
        pipeline, frames = Pipeline(spec), [each.frame(spec.decode) for each in seen]
        self._cases = [
            _Case(each, frame, not each.is_given_by(tensor_if_possible(pipeline, frame)))
            for each, frame in zip(seen, frames)
        ]
        # A wrong case rules out most mistakes at once, so a right one comes before it only if it is much cheaper.
        self._cases.sort(key=lambda case: _cost(case.frame) * (1 if case.is_wrong else _MUCH_CHEAPER))
        self._wrong = [case for case in self._cases if case.is_wrong]

    def other_spec(self) -> Spec | None:
        """The mistaken spec that gives every byte of every tensor."""
        found = self._fitting(mistake for mistake in mistakes_in(self._steps) if mistake.is_a_spec)
        return None if found is None else _with_steps(self._spec, [step for step in found.steps if not callable(step)])

    def mistake(self) -> Difference | None:
        """The one mistake that no spec can state and that, added to the spec, gives every byte of every tensor."""
        if not self._wrong:
            return None
        for mistake in self._mistakes_to_act_out():
            if all(case.seen.is_given_by(tensor) for case, tensor in self._acted_out(mistake)):
                return mistake.difference
        found = self._fitting(mistake for mistake in mistakes_in(self._steps) if not mistake.is_a_spec)
        named = found and Difference(found.code, found.stage, found.description, found.fix)
        if named and named.code not in ("resized-size", "window-offset"):
            return named
        one_off = _one_off(self._spec, self._wrong)
        if one_off and found:  # several formulas may give these very numbers, so the mistake is only an example
            return Difference(one_off.code, "geometry", f"{one_off.message}, as when {found.description}", found.fix)
        return one_off or named

    def nearest_mistake(self) -> Difference | None:
        """One that gives every tensor but for rounding, where the spec itself is much further off."""
        pipeline = Pipeline(self._spec)
        for mistake in (mistake for mistake in self._mistakes_to_act_out() if mistake.slack):
            is_near = all(self._is_near(case, tensor, mistake.slack) for case, tensor in self._acted_out(mistake))
            own = ((case, tensor_if_possible(pipeline, case.frame)) for case in self._wrong)
            if is_near and not all(self._is_near(case, tensor, 4 * mistake.slack) for case, tensor in own):
                return dataclasses.replace(mistake.difference, certain=False)
        return None

    def _acted_out(self, mistake: Mistake) -> Iterator[tuple[_Case, np.ndarray | None]]:
        return ((case, mistake.tensor_if_possible(Source(case.frame, case.seen.box))) for case in self._cases)

    def _is_near(self, case: _Case, tensor: np.ndarray | None, slack: float) -> bool:
        if tensor is None or tensor.shape != case.seen.tensor.shape:
            return False
        with np.errstate(all="ignore"):
            gaps = abs(as_levels(tensor, self._spec) - as_levels(case.seen.tensor, self._spec))
        return bool((gaps <= slack).mean() >= _NEARLY_ALL)

    def _mistakes_to_act_out(self) -> Iterator[Mistake]:
        pipeline, warp = Pipeline(self._spec), self._spec.warp
        yield from in_values(pipeline, self._cases[0].seen.tensor.dtype)
        yield from in_orders(pipeline)
        yield from as_one_warp(pipeline)
        if any(not isinstance(case.seen.source, bytes) for case in self._cases):
            yield from in_frames(pipeline)
        if warp and any(case.frame.matrix for case in self._cases):
            yield from in_matrices(pipeline, warp, has_boxes=True)
        elif any(case.seen.box for case in self._cases):
            yield from in_boxes(pipeline)

    def _fitting(self, mistakes: Iterable[StepMistake]) -> StepMistake | None:
        fitting = (mistake for mistake in mistakes if all(self._fits(mistake, each) for each in self._cases))
        return next(fitting, None) if self._wrong else None

    def _fits(self, mistake: StepMistake, case: _Case) -> bool:
        size = case.frame.size
        if case.frame.matrix:  # which the mistake must keep its warp for
            steps = [step for step in mistake.steps if not callable(step)]
            other = _with_steps(self._spec, steps) if len(steps) == len(mistake.steps) else None
            return bool(other and case.seen.is_given_by(tensor_if_possible(Pipeline(other), case.frame)))
        if outcome(mistake.steps, size) == outcome(self._steps, size):
            return not case.is_wrong
        return case.seen.is_given_by(_tensor(self._spec, mistake.steps, case.frame))


def _cost(frame: Frame) -> int:
    return math.prod(frame.planes[0].shape[:2])


def _with_steps(spec: Spec, steps: Sequence[Step]) -> Spec | None:
    try:
        return spec.with_geometry(steps)
    except SpecError:  # a gray output whose steps no longer end in gray
        return None


def _tensor(spec: Spec, steps: Sequence[Step | WrongStep], frame: Frame) -> np.ndarray | None:
    concrete = steps_for(steps, frame.size)
    other = None if concrete is None else _with_steps(spec, concrete)
    return None if other is None else tensor_if_possible(Pipeline(other), frame)


def _one_off(spec: Spec, wrong: Sequence[_Case]) -> Difference | None:
    """Whatever the rule behind it: on each wrong tensor, one step's size or place is a pixel off."""
    steps = spec.geometry_only().steps

    def wrong_step_for(case: _Case, index: int) -> WrongStep | None:
        for wrong_step in _nudged(steps[index]):
            if case.seen.is_given_by(_tensor(spec, [*steps[:index], wrong_step, *steps[index + 1 :]], case.frame)):
                return wrong_step
        return None

    for index, step in enumerate(steps):
        example = wrong_step_for(wrong[0], index)
        if example and all(wrong_step_for(case, index) for case in wrong[1:]):
            return _described(step, example, size_after_steps(steps[:index], wrong[0].frame.size))
    return None


def _nudged(step: Step) -> Iterator[WrongStep]:
    def wrong_step(down: int, across: int, size: Size) -> list[Move]:
        move = move_of(step, size)
        if isinstance(move, Scale):
            return [move._replace(size=(move.size[0] + down, move.size[1] + across))]
        assert isinstance(move, Window)
        rows, columns = (range(span.start + off, span.stop + off) for span, off in zip(move[:2], (down, across)))
        return [move._replace(rows=rows, columns=columns)]

    for down, across in itertools.product((0, -1, 1), repeat=2):
        if (down or across) and step.op not in ("grayscale", "warp"):
            yield functools.partial(wrong_step, down, across)


def _described(step: Step, wrong_step: WrongStep, size: Size) -> Difference:
    right, (theirs,) = move_of(step, size), wrong_step(size)
    if isinstance(right, Scale) and isinstance(theirs, Scale):
        message = f"its resized size is one pixel off: {by(size)} becomes {by(theirs.size)}, not {by(right.size)}"
        return Difference("resized-size", "geometry", message, SIZE_FIX)
    assert isinstance(right, Window) and isinstance(theirs, Window)
    has, wanted = (f"row {move.rows.start} and column {move.columns.start}" for move in (theirs, right))
    noun = "crop" if not isinstance(step, Padding) else "padding"
    message = f"its {noun} is one pixel off: in {by(size)} it starts at {has}, not {wanted}"
    return Difference("window-offset", "geometry", message, PLACE_FIX)
