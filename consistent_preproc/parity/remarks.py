"""What a report says of a model and of how it was judged, beside the verdict."""

from __future__ import annotations

from typing import Iterator

from ..models.onnxfile import ModelInfo
from ..models.precisions import PRECISIONS
from ..models.tasks.parts import UNKNOWN
from ..results.report import Difference
from .judge import Judge

ONNX_OUTPUTS = "To check the ONNX file against its checkpoint, record the bundle with cp.export(model, ..., onnx=FILE)."


def training_mode(info: ModelInfo) -> Difference | None:
    if not info.training_nodes:
        return None
    message = f"the graph is in training mode, at {', '.join(info.training_nodes[:3])}"
    return Difference("model", message, "Call model.eval(), and export it again without training=.")


def notes_on_layout(judge: Judge) -> Iterator[str]:
    if judge.layout.is_guess and judge.unit and judge.precision.is_reduced:
        yield f"No task was named, so the outputs were read as {judge.unit} by their names and shapes. See --task."
    if unknown := [part.name for part in judge.task.parts if part.meaning is UNKNOWN]:
        advice = "" if judge.unit else " No predictions are compared" + "; see --task" * judge.layout.is_guess + "."
        yield f"Judged channel by channel, since no task gives the layout: {', '.join(unknown)}.{advice}"


def notes_on_precision(info: ModelInfo, judge: Judge) -> Iterator[str]:
    """For a model that has failed."""
    own = "int8" if info.is_quantized else "fp16" if info.has_float16 else "fp32"
    if PRECISIONS[own].typical > judge.precision.typical:
        yield f"This model computes in {own}, and was judged at {judge.precision.name}. See --precision {own}."
