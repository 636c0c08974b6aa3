"""A score for each class, or the number of the best one."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from .base import CONFIDENT, Agreement, Rules, Task, are_probabilities, main_output
from .parts import FEATURES, PREDICTIONS, SCORES, Outputs, Part


def softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis=axis, keepdims=True))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def two_or_more(scores: np.ndarray, are_probabilities: bool) -> np.ndarray:
    """A lone score stands against its opposite."""
    if len(scores) > 1:
        return scores
    return np.concatenate([1 - scores if are_probabilities else 0 * scores, scores])


def are_near_ties(
    scores: np.ndarray, losers: np.ndarray, winners: np.ndarray, are_probabilities: bool, rules: Rules
) -> np.ndarray:
    """For each column of recorded scores, whether its winner was so close behind that noise could put it ahead."""
    columns = np.arange(scores.shape[1])
    chances = scores if are_probabilities else softmax(scores, axis=0)
    # Each of the two may move towards the other.
    is_close = chances[losers, columns] - chances[winners, columns] <= 2 * rules.precision.score_tie
    if not are_probabilities:
        margins = scores[losers, columns] - scores[winners, columns]
        is_close &= margins <= rules.logit_tie
    return np.asarray(is_close)


class Classifier(Task):
    needs_whole_output = True

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        self._output = main_output(recorded[0])
        sample = recorded[0][self._output]
        self._is_class_number = sample.dtype.kind != "f" and sample.size == 1
        self._are_probabilities = are_probabilities(self._output, recorded)
        if self._is_class_number:
            return [Part(self._output, self._output, PREDICTIONS)]
        if sample.size != max(sample.shape):  # such as a row of scores for each character
            self.unread = self._output
        meaning = SCORES if self._are_probabilities else FEATURES
        return [Part(self._output, self._output, meaning, axis=int(np.argmax(sample.shape)))]

    def unit(self, rules: Rules) -> str:
        return f"top-{rules.top_k} predictions"

    def class_count(self, outputs: Outputs) -> int | None:
        return None if self._is_class_number else len(self._scores(outputs))

    def probabilities(self, outputs: Outputs) -> np.ndarray | None:
        """None for a model that gives only the best class's number."""
        if self._is_class_number:
            return None
        if self.head.sigmoid:
            values = outputs[self._output].astype(np.float64).ravel()
            return values if self._are_probabilities else sigmoid(values)
        return self._scores(outputs) if self._are_probabilities else softmax(self._scores(outputs), axis=0)

    def best_class(self, outputs: Outputs) -> int:
        return int(outputs[self._output].item() if self._is_class_number else self._scores(outputs).argmax())

    def is_near_tie(self, outputs: Outputs, label: int, rules: Rules) -> bool:
        """Whether this class was so close behind the best that noise could put it ahead."""
        if not 0 <= label < (self.class_count(outputs) or 0):
            return False
        return self._are_near_ties(self._scores(outputs), [(self.best_class(outputs), label)], rules)

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        was, now = self.best_class(expected), self.best_class(actual)
        confidence, is_near_tie = 0.0, False
        if self._is_class_number:
            is_changed = expected[self._output].item() != actual[self._output].item()
            message = f"the class changed from {was} to {actual[self._output].item():g}" if is_changed else ""
        else:
            scores = self._scores(expected)
            confidence = float((scores if self._are_probabilities else softmax(scores, axis=0)).max())
            swaps, message = _swaps(scores, self._scores(actual), rules.top_k)
            is_near_tie = bool(swaps) and self._are_near_ties(scores, swaps, rules)
            is_changed = bool(swaps) and not is_near_tie
        is_confident = confidence >= CONFIDENT
        return Agreement(
            total=1,
            changed=int(is_changed),
            near_ties=int(is_near_tie),
            confident=int(is_confident),
            confident_changed=int(is_confident and is_changed),
            message=message,
            reports_ties=True,
            confidence=confidence,
            classes_now=frozenset([now]),
            classes_lost=(was,) if is_changed and was != now else (),
        )

    def _scores(self, outputs: Outputs) -> np.ndarray:
        return two_or_more(outputs[self._output].astype(np.float64).ravel(), self._are_probabilities)

    def _are_near_ties(self, scores: np.ndarray, swaps: list[tuple[int, int]], rules: Rules) -> bool:
        losers, winners = np.transpose(swaps)
        columns = scores[:, None].repeat(len(swaps), axis=1)
        return bool(are_near_ties(columns, losers, winners, self._are_probabilities, rules).all())


def _swaps(expected: np.ndarray, actual: np.ndarray, k: int) -> tuple[list[tuple[int, int]], str]:
    """Each class that lost its place among the best `k`, with the class that took it, and the change in words."""
    was, now = (np.argsort(-scores, kind="stable")[: max(k, 2)].tolist() for scores in (expected, actual))
    swaps, message = [], ""
    if set(was[:k]) != set(now[:k]):
        best_to_leave = next(label for label in was[:k] if label not in now[:k])
        swaps.append((best_to_leave, min(now[:k], key=expected.__getitem__)))
        message = f"top-{k} changed from {was[:k]} to {now[:k]}"
    if was[0] != now[0]:
        swaps.append((was[0], now[0]))
        before, after = expected[was[0]] - expected[was[1]], actual[now[0]] - actual[now[1]]
        message = f"top-1 changed from {was[0]} (margin {before:.3g}) to {now[0]} (margin {after:.3g})"
    return swaps, message
