"""Which kinds of file count in one run of verify-golden, and what became of the others."""

from __future__ import annotations

from typing import Callable, Iterable

import numpy as np

from ..bundle import Bundle
from ..bundle.routes import Given
from ..errors import Error, without_caveats
from ..inputs.kinds import Kind, chosen_kinds, in_order, in_words
from ..results import FileKinds
from ..results.report import Check
from ..results.scope import is_tried
from .sources import NoTensorError


class KindsTally:
    def __init__(self, bundle: Bundle, file_kinds: str | Iterable[str] | None, all_file_kinds: bool) -> None:
        self._bundle = bundle
        self._recorded = {case.kind for case in bundle.all_cases if case.kind}
        chosen = chosen_kinds(file_kinds, all_file_kinds, default=bundle.manifest.file_kinds)
        self.counted = in_order([*chosen, *bundle.manifest.file_kinds_seen])
        self._tried: set[Kind] = set()
        self._differing: set[Kind] = set()
        self._without_tensor: set[Kind] = set()

    def counting(self, inputs: Iterable[Given], tensor_of: Callable[[Given], np.ndarray]) -> list[Given]:
        """The inputs that decide the verdict. The others are tried here, only to be named in it."""
        counting = []
        for given in inputs:
            kind = given.case.kind
            if kind is None or kind in self.counted or given.route.format:
                counting.append(given)
            elif is_tried(kind, self.counted):
                self._try(given, kind, tensor_of)
        return counting

    def _try(self, given: Given, kind: Kind, tensor_of: Callable[[Given], np.ndarray]) -> None:
        self._tried.add(kind)
        try:
            with without_caveats():
                is_equal = self._bundle.is_recorded_tensor(given.case, tensor_of(given))
        except NoTensorError:
            self._without_tensor.add(kind)
            return
        except Error:
            is_equal = False
        if not is_equal:
            self._differing.add(kind)

    def lacking(self) -> list[Check]:
        """A kind that counts, and of which the bundle has no probe, is a check that could not run."""
        kinds = set(self.counted) - self._recorded
        if not kinds:
            return []
        return [Check("kinds", "unavailable", f"the bundle has no probes of {in_words(kinds)}; record it again")]

    def result(self) -> FileKinds | None:
        """None for a bundle that was recorded without kinds of file."""
        tried = self._tried - self._without_tensor | self._differing
        return FileKinds.of(self.counted, tried, self._differing) if self._recorded else None
