"""The explanation of a failed verify-golden, from no more than the bundle's own cases."""

from __future__ import annotations

import math
from typing import Callable

import numpy as np

from .._support.files import read_bytes
from ..bundle import Bundle
from ..bundle.routes import InputCase, input_of
from ..errors import Error
from ..inputs import to_frame
from ..inputs.kinds import KINDS, KindRules, kinds_of
from ..mistakes.probes import FLAT_SEED
from ..results.report import Report
from ..spec import Decode
from .conclusion import conclude
from .heuristics import unknown_cause
from .hypothesis import best_hypothesis
from .observations import UPRIGHT_JPEG, Observation, Role

_ROLES = {  # of the probes that bundles store
    "jpeg-camera": Role.SIZE,
    "pure-colors": Role.LEVELS,
    **dict.fromkeys(("fine-detail", "input-size-detail", "needle"), Role.TEXTURE),
}
_MOST_IMAGES = 4  # of the user's own, so that memory does not grow with the bundle
_MOST_MARKERS = 8
_LARGEST_MARKERS = 1_000_000  # pixels; a shortcut on large images must not hide what is done to the others


class Explainer:
    """Keeps the tensors of the probes that count, and of the first few other cases that fail."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._tensors: list[tuple[InputCase, np.ndarray, bool]] = []
        self._images = 0
        self.failed: list[InputCase] = []

    def add(self, given: InputCase, tensor: np.ndarray, differs: bool) -> None:
        if differs:
            self.failed.append(given)
        if given.case.is_probe or (differs and self._images < _MOST_IMAGES):
            self._images += not given.case.is_probe
            self._tensors.append((given, tensor, differs))

    def explain(self, report: Report, is_right_now: Callable[[InputCase], bool]) -> None:
        """`is_right_now` gives the code a case again."""
        if is_right_now(self.failed[0]):
            message = f"it was wrong on {self.failed[0].name}, and right when it got that input again"
            if self._tensors[0][0] is self.failed[0] and len(self.failed) < len(self._tensors) / 4:
                message += ". That was its first call"
            report.differences.append(unknown_cause(message, "Look for state that it keeps, or for randomness."))
            return
        try:
            seen = self._observations()
            hypothesis = best_hypothesis(self._bundle.spec, seen, needs_spec=False)
            report.differences += conclude("", hypothesis, self._bundle.spec, seen, [], KindRules(KINDS)).differences
            why = "the cases that could be studied show none"
        except Error as error:
            why = str(error)
        if not report.differences:
            report.differences.append(unknown_cause(why))

    def _observations(self) -> list[Observation]:
        # A folder may hold tensors from several programs. One route is studied: the first that fails.
        route = next(given.route for given, _, differs in self._tensors if differs)
        seen = [self._observation(given, tensor) for given, tensor, _ in self._tensors if given.route == route]
        usable = [each for each in seen if each]
        # YUV frames and crops have few stored cases, so some generated ones must show where the image is put.
        for each in usable:
            is_short_of_markers = sum(other.role is Role.MARKERS for other in usable) < _MOST_MARKERS
            if each.role is Role.SIZE and is_short_of_markers and _suits_as_markers(each):
                each.role = Role.MARKERS
        return usable

    def _observation(self, given: InputCase, tensor: np.ndarray) -> Observation | None:
        bundle, case, route = self._bundle, given.case, given.route
        if route.format is not None:
            frame = to_frame(input_of(bundle, given), bundle.spec.decode, route.format, route.matrix, route.range)
            source = frame.at_box(bundle.spec, given.box) if given.box else frame._replace(matrix=case.warp)
            return Observation(given.name, _role_of(given), source, tensor, box=given.box)
        content = read_bytes(bundle.path(case))
        kind = case.kind if case.name != UPRIGHT_JPEG else None
        recorded = bundle.recorded_frame(case)
        if recorded is None:
            return None
        if not case.is_probe:
            kind = next(reversed(kinds_of(content)), None)  # the rarest
        if kind:
            return Observation(case.name, Role.KIND, content, tensor, kind)
        if bundle.path(case).suffix == ".jpg":
            decoded = {} if case.decoded else {Decode(): recorded}  # stored pixels may be another decoder's
            return Observation(case.name, Role.JPEG, content, tensor, decoded=decoded)
        return Observation(case.name, _role_of(given), recorded, tensor)


def _role_of(given: InputCase) -> Role:
    case = given.case
    if not case.is_probe:
        return Role.CHECK
    if FLAT_SEED in (case.seed, case.name):
        return Role.TEXTURE
    if case.pixels is None:
        return Role.SIZE
    return Role.TEXTURE if case.box else _ROLES.get(case.name, Role.MARKERS)


def _suits_as_markers(seen: Observation) -> bool:
    frame = seen.frame(Decode())
    is_within_the_frame = tuple(map(len, frame.covered())) == frame.size
    return min(frame.size) >= 24 and math.prod(frame.size) <= _LARGEST_MARKERS and is_within_the_frame
