"""How far the pixels of some steps are from the candidate's."""

from __future__ import annotations

import functools
import math
from typing import Any, Iterable, Sequence

import numpy as np

from ..backends.reference import to_gray
from ..mistakes import Steps
from ..mistakes.probes import plan_if_possible
from ..pipeline import Pipeline
from ..plan import CropStage, Gray, Plan, Resample
from ..plan.geometry import Geometry
from ..spec import Output, Spec
from .float_resizes import FloatResize
from .observations import Role
from .placement import Placement
from .reading import Content, LevelScale, View, spread, thinned

_PIXELS = Output(layout="hwc", dtype="uint8")
_WRONG_SHAPE = 256.0  # levels: worse than any picture of the right shape
_FIRST_LOOK = 3  # views by which options are ranked, so that the likely best sets the bound early
_NOT_QUITE = 1e-4  # levels: for pixels that differ only where the thinned sample did not look
_SAMPLED_SIDE = 24  # outputs along each axis that a float resize is computed for


@functools.lru_cache(maxsize=2048)
def pixel_spec(steps: Steps) -> Spec:
    return Spec(steps=steps, output=_PIXELS)


def content_of(plan: Plan) -> Content:
    left, top, right, bottom = map(round, Geometry(plan).image_box)
    return Content(top, bottom, left, right)


def placement_error(steps: Steps, placements: Sequence[Placement], bound: float = math.inf) -> float:
    spec, total = pixel_spec(steps), 0.0
    for placement in placements:
        plan = plan_if_possible(spec, placement.view.frame.size)
        total += placement.error_of(Geometry(plan)) if plan else _WRONG_SHAPE
        if total > bound:
            break
    return total


class Scorer:
    """A score is the sum over the views of the mean error in levels, and 0 only if every pixel is equal."""

    def __init__(self, views: Sequence[View], scale: LevelScale, rgb_order: Sequence[int]) -> None:
        self.views, self.scale, self._rgb_order = list(views), scale, list(rgb_order)
        self._levels: dict[View, np.ndarray] = {}
        self._errors: dict[Any, float] = {}

    def levels(self, view: View) -> np.ndarray:
        """The candidate's pixels as RGB bytes."""
        if view not in self._levels:
            self._levels[view] = self.scale.whole_levels(view.values).take(self._rgb_order, axis=2)
        return self._levels[view]

    def score(
        self, steps: Steps, bound: float = math.inf, model: FloatResize | None = None, most: int | None = None
    ) -> float:
        """Stops once past `bound`. With a `model`, that does the resizing in place of the steps' kernel."""
        spec, total = pixel_spec(steps), 0.0
        for view in self.views[:most]:
            plan = plan_if_possible(spec, view.frame.size)
            if plan is None or plan.size != view.values.shape[:2]:
                total += _WRONG_SHAPE
            else:
                key = view, view.frame.yuv, plan.split()[0], model
                if key not in self._errors:
                    self._errors[key] = (
                        self._float_error(view, steps, plan, model) if model else self._error(view, steps)
                    )
                total += self._errors[key]
            if total > bound:
                break
        return total

    def best(
        self, options: Iterable[Steps], bound: float = math.inf, model: FloatResize | None = None
    ) -> tuple[Steps, float] | None:
        """The first of the best options, if it scores under `bound`."""
        looks = {steps: self.score(steps, bound, model, _FIRST_LOOK) for steps in options}
        winner = None
        for steps in sorted(looks, key=looks.__getitem__):
            if looks[steps] < bound and (score := self.score(steps, bound, model)) < bound:
                winner, bound = (steps, score), score
        return winner

    def with_views(self, views: Sequence[View]) -> Scorer:
        return Scorer(views, self.scale, self._rgb_order)

    def render_if_possible(self, view: View, steps: Steps) -> np.ndarray | None:
        plan = plan_if_possible(pixel_spec(steps), view.frame.size)
        return _pipeline(steps).run_frame(view.frame) if plan and plan.size == view.values.shape[:2] else None

    def _error(self, view: View, steps: Steps) -> float:
        ours, theirs = _pipeline(steps).run_frame(view.frame), self.levels(view)
        error = float(abs(thinned(ours).astype(np.int16) - thinned(theirs)).mean())
        if error or np.array_equal(ours, theirs):
            return error
        return _NOT_QUITE

    def _float_error(self, view: View, steps: Steps, plan: Plan, model: FloatResize) -> float:
        stages = [stage for stage in plan.stages if isinstance(stage, (Resample, CropStage))]
        only = stages[0] if len(stages) == 1 else None
        if not isinstance(only, Resample) or (only.rows.source, only.columns.source) != view.frame.size:
            return self._error(view, steps)
        shown = content_of(plan).of(view.values)
        rows, columns = (spread(side, _SAMPLED_SIDE) for side in shown.shape[:2])
        source = view.frame.rgb()
        for stage in plan.stages:
            source = to_gray(source, stage.formula) if isinstance(stage, Gray) else source
        ours = model.sample(source, only, rows, columns)
        theirs = self.scale.levels(shown[rows, columns]).take(self._rgb_order, axis=2)
        ours, theirs = (np.clip(np.rint(side) if self.scale.is_bytes else side, 0, 255) for side in (ours, theirs))
        is_misplaced = view.role is Role.MARKERS and content_of(plan) != view.content
        return float(abs(ours - theirs).mean()) + (1 if is_misplaced else 0)


@functools.lru_cache(maxsize=8)
def _pipeline(steps: Steps) -> Pipeline:
    return Pipeline(pixel_spec(steps))
