"""Finding the steps: the geometry from where markers land, then kernel and rounding from the pixels themselves."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence, get_args

import numpy as np

from ..backends.reference import to_gray
from ..mistakes import Steps
from ..mistakes.probes import plan_if_possible
from ..mistakes.variations import (
    choices_of,
    kernels_by_direction,
    other_borders,
    other_geometries,
    other_grays,
    other_kernels,
    replacing,
    without_gray,
)
from ..pipeline import Pipeline
from ..plan import Plan, Size
from ..plan.geometry import Geometry
from ..plan.stages import CropStage, Gray, Resample
from ..spec import (
    CenterCrop,
    Cover,
    Crop,
    Exact,
    Fit,
    FixedHeight,
    Grayscale,
    Output,
    Pad,
    PadToMultiple,
    PadToSize,
    PadToSquare,
    Resize,
    ShortSide,
    SizeRule,
    Spec,
)
from ..spec.sizes import RULES
from ..spec.steps import Padding, Position
from .float_resizes import FLOAT_RESIZES, FloatResize
from .observations import WRONG_SHAPE, Role
from .reading import Content, LevelScale, Placement, View, spread, thinned

_PIXELS = Output(layout="hwc", dtype="uint8")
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
        total += placement.error_of(Geometry(plan)) if plan else WRONG_SHAPE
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
                total += WRONG_SHAPE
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


# One of each way to sample. opencv.nearest is half a pixel off the others, which looks like another crop.
_UNLIKE_KERNELS = ("pillow.bilinear", "opencv.linear", "pillow.nearest", "opencv.nearest")
CLOSE = 0.5  # levels, on average: what rounding alone can explain

# A change must cut the score to this share of what it was.
_PROGRESS = 0.98  # for any change, so that the search does not wander on noise
_SPLIT_KERNEL = 1 / 4  # a second kernel for enlarging fits noise easily, so it has to explain much
_FLOAT_RESIZE = 1 / 2  # and so does a resize that no spec can state

# What a step that the user expects may cost over the best, as a factor, and still be kept.
_SLACK_WHEN_CLOSE, _SLACK_WHEN_FAR = 1.02, 1.15  # far from any fit, small gains mean little

_NEARLY_EXACT = 0.01  # levels, over all views: no more than another build of the right float kernel is off

_GUESSES_ADJUSTED, _GUESSES_KEPT = 4, 6  # each one kept is scored on pixels, which is the slow part
_LEAST_GAIN = 0.05  # in placement_error: less is the noise of measuring the markers
_OTHER_KIND = 3  # the unlikeness of a step of another kind, which outweighs a few changed options


class Found(NamedTuple):
    """`score` is the Scorer's. If `model` is set it is the model's, and the steps have its closest kernel."""

    steps: Steps
    score: float
    model: FloatResize | None = None


def placed(guesses: Iterable[Steps], placements: Sequence[Placement]) -> list[Steps]:
    """The few guesses that put the markers best, each adjusted until it gets no better."""
    looks = {steps: placement_error(steps, placements) for steps in guesses}
    adjusted: dict[Steps, float] = {}
    for steps in sorted(looks, key=looks.__getitem__)[:_GUESSES_ADJUSTED]:
        error = looks[steps]
        while steps not in adjusted:
            adjusted[steps] = error
            for other in other_geometries(steps):
                if (other_error := placement_error(other, placements, error)) < error - _LEAST_GAIN:
                    steps, error = other, other_error
    return sorted(adjusted, key=adjusted.__getitem__)[:_GUESSES_KEPT]


def search(scorer: Scorer, starts: Sequence[Steps]) -> Found:
    found = _descend(scorer, Found(*(scorer.best(starts) or (starts[0], math.inf))))
    if found.score:
        nearby = [*starts, found.steps, *other_geometries(found.steps)]
        mixed = [other for steps in nearby for other in other_kernels(steps, _UNLIKE_KERNELS)]
        if better := scorer.best(mixed, found.score * _PROGRESS):
            found = _descend(scorer, Found(*better))
    for _direction in ("shrinking", "enlarging"):
        if found.score and (better := scorer.best(kernels_by_direction(found.steps), found.score * _SPLIT_KERNEL)):
            found = _descend(scorer, Found(*better))
    if found.score and any(isinstance(step, Resize) for step in found.steps):
        found = _in_floating_point(scorer, found, starts)
    return found


def _descend(scorer: Scorer, found: Found) -> Found:
    moves: list[Callable[[Steps], Iterable[Steps]]] = [] if found.model else [other_kernels]
    moves += [other_geometries, other_borders, other_grays]
    idle = 0
    for move in itertools.cycle(moves):
        if not found.score or idle == len(moves):
            break
        better = scorer.best(move(found.steps), found.score * _PROGRESS, found.model)
        found, idle = (Found(*better, found.model), 0) if better else (found, idle + 1)
    return found


def _in_floating_point(scorer: Scorer, found: Found, starts: Sequence[Steps]) -> Found:
    geometries = list(dict.fromkeys(with_kernels_of(steps, found.steps) for steps in (found.steps, *starts)))
    fitted, bound = None, 2 * found.score  # it may start out worse, since the geometry is adjusted next
    for model in FLOAT_RESIZES:
        if better := scorer.best(geometries, bound, model):
            fitted, bound = Found(*better, model), better[1]
    if fitted is None or fitted.model is None:
        return found
    steps, score, _ = _descend(scorer, fitted)
    if score > min(found.score * _FLOAT_RESIZE, CLOSE * len(scorer.views)):
        return found
    rounded = other_kernels(steps, fitted.model.kernels) if scorer.scale.is_bytes and fitted.model.kernels else ()
    if (exact := scorer.best(rounded, _NEARLY_EXACT)) and not (found := _descend(scorer, Found(*exact))).score:
        return found
    return Found(next(other_kernels(steps, [fitted.model.closest_kernel])), score, fitted.model)


def toward(scorer: Scorer, found: Found, preferred: Steps) -> Found:
    """Takes over from `preferred` whatever the evidence does not speak against."""
    is_far = found.score > CLOSE * len(scorer.views)
    allowed = found.score * (_SLACK_WHEN_FAR if is_far else _SLACK_WHEN_CLOSE)

    def first_allowed(*options: Steps) -> Steps:
        return next((steps for steps in options if scorer.score(steps, allowed, found.model) <= allowed), found.steps)

    if not found.model:
        found = found._replace(steps=first_allowed(with_kernels_of(found.steps, preferred)))
    found = found._replace(steps=first_allowed(with_kernels_of(preferred, found.steps)))
    gray = [step for step in found.steps if isinstance(step, Grayscale)]
    if gray:
        geometry = (*gray, *with_kernels_of(without_gray(preferred), found.steps))
        if without_gray(geometry) != without_gray(found.steps):
            found = found._replace(steps=first_allowed(*other_grays(geometry)))

    while closer := [
        steps
        for steps in other_geometries(found.steps)
        if _unlikeness(steps, preferred) < _unlikeness(found.steps, preferred) and first_allowed(steps) == steps
    ]:
        found = found._replace(steps=min(closer, key=lambda steps: _unlikeness(steps, preferred)))
    return found


def _unlikeness(steps: Steps, preferred: Steps) -> int:
    """The choices that are neither preferred nor the default, and the kinds of step that are not preferred."""
    preferred_of_kind = {type(part): part for part in map(choices_of, preferred)}
    count = 0
    for part in map(choices_of, steps):
        model = preferred_of_kind.get(type(part))
        if model is None:
            count += _OTHER_KIND
            if isinstance(part, RULES) and not isinstance(part, ShortSide):  # of equal rules, name the commonest
                count += 1
        for name, field in type(part).model_fields.items():
            wanted = field.default if model is None else getattr(model, name)
            count += getattr(part, name) != wanted
    return count


def first_guesses(placements: Sequence[Placement], kernel: str) -> Iterator[Steps]:
    resizes = [(Resize(kernel=kernel, to=rule),) for rule in dict.fromkeys(_rules(placements))]
    for windows in dict.fromkeys(_windows(placements)):
        for resize in [(), *resizes]:
            yield (*resize, *windows)


def whole_recipes(size: Size, kernel: str) -> Iterator[Steps]:
    """For tensors of one size: those that markers don't lead to, since their padding is not plain or comes first."""
    for position in get_args(Position):
        yield PadToSquare(position=position), Resize(kernel=kernel, to=Exact(size=size))
        yield Resize(kernel=kernel, to=Fit(size=size)), PadToSize(size=size, position=position, border="reflect")
    text_line = Resize(kernel=kernel, to=FixedHeight(height=size[0], max_width=size[1]))
    yield text_line, PadToSize(size=size, position="top_left")


