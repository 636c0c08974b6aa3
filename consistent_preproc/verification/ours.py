"""One of our own backends against a bundle, with decoding checked apart from the steps."""

from __future__ import annotations

from typing import Iterable

from ..bundle import Bundle, Case
from ..bundle.routes import Given
from ..errors import InputError, UnavailableError
from ..inputs import Frame
from ..pipeline import Pipeline
from ..results.distance import distance
from ..results.report import Check, Finding, Stage, Tally, tensor_finding
from .comparing import WholePipeline, compare


def check_ours(bundle: Bundle, pipeline: Pipeline, inputs: Iterable[Given], whole: WholePipeline) -> list[Check]:
    decoding, tensors = Tally("decode", "decoded inputs"), Tally("tensor", "tensors from recorded pixels")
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
        if finding is None:
            tensors.same()
            continue
        if finding.distance and not finding.stage:
            pixels = pipeline.with_spec(bundle.spec.geometry_only()).run_frame(source)
            finding.stage = "resize" if distance(bundle.pixels(case), pixels) else "normalize"
        tensors.differs(finding)
    return [decoding.result(), tensors.result()]


def _check_decoding(bundle: Bundle, case: Case, tally: Tally) -> tuple[Frame | None, bool]:
    if case.seed:  # generated, so there is nothing to decode
        return bundle.frame(case), True
    stage: Stage = "color" if case.raw else "decode"
    try:
        frame = bundle.frame(case)
    except (InputError, UnavailableError) as error:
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
