"""An audit of other preprocessing: the user's candidate, or the usual rewrites."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from ..errors import Error, InputError
from ..inputs.candidates import Candidate, name_of
from ..models.precisions import PRECISIONS
from ..models.tasks import Agreement, Outputs
from ..parity.judge import Judge
from ..parity.recorded import Recorded
from ..results.distance import distance
from ..results.report import Check, tensor_finding
from .handing import rewrite_by
from .items import Seen
from .ledger import Ledger
from .result import Audit
from .rewrites import Rewrite, usual_rewrites
from .survey import Subject, Survey, is_finite

# Other pixels are bound to move the outputs, so only predictions count. An embedding's cosine gets the widest room.
_PREDICTIONS_ONLY = PRECISIONS["fp32"]._replace(largest=PRECISIONS["int8"].largest)


class PipelineSurvey(Survey):
    def __init__(
        self, subject: Subject, candidate: Candidate | None, format: str | None, score_threshold: float | None
    ) -> None:
        self._candidate = None if candidate is None else name_of(candidate)
        self._rewrites: dict[str, Rewrite]
        if candidate is None:
            self._rewrites = usual_rewrites(subject.pipeline, subject.samples)
        else:
            self._rewrites = {name_of(candidate): rewrite_by(candidate, format)}
        judge = Judge(subject.layout, Recorded([]), subject.probes, _PREDICTIONS_ONLY, score_threshold=score_threshold)
        super().__init__(subject, judge, self._rewrites)

    def _compare(self, other: str, seen: Seen, tensor: np.ndarray, expected: Outputs, ledger: Ledger) -> Outputs | None:
        subject, image = self._subject, seen.item.name
        try:
            theirs = self._rewrites[other](seen)
            gap = distance(tensor, theirs, subject.pipeline.spec)
            if finding := ledger.add_tensor(image, gap):
                finding.pictures = tensor_finding(image, None, gap, tensor, theirs, subject.pipeline.spec).pictures
            actual = subject.session.run_one(theirs) if gap else expected
            agreement = self._judge.compare(image, expected, actual).agreement
            if agreement is None and is_finite(actual):
                raise InputError("the model's outputs have another shape, so they can't be compared")
        except Error as error:
            ledger.add_missed(image, str(error))
            return None
        if agreement is None:
            own = self._judge.compare(image, expected, expected).agreement or Agreement()
            agreement = own._replace(confident_changed=own.confident, message="the outputs are NaN or infinite")
        if self._judge.unit:
            ledger.add_prediction(image, agreement)
        return actual

    def _conclude(self, audit: Audit, ledgers: dict[str, Ledger], classes: Mapping[str, int] | None) -> None:
        audit.candidate = self._candidate
        audit.outcomes = [ledger.outcome(name, classes) for name, ledger in ledgers.items()]
        if not self._candidate:  # of each of the many rewrites, only the worst tensor is shown
            for outcome in audit.outcomes:
                for finding in outcome.worst[1:]:
                    finding.pictures = None
        if self._judge.unit:
            return
        if self._candidate or not self._subject.layout.is_guess:
            audit.notes.append("Only tensors are compared, since the outputs are plain values. See --task.")
        else:
            why = "the outputs don't say what they are; give --task (task=), or --task values to measure only tensors"
            audit.checks = [Check("predictions", "unavailable", why)]
