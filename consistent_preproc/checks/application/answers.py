"""What an application made of a frame: what its function returned, or what its program wrote."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from ..._support import jsontext
from ..._support.files import decode_text, read_bytes
from ..._support.host import as_host_array
from ..._support.tensorfiles import SUFFIXES, read_tensor
from ...errors import InputError, first_line
from ...inputs.candidate import CandidateError, FolderCandidate, without_batch_axis
from ...predicting.prediction import FIELDS, Prediction

KEYS = (*FIELDS, "tensor")


def keys_of(found: Prediction) -> list[str]:
    return [key for key in KEYS if getattr(found, key) is not None]


def as_answer(result: Any, expected: Prediction) -> Prediction:
    """A copy, with arrays of the usual shapes. `expected` says which keys the task has."""
    if not isinstance(result, (Prediction, Mapping)):
        raise CandidateError(f"the application returned a {type(result).__name__}, and not a Prediction or a dict")
    given = vars(result) if isinstance(result, Prediction) else result
    wanted = [*keys_of(expected), "tensor"]
    fields: dict[str, Any] = {key: _as_array(given[key], key) for key in wanted if given.get(key) is not None}
    if "labels" in fields and fields["labels"].dtype.kind != "U":  # as torchvision and transformers call the classes
        numbers = fields.pop("labels")
        fields.setdefault("classes", numbers)
    _check_keys(fields, expected)

    for key in fields.keys() & {"classes", "labels", "scores", "angles", "embedding"}:
        fields[key] = fields[key].ravel()
    if "boxes" in fields:
        if fields["boxes"].size and fields["boxes"].shape[1:] != (4,):
            raise CandidateError(f"the boxes, of shape {fields['boxes'].shape}, are not rows of four numbers")
        fields["boxes"] = fields["boxes"].reshape(-1, 4).astype(np.float64)
    if "masks" in fields and fields["masks"].ndim == 4 and fields["masks"].shape[1] == 1:
        fields["masks"] = fields["masks"][:, 0]
    if "map" in fields:
        fields["map"] = fields["map"].squeeze()
    if "tensor" in fields:
        fields["tensor"] = without_batch_axis(fields["tensor"])
    labels = fields.pop("labels").tolist() if "labels" in fields else None
    answer = Prediction(labels=labels, **fields)
    counts = {key: len(values) for key, values in answer.columns().items()}
    if len(set(counts.values())) > 1:
        raise CandidateError(f"its rows don't match: {', '.join(f'{count} {key}' for key, count in counts.items())}")
    return answer


def _as_array(values: Any, key: str) -> np.ndarray:
    try:
        array = np.atleast_1d(as_host_array(values)).copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise CandidateError(f"its {key} are no array ({first_line(error)})") from error
    if key == "labels" and (not array.size or all(isinstance(each, str) for each in array.flat)):
        return array.astype(str)
    if array.dtype.kind not in "biuf":
        raise CandidateError(f"its {key} must be numbers, and begin {array.ravel()[:3].tolist()!r:.60}")
    return array


def _check_keys(fields: Mapping[str, Any], expected: Prediction) -> None:
    main = next(key for key in ("boxes", "map", "embedding", "classes") if getattr(expected, key) is not None)
    if main not in fields and not (main == "classes" and "labels" in fields):
        raise CandidateError(f"its result has no {main}{' or labels' if main == 'classes' else ''}")


def read_answer(folder: FolderCandidate, stems: Sequence[str], expected: Prediction) -> Prediction:
    """NAME.json has the keys of a Prediction. Large arrays lie beside it, as NAME.masks.npy or NAME.map.raw."""
    fields: dict[str, Any] = {}
    has_only_a_map = expected.map is not None
    if path := folder.find(stems, [".json"]) if has_only_a_map else folder.file(stems, [".json"]):
        written = jsontext.parse(decode_text(read_bytes(path, "table_bytes"), path), path, ignores_case=True)
        if not isinstance(written, dict):
            raise InputError('is not an object such as {"classes": [3], "scores": [0.9]}', source=path)
        fields = {key.strip().lower(): value for key, value in written.items()}
    for key in ("tensor", "masks", "map"):
        like = getattr(expected, key)
        if like is not None and (path := folder.find([f"{stem}.{key}" for stem in stems], SUFFIXES)):
            shape = (np.size(fields.get("boxes", ())) // 4, *like.shape[1:]) if key == "masks" else like.shape
            fields[key] = read_tensor(path, np.uint8 if key == "masks" else like.dtype, shape)
    return as_answer(fields, expected)
