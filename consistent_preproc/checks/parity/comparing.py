"""The comparator for a bundle's model, and the precision that it judges at."""

from __future__ import annotations

import functools
from typing import Iterator, NamedTuple

from ...bundle import Bundle, Case
from ...bundle.models import recorded_model
from ...bundle.variations import RecordedVariations
from ...outputs.comparator import Comparator, Recorded
from ...outputs.precisions import Precision, coarsest, precision_named
from ...outputs.tasks import Outputs, chosen_layout
from ...outputs.tasks.parts import UNKNOWN
from ...outputs.verdict import OutputCheck
from ...runtimes import Session
from ...runtimes.onnx_file import OnnxInfo


class ParityOptions(NamedTuple):
    """Each takes the place of what the bundle has recorded."""

    precision: str | None = None
    task: str | None = None
    score_threshold: float | None = None
    max_changed: float | None = None
    top_k: int = 1
    variations: int | None = None


class ChosenPrecision(NamedTuple):
    precision: Precision
    notes: list[str]  # how it was found, unless that is plain


def chosen_precision(
    asked: str | None, recorded: Precision, session: Session, reference: str | None
) -> ChosenPrecision:
    """`reference` is the precision of the model that it is compared with, which brings its own noise."""
    wanted = precision_named(asked) if asked else recorded
    if session.precision is None or reference is None:
        return ChosenPrecision(wanted, [] if asked else [_NOT_KNOWN.format(wanted.name)])
    own = coarsest(session.precision, reference)
    found = f"the file is {session.info.precision}, and the runtime computes floats in {session.arithmetic}"
    if session.arithmetic is None:
        found = f"the file is {session.info.precision}"
    if own.name != session.precision:
        found = f"the model that it is compared with is {reference}"
    is_plain = isinstance(session.info, OnnxInfo) and not own.is_reduced
    if own.name == wanted.name:
        return ChosenPrecision(wanted, [] if is_plain else [f"It was judged at {own.name}: {found}."])
    if asked and own.is_reduced:
        advice = f" See --precision {own.name}." if own.typical > wanted.typical else ""
        return ChosenPrecision(wanted, [f"It was judged at {wanted.name}, as you asked, though {found}.{advice}"])
    not_as_asked = f", and not at {wanted.name}" if asked else ""
    return ChosenPrecision(
        own, [f"It was judged at {own.name}{not_as_asked}: {found}."] if asked or not is_plain else []
    )


_NOT_KNOWN = "It was judged at the bundle's {}, since the runtime does not say how it computes. See --precision."


def comparator_for(bundle: Bundle, options: ParityOptions, precision: Precision | None = None) -> Comparator:
    """At `precision`, or else at that of the options, or else at the bundle's."""
    model, layout = recorded_model(bundle), recorded_model(bundle).layout
    precision = precision or (precision_named(options.precision) if options.precision else model.precision)
    readers = [(case.is_probe, functools.partial(bundle.outputs, case)) for case in bundle.model_cases]
    return Comparator(
        chosen_layout(options.task, layout, bundle.outputs(bundle.model_cases[0])) if options.task else layout,
        Recorded(read for is_probe, read in readers if not is_probe),
        Recorded(read for is_probe, read in readers if is_probe),
        precision,
        max_changed=options.max_changed,
        top_k=options.top_k,
        score_threshold=model.score_threshold if options.score_threshold is None else options.score_threshold,
        varied=RecordedVariations(bundle).varied() if precision.is_reduced else None,
    )


def add_case(check: OutputCheck, bundle: Bundle, case: Case, actual: Outputs) -> None:
    picture = functools.partial(bundle.pixels, case)
    check.add(case.name, bundle.outputs(case), actual, is_probe=case.is_probe, picture=picture)


def notes_on_layout(comparator: Comparator) -> Iterator[str]:
    if comparator.layout.is_guess and comparator.unit and comparator.precision.is_reduced:
        yield f"No task was named, so the outputs were read as {comparator.unit} by their names and shapes. See --task."
    if unknown := [part.name for part in comparator.task.parts if part.meaning is UNKNOWN]:
        note = f"Judged channel by channel, since no task gives the layout: {', '.join(unknown)}."
        if not comparator.unit:
            note += f" No predictions are compared{'; see --task' if comparator.layout.is_guess else ''}."
        yield note
