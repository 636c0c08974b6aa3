"""Which of a file's outputs is which recorded one, and how its axes lie."""

from __future__ import annotations

import itertools
from typing import Mapping, NamedTuple

import numpy as np

from ..errors import InputError, suggest
from ..outputs.tasks import Outputs

_MOST_ALIKE = 6  # outputs of one shape, whose every order is tried


class Rearrangement(NamedTuple):
    """An axis that is moved, and then axes of length 1 that are dropped and added."""

    move: tuple[int, int] | None = None
    dropped: tuple[int, ...] = ()
    added: tuple[int, ...] = ()

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = np.moveaxis(values, *self.move) if self.move else values
        values = values.squeeze(self.dropped)
        for axis in self.added:
            values = np.expand_dims(values, axis)
        return values


class Source(NamedTuple):
    """Where a recorded output comes from."""

    name: str
    rearranged: Rearrangement = Rearrangement()


def rearrangement(shape: tuple[int, ...], recorded: tuple[int, ...]) -> Rearrangement | None:
    """Only what converters do: the channels go last or first, and axes of length 1 come and go."""
    if shape == recorded:
        return Rearrangement()
    for move in [None, *([(-1, 1), (1, -1)] if len(shape) > 2 else [])]:
        moved = np.moveaxis(np.broadcast_to(0, shape), *move).shape if move else shape
        if moved == recorded:
            return Rearrangement(move)
        if moved[0] == recorded[0] and [side for side in moved if side != 1] == [
            side for side in recorded if side != 1
        ]:
            return Rearrangement(move, _ones(moved), _ones(recorded))
    return None


def _ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis, side in enumerate(shape) if axis and side == 1)


def sources_of(recorded: Outputs, actual: Outputs, said: Mapping[str, str], file: str) -> dict[str, Source]:
    """From both sides' outputs for one input. A recorded output that has no counterpart is left out."""
    for names, known, whose in ((said, recorded, "the bundle"), (said.values(), actual, file)):
        for name in names:
            if name not in known:
                raise InputError(f"{whose} has no output {name!r}", suggest(name, known))
    pairs = {**{name: name for name in recorded if name in actual and name not in said.values()}, **said}
    ours, theirs = [name for name in recorded if name not in pairs], [n for n in actual if n not in pairs.values()]
    while ours:
        shape = recorded[ours[0]].shape
        alike = [name for name in ours if recorded[name].shape == shape]
        fitting = [name for name in theirs if actual[name].shape == shape]
        if len(fitting) < len(alike):
            fitting = [name for name in theirs if rearrangement(actual[name].shape, shape)]
        if len(fitting) >= len(alike):
            pairs.update(_in_order({name: recorded[name] for name in alike}, {n: actual[n] for n in fitting}, file))
        ours, theirs = [name for name in ours if name not in alike], [n for n in theirs if n not in pairs.values()]
    lacking = [name for name in recorded if name not in pairs]
    if len(lacking) == len(theirs):  # lists of another length, or a fault that the comparison will name
        pairs.update(zip(lacking, theirs))
    return {
        name: Source(pairs[name], rearrangement(actual[pairs[name]].shape, values.shape) or Rearrangement())
        for name, values in recorded.items()
        if name in pairs
    }


def _in_order(recorded: Outputs, actual: Outputs, file: str) -> dict[str, str]:
    """Outputs of one shape keep their order. To sort them by their values would pass a file that has mixed them up."""
    in_order = dict(zip(recorded, actual))
    if len(actual) == 1:
        return in_order

    def gap(names: tuple[str, ...]) -> float:
        pairs = ((values, actual[name]) for values, name in zip(recorded.values(), names))
        moved = ((was, (rearrangement(now.shape, was.shape) or Rearrangement())(now)) for was, now in pairs)
        return sum(float(np.abs(now - was.astype(np.float64)).sum()) for was, now in moved)

    orders = itertools.permutations(actual, len(recorded)) if len(actual) <= _MOST_ALIKE else [tuple(in_order.values())]
    nearest = dict(zip(recorded, min(orders, key=gap)))
    if nearest == in_order:
        return in_order
    options = " ".join(f"--model-output {ours}={theirs}" for ours, theirs in nearest.items())
    raise InputError(
        f"its outputs {', '.join(actual)} have one shape, and by their values they are not in the recorded order",
        f"if your program reads them in their new order, add {options} (model_outputs=)",
        file,
    )
