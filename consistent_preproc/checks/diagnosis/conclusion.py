"""The last stage, decoding, and then the verdict: the inferred spec against every tensor, byte for byte."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Sequence, get_args

import numpy as np

from ...backends.cspec import YUV_NAMES
from ...difference import Distance, distance
from ...errors import InputError, LimitError
from ...pipeline import Pipeline
from ...spec import Decode, Spec
from ...spec.wording import by
from ..report import Difference, Finding, Findings, Stage, tensor_finding
from .differences import differences
from .evidence import UNUSUAL, Observation, Role
from .inference import Inference
from .reading import view_of
from .result import Diagnosis
from .search import CLOSE

_PICTURED = 4
_UNLIKE = 20  # levels, on average: another picture altogether


def conclude(name: str, inference: Inference, seen: Sequence[Observation], missed: list[Finding]) -> Diagnosis:
    expected = inference.expected
    decode, notes = _infer_decoding(inference, seen)
    spec, symptoms = inference.spec(decode)
    pipeline = Pipeline(spec)
    usual = [observation for observation in seen if observation.role not in UNUSUAL]
    gaps = {observation: _gap(pipeline, observation, inference) for observation in usual}
    if inference.has_exact_pixels and not symptoms:
        symptoms += _unexplained(gaps)
    symptoms += _form(usual[0].tensor, spec)
    if inference.yuv and not isinstance(usual[0].source, bytes) and usual[0].source.yuv:
        has, should = (YUV_NAMES[rule].replace("_", " ") for rule in (inference.yuv, usual[0].source.yuv))
        message = f"it converts YUV as {has} range, where the frames are {should} range"
        symptoms.append(Difference("color", message, f"Convert as {should} range.", inference.has_exact_pixels))

    residual = sum(gaps.values(), Distance(0, 0))
    held_out = sum(observation.role is Role.CHECK for observation in usual)
    result = Diagnosis(name, pipeline, bool(held_out) and not (residual or symptoms or missed), held_out, residual)
    result.expected = Pipeline(expected) if expected else None
    result.differences = _merged(differences(spec, expected) if expected else [], symptoms, inference)
    for palette in (observation for observation in seen if observation.role is Role.PALETTE):
        if inference.has_exact_pixels and not symptoms and (gap := _gap(pipeline, palette, inference)):
            notes.append(f"If you have palette files: it does not convert them to RGB first, and on one {gap}.")
    result.missed, result.notes = missed, notes
    if not result.exact or result.expected not in (None, pipeline):
        result.findings = _findings(result.expected or pipeline, usual)
    return result


def _run(pipeline: Pipeline, seen: Observation, inference: Inference | None = None) -> np.ndarray:
    frame = seen.frame(pipeline.spec.decode)
    try:
        return pipeline.run_frame(frame._replace(yuv=inference.yuv) if inference and inference.yuv else frame)
    except (InputError, LimitError):
        return np.empty((0, 0, 0), pipeline.spec.output.dtype)


def _gap(pipeline: Pipeline, seen: Observation, inference: Inference) -> Distance:
    """A dtype or a missing axis that no spec has is reported on its own, so here it is made to fit."""
    ours = _run(pipeline, seen, inference)
    if not ours.size:
        return Distance(seen.tensor.size or 1, seen.tensor.size or 1, form="a tensor where the spec can give none")
    with np.errstate(all="ignore"):
        theirs = np.atleast_3d(seen.tensor).astype(ours.dtype, order="C", copy=False)
    return distance(ours, theirs, pipeline.spec)


def _findings(pipeline: Pipeline, seen: Sequence[Observation]) -> list[Finding]:
    findings = Findings()
    for observation in seen:
        ours = _run(pipeline, observation)
        if ours.size and (gap := distance(ours, observation.tensor, pipeline.spec)):
            findings.add(tensor_finding(observation.name, None, gap, ours, observation.tensor, pipeline.spec))
        if len(findings) == _PICTURED:
            break
    return findings.worst_first()


def _infer_decoding(inference: Inference, seen: Sequence[Observation]) -> tuple[Decode, list[str]]:
    decode = (inference.expected.decode if inference.expected else Decode()).replace(note=None)

    def error(role: Role, policy: Decode) -> float:
        views = [view_of(each, inference.output, policy, inference.turn) for each in seen if each.role is role]
        return inference.scorer.with_views([view for view in views if view]).score(inference.found.steps)

    def best(role: Role, *options: Decode) -> Decode:
        """The first, unless another is clearly better."""
        errors = {policy: error(role, policy) for policy in options}
        winner = min(errors, key=errors.__getitem__)
        return winner if errors[winner] < errors[options[0]] / 2 else options[0]

    decode = best(Role.JPEG, decode, *(decode.replace(exif=exif) for exif in ("ignore", "apply")))
    notes = []
    for clear in (view_of(each, inference.output, decode) for each in seen if each.role is Role.ALPHA):
        if clear is None:
            notes.append("A file with alpha does not give an image of the usual channels, so that policy is unknown.")
            continue
        levels = inference.scorer.levels(clear)
        options = [decode.replace(alpha="drop")]
        for y, x in ((len(levels) // 2, levels.shape[1] // 2), (0, 0)):
            options.append(decode.replace(alpha="composite", background=levels[y, x].tolist()))
        decode = best(Role.ALPHA, decode, *options)
    # Nearly all Pillow code clips these by accident, so it is said but not counted as a difference.
    depths = [decode.replace(sixteen_bit=way) for way in get_args(Decode.model_fields["sixteen_bit"].annotation)]
    if (deep := best(Role.DEEP, decode, *depths)) != decode:
        notes.append(f'If you have 16-bit gray files: it reads them as decode.sixteen_bit "{deep.sixteen_bit}" does.')
    return decode, notes


def _unexplained(gaps: dict[Observation, Distance]) -> Iterator[Difference]:
    """For a spec that has the pixels and the table of every lossless image that it was inferred from."""
    wrong = {seen: gap for seen, gap in gaps.items() if gap}
    if not wrong:
        return
    total, example = sum(wrong.values(), Distance(0, 0)), next(iter(wrong))
    sizes = {seen: seen.frame(Decode()).size for seen in gaps}
    area = min(sizes[seen][0] * sizes[seen][1] for seen in wrong)
    right_and_large = [seen for seen in gaps if seen not in wrong and sizes[seen][0] * sizes[seen][1] >= area]
    evidence = f"on {example.name} ({by(sizes[example])}) {wrong[example]}"
    is_files = all(isinstance(seen.source, bytes) for seen in wrong)
    is_jpeg = all(seen.role is Role.JPEG for seen in wrong)
    smallest_jpeg = min((size[0] * size[1] for seen, size in sizes.items() if seen.role is Role.JPEG), default=0)
    if is_jpeg and area == smallest_jpeg and not total.form and total.mean < 8:
        mend = "Decode with libjpeg-turbo at its default settings, as Pillow does, or check with lossless files."
        yield Difference(
            "decode", f"it has another JPEG decoder: lossless images are exact, and on JPEGs {total}", mend
        )
    elif all(seen.role is not Role.JPEG for seen in right_and_large) and (is_jpeg or not right_and_large):
        mend = "Look for Image.draft, reducing_gap, thumbnail or a cap on the size, and resize in one step."
        message = f"it takes a shortcut on large {'JPEGs' if right_and_large else 'images'}: {evidence}"
        yield Difference("decode" if right_and_large else "resize", message, mend, certain=False)
    elif is_files:
        mend = "Convert every file to RGB before anything else, and compare that file with cp.decode's."
        yield Difference("decode", f"it reads some files differently: {evidence}", mend, certain=False)
    else:
        stage: Stage = (
            "geometry" if total.form or total.mean > 0.5 else "resize" if total.largest > 0.9 else "normalize"
        )
        message = f"what was inferred fails on {len(wrong)} of {len(gaps)} images: {evidence}"
        yield Difference(stage, message, "Look for randomness, or for a case that depends on the size.", certain=False)


def _form(tensor: np.ndarray, spec: Spec) -> Iterator[Difference]:
    if tensor.dtype.name != spec.output.dtype:
        yield Difference("layout", f"it gives {tensor.dtype}, which no spec does", "Cast to float32 at the end.")
    if tensor.ndim == 2:
        yield Difference("layout", "its tensors have no channel axis", "Add an axis of length 1.")


def _merged(listed: list[Difference], symptoms: list[Difference], inference: Inference) -> list[Difference]:
    """One entry for a stage. What rests on pixels that were not reproduced is marked as uncertain, or left out."""
    merged: dict[Stage, Difference] = {}
    is_alike = inference.error < _UNLIKE
    for difference in listed:
        if difference.stage == "resize" and not inference.has_exact_pixels:
            continue  # the kernel is only the closest, and a symptom says so
        if inference.error <= CLOSE:
            merged[difference.stage] = difference
        elif difference.stage == "layout" or (is_alike and all(s.stage != difference.stage for s in symptoms)):
            merged[difference.stage] = dataclasses.replace(
                difference, certain=is_alike and difference.stage == "layout"
            )
    for symptom in symptoms:
        symptom = dataclasses.replace(symptom, certain=symptom.certain and is_alike)
        if other := merged.get(symptom.stage):
            texts = f"{other.message}; {symptom.message}", f"{other.mend} {symptom.mend}"
            symptom = Difference(symptom.stage, *texts, other.certain and symptom.certain)
        merged[symptom.stage] = symptom
    return [merged[stage] for stage in get_args(Stage) if stage in merged]
