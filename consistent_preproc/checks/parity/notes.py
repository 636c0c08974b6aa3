"""What a report says of a model and of how it was judged, beside the verdict."""

from __future__ import annotations

from typing import Iterator

from ...outputs.comparator import Comparator
from ...outputs.precisions import PRECISIONS
from ...outputs.tasks.parts import UNKNOWN
from ...results.report import Difference
from ...runtimes.session import ModelInfo


def training_mode(info: ModelInfo) -> Difference | None:
    if not info.training_nodes:
        return None
    message = f"the graph is in training mode, at {', '.join(info.training_nodes[:3])}"
    return Difference("training-mode", "model", message, "Call model.eval(), and export it again without training=.")


def notes_on_layout(comparator: Comparator) -> Iterator[str]:
    if comparator.layout.is_guess and comparator.unit and comparator.precision.is_reduced:
        yield f"No task was named, so the outputs were read as {comparator.unit} by their names and shapes. See --task."
    if unknown := [part.name for part in comparator.task.parts if part.meaning is UNKNOWN]:
        note = f"Judged channel by channel, since no task gives the layout: {', '.join(unknown)}."
        if not comparator.unit:
            note += f" No predictions are compared{'; see --task' if comparator.layout.is_guess else ''}."
        yield note


def notes_on_precision(info: ModelInfo, comparator: Comparator) -> Iterator[str]:
    """For a model that has failed."""
    own = "int8" if info.is_quantized else "fp16" if info.has_float16 else "fp32"
    if PRECISIONS[own].typical > comparator.precision.typical:
        yield f"This model computes in {own}, and was judged at {comparator.precision.name}. See --precision {own}."
