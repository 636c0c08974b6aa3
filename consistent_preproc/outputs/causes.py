"""What was done to a model's outputs, where a simple change of the recorded ones gives the new ones."""

from __future__ import annotations

import itertools
from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..results.report import Difference
from .comparator import Comparator
from .tasks import Outputs, Part
from .tasks.classifier import softmax
from .tasks.parts import column_slices

_VALUES_OF_A_CASE, _MOST_CASES = 4096, 500
_FEWEST_COLUMNS = 8  # for channels to be told apart
_SUSPECTS = 512  # channels
# A channel's error against its own recording, over that against the nearest other one. Honest conversions reach 1.14.
_NEARER = 2.0
_EXPLAINS = 3.0  # a change must leave no more than a third of the error
# Peaks are clipped if they lose a tenth of the values' range on a tenth of the cases.
_FAR_BEYOND, _OFTEN, _FEWEST_CLIPPED = 0.1, 0.1, 5
_LISTED = 8


class _Sample(NamedTuple):
    """One part on all cases, with a row for each channel."""

    was: np.ndarray
    now: np.ndarray


class OutputSamples:
    """Keeps a few thousand values of each case."""

    def __init__(self, comparator: Comparator) -> None:
        self._comparator = comparator
        self._pieces: dict[Part, list[np.ndarray]] = {part: [] for part in comparator.task.parts}
        self._exchanged: dict[tuple[str, str], int] = {}
        self._cases = 0

    def add(self, expected: Outputs, actual: Outputs) -> None:
        if self._cases == _MOST_CASES:
            return
        self._cases += 1
        for part, pieces in self._pieces.items():
            was, now = part.of(expected), part.of(actual)
            columns = _telling_columns(was)
            pieces.append(np.array([was[:, columns], now[:, columns]], np.float32))
        for first, second in itertools.combinations(expected, 2):
            if _are_exchanged(*(side[name] for side in (expected, actual) for name in (first, second))):
                self._exchanged[first, second] = self._exchanged.get((first, second), 0) + 1

    def reordered(self) -> list[Difference]:
        """These fail a check by themselves: they may lie within the tolerance, and on classes that no image shows."""
        exchanged = [pair for pair, count in self._exchanged.items() if count > 0.9 * self._cases]
        if exchanged:
            message = "; ".join(f"its outputs {first} and {second} have changed places" for first, second in exchanged)
            fix = "Give the outputs their own names when you convert the model, and read them by name."
            return [Difference("outputs-exchanged", "model", message, fix)]
        return [found for part, sample in self._samples() for found in _permuted(part, sample, self._rounding(part))]

    def clipped_peaks(self) -> list[Difference]:
        """This fails a check by itself too. Only a few values are off, but they are the ones that a program reads."""
        found: list[Difference] = []
        for part, sample in self._samples():
            end, room = sample.now.max(), max(sample.was.std(), _FAR_BEYOND * np.ptp(sample.was))
            cases = [(was[now == end] > end + room).any() for was, now in self._pieces[part]]
            if sum(cases) >= max(_OFTEN * len(cases), _FEWEST_CLIPPED):
                found += _clipped(part, sample)
        return found

    def changed_values(self) -> list[Difference]:
        """For a check that has failed."""
        found: list[Difference] = []
        for part, sample in self._samples():
            is_off = _rms(sample.now - sample.was) > self._rounding(part)
            found += itertools.islice(_changes(part, sample, self._comparator.precision.typical), int(is_off))
        return found

    def _samples(self) -> Iterator[tuple[Part, _Sample]]:
        for part, pieces in self._pieces.items():
            same = [piece for piece in pieces if piece.shape[1] == pieces[0].shape[1]]
            if same and not part.is_whole_numbers and (joined := np.concatenate(same, axis=2)).size:
                yield part, _Sample(*joined.astype(np.float64))

    def _rounding(self, part: Part) -> float:
        return float(self._comparator.scales[part.name].rounding.min())


