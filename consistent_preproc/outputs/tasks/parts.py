"""The parts of a model's outputs. Each holds one kind of number, and so has one scale."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Mapping, NamedTuple, Sequence

import numpy as np

Outputs = Mapping[str, np.ndarray]

_SLOP = 0.01  # by which a quantised score may lie outside 0 to 1
_BLOCK = 2**17  # values, which stay in the cache
_CLEARLY = 10  # times more unlike than the first axis's, for the last axis to be taken for the channels


class Meaning(NamedTuple):
    """How a part is judged. `typical` and `largest` multiply the precision's tolerances."""

    name: str
    typical: float = 1.0
    largest: float = 1.0
    power: int = 2  # of the mean that gives the typical error
    may_jump: bool = False  # at a reduced precision, so that no single error is too large


FEATURES = Meaning("features")  # logits too
SCORES = Meaning("scores", largest=1.5)  # a sigmoid or softmax is steep in its middle
# The plain mean weighs a shift of all boxes more, and a few that jump less, than the root of the mean square does.
COORDINATES = Meaning("coordinates", typical=0.5, power=1)
UNKNOWN = Meaning("unknown")  # each channel has a scale of its own
INTEGERS = Meaning("integers", power=1)  # equal or not
PREDICTIONS = Meaning("predictions", power=1)  # class numbers, which are judged by how many of them change


@dataclasses.dataclass(frozen=True)
class Part:
    """Some `channels` along the `axis` of one output. With no axis, the whole output is one channel."""

    name: str
    output: str
    meaning: Meaning
    axis: int | None = None
    channels: tuple[int, ...] | None = None

    def of(self, outputs: Outputs) -> np.ndarray:
        """Its values as they are stored, with a row for each channel. A whole output is not copied."""
        chosen = self._channels_first(outputs[self.output])[self._index]
        return np.asarray(chosen.reshape(len(chosen), chosen.size // len(chosen)))

    def replaced(self, outputs: Outputs, values: np.ndarray) -> Outputs:
        """A copy of the outputs with other values here, given as `of` returns them."""
        whole = outputs[self.output].copy()
        view = self._channels_first(whole)
        view[self._index] = values.reshape(len(values), *view.shape[1:])  # a broadcast array stays one
        return {**outputs, self.output: whole}

    @property
    def is_whole_numbers(self) -> bool:
        return self.meaning in (INTEGERS, PREDICTIONS)

    @property
    def _index(self) -> slice | list[int]:
        return slice(None) if self.channels is None else list(self.channels)

    def _channels_first(self, output: np.ndarray) -> np.ndarray:
        return output[None] if self.axis is None else np.moveaxis(output, self.axis, 0)


def blocks(*values: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Arrays of one shape in float64, some columns at a time. A whole map in float64 could fill the memory."""
    for columns in column_slices(values[0]):
        yield [each[:, columns].astype(np.float64) for each in values]


def column_slices(values: np.ndarray) -> list[slice]:
    width = max(_BLOCK // len(values), 1)
    return [slice(start, start + width) for start in range(0, max(values.shape[1], 1), width)]


def span(start: int, count: int) -> tuple[int, ...]:
    return tuple(range(start, start + count))


def within_0_and_1(values: np.ndarray) -> np.ndarray:
    return np.asarray((values >= -_SLOP) & (values <= 1 + _SLOP))


def score_channels(part: Part, recorded: Sequence[Outputs]) -> np.ndarray:
    """Which of its channels are probabilities on every case."""
    return np.asarray(np.all([within_0_and_1(part.of(outputs)).all(axis=1) for outputs in recorded], axis=0))


def channel_peaks(part: Part, recorded: Sequence[Outputs]) -> np.ndarray:
    """Each channel's largest magnitude on any case."""
    peaks = [np.abs(block).max(axis=1, initial=0) for outputs in recorded for (block,) in blocks(part.of(outputs))]
    return np.asarray(np.max(peaks, axis=0))


def unknown_part(output: str, recorded: Sequence[Outputs]) -> Part:
    """An output that no task reads. Its channels lie along the axis after the batch, or else the last."""
    if recorded[0][output].dtype.kind != "f":
        return Part(output, output, INTEGERS)
    rank = recorded[0][output].ndim
    axes = sorted({min(1, rank - 1), rank - 1})
    unlikeness = {axis: _unlikeness(Part(output, output, UNKNOWN, axis), recorded) for axis in axes}
    first, last = axes[0], axes[-1]
    is_one_map = rank == 4 and recorded[0][output].shape[1] == 1
    axis = last if unlikeness[last] > _CLEARLY * unlikeness[first] and not is_one_map else first
    return Part(output, output, UNKNOWN, axis if unlikeness[axis] else None)


def _unlikeness(part: Part, recorded: Sequence[Outputs]) -> float:
    """The largest channel's peak over the smallest one's. 0 if the number of channels changes with the case."""
    assert part.axis is not None
    counts = {outputs[part.output].shape[part.axis] for outputs in recorded}
    if len(counts) > 1 or 0 in counts:
        return 0
    live = [peak for peak in channel_peaks(part, recorded) if peak > 0]
    return float(max(live) / min(live)) if live else 1
