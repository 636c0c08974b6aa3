"""What an application made of one frame: from its function, from the files that it wrote, or from our own run."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple

import numpy as np

from ..._support.host import as_host_array
from ..._support.plurals import counted
from ..._support.tables import Table, TableRow, columns_named
from ..._support.tensorfiles import read_tensor
from ...adapters import AdaptedModel
from ...bundle import Case
from ...bundle.rawframes import in_format
from ...errors import InputError, UnavailableError, first_line
from ...inputs import Frame
from ...inputs.candidate import CandidateError, FolderCandidate, FunctionCandidate, without_batch_axis
from ...inputs.video import VideoFrame
from ...outputs.comparator import like_recorded
from ...outputs.tasks import Outputs
from ...pipeline import Pipeline
from ..application.frames import own_number
from .crops import RecordedRun


class FrameResult(NamedTuple):
    """What a two-stage application made of one frame. `boxes`, `crops` and `labels` have a row for each object."""

    tensor: Any
    """The detector's input."""
    boxes: Any
    """xyxy in the frame's pixels, as they were cropped."""
    crops: Any
    """The classifier's inputs."""
    labels: Any
    """Its class numbers."""


def from_function(
    function: FunctionCandidate, format: str | None, run: RecordedRun, case: Case, frame: Frame
) -> FrameResult:
    if format:
        given: Any = in_format(frame, format)
    elif case.raw:
        given = VideoFrame(run.detector.array(case), case.raw.format, case.raw.matrix, case.raw.range)
    else:
        given = VideoFrame(frame.rgb().copy(), "rgb")
    result = function.result(given)
    try:
        parts = [result[name] if isinstance(result, Mapping) else getattr(result, name) for name in FrameResult._fields]
        tensor, boxes, crops, labels = (as_host_array(part).copy() for part in parts)
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        wanted = "a FrameResult, or a dict of the arrays tensor, boxes, crops and labels"
        raise CandidateError(f"the candidate must return {wanted} ({first_line(error)})") from error
    return _checked(without_batch_axis(tensor), boxes, crops, labels)


def from_folder(folder: FolderCandidate, run: RecordedRun, case: Case, frame: Frame) -> FrameResult:
    """Its files are named after the case, or after the frame's number if no other case has that."""
    stems = [*filter(None, [own_number(case, run.finder.cases)]), case.name]

    def file(kind: str, *suffixes: str) -> Path:
        return folder.file([f"{stem}.{kind}" for stem in stems], suffixes)

    table = read_boxes(file("boxes", ".csv"))
    tensor = read_tensor(file("tensor", ".raw", ".npy"), run.detector.spec.output.dtype, case.tensor_shape)
    crops = np.empty(0)
    if len(table):
        shape = len(table), *run.crop_shape
        crops = read_tensor(file("crops", ".raw", ".npy"), run.classifier.spec.output.dtype, shape)
    return _checked(without_batch_axis(tensor), table[:, :4], crops, table[:, 4])


def _checked(tensor: np.ndarray, boxes: np.ndarray, crops: np.ndarray, labels: np.ndarray) -> FrameResult:
    if any(values.dtype.kind not in "iuf" for values in (tensor, boxes, crops, labels)):
        raise CandidateError("tensor, boxes, crops and labels must be arrays of numbers; a label is a class number")
    if boxes.size and boxes.shape[1:] != (4,):
        raise CandidateError(f"the boxes, of shape {boxes.shape}, are not rows of four numbers")
    count = boxes.size // 4
    if labels.size != count or not np.isfinite(labels).all() or (labels != np.round(labels)).any():
        raise CandidateError(
            f"the labels, of shape {labels.shape}, are not a class number for each of {counted(count, 'boxes')}"
        )
    if count and crops.shape[:1] != (count,):
        raise CandidateError(
            f"the crops, {crops.dtype} of shape {crops.shape}, are not one for each of {counted(count, 'boxes')}"
        )
    return FrameResult(tensor, boxes.reshape(count, 4).astype(np.float64), crops, labels.ravel().astype(np.int64))


def by_ourselves(
    backend: str | None, run: RecordedRun, detector: AdaptedModel | None, classifier: AdaptedModel | None
) -> tuple[str, Callable[[Case, Frame], FrameResult]]:
    """What runs, and the function. It takes over the models that their own checks have opened."""
    for_frames, for_crops = (Pipeline(bundle.spec, backend=backend) for bundle in (run.detector, run.classifier))
    recorded = run.classifier.outputs(run.classifier.model_cases[0])

    def result(case: Case, frame: Frame) -> FrameResult:
        if not (detector and classifier):
            raise UnavailableError("a model did not run")
        tensor = for_frames.run_frame(frame)
        outputs = _like(run.detector.outputs(case), detector.run_one(tensor, frame.size))
        boxes = run.finder.boxes(outputs, frame.size).boxes
        parts = [frame.at_box(for_crops.spec, box) for box in boxes.tolist()]
        crops = np.array([for_crops.run_frame(part) for part in parts])
        answers = (classifier.run_one(crop, part.size) for crop, part in zip(crops, parts))
        labels = [run.task.best_class(_like(recorded, answer)) for answer in answers]
        return FrameResult(tensor, boxes, crops, np.array(labels))

    return for_frames.backend_description + (f" and {detector.session.description}" if detector else ""), result


def _like(recorded: Outputs, outputs: Outputs) -> Outputs:
    return like_recorded({name: values.ndim for name, values in recorded.items()}, outputs)


_HEADINGS = (
    ("x1", "xmin", "left"),
    ("y1", "ymin", "top"),
    ("x2", "xmax", "right"),
    ("y2", "ymax", "bottom"),
    ("label", "labelid", "classid", "class"),
)
_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_boxes(path: Path) -> np.ndarray:
    """A row of x1, y1, x2, y2 and the label for each box."""
    rows = list(Table(path))
    while rows[1:] and _is_title(rows[0]):
        del rows[0]
    columns = columns_named(rows[0].cells, _HEADINGS) if rows else None
    header = rows[0].cells if columns else None
    boxes = []
    for line, cells in rows:
        if cells == header:
            continue
        fits = max(columns) < len(cells) <= len(header) if columns and header else len(cells) == len(_HEADINGS)
        numbers = [cells[column] for column in columns or range(len(_HEADINGS))] if fits else []
        if not (numbers and all(map(_NUMBER.fullmatch, numbers))):
            raise InputError(
                f"line {line} is not the five numbers x1, y1, x2, y2 and label, in that order or under "
                f"a header with those names, but {str(cells)[:120]}",
                source=path,
            )
        boxes.append(TableRow(line, numbers))
    _check_commas(boxes, path)
    return np.reshape([[float(cell.replace(",", ".")) for cell in cells] for _, cells in boxes], (-1, len(_HEADINGS)))


def _is_title(row: TableRow) -> bool:
    """A header such as x,y,w,h,label is no title: it says that the numbers are something else."""
    return sum(map(bool, row.cells)) < 4 and not _NUMBER.fullmatch(row.cells[0])


def _check_commas(boxes: list[TableRow], path: Path) -> None:
    """1,234 has a decimal comma only if another number shows that the file uses those."""
    with_comma = [(line, cell) for line, cells in boxes for cell in cells if "," in cell]
    if with_comma and all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        line, cell = with_comma[0]
        raise InputError(
            f"line {line}: {cell} could be {cell.replace(',', '.')} or {cell.replace(',', '')}", "write that", path
        )
