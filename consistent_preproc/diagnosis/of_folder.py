"""diagnose through files, for code that Python can't call."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Sequence

from .._support.files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from .._support.tensorfiles import read_tensor
from ..errors import InputError, choice, without_caveats
from ..inputs import to_frame
from ..inputs.candidate import CandidateError, FolderCandidate, without_batch_axis
from ..inputs.folders import find_images
from ..inputs.kinds import kind_rules, missing_note
from ..mistakes.kind_probes import kind_probes
from ..mistakes.probes import plan_if_possible
from ..pipeline import Pipeline, as_pipeline
from ..results.report import Finding
from ..spec import Decode, Spec
from ..spec.wording import by
from . import design
from .conclusion import conclude
from .hypothesis import best_hypothesis
from .observations import Observation, Role, comparable
from .result import Diagnosis

_FIRST_PROBE = "markers-0.png"


def write_probes(folder: PathLike, expected: Pipeline | None = None, *, overwrite: bool = False) -> list[Path]:
    """Writes the images for `diagnose_recorded`. Your code turns each NAME.png or NAME.jpg into NAME.npy or .raw."""
    spec = _spec_of(expected)
    side = design.side_of(spec)
    # There is no second round here, so whatever could be in doubt is asked at once.
    probes = [*design.to_infer_from(side), *design.exposing_mistakes(spec.geometry_only().steps if spec else ())]
    files = {
        probe.file_name: probe.encoded() for probe in [*probes, *design.jpeg_probes(side), *design.to_check_on(side)]
    }
    if size := design.size_of_kinds(spec, side):
        files.update(
            (probe.file_name, probe.content) for probe in kind_probes(size, spec.decode.window if spec else None)
        )

    def is_ours(name: str) -> bool:
        return design.role_of(Path(name).stem)[0] is not None and name.endswith((".png", ".jpg"))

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
        raise InputError(f"{probes}: has no {_FIRST_PROBE}", "write the probes with diagnose --write-probes")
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
        raise CandidateError(f"{tensors}: has no tensor of any probe, such as markers-0.npy, .raw or .bin")
    result = conclude(theirs.description, best_hypothesis(spec, seen), spec, seen, missed, kinds)
    if missing_kinds:
        result.notes.append(missing_note(kinds, missing_kinds))
    return result


def _spec_of(expected: Pipeline | None) -> Spec | None:
    return None if expected is None else as_pipeline(expected, "expected").spec
