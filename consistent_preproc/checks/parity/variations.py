"""A model on variations of the user's images: the recorded ones, and further ones that the bundle's model judges."""

from __future__ import annotations

import functools
import itertools
import time
from typing import Callable, Iterator

import numpy as np

from ..._support.bounds import limits
from ...adapters import AdaptedModel
from ...bundle import Bundle
from ...bundle.manifest import Variation
from ...bundle.models import open_model, recorded_model
from ...bundle.variations import USUAL_COUNT, RecordedVariations, Variator, name_of
from ...errors import InputError, UnavailableError
from ...inputs.candidate import CandidateError
from ...outputs.comparator import Comparator
from ...outputs.excerpts import Excerpt
from ...outputs.intervals import cases_to_bound
from ...outputs.precisions import Precision
from ...outputs.tasks import Outputs
from ...outputs.verdict import OutputCheck
from ...plan import Size
from ...plan.extent import fixed_size

RunVariation = Callable[[str, np.ndarray, Size], Outputs]  # from its name, its tensor and its size

_LOOKS = 40, 160  # variations, which are enough to name the cause of a clear failure
_MOST = 2000


def fewest_for(precision: Precision) -> int:
    """On fewer variations no model can pass. The blank ones don't count."""
    return cases_to_bound(2 * precision.changed) * 11 // 10


def check_variations(count: int | None) -> None:
    if count is not None and (not isinstance(count, int) or count < 0):
        raise InputError(f"variations must be a whole number from 0, not {count!r}")


def all_variations(bundle: Bundle) -> Iterator[Variation]:
    """The recorded ones first."""
    recorded = RecordedVariations(bundle).cases
    known = {variation.replace(tensor_crc=None) for variation in recorded}
    yield from recorded
    yield from (variation for variation in Variator(bundle).drawn() if variation not in known)


class VariationRun:
    """`count` is how many the user asked for. Without `may_add`, only the recorded ones are run."""

    def __init__(self, bundle: Bundle, comparator: Comparator, count: int | None, may_add: bool) -> None:
        check_variations(count)
        self._bundle, self._comparator, self._count, self._may_add = bundle, comparator, count, may_add
        self._recorded, self._variator = RecordedVariations(bundle), Variator(bundle)
        self.notes: list[str] = []

    def add_to(self, check: OutputCheck, run: RunVariation) -> None:
        added, deadline = 0, None
        for number, variation in enumerate(itertools.islice(all_variations(self._bundle), self._count)):
            if number in _LOOKS and check.has_clearly_failed() and (number == _LOOKS[-1] or not check.may_name_a_shape):
                break
            is_recorded = number < len(self._recorded.cases)
            if not is_recorded:
                deadline = deadline or time.monotonic() + 3 * limits.value_of("variation_seconds")  # two models run
                if not self._needs_more(check, number, deadline) or self._own_model is None:
                    break
            name = name_of(number, variation)
            try:
                tensor = self._variator.tensor(variation)
                excerpt = self._recorded.excerpt(number) if is_recorded else self._by_own_model(tensor, variation.size)
                if excerpt:
                    picture = functools.partial(self._variator.picture, variation)
                    check.add_variation(
                        name,
                        excerpt,
                        run(name, tensor, variation.size),
                        variation.is_probe,
                        self._shape(tensor),
                        picture,
                    )
                    added += not is_recorded
            except (UnavailableError, CandidateError) as error:
                check.missed(name, str(error))
        if added:
            self.notes.append(f"On {added} variations that were not recorded, it was compared with the bundle's model.")

    def _needs_more(self, check: OutputCheck, number: int, deadline: float) -> bool:
        precision = self._comparator.precision
        if not self._may_add or self._count is not None:
            return self._may_add
        if not precision.is_reduced or number >= _MOST:
            return False
        share = check.judged.share_changed
        is_short = (
            share is not None and share.high > 2 * precision.changed and self._comparator.seems_within_budget(share)
        )
        return number < fewest_for(precision) or ((number < USUAL_COUNT or is_short) and time.monotonic() < deadline)

    @functools.cached_property
    def _own_model(self) -> AdaptedModel | None:
        """If it runs here, and gives its recorded outputs."""
        try:
            model = open_model(self._bundle)
            case = self._bundle.model_cases[-1]
            outputs = model.run_one(self._bundle.tensor(case), self._bundle.source_size(case))
        except UnavailableError as error:
            self.notes.append(f"More variations would need the bundle's own model, and {error}.")
            return None
        is_the_reference = model.session.precision == "fp32" or not recorded_model(self._bundle).has_checkpoints_outputs
        comparison = self._comparator.compare(case.name, self._bundle.outputs(case), outputs)
        return model if is_the_reference and not comparison.faults else None

    def _by_own_model(self, tensor: np.ndarray, source_size: Size) -> Excerpt | None:
        assert self._own_model
        outputs = self._own_model.run_one(tensor, source_size)
        return Excerpt.whole(outputs) if all(np.isfinite(values).all() for values in outputs.values()) else None

    def _shape(self, tensor: np.ndarray) -> str:
        if fixed_size(self._bundle.spec):
            return ""
        height, width, _ = self._bundle.spec.output.as_hwc(tensor).shape
        return "taller than wide" if height > width else "wider than tall" if height < width else ""
