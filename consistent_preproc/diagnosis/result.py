"""The result of a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..pipeline import Pipeline
from ..results import FileKinds, Result
from ..results.distance import Distance
from ..results.report import Difference, Finding, Stage, first_stage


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
