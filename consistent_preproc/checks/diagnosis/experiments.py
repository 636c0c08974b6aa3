"""Getting observations: from a function, or from files that other code wrote."""

from __future__ import annotations

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterable, Sequence

import numpy as np

from ...bundle.rawframes import from_nv12, from_rgb, to_nv12
from ...errors import InputError, choice
from ...files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from ...inputs import Frame, to_frame
from ...inputs.arrays import YUV_FORMATS
from ...inputs.folders import find_images
from ...pipeline import Pipeline, as_pipeline
from ...probes import Probe, natural_size, plan_if_possible
from ...spec import Decode, Spec
from ...spec.wording import by
from ...tensorfiles import find_tensor, read_tensor
from ..candidates import (
    Candidate,
    CandidateError,
    call_candidate,
    checked_format,
    load_candidate,
    name_of,
    without_batch_axis,
)
from ..report import Finding
from . import design, proposals
from .conclusion import conclude
from .evidence import LOSSLESS, UNUSUAL, Observation, Role
from .inference import Inference
from .result import Diagnosis
from .rivals import telling_sizes

_USUAL_SIDE, _LARGEST_SIDE = 224, 900
_ATTEMPTS = 3
_FIRST_PROBE = "markers-0.png"


def diagnose(
    candidate: Candidate,
    expected: Pipeline | None = None,
    *,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
) -> Diagnosis:
    """Works out what a function does to an image, and how that differs from `expected`.

    `candidate` takes a file's path, or an array in `format`, and returns an array or tensor.
    """
    spec = _spec_of(expected)
    with tempfile.TemporaryDirectory() as folder:
        subject = _Function(candidate, Path(folder), format, matrix, range)
        side = subject.tensor_side()
        inference = Inference(subject.observe([*design.to_infer_from(side), *design.decoding_probes(side)]), spec)
        _settle(subject, inference, side)
    result = conclude(name_of(candidate), inference, subject.seen, subject.missed)
    result.notes += subject.notes
    return result


def _settle(subject: _Function, inference: Inference, side: int) -> None:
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
        inference.add(subject.observe(design.flat_colors(inference.unseen_colors())))
        checks = subject.observe(design.to_check_on(side, attempt))
        if attempt == _ATTEMPTS - 1 or inference.explains(checks):
            return
        learnt = [replace(seen, role=Role.MARKERS if "markers" in seen.name else Role.TEXTURE) for seen in checks]
        if not inference.add(learnt):
            return
        subject.seen[-len(checks) :] = learnt  # held out no longer


def _spec_of(expected: Pipeline | None) -> Spec | None:
    return None if expected is None else as_pipeline(expected, "expected").spec


def _is_probe(name: str) -> bool:
    return name.partition("-")[0] in [role.value for role in Role]


def _role_of(name: str) -> Role:
    return Role(name.partition("-")[0])


class _Function:
    """A candidate, with everything that it has been shown."""

    def __init__(
        self, candidate: Candidate, folder: Path, format: str | None, matrix: str | None, yuv_range: str | None
    ) -> None:
        self._function, self._folder = load_candidate(candidate), folder
        self._format = checked_format(format or None, matrix, yuv_range)
        self._conversion = matrix, yuv_range
        self.seen: list[Observation] = []
        self.missed: list[Finding] = []
        self.notes: list[str] = []

    def tensor_side(self) -> int:
        first = self.observe([Probe("check-first", design.markers((480, 640), "first"))])
        if not first:
            raise CandidateError(f"on a 480x640 image {self.missed[0].message}")
        sides = sorted(self.seen.pop().tensor.shape)[-2:]
        return min(round(math.sqrt(np.prod(sides) * 0.85)), _LARGEST_SIDE)

    def observe(self, probes: Iterable[Probe]) -> list[Observation]:
        count, shown = len(self.seen), {seen.name for seen in self.seen}
        for probe in probes:
            role = _role_of(probe.name)
            if probe.name in shown or (self._format and role not in (*LOSSLESS, Role.CHECK)):
                continue
            argument, source = self._array(probe.pixels) if self._format else self._file(probe, role)
            try:
                self.seen.append(Observation(probe.name, role, source, call_candidate(self._function, argument)))
            except CandidateError as error:
                if role in UNUSUAL:
                    self.notes.append(f"On {probe.file_name} {error}.")
                else:
                    self.missed.append(Finding(f"{probe.name} ({by(probe.pixels.shape[:2])})", None, str(error)))
            if not self._format:
                Path(argument).unlink(missing_ok=True)
        return self.seen[count:]

    def _file(self, probe: Probe, role: Role) -> tuple[Any, Frame | bytes]:
        path, content = self._folder / probe.file_name, probe.encoded(compress=False)
        path.write_bytes(content)
        return str(path), Frame.of_pixels(probe.pixels) if role in (*LOSSLESS, Role.CHECK) else content

    def _array(self, rgb: np.ndarray) -> tuple[Any, Frame]:
        assert self._format
        if self._format in YUV_FORMATS:
            array: Any = from_nv12(to_nv12(rgb), self._format)
        else:
            array = from_rgb(rgb[..., [1, 1, 1]] if self._format == "gray" else rgb, self._format)
        return array.copy(), to_frame(array, Decode(), self._format, *self._conversion)