def _telling_columns(values: np.ndarray) -> np.ndarray:
    """An even spread, and those with the largest values, since most of a detector's rows are empty."""
    count = max(_VALUES_OF_A_CASE // len(values), 2)
    if values.shape[1] <= count:
        return np.arange(values.shape[1])
    peaks = np.concatenate([values[:, columns].max(axis=0) for columns in column_slices(values)])
    spread = np.linspace(0, values.shape[1] - 1, count // 2).astype(int)
    return np.union1d(spread, np.argpartition(peaks, -(count // 2))[-(count // 2) :])


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


def _are_exchanged(first: np.ndarray, second: np.ndarray, new_first: np.ndarray, new_second: np.ndarray) -> bool:
    if first.shape != second.shape or first.dtype.kind != "f" or second.dtype.kind != "f":
        return False
    step = max(first.size // _VALUES_OF_A_CASE, 1)
    a, b, new_a, new_b = (side.flat[::step].astype(np.float64) for side in (first, second, new_first, new_second))
    return _EXPLAINS * (_rms(new_a - b) + _rms(new_b - a)) < _rms(new_a - a) + _rms(new_b - b)


def _permuted(part: Part, sample: _Sample, rounding: float) -> Iterator[Difference]:
    was, now = sample
    if len(was) < 2 or was.shape[1] < _FEWEST_COLUMNS:
        return
    errors = np.sqrt(np.mean(np.square(now - was), axis=1))
    suspects = np.argsort(-errors)[: max(_SUSPECTS, 2**21 // len(was))]
    squares = (now[suspects] ** 2).sum(axis=1)[:, None] - 2 * now[suspects] @ was.T + (was**2).sum(axis=1)
    nearest = squares.argmin(axis=1)
    least = np.sqrt(np.mean(np.square(now[suspects] - was[nearest]), axis=1))
    is_moved = errors[suspects] > _NEARER * least + rounding
    sources = dict(zip(suspects[is_moved].tolist(), nearest[is_moved].tolist()))
    # Two channels that are nearly alike may drift towards each other, but they don't cross.
    while strays := [
        channel for channel, source in sources.items() if source not in sources or channel not in sources.values()
    ]:
        for channel in strays:
            del sources[channel]
    if sources:
        message = f"{_order_in_words(dict(sorted(sources.items())), len(was))} in {part.name}"
        fix = "Convert the checkpoint that the bundle was recorded from, and keep its order of classes."
        yield Difference("classes-permuted", "model", message, fix)


def _order_in_words(sources: dict[int, int], count: int) -> str:
    shifts = {(channel - source) % count for channel, source in sources.items()}
    if len(shifts) == 1 and len(sources) > max(2, count // 2):
        shift = shifts.pop()
        return f"every class has moved by {shift if shift <= count // 2 else shift - count:+d}"
    if all(sources[source] == channel for channel, source in sources.items()):
        pairs = [f"{channel} and {source}" for channel, source in sources.items() if channel < source]
        more = f", and {len(pairs) - _LISTED} more pairs" if pairs[_LISTED:] else ""
        return f"classes {', '.join(pairs[:_LISTED])}{more} are swapped"
    moves = [f"{source} is now {channel}" for channel, source in sources.items()]
    return (
        f"{len(moves)} classes are in another order ({', '.join(moves[:_LISTED])}{', ...' if moves[_LISTED:] else ''})"
    )


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(values / 2)) / 2)


def _log_softmax(values: np.ndarray) -> np.ndarray:
    shifted = values - values.max(axis=0)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=0)))


_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "softmax": lambda values: softmax(values, axis=0),
    "sigmoid": _sigmoid,
    "log-softmax": _log_softmax,
}


def _changes(part: Part, sample: _Sample, tolerance: float) -> Iterator[Difference]:
    """The likeliest first."""
    was, now = sample

    def explains(changed: np.ndarray, target: np.ndarray, other: np.ndarray) -> bool:
        left = _rms(target - changed)
        return left <= 2 * tolerance * target.std() and _EXPLAINS * left < _rms(target - other)

    for name, function in _FUNCTIONS.items():
        if explains(function(was), now, was):
            message = f"{part.name} has gone through a {name}, which the recorded model lacks"
            yield Difference("activation-added", "model", message, f"Convert the model without that {name}.")
        if explains(function(now), was, now):
            message = f"{part.name} lacks the {name} that the recorded model ends in"
            yield Difference("activation-lost", "model", message, f"Convert the model with its {name}.")
    yield from _clipped(part, sample)
    gain, offset = np.polyfit(was.ravel(), now.ravel(), 1) if was.std() else (1.0, 0.0)
    if abs(gain) * was.std() > now.std() / 2 and explains(gain * was + offset, now, was):
        scaled = [f"scaled by {gain:.3g}"] if abs(gain - 1) > 0.01 else []
        shifted = [f"shifted by {offset:.3g}"] if abs(offset) > max(_rms(now - was), was.std() / 10) / 10 else []
        fix = "Look for a scale or a zero point that is applied twice or not at all, at the output or at the input."
        if scaled or shifted:
            yield Difference("outputs-scaled", "model", f"{part.name} is {' and '.join(scaled + shifted)}", fix)


def _clipped(part: Part, sample: _Sample) -> Iterator[Difference]:
    """Values that were well beyond the new extreme now all lie on it."""
    was, now = sample
    noise, ends = _rms(now - np.clip(was, now.min(), now.max())), []
    for sign, word in ((1, "above"), (-1, "below")):
        end = sign * (sign * now).max()
        is_beyond = sign * (was - end) > 4 * noise + 1e-3 * was.std()
        if is_beyond.sum() >= 3 and np.mean(now[is_beyond] == end) > 0.9 and np.ptp(now):
            ends.append(f"{word} {end + 0:.3g}, where the recorded values reach {sign * (sign * was).max():.3g}")
    if ends:
        fix = "Calibrate by the least and greatest values, on images like those in use, or leave the output in float."
        yield Difference("outputs-clipped", "model", f"{part.name} is clipped {', and '.join(ends)}", fix)
