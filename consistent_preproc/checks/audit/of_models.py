"""An audit of a converted model: the parity check, on a whole data set."""

from __future__ import annotations

import dataclasses
import itertools
import os
from typing import Iterable, Iterator, Mapping, Tuple, TypeVar

import numpy as np

from ...bundle.models import ModelChoice
from ...errors import InputError, LimitError, without_caveats
from ...mistakes import Source
from ...outputs.comparator import Comparator, Recorded, with_names_of
from ...outputs.controls import negative_controls
from ...outputs.counts import Counts
from ...outputs.intervals import Share
from ...outputs.precisions import Precision
from ...outputs.tasks import Outputs
from ...outputs.verdict import verdict
from ...plan import Size
from ...results.report import Check
from ..model_runs import notes_on_contract, run_of
from ..parity.comparing import chosen_precision, notes_on_layout
from ..parity.running import training_mode
from .result import Audit, Outcome, Statistics
from .survey import AuditCase, Subject, Survey, is_finite

Value = TypeVar("Value")
_Input = Tuple[np.ndarray, Size]  # a tensor, and its source's size

# The scale comes from images spread over the data set: the same ones on every rank, and no more than fit in memory.
_IMAGES_FOR_SCALE, _FEWEST_IMAGES_FOR_SCALE, _BYTES_FOR_SCALE = 32, 4, 200_000_000


class ModelSurvey(Survey):
    def __init__(
        self,
        subject: Subject,
        against: ModelChoice,
        precision: str | None,
        recorded: Precision,
        max_changed: float | None,
        score_threshold: float | None,
    ) -> None:
        self._other = subject.open_converted(against)
        self._precision = chosen_precision(precision, recorded, self._other.session, subject.model.session.precision)
        comparator = Comparator(
            subject.layout,
            Recorded.in_memory(_outputs_for_scale(subject)),
            subject.probes,
            self._precision.precision,
            max_changed=max_changed,
            score_threshold=score_threshold,
        )
        super().__init__(subject, comparator, [self._other.info.name])

    def _compare(
        self, other: str, source: Source, tensor: np.ndarray, expected: Outputs, statistics: Statistics
    ) -> Outputs:
        actual = with_names_of(expected, self._other.run_one(tensor, source.frame.size))
        comparison = self._comparator.compare(source.name, expected, actual)
        statistics.add_comparison(source.name, comparison)
        # Outputs that can't be read are a wrong answer.
        return actual if comparison.agreement else {name: np.array([np.nan]) for name in expected}

    def _conclude(self, audit: Audit, by_name: dict[str, Statistics], classes: Mapping[str, int] | None) -> None:
        ((name, statistics),) = by_name.items()
        comparator, counts = self._comparator, statistics.totals
        outcome = dataclasses.replace(
            statistics.outcome(name, classes),
            changed=Share.of(counts.changed, counts.predictions, audit.images),
            confident_changed=Share.of(counts.confident_changed, counts.confident, audit.images),
            near_ties=counts.near_ties,
        )

        causes = [training_mode(model.info) for model in (self._subject.model, self._other)]
        checks = [
            verdict("model", comparator, statistics.totals, Counts(), []),
            *self._accuracy_check(outcome),
            *(Check("graph", "failed", f"{cause.message}. {cause.mend}") for cause in causes if cause),
        ]
        audit.models.append(run_of(self._other))
        first, second = audit.models
        if first.sha256 and second.sha256 and os.path.samefile(first.name, name):
            why = "the model was compared with itself; give the converted file with --against (against=)"
            checks.append(Check("files", "unavailable", why, is_unsure=True))
        notes = [*notes_on_contract(self._other), *self._precision.notes, *notes_on_layout(comparator)]
        if all(check.status == "passed" for check in checks):
            more_checks, more_notes = negative_controls(comparator, statistics.totals)
            checks, notes = checks + more_checks, notes + more_notes
        elif checks[0].is_unsure:
            notes.append("Audit it on more images, or say with --max-changed what share you accept.")
        audit.model, audit.against, audit.precision = self._subject.model.info.name, name, comparator.precision.name
        audit.outcomes, audit.checks = [outcome], checks
        audit.notes += notes

    def _accuracy_check(self, outcome: Outcome) -> Iterator[Check]:
        """Near ties are free one by one, but not if they all go the wrong way."""
        if change := outcome.accuracy_change:
            allowed = self._comparator.budget(change.total)
            is_lost = -change.count > allowed and change.high < 0
            summary = f"{change.count:+d} of {change.total} labelled images"
            if is_lost:
                summary += f", beyond chance and the {allowed} allowed"
            yield Check("accuracy", "failed" if is_lost else "passed", summary, change.total)


def _outputs_for_scale(subject: Subject) -> Iterator[Outputs]:
    size = sum(values.nbytes for values in subject.probes[0].values())
    count = min(max(_BYTES_FOR_SCALE // max(size, 1), _FEWEST_IMAGES_FOR_SCALE), _IMAGES_FOR_SCALE)
    if subject.finder:
        tensors = _tensors_of_boxes(subject, count)
    else:
        samples = _evenly_spaced(subject.samples, count)
        tensors = _tensors(subject, (case for sample in samples for case in subject.cases_in(sample)))
    return filter(is_finite, itertools.starmap(subject.model.run_one, tensors))


def _tensors_of_boxes(subject: Subject, count: int) -> Iterator[_Input]:
    """How many boxes there are is known only at the end, so those that are kept get ever further apart."""
    kept: list[tuple[int, _Input]] = []
    step = 1
    for place, case in enumerate(case for sample in subject.samples for case in subject.cases_in(sample)):
        if place % step == 0:
            kept += [(place, tensor) for tensor in _tensors(subject, [case])]
        if len(kept) > 2 * count:
            step *= 2
            kept = [pair for pair in kept if pair[0] % step == 0]
    return (tensor for _, tensor in _evenly_spaced(kept, count))


def _tensors(subject: Subject, cases: Iterable[AuditCase]) -> Iterator[_Input]:
    for case in cases:
        try:
            with without_caveats():
                source, tensor = subject.read(case)
        except (InputError, LimitError):  # which the run itself reports
            continue
        yield tensor, source.frame.size


def _evenly_spaced(values: list[Value], count: int) -> list[Value]:
    count = min(count, len(values))
    return [values[index * len(values) // count] for index in range(count)]
