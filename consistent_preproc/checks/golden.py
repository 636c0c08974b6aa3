"""verify-golden: this machine, or the user's own code, against a bundle."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Any, Callable, Iterator

import numpy as np

from ..bundle import Bundle, Case
from ..difference import distance
from ..environment import changes, describe_environment
from ..errors import InputError, UnavailableError
from ..files import PathLike, as_path
from ..inputs import Frame
from ..pipeline import Pipeline
from ..tensorfiles import find_tensor, read_tensor
from .candidates import Candidate, CandidateError, call_candidate, cases_as, load_candidate, name_of, without_batch_axis
from .diagnosis.cases import Explainer
from .parity import Parity, files_check
from .report import Check, Finding, Report, Stage, Tally, tensor_finding


def verify(
    bundle: PathLike,
    *,
    backend: str | None = None,
    candidate: Candidate | None = None,
    tensors: PathLike | None = None,
    candidate_format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    model: PathLike | bool = True,
    provider: str | None = None,
    device: str | None = None,
    isa: str | None = None,
    precision: str | None = None,
) -> Report:
    """Checks a bundle. A mismatch is data in the report; bad input and a damaged bundle raise.

    `candidate` is your function from a file's path, or from an array in `candidate_format`, to a tensor.
    `tensors` is a folder of CASE.npy or CASE.raw files that your code wrote. Without either, `backend` is checked.
    `model` is False to leave the bundle's model out, or the path of another ONNX file to check in its place.
    """
    is_theirs = candidate is not None or tensors is not None
    if sum(option is not None for option in (candidate, tensors, backend)) > 1:
        raise InputError("give one of a backend, a candidate and a folder of tensors, not several")
    if (candidate_format or matrix or range) and not is_theirs:
        raise InputError("a candidate format, matrix and range go with a candidate or a folder of tensors")
    function = None if candidate is None else load_candidate(candidate)
    opened = Bundle(bundle)
    runs_model = model is not False and opened.manifest.model is not None
    options = {name: value for name, value in (("device", device), ("isa", isa)) if value}
    if provider and (str(backend).lower() == "onnx" or not runs_model):
        options["provider"] = provider
    if options and is_theirs:
        raise InputError(f"{' and '.join(options)} would have no effect on a candidate or a folder of tensors")

    model_checks, parity, notes = _check_model(opened, model, provider, precision)
    whole = _WholePipeline(opened, parity)
    explainer = Explainer(opened, from_files=candidate_format is None)
    if is_theirs:
        subject = f"the tensors in {tensors}" if candidate is None else f"the candidate {name_of(candidate)}"
        inputs = cases_as(opened, candidate_format, matrix, range)
        checks = [_check_theirs(opened, inputs, _tensor_source(opened, function, tensors), whole, explainer)]
    else:
        subject, checks = _check_ours(opened, backend, options, whole)
    report = Report(
        bundle=str(bundle),
        fingerprint=opened.manifest.fingerprint,
        backend=subject,
        checks=[files_check(opened), *checks, *model_checks, whole.result()],
        environment_changes=changes(opened.manifest.environment, describe_environment()),
        notes=notes,
    )
    if is_theirs and report.check("tensor").status == "failed":
        explainer.explain(report)
    return report


def _check_model(
    bundle: Bundle, model: PathLike | bool, provider: str | None, precision: str | None
) -> tuple[list[Check], Parity | None, list[str]]:
    if model is False or (model is True and bundle.manifest.model is None):
        return (
            [Check("model", "skipped", "left out on request" if bundle.manifest.model else "the bundle has none")],
            None,
            [],
        )
    try:
        parity = Parity(bundle, precision=precision)
    except UnavailableError as error:
        return [Check("model", "unavailable", str(error))], None, []
    checks, engine = parity.of_models(
        None if isinstance(model, bool) else model, "onnxruntime", provider, batches=False
    )
    return checks, parity, [f"The model ran on {engine}."] if any(check.compared for check in checks) else []


class _WholePipeline:
    """From each input to its tensor, and on through the model if that runs here."""

    def __init__(self, bundle: Bundle, parity: Parity | None) -> None:
        self._bundle = bundle
        self._tensors = Tally("pipeline", "end-to-end tensors")
        self._parity = parity
        self._outputs = parity.tally("pipeline") if parity and parity.session else None

    def add(self, case: Case, tensor: np.ndarray) -> Finding | None:
        finding = _compare(self._bundle, case, tensor)
        if finding:
            self._tensors.differs(Finding(case.name, None, finding.message, finding.distance, finding.severity))
        else:
            self._tensors.same()
        is_well_formed = not (finding and finding.distance and finding.distance.form)
        if self._parity and self._parity.session and self._outputs and is_well_formed:
            self._parity.add(self._outputs, case, self._parity.session.run(tensor[None]))
        return finding

    def missed(self, case: Case, why: str) -> None:
        self._tensors.missed(case.name, why)

    def result(self) -> Check:
        check = self._tensors.result()
        predictions = self._outputs.result() if self._outputs else None
        if predictions and predictions.compared:
            check.summary += f"; through the model, {predictions.summary}"
            check.figures = predictions.figures
            for finding in predictions.findings:
                finding.stage = None  # the checks before this one say where it began
            check.findings = predictions.findings or check.findings
            check.status = "failed" if predictions.status == "failed" else check.status
        return check


def _compare(bundle: Bundle, case: Case, tensor: np.ndarray) -> Finding | None:
    if bundle.is_recorded_tensor(case, tensor):
        return None
    expected = bundle.tensor(case)
    gap = distance(expected, tensor, bundle.spec)
    stage: Stage | None = None
    if gap.form:
        stage = "layout" if sorted(expected.shape) == sorted(tensor.shape) or tensor.ndim != 3 else "geometry"
    return tensor_finding(case.name, stage, gap, expected, tensor, bundle.spec)


def _check_ours(
    bundle: Bundle, backend: str | None, options: dict[str, str], whole: _WholePipeline
) -> tuple[str, list[Check]]:
    decoding, tensors = Tally("decode", "decoded inputs"), Tally("tensor", "tensors from recorded pixels")
    try:
        pipeline = Pipeline(bundle.spec, backend=backend, **options)
        for case in bundle.cases:
            frame, is_as_recorded = _check_decoding(bundle, case, decoding)
            recorded = frame if is_as_recorded else None if case.raw else bundle.recorded_frame(case)
            if frame is None:
                whole.missed(case, "it can't be decoded here")
                finding = None
            else:
                finding = whole.add(case, pipeline.run_frame(bundle.cropped(case, frame)))
            if recorded is None:
                tensors.missed(case.name, "it decodes differently here, and its recorded pixels are not stored")
                continue
            source = bundle.cropped(case, recorded)
            if not is_as_recorded:
                finding = _compare(bundle, case, pipeline.run_frame(source))
            if finding is None:
                tensors.same()
                continue
            pixels = pipeline.with_spec(bundle.spec.geometry_only()).run_frame(source)
            finding.stage = finding.stage or ("resize" if distance(bundle.pixels(case), pixels) else "normalize")
            tensors.differs(finding)
    except UnavailableError as error:
        return str(backend), [Check("tensor", "unavailable", str(error))]
    return pipeline.backend_description, [decoding.result(), tensors.result()]


def _check_decoding(bundle: Bundle, case: Case, tally: Tally) -> tuple[Frame | None, bool]:
    stage: Stage = "color" if case.raw else "decode"
    try:
        frame = bundle.frame(case)
    except InputError as error:
        tally.missed(case.name, str(error))
        return None, False
    if bundle.decodes_as_recorded(case, frame):
        tally.same()
        return frame, True
    recorded = bundle.recorded_frame(case) if case.decoded else None
    if recorded is None:
        tally.differs(Finding(case.name, stage, "the pixels differ from the recorded hash"))
    else:
        expected, actual = recorded.rgb(), frame.rgb()
        tally.differs(tensor_finding(case.name, stage, distance(expected, actual), expected, actual, None))
    return frame, False


def _tensor_source(
    bundle: Bundle, function: Callable[[Any], Any] | None, folder: PathLike | None
) -> Callable[[Case, Any], np.ndarray]:
    def call(case: Case, argument: Any) -> np.ndarray:
        assert function is not None
        if argument is None:
            raise CandidateError("its file decodes differently here, so its recorded pixels can't be handed over")
        return call_candidate(function, argument)

    def read(case: Case, argument: Any) -> np.ndarray:
        assert folder is not None
        stems = [case.name, *([PurePosixPath(case.input).name] if case.is_file else [])]
        path = find_tensor(as_path(folder), stems)
        if path is None:
            raise CandidateError(f"there is no {case.name}.npy, .raw or .bin for {case.input}")
        return without_batch_axis(read_tensor(path, bundle.spec.output.dtype, case.tensor_shape))

    return read if function is None else call


def _check_theirs(
    bundle: Bundle,
    inputs: Iterator[tuple[Case, Any]],
    tensor_of: Callable[[Case, Any], np.ndarray],
    whole: _WholePipeline,
    explainer: Explainer,
) -> Check:
    tally = Tally("tensor", "tensors")
    for case, argument in inputs:
        try:
            tensor = tensor_of(case, argument)
        except CandidateError as error:
            tally.missed(case.name, str(error))
            whole.missed(case, str(error))
            continue
        finding = whole.add(case, tensor)
        explainer.add(case, tensor, differs=finding is not None)
        if finding:
            tally.differs(finding)
        else:
            tally.same()
    return tally.result()
