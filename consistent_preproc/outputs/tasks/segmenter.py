"""A map of scores for each class, or one map of class numbers."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from .base import CHANGES_TO_LOSE_A_CLASS, Agreement, Rules, Task, are_probabilities, main_output
from .classifier import are_near_ties, two_or_more
from .parts import FEATURES, PREDICTIONS, SCORES, Outputs, Part, blocks

_REGION = 0.01  # of an image. Less than that is a speck, and one speck may come and go


class Segmenter(Task):
    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        rank = 4 if any(values.ndim == 4 for values in recorded[0].values()) else 3
        output = main_output(recorded[0], rank)
        sample = recorded[0][output]
        axis = _class_axis(sample.shape) if rank == 4 else None
        self._are_probabilities = are_probabilities(output, recorded)
        meaning = SCORES if self._are_probabilities else FEATURES
        is_one_map = axis is None or sample.shape[axis] == 1
        if is_one_map and all(
            (outputs[output] == np.round(outputs[output].astype(np.float64))).all() for outputs in recorded
        ):
            meaning = PREDICTIONS
        self._maps = Part(output, output, meaning, axis)
        return [self._maps]

    def unit(self, rules: Rules) -> str:
        return "pixel labels"

    def class_count(self, outputs: Outputs) -> int | None:
        return None if self._maps.meaning is PREDICTIONS else max(len(self._maps.of(outputs)), 2)

    def class_numbers(self, outputs: Outputs) -> np.ndarray | None:
        """H x W, from a model that gives them."""
        values = outputs[self._maps.output][0]
        if self._maps.meaning is not PREDICTIONS:
            return None
        return np.asarray(values if self._maps.axis is None else values.squeeze(self._maps.axis - 1), np.int32)

    def class_scores(self, outputs: Outputs) -> np.ndarray:
        """Classes x H x W."""
        values = outputs[self._maps.output][0]
        maps = values[None] if self._maps.axis is None else np.moveaxis(values, self._maps.axis - 1, 0)
        return two_or_more(maps, self._are_probabilities)

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        pieces = [self._classes(rules, *maps) for maps in blocks(self._maps.of(expected), self._maps.of(actual))]
        was, now, changed = map(np.concatenate, zip(*pieces))
        differing, changed = np.flatnonzero(was != now), np.flatnonzero(changed)
        labels, counts = np.unique(was[changed], return_counts=True)
        weights = np.where(counts >= _REGION * was.size, CHANGES_TO_LOSE_A_CLASS, 1)
        return Agreement(
            total=was.size,
            changed=changed.size,
            near_ties=differing.size - changed.size,
            message=f"pixel agreement is {100 * (1 - differing.size / was.size):.4g}%" if changed.size else "",
            confidence=changed.size / was.size,
            classes_now=frozenset(np.unique(now).astype(int).tolist()),
            classes_lost=tuple(labels.repeat(weights).astype(int).tolist()),
        )

    def _classes(self, rules: Rules, expected: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, ...]:
        """For some pixels: each one's class as recorded and now, and whether it changed by more than a near tie."""
        if self._maps.meaning is PREDICTIONS:
            return expected[0], actual[0], expected[0] != actual[0]
        scores = two_or_more(expected, self._are_probabilities)
        was, now = scores.argmax(axis=0), two_or_more(actual, self._are_probabilities).argmax(axis=0)
        differs = was != now
        is_changed = differs.copy()
        ties = are_near_ties(scores[:, differs], was[differs], now[differs], self._are_probabilities, rules)
        is_changed[differs] = ~ties
        return was, now, is_changed


def _class_axis(shape: tuple[int, ...]) -> int:
    _, first, middle, last = shape
    is_channels_last = first == middle != last or 4 * last <= min(first, middle)
    return 3 if is_channels_last else 1
