"""diagnose: showing a function images until what it does is settled."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, Iterable

import numpy as np

from ..bundle.rawframes import as_frame, camera_layout, from_nv12, from_rgb, pitched, to_mosaic, to_nv12
from ..bundle.routes import Route
from ..errors import InputError, without_caveats
from ..inputs import Frame
from ..inputs.arrays import BAYER_FORMATS, YUV_FORMATS
from ..inputs.candidate import CandidateError, FunctionCandidate, UsersFunction
from ..inputs.kinds import Kind, KindRules, kind_rules
from ..mistakes.kind_probes import kind_probes
from ..mistakes.probes import Probe, plan_if_possible
from ..pipeline import Pipeline, as_pipeline
from ..plan import Size
from ..results.report import Finding
from ..spec import Decode, Spec
from ..spec.wording import by
from . import design
from .conclusion import conclude
from .hypothesis import Questions, best_hypothesis
from .inference import Inference
from .observations import UPRIGHT_JPEG, Observation, Role, all_given_by, comparable
from .result import Diagnosis

_ATTEMPTS = 3


def diagnose(
    candidate: UsersFunction,
    expected: Pipeline | None = None,
    *,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
) -> Diagnosis:
    """Works out what a function does to an image, and how that differs from `expected`.

    `candidate` takes a file's path, or an array in `format`, and returns an array or tensor.
    `file_kinds` and `all_file_kinds` are as in `verify`.
    """
    spec = None if expected is None else as_pipeline(expected, "expected").spec
    route, kinds = (
        Route.of(format or None, matrix, range),
        kind_rules(spec, file_kinds, all_file_kinds),
    )
    spec = comparable(spec)
    if route.deep:
        raise InputError("diagnose takes frames of 8 bits", "verify-golden checks a 16-bit window")
    if route.format and (file_kinds is not None or all_file_kinds):
        raise InputError(f"kinds of file would have no effect on {route}")
    function = FunctionCandidate(candidate)
    subject = _Function(function, route, spec)
    side = subject.tensor_side()
    subject.observe(design.to_infer_from(side))
    if spec and all_given_by(Pipeline(spec), subject.seen):  # what is left to find is rare, so look harder
        subject.observe(design.exposing_mistakes(spec.geometry_only().steps))
    if route.format is None:
        subject.observe(design.jpeg_probes(side))
        subject.observe_kinds(design.size_of_kinds(spec, side), kinds, spec.decode.window if spec else None)
    if spec and all_given_by(Pipeline(spec), [seen for seen in subject.seen if seen.kind is None]):
        subject.observe(design.to_check_on(side))
    questions = Questions(functools.partial(_settle, subject, side), functools.partial(_challenge, subject, side))
    hypothesis = best_hypothesis(spec, subject.seen, questions)
    result = conclude(function.name, hypothesis, spec, subject.seen, subject.missed, kinds, subject.refused)
    result.notes += subject.notes
    return result


def _settle(subject: _Function, side: int, inference: Inference) -> None:
    """Asks what is still in doubt, and ends with images that the inference has never seen."""
    if not inference.has_exact_pixels:
        subject.observe(design.to_check_on(side))
        return
    for attempt in range(_ATTEMPTS):
        for _ in range(_ATTEMPTS):
            steps = inference.found.steps
            inference.add(subject.observe(design.textures(inference.sizes_in_doubt())))
            if inference.found.steps == steps:
                break
        if inference.expected is None:
            inference.add(subject.observe(design.exposing_mistakes(inference.found.steps)))
        inference.add(subject.observe(design.flat_colors(inference.unseen_colors())))
        checks = subject.observe(design.to_check_on(side, attempt))
        if attempt == _ATTEMPTS - 1 or inference.explains(checks):
            return
        learnt = [replace(seen, role=Role.MARKERS if "markers" in seen.name else Role.TEXTURE) for seen in checks]
        if not inference.add(learnt):
            return
        subject.seen[-len(checks) :] = learnt  # held out no longer


def _challenge(subject: _Function, side: int, guess: Spec) -> None:
    subject.observe(design.exposing_mistakes(guess.geometry_only().steps))
    subject.observe(design.to_check_on(side, _ATTEMPTS))


class _Function:
    """A candidate, with everything that it has been shown."""

    def __init__(self, candidate: FunctionCandidate, route: Route, expected: Spec | None) -> None:
        self._candidate, self._route, self._expected = candidate, route, expected
        self._shown: set[str] = set()
        self.seen: list[Observation] = []
        self.missed: list[Finding] = []
        self.refused: set[Kind] = set()  # rare kinds on which it raised
        self.notes: list[str] = []

    def tensor_side(self) -> int:
        first = self.observe([Probe("check-first", design.markers((480, 640), "first"))])
        if self.missed:
            raise CandidateError(f"on a 480x640 image {self.missed[0].message}")
        if not first:
            return design.side_of(self._expected)
        sides = sorted(self.seen.pop().tensor.shape)[-2:]
        return min(round(math.sqrt(np.prod(sides) * 0.85)), design.LARGEST_SIDE)

    def observe(self, probes: Iterable[Probe]) -> list[Observation]:
        count = len(self.seen)
        for probe in probes:
            if probe.name in self._shown:
                continue
            self._shown.add(probe.name)
            role, size = design.role_of(probe.name)[0] or Role.CHECK, probe.pixels.shape[:2]
            source: Frame | bytes
            try:
                if self._route.format:
                    array, source = self._array(probe.pixels, self._route.format)
                    size = source.size
                    tensor = self._candidate.tensor_of(array)
                else:
                    content = probe.encoded(compress=False)
                    source = content if role is Role.JPEG else Frame.of_pixels(probe.pixels)
                    tensor = self._candidate.tensor_of_file(probe.file_name, content)
            except CandidateError as error:
                if self._expected is None or plan_if_possible(self._expected, size):  # else it is right to raise
                    self.missed.append(Finding(f"{probe.name} ({by(size)})", None, str(error)))
            else:
                self.seen.append(Observation(probe.name, role, source, tensor))
        return self.seen[count:]

    def observe_kinds(self, size: Size | None, kinds: KindRules, window: tuple[int, int] | None) -> None:
        if size:
            for probe in kind_probes(size, window):
                if probe.kind in kinds.left_out:
                    continue
                try:
                    with without_caveats():
                        tensor = self._candidate.tensor_of_file(probe.file_name, probe.content)
                except CandidateError as error:
                    if self._expected and probe.kind in kinds.required:
                        self.missed.append(Finding(probe.name, None, str(error)))
                    else:
                        self.refused.add(probe.kind)
                        self.notes.append(f"On {probe.file_name} {error}.")
                else:
                    role, kind = (Role.JPEG, None) if probe.name == UPRIGHT_JPEG else (Role.KIND, probe.kind)
                    self.seen.append(Observation(probe.name, role, probe.content, tensor, kind))

    def _array(self, rgb: np.ndarray, format: str) -> tuple[Any, Frame]:
        """The array to hand over, and a frame of our own, which the candidate can't change."""
        array: Any
        if format in YUV_FORMATS:
            array, size = from_nv12(to_nv12(rgb), format), (len(rgb) // 2 * 2, rgb.shape[1] // 2 * 2)
        elif format in BAYER_FORMATS:
            array, size = to_mosaic(rgb, format), rgb.shape[:2]
        else:
            array, size = from_rgb(rgb[..., [1, 1, 1]] if format == "gray" else rgb, format), rgb.shape[:2]
        layout = camera_layout(format, size, self._route.matrix, self._route.range)
        return pitched(array, layout), as_frame(pitched(array, layout), layout, Decode())
