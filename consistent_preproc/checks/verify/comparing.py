"""One tensor against a bundle's, and on through the model."""

from __future__ import annotations

import numpy as np

from ...bundle import Bundle
from ...bundle.routes import InputCase, expected_tensor
from ...errors import UnavailableError
from ...outputs.comparator import Comparator
from ...outputs.verdict import OutputCheck
from ...results.distance import distance
from ...results.report import ByteCheck, Check, Finding, Stage, tensor_finding
from ...runtimes import Session
from ..parity.running import add_case
from .kinds import KindCheck


def compare(bundle: Bundle, given: InputCase, tensor: np.ndarray) -> Finding | None:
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
    gap = distance(expected, tensor, bundle.spec)
    if not gap:
        return None
    stage: Stage | None = None
    if gap.form and given.case.kind is None:  # a file of some kind may have another shape from its decoding alone
        stage = "layout" if sorted(expected.shape) == sorted(tensor.shape) or tensor.ndim != 3 else "geometry"
    return tensor_finding(given.name, stage, gap, expected, tensor, bundle.spec)


class WholePipeline:
    """From each input to its tensor, and on through the model if that runs here."""

    def __init__(
        self, bundle: Bundle, kinds: KindCheck, comparator: Comparator | None, session: Session | None
    ) -> None:
        self._bundle, self._kinds, self._session = bundle, kinds, session
        self._tensors = ByteCheck("pipeline", "end-to-end tensors")
        self._outputs = OutputCheck("pipeline", comparator) if comparator else None

    def add(self, given: InputCase, tensor: np.ndarray) -> Finding | None:
        finding = compare(self._bundle, given, tensor)
        self._tensors.add(finding and Finding(given.name, None, finding.message, finding.distance, finding.severity))
        if finding:
            self._kinds.differs(given)
        is_well_formed = not (finding and finding.distance and finding.distance.form)
        if self._session and self._outputs and given.case.outputs and is_well_formed:
            add_case(self._outputs, self._bundle, given.case, self._session.run_one(tensor))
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
