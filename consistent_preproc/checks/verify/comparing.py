"""Tensors against a bundle's, and on through the model. For our backends, decoding is checked apart from the steps."""

from __future__ import annotations

import time
from typing import Iterable

import numpy as np

from ...adapters import AdaptedModel
from ...backends.cuda.arrays import new_device_array
from ...bundle import Bundle, Case
from ...bundle.routes import InputCase, expected_tensor
from ...errors import InputError, MismatchError, UnavailableError
from ...inputs import Frame
from ...outputs.comparator import Comparator
from ...outputs.tasks import Outputs
from ...outputs.verdict import OutputCheck
from ...pipeline import Pipeline
from ...results.distance import distance
from ...results.report import ByteCheck, Check, Finding, Stage, median_ms, tensor_finding
from ..parity.comparing import add_case
from .scope import KindCheck


def compare(bundle: Bundle, given: InputCase, tensor: np.ndarray, is_theirs: bool = False) -> Finding | None:
    """None if every byte is right. Raises UnavailableError if the right bytes can't be had on this machine."""
    has_recorded_hash = given.other_layout is None
    if has_recorded_hash and bundle.is_recorded_tensor(given.case, tensor):
        return None
    try:
        expected = expected_tensor(bundle, given)
    except UnavailableError as error:
        if not has_recorded_hash:
            raise
        return Finding(given.name, None, f"the tensor differs from the recorded hash; {error}")
    gap = distance(expected, tensor, bundle.spec, zeros_are_equal=is_theirs)
    if not gap:
        return None
    stage: Stage | None = None
    if gap.form and given.case.kind is None:  # a file of some kind may have another shape from its decoding alone
        stage = "layout" if sorted(expected.shape) == sorted(tensor.shape) or tensor.ndim != 3 else "geometry"
    return tensor_finding(given.name, stage, gap, expected, tensor, bundle.spec)


class WholePipeline:
    """From each input to its tensor, and on through the model if that runs here."""

    def __init__(
        self, bundle: Bundle, kinds: KindCheck, comparator: Comparator | None, model: AdaptedModel | None
    ) -> None:
        self._bundle, self._kinds, self._model = bundle, kinds, model
        self._seconds: dict[bool, list[float]] = {False: [], True: []}  # by whether the case is a probe
        self._tensors = ByteCheck("pipeline", "end-to-end tensors")
        self._outputs = OutputCheck("pipeline", comparator, is_partial=True) if comparator else None

    def add_time(self, given: InputCase, seconds: float | None) -> None:
        if seconds is not None:
            self._seconds[given.case.is_probe].append(seconds)

    def median_ms(self) -> float | None:
        return median_ms(self._seconds[False] or self._seconds[True])

    def run(self, given: InputCase, pipeline: Pipeline, frame: Frame) -> Finding | None:
        """One of our backends. On the cuda backend, an engine reads the tensor where the kernel has left it."""
        if pipeline.backend == "cuda" and self._model and self._model.takes_gpu_arrays and given.case.outputs:
            on_gpu = new_device_array(given.case.tensor_shape, pipeline.spec.output.dtype)
            pipeline.run_frame(frame, on_gpu)
            outputs = self._model.run_one(on_gpu, frame.size)  # before anything waits for the kernel
            return self.add(given, on_gpu.numpy(), outputs=outputs)
        started = time.perf_counter()
        tensor = pipeline.run_frame(frame)
        self.add_time(given, time.perf_counter() - started)
        return self.add(given, tensor)

    def add(
        self, given: InputCase, tensor: np.ndarray, is_theirs: bool = False, outputs: Outputs | None = None
    ) -> Finding | None:
        finding = compare(self._bundle, given, tensor, is_theirs)
        self._tensors.add(finding and Finding(given.name, None, finding.message, finding.distance, finding.severity))
        if finding:
            self._kinds.differs(given)
        is_well_formed = not (finding and finding.distance and finding.distance.form)
        if self._model and self._outputs and given.case.outputs and is_well_formed:
            outputs = outputs or self._model.run_one(tensor, self._bundle.source_size(given.case))
            add_case(self._outputs, self._bundle, given.case, outputs)
        return finding

    def missed(self, name: str, why: str) -> None:
        self._tensors.missed(name, why)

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


def check_backend(
    bundle: Bundle, backend: str | None, options: dict[str, str], inputs: Iterable[InputCase], whole: WholePipeline
) -> tuple[str, list[Check]]:
    """What ran, and its checks."""
    try:
        pipeline = Pipeline(bundle.spec, backend=backend, **options)
        return pipeline.backend_description, _check_pipeline(bundle, pipeline, inputs, whole)
    except UnavailableError as error:
        return str(backend), [Check("tensor", "unavailable", str(error))]
    except MismatchError as error:  # the backend's check of itself
        return str(backend), [Check("tensor", "failed", str(error))]


def _check_pipeline(
    bundle: Bundle, pipeline: Pipeline, inputs: Iterable[InputCase], whole: WholePipeline
) -> list[Check]:
    decoding, tensors = ByteCheck("decode", "decoded inputs"), ByteCheck("tensor", "tensors from recorded pixels")
    for given in inputs:
        case = given.case
        frame, is_as_recorded = _check_decoding(bundle, case, decoding)
        recorded = frame if is_as_recorded else None if case.raw else bundle.recorded_frame(case)
        if frame is None:
            whole.missed(case.name, "it can't be decoded here")
            finding = None
        else:
            finding = whole.run(given, pipeline, bundle.cropped(case, frame))
        if recorded is None:
            tensors.missed(case.name, "it decodes differently here, and its recorded pixels are not stored")
            continue
        source = bundle.cropped(case, recorded)
        if not is_as_recorded:
            finding = compare(bundle, given, pipeline.run_frame(source))
        if finding and finding.distance and not finding.stage:
            pixels = pipeline.with_spec(bundle.spec.geometry_only()).run_frame(source)
            finding.stage = "resize" if distance(bundle.pixels(case), pixels) else "normalize"
        tensors.add(finding)
    return [decoding.result(), tensors.result()]


def _check_decoding(bundle: Bundle, case: Case, check: ByteCheck) -> tuple[Frame | None, bool]:
    if case.seed:  # generated, so there is nothing to decode
        return bundle.frame(case), True
    stage: Stage = "color" if case.raw else "decode"
    try:
        frame = bundle.frame(case)
    except (InputError, UnavailableError) as error:
        check.missed(case.name, str(error))
        return None, False
    if bundle.decodes_as_recorded(case, frame):
        check.add(None)
        return frame, True
    recorded = bundle.recorded_frame(case) if case.decoded else None
    if recorded is None:
        check.add(Finding(case.name, stage, "the pixels differ from the recorded hash"))
    else:
        expected, actual = recorded.rgb(), frame.rgb()
        check.add(tensor_finding(case.name, stage, distance(expected, actual), expected, actual, None))
    return frame, False
