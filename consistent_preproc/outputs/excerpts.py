"""As much of a large output as a check needs, so that those of hundreds of cases can be stored."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from ..spec.wording import by
from .tasks import Incomparable, Outputs, Rules, Task
from .tasks.detecting import Detector
from .tasks.listing import ListDetector

_MOST_VALUES = 8192  # of one output
_FEWEST_ROWS, _MOST_ROWS = 8, 256  # of a detector
_LEAST_SCORE = 0.4  # of the threshold. A row under it is no near tie, even at int8


class Excerpt(NamedTuple):
    """`picks` has the places that were kept of an output, by its name and axis.

    Of a detector the best rows are kept, and last of all its worst. `floor` is the best score that was left out.
    """

    values: Outputs
    picks: Mapping[tuple[str, int], np.ndarray]
    floor: float | None = None

    @classmethod
    def whole(cls, outputs: Outputs) -> Excerpt:
        return cls(outputs, {})


def excerpt_of(task: Task, outputs: Outputs, rules: Rules) -> Excerpt:
    picks: dict[tuple[str, int], np.ndarray] = {}
    floor, row_axes = None, _row_axes(task)
    if isinstance(task, Detector) and sum(outputs[name].size for name in row_axes) > _MOST_VALUES:
        scores = _row_scores(task, outputs)
        ranked = np.argsort(-scores, kind="stable")
        count = int(np.clip((scores > _LEAST_SCORE * task.threshold(rules)).sum(), _FEWEST_ROWS, _MOST_ROWS))
        if count < len(ranked) - 1:
            picks.update(dict.fromkeys(row_axes.items(), np.append(ranked[:count], ranked[-1])))
            floor = float(scores[ranked[count]])
    for name, values in outputs.items():
        if name not in row_axes:
            picks.update(
                {(name, axis): places for axis, places in _grid(values, _free_axes(task, name, values)).items()}
            )
    return Excerpt(_picked(outputs, picks), picks, floor)


def with_counterpart(task: Task, excerpt: Excerpt, actual: Outputs, rules: Rules) -> tuple[Outputs, Outputs]:
    """The excerpt, and the same places of the new outputs. Rows that only score now are added to both."""
    for name, values in excerpt.values.items():
        if name not in actual or not np.isfinite(actual[name]).all():
            return excerpt.values, actual  # which the comparator then describes
        own = {axis: places for (output, axis), places in excerpt.picks.items() if output == name}
        shape = actual[name].shape
        if own and (len(shape) != values.ndim or any(places.max() >= shape[axis] for axis, places in own.items())):
            raise Incomparable(f"{name} has shape {by(shape)}, which is not the recorded one")
    now, row_axes = _picked(actual, excerpt.picks), _row_axes(task)
    has_same_form = all(now[name].shape == values.shape for name, values in excerpt.values.items())
    if excerpt.floor is None or not (has_same_form and row_axes and excerpt.picks.keys() >= set(row_axes.items())):
        return excerpt.values, now
    assert isinstance(task, Detector), "only those have rows"
    kept = excerpt.picks[next(iter(row_axes.items()))]
    least = max(excerpt.floor + rules.precision.score_tie, task.threshold(rules))
    risen = np.setdiff1d(np.flatnonzero(_row_scores(task, actual) > least), kept)
    now = _picked(actual, {**excerpt.picks, **dict.fromkeys(row_axes.items(), np.append(kept, risen))})
    was = dict(excerpt.values)
    for name, axis in row_axes.items():
        was[name] = np.concatenate([was[name], actual[name].take(risen, axis).astype(was[name].dtype)], axis)
    scores = task.parts[1].of(was).copy()
    scores[:, len(kept) :] = scores[:, len(kept) - 1 : len(kept)]  # those of the worst row
    return task.parts[1].replaced(was, scores), now


def _picked(outputs: Outputs, picks: Mapping[tuple[str, int], np.ndarray]) -> Outputs:
    picked = dict(outputs)
    for (name, axis), places in picks.items():
        picked[name] = picked[name].take(places, axis)
    return picked


def _row_axes(task: Task) -> dict[str, int]:
    """For a detector with a row for each anchor or query, that axis of its boxes and scores."""
    if not (isinstance(task, Detector) and task.has_fixed_rows):
        return {}
    return {part.output: 1 if part.axis == 2 else 2 for part in task.parts[:2]}


def _row_scores(task: Detector, outputs: Outputs) -> np.ndarray:
    name, axis = next(iter(_row_axes(task).items()))
    return np.asarray(task.candidates(outputs).found.scores.reshape(outputs[name].shape[axis], -1).max(axis=1))


def _free_axes(task: Task, name: str, values: np.ndarray) -> list[int]:
    """Those along which any sample is as good as the whole."""
    if isinstance(task, ListDetector) and name in task.listed_outputs:
        return [values.ndim - 2, values.ndim - 1] if values.ndim > 3 else []  # the sides of its masks
    if name == task.parts[0].output and task.needs_whole_output:
        return []
    channels = {part.axis % values.ndim for part in task.parts if part.output == name and part.axis is not None}
    return [axis for axis in range(values.ndim) if axis not in channels]


def _grid(values: np.ndarray, axes: list[int]) -> dict[int, np.ndarray]:
    counts, size = {axis: values.shape[axis] for axis in axes}, values.size
    while size > _MOST_VALUES and max(counts.values(), default=0) > 4:
        longest = max(counts, key=counts.__getitem__)
        size = size // counts[longest] * (counts[longest] * 3 // 4)
        counts[longest] = counts[longest] * 3 // 4
    thinned = {axis: count for axis, count in counts.items() if count < values.shape[axis]}
    return {axis: (2 * np.arange(count) + 1) * values.shape[axis] // (2 * count) for axis, count in thinned.items()}
