"""One of our own backends against a bundle, with decoding checked apart from the steps."""

from __future__ import annotations

from typing import Iterable

from ...bundle import Bundle, Case
from ...bundle.routes import InputCase
from ...errors import InputError, MismatchError, UnavailableError
from ...inputs import Frame
from ...pipeline import Pipeline
from ...results.distance import distance
from ...results.report import ByteCheck, Check, Finding, Stage, tensor_finding
from .comparing import WholePipeline, compare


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
            finding = whole.add(given, pipeline.run_frame(bundle.cropped(case, frame)))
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
