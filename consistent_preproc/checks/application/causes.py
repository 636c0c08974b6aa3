"""Why an application's predictions differ. A cause is certain only if it alone gives all of them."""

from __future__ import annotations

import dataclasses
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from ...errors import Error, UnavailableError
from ...inputs import Frame
from ...mistakes.probes import blocks
from ...plan.geometry import Geometry
from ...predicting.prediction import Prediction
from ...results.report import Difference
from .counting import Comparison
from .expected import Expected
from .hypothesis import Mistake

_MOST_KEPT = 6  # of the frames that fail, and of those that pass
_MOSTLY = 0.9


class Observation(NamedTuple):
    name: str
    frame: Frame
    ours: Expected
    theirs: Prediction


class Observations:
    """A few frames that failed and a few that passed, since a cause must explain both."""

    def __init__(self) -> None:
        self.failed: list[Observation] = []
        self._passed: list[Observation] = []

    def add(self, observation: Observation, has_changed: bool) -> None:
        kept = self.failed if has_changed else self._passed
        if len(kept) < _MOST_KEPT:
            kept.append(observation)

    def __iter__(self) -> Iterator[Observation]:
        return iter([*self.failed, *self._passed])


def explains(mistake: Mistake, observations: Iterable[Observation], comparison: Comparison) -> bool:
    """Masks are left out, since they follow from the boxes in ways of their own."""
    is_exact, compared = not comparison.precision.is_reduced, 0
    for name, frame, ours, theirs in observations:
        try:
            wrong = mistake.act(frame)
        except UnavailableError:  # its model did not run
            continue
        except Error:  # it gives no result for a frame on which the application gave one
            return False
        comparison.add(
            name, frame.size, Expected(wrong, mistake.threshold or ours.threshold), theirs.replace(masks=None)
        )
        compared += 1
        if is_exact and comparison.counts.changed:
            return False
    return compared > 0 and not comparison.has_failed()


def cause_among(
    mistakes: Iterable[Mistake], observations: Observations, new_comparison: Callable[[], Comparison]
) -> Difference | None:
    fitting = [mistake for mistake in mistakes if explains(mistake, observations, new_comparison())]
    fitting = [mistake for mistake in fitting if not mistake.is_fitted] or fitting
    if fitting and fitting[0].difference.code == "not-clipped":  # which makes every harmless mistake fit as well
        fitting = fitting[:1]
    if not fitting:
        return None
    first, *others = described(fitting)
    if others:
        alternatives = "; or ".join(other.message for other in others[:3])
        first = dataclasses.replace(first, mend=f"{first.mend} The same would come out if {alternatives}.")
    is_certain = not (others or fitting[0].is_fitted or new_comparison().precision.is_reduced)
    return dataclasses.replace(first, certain=is_certain)


def described(mistakes: Sequence[Mistake]) -> list[Difference]:
    """One for each code, with the range of its values."""
    differences = []
    for code in dict.fromkeys(mistake.difference.code for mistake in mistakes):
        alike = [mistake for mistake in mistakes if mistake.difference.code == code]
        difference, values = alike[0].difference, sorted(each.value for each in alike if each.value is not None)
        if values:
            words = f"{values[0]:g}" if len(values) == 1 else f"between {values[0]:g} and {values[-1]:g}"
            difference = dataclasses.replace(difference, message=difference.message.format(words))
        differences.append(difference)
    return differences


def cause_in_pixels(observation: Observation, geometry: Geometry) -> Difference | None:
    """For masks and maps. There are too many ways to enlarge one to act them out, so this goes by what is seen."""
    ours, theirs = observation.ours.found, observation.theirs
    if ours.map is not None:
        what, was, now = "map", ours.map, np.asarray(theirs.map)
    elif ours.masks is not None and theirs.masks is not None and theirs.masks.ndim == 3:
        what, was, now = "masks", ours.masks.max(axis=0, initial=0), (theirs.masks > 0.5).max(axis=0, initial=0)
    else:
        return None

    def guess(code: str, message: str, fix: str) -> Difference:
        return Difference.guess(code, "map" if what == "map" else "masks", message, fix)

    enlarge = "Cut the padding off the scores, enlarge them to the frame, and only then take the threshold or the best."
    if now.shape == was.shape[::-1] != was.shape:
        return guess(
            "sides-swapped",
            f"it enlarges its {what} with height and width swapped",
            "cv2.resize takes (width, height).",
        )
    if now.shape != was.shape:
        fix = f"{enlarge} Ultralytics does that with retina_masks=True."
        return guess("not-mapped-back", f"it does not bring its {what} to the frame's size", fix)
    if was.dtype.kind == "f":
        return None
    differs = was != now
    if what == "masks" and differs[~_inside(np.asarray(ours.boxes), was.shape)].sum() > _MOSTLY * differs.sum():
        return guess("not-cut-to-box", "its masks reach beyond their boxes", "Clear each mask outside its box.")
    stretched = blocks(was.shape, geometry.mask_to_model(was))
    if np.count_nonzero(stretched != now) < differs.sum() / 2:
        return guess("padding-not-subtracted", f"it enlarges its {what} with the padding still there", enlarge)
    reach = int(np.ceil(2 / min(geometry.scale)))
    if differs[_near_edges(was, reach)].sum() > _MOSTLY * differs.sum():
        return guess(
            "enlargement", f"only the edges in its {what} differ, as with another enlargement or threshold", enlarge
        )
    return None


def _inside(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    inside = np.zeros(shape, bool)
    for left, top, right, bottom in np.ceil(np.maximum(boxes, 0)).astype(int):
        inside[top:bottom, left:right] = True
    return inside


def _near_edges(classes: np.ndarray, reach: int) -> np.ndarray:
    height, width = classes.shape
    padded, steps = np.pad(classes, reach, "edge"), (0, reach // 2, reach, reach + reach // 2, 2 * reach)
    return np.asarray(np.any([padded[y : y + height, x : x + width] != classes for y in steps for x in steps], axis=0))
