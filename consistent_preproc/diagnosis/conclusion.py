"""The verdict: the best hypothesis held against every tensor, and how much harm each difference does."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, field
from typing import Collection, Sequence

from ..errors import SpecError
from ..inputs.kinds import Kind, KindRules, in_order
from ..pipeline import Pipeline
from ..results import FileKinds, Result
from ..results.distance import Distance, distance
from ..results.report import (
    STAGES,
    Difference,
    Finding,
    Findings,
    Stage,
    first_stage,
    one_for_each_stage,
    tensor_finding,
)
from ..spec import Spec
from .decoding import differing_kinds, infer_decoding, kind_difference
from .differences import decode_differences
from .hypothesis import Hypothesis
from .observations import Observation, Role, tensor_if_possible
from .search import with_kernels_of


@dataclass
class Diagnosis(Result):
    """`pipeline` is what the candidate does if `exact`, and otherwise only the closest that a spec can come.

    `exact` means that it matched byte for byte on every image, `held_out` of which had no part in inferring it.
    `residual` is how far it is from the candidate over all of them. Both speak of plain 8-bit RGB images, and
    `file_kinds` of the others. `differences` has the most damaging first.
    """

    candidate: str
    pipeline: Pipeline
    exact: bool
    held_out: int
    residual: Distance
    expected: Pipeline | None = None
    differences: list[Difference] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # against `expected`, or else against `pipeline`
    missed: list[Finding] = field(default_factory=list)  # images for which there is no tensor
    notes: list[str] = field(default_factory=list)
    file_kinds: FileKinds | None = None

    @property
    def exit_status(self) -> int:
        """0 if the candidate was recovered exactly, and equals `expected` if that was given."""
        if self.differences or self.findings or self.residual:
            return 1
        return 0 if self.exact else 4

    @property
    def evidence(self) -> tuple[str, str]:
        """How well `pipeline` fits the candidate: a heading and its text."""
        if self.exact:
            return "proof", f"every byte is equal on {self.held_out} images not used to infer this"
        return "residual", f"not exact: {self.residual or 'the values are equal, as far as there are any'}"

    @property
    def stage(self) -> Stage | None:
        """The first stage that is known to differ."""
        return first_stage({difference.stage for difference in self.differences if difference.certain})


_PICTURED = 4


def conclude(
    name: str,
    hypothesis: Hypothesis,
    expected: Spec | None,
    seen: Sequence[Observation],
    missed: list[Finding],
    kinds: KindRules,
    refused: Collection[Kind] = (),
) -> Diagnosis:
    """`hypothesis` is of the plain images. `refused` has the rare kinds of file for which there is no tensor."""
    plain = [each for each in seen if each.kind is None]
    is_exact = not (hypothesis.residual or hypothesis.is_beyond_a_spec)
    spec = hypothesis.spec.replace(decode=infer_decoding(hypothesis.spec, seen, is_exact))
    pipeline, differences = Pipeline(spec), list(hypothesis.differences)

    # Only code that is right on plain files shows what it makes of a kind of file.
    unexplained = differing_kinds(pipeline, seen) if is_exact else {}
    differing = set(unexplained)
    if expected:
        as_expected = Pipeline(spec.replace(decode=expected.decode))
        against_expected = differing_kinds(as_expected, seen) if is_exact else {}
        differing = set(against_expected)
        # Another policy is the cause only where it gives all files of its kind.
        explained = {"exif", "alpha"} - set(unexplained)
        differences += (found for kind, found in decode_differences(spec.decode, expected.decode) if kind in explained)
        for kind in in_order(differing - explained):
            differences.append(kind_difference(kind, against_expected[kind]))
    else:
        differences += (kind_difference(kind, unexplained[kind]) for kind in in_order(unexplained))

    held_out = sum(each.role is Role.CHECK for each in plain)
    result = Diagnosis(name, pipeline, bool(held_out) and is_exact and not missed, held_out, hypothesis.residual)
    result.expected, result.missed = Pipeline(expected) if expected else None, missed
    result.differences = most_damaging_first(
        one_for_each_stage(differences), spec, expected, plain, hypothesis.residual
    )
    if is_exact and any(each.kind for each in seen):
        result.file_kinds = FileKinds.of(kinds, differing, refused)
        result.notes += result.file_kinds.notes()
    if result.differences or hypothesis.residual:
        counting = [each for each in seen if is_exact or each.kind is None or expected]
        result.findings = _findings(result.expected or pipeline, counting)
    return result


def _findings(pipeline: Pipeline, seen: Sequence[Observation]) -> list[Finding]:
    findings = Findings()
    for observation in seen:
        ours = tensor_if_possible(pipeline, observation.frame(pipeline.spec.decode))
        if ours is not None and (gap := distance(ours, observation.tensor, pipeline.spec, zeros_are_equal=True)):
            findings.add(tensor_finding(observation.name, None, gap, ours, observation.tensor, pipeline.spec))
        if len(findings) == _PICTURED:
            break
    return findings.worst_first()


_MEASURED_ON = 6


def most_damaging_first(
    differences: list[Difference], found: Spec, expected: Spec | None, plain: Sequence[Observation], residual: Distance
) -> list[Difference]:
    """By the mean error on plain images of `expected` with that one stage as it was found.

    What no spec can state is charged with the residual. Decoding touches only some files, and so comes out last.
    """
    samples = [each for each in plain if each.role is Role.MARKERS][:_MEASURED_ON]

    def damage(difference: Difference) -> float:
        alone = _with_only(difference.stage, found, expected) if expected else None
        if expected is None or alone is None or alone.fingerprint == expected.fingerprint:
            return 0 if difference.stage == "decode" else _levels(residual)
        return _levels(sum((_gap(expected, alone, each) for each in samples), Distance(0, 0)))

    by_stage = sorted(differences, key=lambda difference: STAGES.index(difference.stage))
    return sorted(by_stage, key=lambda difference: -damage(difference)) if differences[1:] else differences


def _with_only(stage: Stage, found: Spec, expected: Spec) -> Spec | None:
    with contextlib.suppress(SpecError):  # the mixture need not be a valid spec
        if stage == "color":
            return expected.replace(output=expected.output.replace(channels=found.output.channels))
        if stage == "resize":
            return expected.replace(steps=with_kernels_of(expected.steps, found.steps))
        if stage == "geometry":
            return expected.replace(steps=with_kernels_of(found.steps, expected.steps))
        if stage == "normalize":
            return expected.replace(normalize=found.normalize)
        if stage == "layout":
            return expected.replace(output=found.output.replace(channels=expected.output.channels))
    return None


def _gap(expected: Spec, other: Spec, seen: Observation) -> Distance:
    right, wrong = (tensor_if_possible(Pipeline(spec), seen.frame(expected.decode)) for spec in (expected, other))
    return Distance(0, 0) if right is None or wrong is None else distance(right, wrong, expected)


def _levels(gap: Distance) -> float:
    return math.inf if gap.form else gap.mean
