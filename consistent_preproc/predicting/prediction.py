"""What a model found in one frame."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, Sequence

import numpy as np

from ..errors import InputError
from ..outputs.boxes import turned_corners

ROW_FIELDS = "classes", "labels", "scores", "boxes", "angles", "keypoints", "masks"
FIELDS = (*ROW_FIELDS, "map", "embedding")
_ROWS_SHOWN = 5


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What a model found in one frame, best first and in the frame's own pixels. A field that its task lacks is None.

    An index chooses among its classes or objects, as in `found[:5]` and `found[found.scores > 0.5]`.
    """

    classes: np.ndarray | None = None
    """The number of each class, or of each object's class."""
    labels: Sequence[str] | None = None
    """Their names, or if the bundle has none, their numbers as text."""
    scores: np.ndarray | None = None
    """Their probabilities."""
    boxes: np.ndarray | None = None
    """N x 4, as xyxy. An oriented box is this one, turned about its centre."""
    angles: np.ndarray | None = None
    """By how much, in radians and clockwise."""
    keypoints: np.ndarray | None = None
    """N x K x 2, or N x K x 3 with each point's score."""
    masks: np.ndarray | None = None
    """N x H x W booleans."""
    map: np.ndarray | None = None
    """H x W class numbers, or values such as depths. A pixel that the model did not see is -1 or NaN."""
    embedding: np.ndarray | None = None
    """The vector as the model gives it."""
    tensor: Any = None
    """The model's input. It is None with tiles, as `outputs` is."""
    outputs: Mapping[str, np.ndarray] | None = None
    """The model's raw outputs, by name."""

    @property
    def corners(self) -> np.ndarray | None:
        """N x 4 x 2: the corners of each box, oriented or not."""
        if self.boxes is None:
            return None
        return turned_corners(self.boxes, np.zeros(len(self.boxes)) if self.angles is None else self.angles)

    def __getitem__(self, chosen: Any) -> Prediction:
        if isinstance(chosen, bool):
            raise InputError(
                "a prediction can't be indexed by one True or False", "compare np.array(found.labels), not the list"
            )
        columns = self.columns()
        rows = np.atleast_1d(np.arange(len(next(iter(columns.values()), ())))[chosen])
        changes: dict[str, Any] = {name: values[rows] for name, values in columns.items() if name != "labels"}
        if self.labels is not None:
            changes["labels"] = [self.labels[row] for row in rows]
        return self.replace(**changes)

    def __repr__(self) -> str:
        """Of many rows, such as a classifier's thousand, only the first five."""
        count = len(next(iter(self.columns().values()), ()))
        shown = self[:_ROWS_SHOWN].columns()
        parts = [f"{name}={values!r}" for name, values in shown.items() if name != "masks"]
        large = {name: getattr(self, name) for name in ("masks", "map", "embedding")}
        parts += [f"{name} of shape {np.shape(values)}" for name, values in large.items() if values is not None]
        parts += [f"and {count - _ROWS_SHOWN} more"] * (count > _ROWS_SHOWN)
        return f"<Prediction: {', '.join(parts)}>"

    def columns(self) -> dict[str, Any]:
        """The fields that have a row for each class or object."""
        return {name: getattr(self, name) for name in ROW_FIELDS if getattr(self, name) is not None}

    def replace(self, **changes: Any) -> Prediction:
        return dataclasses.replace(self, **changes)

    def as_json(self) -> dict[str, Any]:
        """Plain lists, of all but its masks and its map."""
        fields = {name: getattr(self, name) for name in FIELDS if name not in ("masks", "map")}
        return {name: np.asarray(values).tolist() for name, values in fields.items() if values is not None}
