"""diagnose: showing images to a function until what it does is settled, or all at once to a program, as files."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterable, Sequence

import numpy as np

from .._support.files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from .._support.tensorfiles import read_tensor
from ..bundle.rawframes import as_frame, camera_layout, frame_of_colors, pitched
from ..bundle.routes import Route
from ..errors import InputError, choice, without_caveats
from ..inputs import Frame, to_frame
from ..inputs.arrays import YUV_FORMATS
from ..inputs.candidate import CandidateError, FolderCandidate, FunctionCandidate, UsersFunction, without_batch_axis
from ..inputs.folders import find_images
from ..inputs.kinds import Kind, KindRules, kind_rules
from ..mistakes.kind_probes import kind_probes
from ..mistakes.probes import Probe, plan_if_possible
from ..pipeline import Pipeline, as_pipeline
from ..plan import Size
from ..results.distance import Distance
from ..results.report import Finding
from ..results.scope import missing_note
from ..search import FolderSearch, Framing, FunctionSearch, Search, SearchOptions, Space
from ..search.folders import PREFIX, files_of_search
from ..spec import Decode, Spec
from ..spec.wording import by
from . import design
from .conclusion import Diagnosis, conclude
from .hypothesis import Questions, best_hypothesis
from .inference import Inference
from .observations import UPRIGHT_JPEG, Observation, Role, all_given_by, comparable
from .of_search import combined, explain_search

_ATTEMPTS = 3
_FIRST_SIZE = 480, 640


def diagnose(
    candidate: UsersFunction,
    expected: Pipeline | None = None,
    *,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
    containers: str | Iterable[str] | None = None,
    seed: int = 0,
    cases: int | None = None,
) -> Diagnosis:
    """Works out what a function does to an image, and how that differs from `expected`.

    `candidate` takes a file's path, or an array in `format`, and returns an array or tensor.
    `file_kinds`, `all_file_kinds`, `containers`, `seed` and `cases` are as in `verify`.
    """
    spec = _spec_of(expected)
    route, kinds = Route.of(format or None, matrix, range), kind_rules(spec, file_kinds, all_file_kinds)
    spec = comparable(spec)
    if route.deep:
        raise InputError("diagnose takes frames of 8 bits", "verify-golden checks a 16-bit window")
    if route.format and (file_kinds is not None or all_file_kinds):
        raise InputError(f"kinds of file would have no effect on {route}")
    function, options = FunctionCandidate(candidate), SearchOptions.of(route, seed, cases, containers=containers)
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
    if options.cases and (oracle := _oracle_for(result)):
        differing = result.file_kinds.differing if result.file_kinds else ()  # which have been reported
        kinds = kinds._replace(left_out=(*kinds.left_out, *differing))
        space = Space(oracle.spec, route, options, kinds, [Framing(_FIRST_SIZE)])
        with FunctionSearch(space, oracle, function) as search:
            _add_search(result, search)
    return result


def _oracle_for(result: Diagnosis) -> Pipeline | None:
    """What the candidate is held against on generated cases: what it seems to do, unless nothing is known of that."""
    is_unknown = [difference.stage == "unknown" for difference in result.differences]
    if result.exact or not result.differences:
        return result.pipeline
    if not any(is_unknown):
        return None
    return result.expected if result.expected and all(is_unknown) else result.pipeline


def _add_search(result: Diagnosis, search: Search) -> None:
    check = search.run()
    searched = explain_search(search).differences
    result.differences = [*result.differences, *searched] if result.exact else combined(result.differences, searched)
    result.notes += search.notes
    if check.status == "unavailable":
        result.differences = [each for each in result.differences if each.code != "raises"]
        result.notes += [f"{each.message[0].upper()}{each.message[1:]}." for each in searched]
        result.missed += check.findings or [Finding("generated cases", None, check.summary)]
    elif check.status == "failed" and result.exact:
        result.findings = result.findings or check.findings
        result.residual = sum(filter(None, (finding.distance for finding in check.findings)), Distance(0, 0))
    result.exact = result.exact and check.status == "passed"
    result.held_out += len({call.case for call in search.calls}) if result.exact else 0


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
        held_out = list(design.to_check_on(side, attempt))
        checks = subject.observe(held_out)
        if attempt == _ATTEMPTS - 1 or inference.explains(checks):
            return
        roles = {each.probe.name: each.role_once_learnt for each in held_out}
        learnt = [replace(seen, role=roles[seen.name]) for seen in checks]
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
        probe = Probe("check-first", design.markers(_FIRST_SIZE, "first"))
        first = self.observe([design.DesignedProbe(Role.CHECK, probe)])
        if self.missed:
            raise CandidateError(f"on a 480x640 image {self.missed[0].message}")
        if not first:
            return design.side_of(self._expected)
        sides = sorted(self.seen.pop().tensor.shape)[-2:]
        return min(round(math.sqrt(np.prod(sides) * 0.85)), design.LARGEST_SIDE)

    def observe(self, probes: Iterable[design.DesignedProbe]) -> list[Observation]:
        count = len(self.seen)
        for role, probe, _ in probes:
            if probe.name in self._shown:
                continue
            self._shown.add(probe.name)
            size = probe.pixels.shape[:2]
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
        size = (len(rgb) // 2 * 2, rgb.shape[1] // 2 * 2) if format in YUV_FORMATS else rgb.shape[:2]
        array = frame_of_colors(rgb, format)
        layout = camera_layout(format, size, self._route.matrix, self._route.range)
        return pitched(array, layout), as_frame(pitched(array, layout), layout, Decode())


_FIRST_PROBE = "markers-0.png"


def write_probes(folder: PathLike, expected: Pipeline | None = None, *, overwrite: bool = False) -> list[Path]:
    """Writes the images for `diagnose_recorded`. Your code turns each NAME.png or NAME.jpg into NAME.npy or .raw."""
    spec = _spec_of(expected)
    side = design.side_of(spec)
    # There is no second round here, so whatever could be in doubt is asked at once.
    probes = [*design.to_infer_from(side), *design.exposing_mistakes(spec.geometry_only().steps if spec else ())]
    probes += [*design.jpeg_probes(side), *design.to_check_on(side)]
    files = {probe.file_name: probe.encoded() for _, probe, _ in probes}
    if size := design.size_of_kinds(spec, side):
        files.update(
            (probe.file_name, probe.content) for probe in kind_probes(size, spec.decode.window if spec else None)
        )

    if spec:
        files.update((each.file, each.content) for each in files_of_search(_space_of_probes(spec), Pipeline(spec)))

    def is_ours(name: str) -> bool:
        is_probe = design.role_of(Path(name).stem)[0] is not None and name.endswith((".png", ".jpg"))
        return is_probe or name.startswith(PREFIX)

    check_replaceable(folder, overwrite=overwrite, marker=_FIRST_PROBE, what="a set of probes", is_ours=is_ours)
    with new_folder(folder, overwrite=overwrite) as scratch:
        for name, content in files.items():
            (scratch / name).write_bytes(content)
    return [as_path(folder) / name for name in files]


def diagnose_recorded(
    probes: PathLike,
    tensors: PathLike,
    expected: Pipeline | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
    file_kinds: str | Iterable[str] | None = None,
    all_file_kinds: bool = False,
) -> Diagnosis:
    """As `diagnose`, from the tensors that other code made of the images of `write_probes`.

    A raw file has the expected shape and dtype, unless `shape` and `dtype` say otherwise.
    """
    spec = _spec_of(expected)
    kinds, spec = kind_rules(spec, file_kinds, all_file_kinds), comparable(spec)
    if not (as_path(probes) / _FIRST_PROBE).is_file():
        raise InputError(f"has no {_FIRST_PROBE}", "write the probes with diagnose --write-probes", probes)
    dtype = choice(
        "dtype", dtype or (spec.output.dtype if spec else "float32"), ("float32", "float16", "uint8", "int8")
    )
    if shape is not None and not (isinstance(shape, (tuple, list)) and all(isinstance(side, int) for side in shape)):
        raise InputError(f"shape must be whole numbers, such as (3, 224, 224), not {shape!r}")
    theirs = FolderCandidate(tensors)
    seen, missed, missing_kinds = [], [], set()
    for image in find_images(probes):
        role, kind = design.role_of(image.path.stem)
        if role is None or kind in kinds.left_out:
            continue
        with without_caveats():
            frame = to_frame(image.path, spec.decode if spec else Decode())
        plan = plan_if_possible(spec, frame.size) if spec else None
        path = theirs.find([image.path.stem, image.name])
        if path is None:
            if plan or not (spec or kind):
                missed.append(Finding(image.name, None, f"there is no {image.path.stem}.npy, .raw or .bin"))
            if plan and kind and kind not in kinds.required:
                missing_kinds.add(kind)
            continue
        wanted = tuple(shape or (plan.shape if plan else ()))
        tensor = read_tensor(path, dtype, wanted)
        if path.suffix != ".npy" and tensor.shape != wanted:
            fitting = f"{dtype} {by(wanted)}" if wanted else "of a known shape"
            problem = f"{path}: its {tensor.nbytes} bytes are not {fitting}; give --shape and --dtype, or write .npy"
            if role is Role.MARKERS:
                raise InputError(problem)
            missed.append(Finding(image.name, None, problem))
            continue
        source = read_bytes(image.path) if role in (Role.JPEG, Role.KIND) else frame
        seen.append(Observation(image.path.stem, role, source, without_batch_axis(tensor), kind))
    if not seen:
        raise CandidateError("has no tensor of any probe, such as markers-0.npy, .raw or .bin", source=tensors)
    result = conclude(theirs.description, best_hypothesis(spec, seen), spec, seen, missed, kinds)
    if missing_kinds:
        result.notes.append(missing_note(kinds, missing_kinds))
    if spec and any(as_path(probes).glob(f"{PREFIX}*")) and (oracle := _oracle_for(result)):
        _add_search(result, FolderSearch(_space_of_probes(spec), oracle, theirs))
    return result


def _space_of_probes(expected: Spec) -> Space:
    """Only the containers that the other probes have."""
    return Space(expected, Route(), SearchOptions(containers=("png", "jpeg")), of_files=True)


def _spec_of(expected: Pipeline | None) -> Spec | None:
    return None if expected is None else as_pipeline(expected, "expected").spec
