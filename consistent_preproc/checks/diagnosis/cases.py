"""The explanation of a failed verify-golden, from no more than the bundle's own cases."""

from __future__ import annotations

import numpy as np

from ...bundle import Bundle, Case
from ...errors import Error
from ...files import read_bytes
from ...inputs import Frame
from ..report import Report
from .conclusion import conclude
from .evidence import Observation, Role
from .inference import Inference

_MOST_IMAGES = 4  # of the user's own, so that memory does not grow with the bundle


class Explainer:
    """Keeps the tensors of the probes, and of the first few other cases that fail."""

    def __init__(self, bundle: Bundle, from_files: bool) -> None:
        self._bundle, self._from_files = bundle, from_files
        self._tensors: list[tuple[Case, np.ndarray]] = []
        self._images = 0

    def add(self, case: Case, tensor: np.ndarray, differs: bool) -> None:
        if case.origin == "probe" or (differs and self._images < _MOST_IMAGES):
            self._images += case.origin != "probe"
            self._tensors.append((case, tensor))

    def explain(self, report: Report) -> None:
        try:
            seen = [seen for case, tensor in self._tensors if (seen := self._observation(case, tensor))]
            diagnosis = conclude("", Inference(seen, self._bundle.spec), seen, [])
        except Error as error:
            report.notes.append(f"No cause is named: {error}")
            return
        report.differences += diagnosis.differences
        if diagnosis.residual:
            report.notes.append(f"The closest pipeline is not exact: {diagnosis.residual}. diagnose may find more.")

    def _observation(self, case: Case, tensor: np.ndarray) -> Observation | None:
        is_jpeg = case.input.endswith(".jpg")
        source: Frame | bytes
        if self._from_files and (is_jpeg or case.origin != "probe"):
            role, source = Role.JPEG if is_jpeg else Role.CHECK, read_bytes(self._bundle.folder / case.input)
        elif frame := self._bundle.recorded_frame(case):
            role, source = _role_of(case), self._bundle.cropped(case, frame)
        else:
            return None
        return Observation(case.name, role, source, tensor)


def _role_of(case: Case) -> Role:
    if case.name == "pure-colors":
        return Role.LEVELS
    is_patchwork = case.origin == "probe" and case.box is None and not case.name.endswith(("detail", "needle"))
    return Role.MARKERS if is_patchwork else Role.TEXTURE