def write_probes(folder: PathLike, expected: Pipeline | None = None, *, overwrite: bool = False) -> list[Path]:
    """Writes the images for `diagnose_recorded`. Your code turns each NAME.png or NAME.jpg into NAME.npy or .raw."""
    spec = _spec_of(expected)
    side = min(round(math.sqrt(np.prod(natural_size(spec)))), _LARGEST_SIDE) if spec else _USUAL_SIDE
    steps = spec.geometry_only().steps if spec else ()
    # There is no second round here, so whatever could be in doubt is asked at once.
    rivals = [*proposals.other_geometries(steps, lengths=False), *proposals.other_kernels(steps)]
    probes = [*design.to_infer_from(side), *design.textures(telling_sizes(steps, rivals))]
    probes += [*design.decoding_probes(side), *design.to_check_on(side)]

    def is_ours(name: str) -> bool:
        return _is_probe(name) and name.endswith((".png", ".jpg"))

    check_replaceable(folder, overwrite=overwrite, marker=_FIRST_PROBE, what="a set of probes", is_ours=is_ours)
    with new_folder(folder) as scratch:
        for probe in probes:
            (scratch / probe.file_name).write_bytes(probe.encoded())
    return [as_path(folder) / name for name in dict.fromkeys(probe.file_name for probe in probes)]


def diagnose_recorded(
    probes: PathLike,
    tensors: PathLike,
    expected: Pipeline | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
) -> Diagnosis:
    """As `diagnose`, from the tensors that other code made of the images of `write_probes`.

    A raw file has the expected shape and dtype, unless `shape` and `dtype` say otherwise.
    """
    spec = _spec_of(expected)
    if not (as_path(probes) / _FIRST_PROBE).is_file():
        raise InputError(f"{probes}: has no {_FIRST_PROBE}; write the probes with diagnose --write-probes")
    dtype = choice("dtype", dtype or (spec.output.dtype if spec else "float32"), ("float32", "float16", "uint8"))
    if shape is not None and not (isinstance(shape, (tuple, list)) and all(isinstance(side, int) for side in shape)):
        raise InputError(f"shape must be whole numbers, such as (3, 224, 224), not {shape!r}")
    seen, missed = [], []
    for image in find_images(probes):
        if not _is_probe(image.name):
            continue
        role, path = _role_of(image.name), find_tensor(as_path(tensors), [image.path.stem, image.name])
        if path is None:
            if role not in UNUSUAL:
                missed.append(Finding(image.name, None, f"there is no {image.path.stem}.npy, .raw or .bin"))
            continue
        frame = to_frame(image.path, spec.decode if spec else Decode())
        plan = plan_if_possible(spec, frame.size) if spec else None
        wanted = tuple(shape or (plan.shape if plan else ()))
        tensor = read_tensor(path, dtype, wanted)
        if path.suffix != ".npy" and tensor.shape != wanted:
            fitting = f"{dtype} {by(wanted)}" if wanted else "of a known shape"
            problem = f"{path}: its {tensor.nbytes} bytes are not {fitting}; give --shape and --dtype, or write .npy"
            if role is Role.MARKERS:
                raise InputError(problem)
            missed += [] if role in UNUSUAL else [Finding(image.name, None, problem)]
            continue
        source = frame if role in (*LOSSLESS, Role.CHECK) else read_bytes(image.path)
        seen.append(Observation(image.path.stem, role, source, without_batch_axis(tensor)))
    if not seen:
        raise CandidateError(f"{tensors}: has no tensor of any probe, such as markers-0.npy, .raw or .bin")
    return conclude(f"the tensors in {tensors}", Inference(seen, spec), seen, missed)
