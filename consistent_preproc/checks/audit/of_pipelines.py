"""An audit of other preprocessing: the user's candidate, or the usual ports."""

from __future__ import annotations

import contextlib
import functools
from typing import Mapping

import numpy as np

from ...backends.reference import run_stage
from ...bundle.rawframes import in_format
from ...errors import Error, InputError, LimitError
from ...inputs.arrays import known_format
from ...inputs.candidate import FunctionCandidate
from ...inputs.encoding import encoded
from ...inputs.samples import Sample
from ...mistakes import Source
from ...mistakes.libraries import Port, usual_ports
from ...outputs.comparator import Comparator, Recorded
from ...outputs.precisions import PRECISIONS
from ...outputs.tasks import Agreement, Outputs
from ...results.distance import distance
from ...results.report import Check, tensor_finding
from ...spec import Spec
from .result import Audit, Statistics
from .survey import Subject, Survey, is_finite

# Other pixels are bound to move the outputs, so only predictions count. An embedding's cosine gets the widest room.
_PREDICTIONS_ONLY = PRECISIONS["fp32"]._replace(largest=PRECISIONS["int8"].largest)


class PipelineSurvey(Survey):
    def __init__(
        self, subject: Subject, candidate: FunctionCandidate | None, format: str | None, score_threshold: float | None
    ) -> None:
        self._candidate = candidate.name if candidate else None
        self._ports: dict[str, Port]
        if candidate is None:
            has_files = any(sample.is_image_file for sample in subject.samples)
            has_yuv = _has_yuv(subject.pipeline.spec, subject.samples)
            self._ports = usual_ports(subject.pipeline, run_stage, has_files, has_yuv)
        else:
            self._ports = {candidate.name: functools.partial(_by_candidate, candidate, format and known_format(format))}
        comparator = Comparator(
            subject.layout, Recorded([]), subject.probes, _PREDICTIONS_ONLY, score_threshold=score_threshold
        )
        super().__init__(subject, comparator, self._ports)

    def _compare(
        self, other: str, source: Source, tensor: np.ndarray, expected: Outputs, statistics: Statistics
    ) -> Outputs | None:
        subject, image = self._subject, source.name
        try:
            theirs = self._ports[other](source)
            gap = distance(tensor, theirs, subject.pipeline.spec, zeros_are_equal=True)
            if finding := statistics.add_tensor(image, gap):
                finding.pictures = tensor_finding(image, None, gap, tensor, theirs, subject.pipeline.spec).pictures
            actual = subject.model.run_one(theirs, source.frame.size) if gap else expected
            agreement = self._comparator.compare(image, expected, actual).agreement
            if agreement is None and is_finite(actual):
                raise InputError("the model's outputs have another shape, so they can't be compared")
        except Error as error:
            statistics.add_missed(image, str(error))
            return None
        if agreement is None:
            own = self._comparator.compare(image, expected, expected).agreement or Agreement()
            agreement = own._replace(
                changed=1, confident_changed=own.confident, message="the outputs are NaN or infinite"
            )
        if self._comparator.unit:
            statistics.add_prediction(image, agreement)
        return actual

    def _conclude(self, audit: Audit, by_name: dict[str, Statistics], classes: Mapping[str, int] | None) -> None:
        audit.candidate = self._candidate
        audit.outcomes = [statistics.outcome(name, classes) for name, statistics in by_name.items()]
        if not self._candidate:  # of each of the many ports, only the worst tensor is shown
            for outcome in audit.outcomes:
                for finding in outcome.worst[1:]:
                    finding.pictures = None
        if self._comparator.unit:
            return
        if self._candidate or not self._subject.layout.is_guess:
            audit.notes.append("Only tensors are compared, since the outputs are plain values. See --task.")
        else:
            why = "the outputs don't say what they are; give --task (task=), or --task values to measure only tensors"
            audit.checks = [Check("predictions", "unavailable", why)]


def _by_candidate(candidate: FunctionCandidate, format: str | None, source: Source) -> np.ndarray:
    """It gets an array in `format`, or else a file. What is no file becomes a PNG, which keeps its pixels."""
    if format:
        return candidate.tensor_of(in_format(source.whole, format), *filter(None, [source.box]))
    if source.file and not source.box:
        return candidate.tensor_of(str(source.file))
    return candidate.tensor_of_file("image.png", encoded(source.frame.rgb(), "PNG"))


def _has_yuv(spec: Spec, samples: list[Sample]) -> bool:
    """Judged by one frame of each video or stack."""
    firsts = {sample.source: sample for sample in reversed(samples) if not sample.is_image_file}
    for sample in firsts.values():
        with contextlib.suppress(InputError, LimitError):  # which the run itself reports
            if sample.frame(spec.decode).yuv:
                return True
    return False
