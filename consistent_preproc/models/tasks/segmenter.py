"""A map of scores for each class, or one map of class numbers."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from .base import Agreement, Rules, Task, are_probabilities, main_output
from .classes import are_near_ties, two_or_more
from .parts import FEATURES, PREDICTIONS, SCORES, Outputs, Part

_REGION = 0.01  # of an image. Less than that is a speck, which may come and go


class Segmenter(Task):
    cases_to_lose_a_class = 1

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        rank = 4 if any(values.ndim == 4 for values in recorded[0].values()) else 3
        output = main_output(recorded[0], rank)
        sample = recorded[0][output]
        axis = _class_axis(sample.shape) if rank == 4 else None
        self._are_probabilities = are_probabilities(output, recorded)
        meaning = SCORES if self._are_probabilities else FEATURES
        if sample.dtype.kind != "f" and (axis is None or sample.shape[axis] == 1):
            meaning = PREDICTIONS
        self._maps = Part(output, output, meaning, axis)
        return [self._maps]

    def unit(self, rules: Rules) -> str:
        return "pixel labels"

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        maps = self._maps.of(expected), self._maps.of(actual)
        if self._maps.meaning is PREDICTIONS:
            (was,), (now,) = maps
            differing = changed = np.flatnonzero(was != now)
        else:
            scores, new_scores = (two_or_more(one, self._are_probabilities) for one in maps)
            was, now = scores.argmax(axis=0), new_scores.argmax(axis=0)
            differing = np.flatnonzero(was != now)
            ties = are_near_ties(scores[:, differing], was[differing], now[differing], self._are_probabilities, rules)
            changed = differing[~ties]
        classes_now = frozenset(np.unique(now).astype(int).tolist())
        labels, counts = np.unique(was[changed], return_counts=True)
        return Agreement(
            total=was.size,
            changed=changed.size,
            near_ties=differing.size - changed.size,
            message=f"pixel agreement is {100 * (1 - changed.size / was.size):.4g}%" if changed.size else "",
            confidence=changed.size / was.size,
            classes_now=classes_now,
            classes_gone=frozenset(labels[counts >= _REGION * was.size].astype(int).tolist()) - classes_now,
        )


def _class_axis(shape: tuple[int, ...]) -> int:
    _, first, middle, last = shape
    is_channels_last = first == middle != last or 4 * last <= min(first, middle)
    return 3 if is_channels_last else 1