def _rules(placements: Sequence[Placement]) -> Iterator[SizeRule]:
    sizes = np.array([placement.resized for placement in placements])
    tensor = np.max([placement.view.values.shape[:2] for placement in placements], axis=0)
    shown = np.max([placement.shown for placement in placements], axis=0)
    short, long = np.sort(sizes.min(axis=1)), sizes.max(axis=1)
    yield from (ShortSide(length=length) for length in (short[len(short) // 2], short[-1], *tensor))
    yield from (Exact(size=size) for size in (tensor, np.sort(sizes, axis=0)[len(sizes) // 2]))
    for size in (tensor, shown, sizes.max(axis=0)):
        yield from (Fit(size=size), Fit(size=size, enlarge=False))
    resized = np.array([p.resized for p in placements if p.resized != p.view.frame.size] or sizes)
    yield from (Cover(size=size) for size in (tensor, *np.sort(resized, axis=0)[:2]))
    if long.max() > short[-1]:
        yield ShortSide(length=short[-1], max_long_side=long.max())


def _windows(placements: Sequence[Placement]) -> Iterator[Steps]:
    tensors = np.array([placement.view.values.shape[:2] for placement in placements])
    size, first = tensors.max(axis=0), placements[0]
    yield ()
    yield from ((PadToSize(size=size, position=position),) for position in get_args(Position))
    yield (CenterCrop(size=size),)

    top, bottom, left, right = first.view.content
    corner = [
        round(span.start * shown / (span.stop - span.start)) - before
        for span, shown, before in zip((first.rows, first.columns), first.shown, (top, left))
    ]
    yield (Crop(size=size, top=corner[0], left=corner[1]),)
    if first.shown != tuple(tensors[0]):
        margins = Pad(top=top, bottom=tensors[0][0] - bottom, left=left, right=tensors[0][1] - right)
        yield from [(margins,), (CenterCrop(size=first.shown), margins)]
    if (tensors != size).any():
        yield (CenterCrop(size=size, if_smaller="keep"),)
        multiple, stride = (functools.reduce(math.gcd, sides.ravel().tolist()) for sides in (tensors, size - tensors))
        for position in get_args(Position):
            yield (PadToMultiple(multiple=multiple, position=position),)
            yield (PadToSize(size=size, stride=stride, position=position),)


def kernel_of(steps: Steps) -> str | None:
    return next((step.kernel for step in steps if isinstance(step, Resize)), None)


def with_kernels_of(steps: Steps, model: Steps) -> Steps:
    """Each resize takes the kernels of the model's resize in the same place, or else of its last."""
    resizes = [step for step in model if isinstance(step, Resize)]
    result = []
    for step in steps:
        if isinstance(step, Resize) and resizes:
            source = resizes.pop(0) if len(resizes) > 1 else resizes[0]
            step = step.replace(kernel=source.kernel, enlarge_kernel=source.enlarge_kernel, floats=None)
        result.append(step)
    return tuple(result)


def with_fill(steps: Steps, fill: Sequence[int]) -> Steps:
    """The last window gets the colour. Padding after normalising becomes pixels, as it is once read as levels."""
    windows = [index for index, step in enumerate(steps) if "fill" in type(step).model_fields]
    paddings = [index for index in windows if isinstance(steps[index], Padding)]
    if paddings:
        index, changes = paddings[-1], {"fill": fill, "tensor_fill": None, "border": None}
    elif windows:
        index, changes = windows[-1], {"fill": fill}
    else:
        return steps
    return next(replacing(steps, index, [steps[index].replace(**changes)]))
