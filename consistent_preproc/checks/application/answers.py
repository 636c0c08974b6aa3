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
_ROUNDED_CORNERS = 2  # pixels, by which whole numbers may miss a rectangle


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
    if "boxes" in wanted and "boxes" not in fields and given.get("corners") is not None:
        fields.update(_of_corners(_as_array(given["corners"], "corners"), is_oriented=expected.angles is not None))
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


def unknown_keys(result: Any, expected: Prediction) -> list[str]:
    """A mistyped key would otherwise pass for one that was left out."""
    if not isinstance(result, Mapping):
        return []
    known = {*keys_of(expected), "tensor", *([] if "boxes" in result else ["corners"])}
    return [str(key) for key, values in result.items() if key not in known and values is not None]


def _of_corners(corners: np.ndarray, is_oriented: bool) -> dict[str, np.ndarray]:
    if corners.size and corners.shape[1:] not in ((4, 2), (8,)):
        raise CandidateError(f"the corners, of shape {corners.shape}, are not four points for each box")
    points = corners.reshape(-1, 4, 2).astype(np.float64)
    along, across = points[:, 1] - points[:, 0], points[:, 2] - points[:, 1]
    middles, halves = points.mean(axis=1), np.linalg.norm([along, across], axis=2).T / 2
    fields = {"boxes": np.hstack([middles - halves, middles + halves]), "angles": np.arctan2(along[:, 1], along[:, 0])}
    if not is_oriented:
        fields = {"boxes": np.hstack([points.min(axis=1), points.max(axis=1)])}
    rectangles = np.asarray(Prediction(boxes=fields["boxes"], angles=fields.get("angles")).corners)
    gaps = np.abs(rectangles[:, :, None] - points[:, None]).max(axis=3).min(axis=2)
    if gaps.max(initial=0) > _ROUNDED_CORNERS:
        raise CandidateError(f"its corners are not those of {'' if is_oriented else 'upright '}rectangles, in turn")
    return fields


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


def read_result(folder: FolderCandidate, stems: Sequence[str], expected: Prediction) -> dict[str, Any]:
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
    return fields
