"""How the candidate reads each kind of file, once it is known what it does to plain ones."""

from __future__ import annotations

import math
from typing import Iterator, Sequence

import numpy as np

from ..inputs.kinds import KIND_WORDS, Kind, in_order
from ..pipeline import Pipeline
from ..results.distance import as_levels, distance
from ..results.report import Difference
from ..spec import Decode, Spec
from .observations import WRONG_SHAPE, Observation, all_given_by, tensor_if_possible

_FIXES: dict[Kind, str] = {
    "exif": "Treat all eight orientations as the spec does: cv2.imread and ImageOps.exif_transpose apply them.",
    "gray": "Repeat a gray file's channel three times before anything else.",
    "palette": "Look the colours up before anything else. Pillow resizes a palette image by nearest.",
    "alpha": "Drop or composite alpha as the spec does, before resizing, which would weigh colours by it.",
    "16-bit": "Let the pipeline read 16-bit files, or cp.decode with the sixteen_bit= of the spec's decode section.",
    "cmyk": "Read CMYK files with cp.decode or Pillow, since OpenCV rounds them differently.",
    "icc": "Ignore colour profiles, or convert the training images too.",
    "xmp": "Take the orientation from XMP only if the spec's decode.exif is apply_with_xmp.",
}


def infer_decoding(spec: Spec, seen: Sequence[Observation], is_exact: bool) -> Decode:
    """The spec's own policy, but where another fits its kind of file clearly better.

    `is_exact` says that the spec has the candidate's bytes on plain images. A policy must then give them too.
    """
    policy = spec.decode

    def best(kind: Kind, *others: Decode) -> Decode:
        files = [each for each in seen if each.kind == kind]
        errors = {option: _errors(spec.replace(decode=option), files) for option in (policy, *others)}
        if is_exact:
            return max(errors, key=lambda option: errors[option].count(0))
        winner = min(errors, key=lambda option: sum(errors[option]))
        return winner if sum(errors[winner]) < sum(errors[policy]) / 4 else policy

    policy = best("exif", policy.replace(exif="apply" if policy.exif == "ignore" else "ignore"))
    backgrounds = [policy.replace(alpha="composite", background=color) for color in _backgrounds(spec, seen)]
    policy = best("alpha", policy.replace(alpha="drop"), *backgrounds)
    depths = [policy.replace(sixteen_bit=depth, window=None) for depth in ("high_byte", "clip_gray")]
    policy = best("16-bit", *depths)
    if policy.exif != "ignore":
        policy = best("xmp", policy.replace(exif="apply"), policy.replace(exif="apply_with_xmp"))
    return policy


def _errors(spec: Spec, files: Sequence[Observation]) -> list[float]:
    """In levels, on average. Only a tensor whose values are all equal has none."""
    pipeline, errors = Pipeline(spec), []
    for file in files:
        ours, theirs = tensor_if_possible(pipeline, file.frame(spec.decode)), np.atleast_3d(file.tensor)
        if ours is None or ours.shape != theirs.shape:
            errors.append(WRONG_SHAPE)
            continue
        with np.errstate(all="ignore"):
            errors.append(min(distance(ours, theirs.astype(ours.dtype, order="C"), spec).mean, WRONG_SHAPE))
    return errors


def _backgrounds(spec: Spec, seen: Sequence[Observation]) -> Iterator[list[int]]:
    """White, black, and what the candidate shows where the alpha probes are wholly clear."""
    yield from ([255], [0])
    axis = spec.output.channel_axis
    for file in seen:
        tensor = file.tensor
        if (
            file.kind == "alpha"
            and tensor.ndim == 3
            and tensor.size
            and tensor.shape[axis] == spec.output.channel_count
        ):
            levels = as_levels(tensor, spec)
            color = levels[len(levels) * 3 // 8, levels.shape[1] * 3 // 8].tolist()
            if all(map(math.isfinite, color)):
                in_rgb = color[::-1] if spec.output.channels == "bgr" else color
                yield [min(max(round(level), 0), 255) for level in in_rgb]
            return


def differing_kinds(pipeline: Pipeline, seen: Sequence[Observation]) -> dict[Kind, list[str]]:
    """Each kind of file on which the candidate does not give the pipeline's bytes, with the names of those files."""
    differing: dict[Kind, list[str]] = {}
    for file in seen:
        if file.kind and not all_given_by(pipeline, [file]):
            differing.setdefault(file.kind, []).append(file.name)
    return {kind: differing[kind] for kind in in_order(differing)}


def kind_difference(kind: Kind, names: Sequence[str]) -> Difference:
    return Difference(
        f"file-{kind}", "decode", f"it reads {KIND_WORDS[kind]} files differently ({', '.join(names)})", _FIXES[kind]
    )
