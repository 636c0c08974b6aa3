"""The base of every check's result, and the result of verifying a bundle or a model."""

from __future__ import annotations

import abc
import importlib
from dataclasses import dataclass, field
from typing import Iterable, NamedTuple, Sequence, get_args

import numpy as np
from typing_extensions import Literal  # Python 3.8's own does not nest

from .._support.plurals import counted
from ..spec import Spec
from .distance import Distance, as_levels
from .scope import CaughtMistakes, FileKinds


class Result(abc.ABC):
    """False unless it is `ok`, so that `assert check(...)` can fail. Each subclass is a dataclass."""

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]  # in place of the one that dataclass would write

    def __repr__(self) -> str:
        """What the command prints. report/ imports every kind of result, so it can't be imported at the top."""
        return str(importlib.import_module("..report.text", __package__).as_text(self))

    @property
    @abc.abstractmethod
    def exit_status(self) -> int:
        """0 if all that was asked for ran and passed, 1 for a mismatch, 4 if a check could not run or tell."""

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        return self.ok


TensorStage = Literal["decode", "color", "resize", "geometry", "normalize", "layout", "calls"]
ApplicationStage = Literal["input", "detector", "selection", "boxes", "crops", "classifier", "labels", "scores"]
Stage = Literal[TensorStage, "model", ApplicationStage, "keypoints", "masks", "map", "embedding", "unknown"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Status = Literal["passed", "failed", "unavailable", "skipped"]
"""A check is unavailable if it was asked for and could not run or tell, and skipped if it was not asked for."""

_PICTURED = 6


class Pictures(NamedTuple):
    """uint8 RGB, for the HTML report. A changed prediction has only the image itself."""

    expected: np.ndarray
    actual: np.ndarray | None = None


@dataclass
class Finding:
    """What went wrong on one case. `stage` is None where the evidence doesn't say."""

    case: str
    stage: Stage | None
    message: str
    distance: Distance | None = None
    severity: float = 0.0
    pictures: Pictures | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Difference:
    """One way in which two pipelines differ, and what to do about it.

    `code` names it for programs, and stays as it is when the message is reworded. Where a stage differs in several
    ways, the message has them all, and `more_codes` names the others. One that shows only on some inputs has a
    `condition`, which the message holds too, and `depends_on` names what that is about.
    """

    code: str
    stage: Stage
    message: str
    mend: str  # the fix
    certain: bool = True  # False if it is only the closest fit
    more_codes: tuple[str, ...] = ()
    condition: str = ""
    depends_on: tuple[str, ...] = ()

    @classmethod
    def guess(cls, code: str, stage: Stage, message: str, fix: str) -> Difference:
        return cls(code, stage, message, fix, certain=False)

    @property
    def hedge(self) -> str:
        """What to say before the message."""
        return "" if self.certain or self.stage == "unknown" else "probably "

    @property
    def heading(self) -> str:
        """Without a cause, the message only says what was seen."""
        return "seen" if self.stage == "unknown" else self.stage

    def __add__(self, other: Difference) -> Difference:
        texts = f"{self.message}; {other.message}", f"{self.mend} {other.mend}"
        codes = (*self.more_codes, other.code, *other.more_codes)
        return Difference(self.code, self.stage, *texts, self.certain and other.certain, codes)

    def __str__(self) -> str:
        return f"{self.heading}: {self.hedge}{self.message}. {self.mend}"


@dataclass
class Check:
    name: str
    status: Status
    summary: str
    compared: int = 0
    findings: list[Finding] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    is_unsure: bool = False  # it ran, and could not tell a sound model from a broken one


@dataclass(frozen=True)
class ModelRun:
    """Which model ran, and on what. `sha256` has the hash of each of its files, by name."""

    name: str
    sha256: dict[str, str]
    runtime: str
    contract: str  # what it takes and gives
    precision: str | None  # that it computes in, if that is known
    median_ms: float | None  # for one image


def median_ms(seconds: Sequence[float]) -> float | None:
    return float(f"{1000 * np.median(seconds):.3g}") if seconds else None


@dataclass
class Report(Result):
    """`ok` only if everything that was asked for ran and passed."""

    bundle: str
    fingerprint: str
    backend: str
    checks: list[Check]
    environment_changes: dict[str, tuple[str, str]] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    first_layer: str | None = None  # of a model that diverges
    rivals: CaughtMistakes | None = None
    file_kinds: FileKinds | None = None
    has_model: bool = False
    precision: str | None = None  # that the model was judged at
    smallest_input: str | None = None  # on which the user's code fails
    against_onnx_outputs: bool = False  # make-golden recorded them from a model's file, and not from its checkpoint
    bundle_sha256: str | None = None  # of its manifest, which has those of all its files
    models: list[ModelRun] = field(default_factory=list)
    preprocessing_median_ms: float | None = None  # for one of the user's images, or else of the probes

    @property
    def exit_status(self) -> int:
        return exit_status_of(self.checks)

    @property
    def stage(self) -> Stage | None:
        """The first stage that is known to differ."""
        if self.differences:  # worked out from all the findings, and so better than any one of them
            return first_stage({difference.stage for difference in self.differences if difference.certain})
        failed = [check for check in self.checks if check.status == "failed"]
        return first_stage({finding.stage for check in failed[:1] for finding in check.findings})

    def check(self, name: str) -> Check:
        """The check of this name, such as "tensor"."""
        return {check.name: check for check in self.checks}[name]


@dataclass
class Reports(Result):
    bundles: list[Report]

    @property
    def exit_status(self) -> int:
        return exit_status_of(check for report in self.bundles for check in report.checks)


def one_for_each_stage(differences: Iterable[Difference]) -> list[Difference]:
    merged: dict[Stage, Difference] = {}
    for difference in differences:
        earlier = merged.get(difference.stage)
        merged[difference.stage] = earlier + difference if earlier else difference
    return list(merged.values())


def exit_status_of(checks: Iterable[Check]) -> int:
    statuses = {check.status for check in checks}
    return 1 if "failed" in statuses else 4 if "unavailable" in statuses else 0


def first_stage(stages: set[Stage | None]) -> Stage | None:
    return next((stage for stage in STAGES if stage in stages), None)


class Findings:
    """Collects findings, and keeps pictures for the worst few only, so that memory stays flat."""

    def __init__(self) -> None:
        self._all: list[Finding] = []
        self._pictured: list[Finding] = []

    def add(self, finding: Finding) -> None:
        self._all.append(finding)
        if finding.pictures:
            self._pictured = sorted([*self._pictured, finding], key=lambda kept: -kept.severity)
            if len(self._pictured) > _PICTURED:
                self._pictured.pop().pictures = None

    def worst_first(self) -> list[Finding]:
        return sorted(self._all, key=lambda finding: -finding.severity)

    def __len__(self) -> int:
        return len(self._all)


class ByteCheck:
    """One byte-for-byte check, case by case."""

    def __init__(self, name: str, noun: str) -> None:
        self._name, self._noun = name, noun
        self._compared = 0
        self._findings = Findings()
        self._missed: list[Finding] = []

    def add(self, finding: Finding | None) -> None:
        """None for a case whose every byte was equal."""
        self._compared += 1
        if finding:
            self._findings.add(finding)

    def missed(self, case: str, why: str) -> None:
        self._missed.append(Finding(case, None, why))

    def result(self) -> Check:
        findings, total = self._findings.worst_first(), self._compared + len(self._missed)
        missed = f"{len(self._missed)} of {counted(total, self._noun)} could not be compared"
        status: Status
        if findings:
            status, summary = (
                "failed",
                f"{len(findings)} of {counted(total, self._noun)} differ" + "s" * (len(findings) == 1),
            )
            summary += f", and {missed}" if self._missed else ""
        elif self._missed or not total:
            status, summary = "unavailable", missed if total else f"no {self._noun} to compare"
        else:
            status, summary = "passed", f"{counted(total, self._noun)} identical"
        return Check(self._name, status, summary, self._compared, findings + self._missed)


def tensor_finding(
    case: str, stage: Stage | None, gap: Distance, expected: np.ndarray, actual: np.ndarray, spec: Spec | None
) -> Finding:
    pictures = None if gap.form else Pictures(as_picture(expected, spec), as_picture(actual, spec))
    return Finding(case, stage, str(gap), gap, np.inf if gap.form else gap.mean, pictures)


def as_picture(tensor: np.ndarray, spec: Spec | None) -> np.ndarray:
    """What a model that expects `spec` sees in this tensor, thinned out to at most 640 pixels a side."""
    with np.errstate(all="ignore"):
        levels = np.clip(np.rint(np.nan_to_num(as_levels(tensor, spec))), 0, 255).astype(np.uint8)
    step = -(-max(levels.shape[:2]) // 640)
    order = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "gray": [0, 0, 0]}[spec.output.channels if spec else "rgb"]
    return np.asarray(levels[::step, ::step, order])
