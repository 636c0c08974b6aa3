"""Finding the steps: the geometry from where markers land, then kernel and rounding from the pixels themselves."""

from __future__ import annotations

import itertools
import math
from typing import Callable, Iterable, NamedTuple, Sequence

from ..mistakes import Steps
from ..mistakes.variations import (
    choices_of,
    kernels_by_direction,
    other_borders,
    other_geometries,
    other_grays,
    other_kernels,
    without_gray,
)
from ..spec import Grayscale, Resize, ShortSide
from ..spec.sizes import RULES
from .float_resizes import FLOAT_RESIZES, FloatResize
from .placement import Placement
from .proposals import with_kernels_of
from .scoring import Scorer, placement_error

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
