"""How much harm each difference does by itself."""

from __future__ import annotations

import contextlib
import math
from typing import Sequence

from ..errors import SpecError
from ..pipeline import Pipeline
from ..results.distance import Distance, distance
from ..results.report import STAGES, Difference, Stage
from ..spec import Spec
from .observations import Observation, Role, tensor_if_possible
from .proposals import with_kernels_of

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
