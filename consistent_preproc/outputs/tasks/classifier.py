"""A score for each class, or the number of the best one."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from .base import CONFIDENT, Agreement, Rules, Task, are_probabilities, main_output
from .classes import are_near_ties, softmax, two_or_more
from .parts import FEATURES, PREDICTIONS, SCORES, Outputs, Part


class Classifier(Task):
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

    def best_class(self, outputs: Outputs) -> int:
        return int(outputs[self._output].item() if self._is_class_number else self._scores(outputs).argmax())

    def is_near_tie(self, outputs: Outputs, label: int, rules: Rules) -> bool:
        """Whether this class was so close behind the best that noise could put it ahead."""
        if not 0 <= label < (self.class_count(outputs) or 0):
            return False
        scores, best = self._scores(outputs)[:, None], np.array([self.best_class(outputs)])
        return bool(are_near_ties(scores, best, np.array([label]), self._are_probabilities, rules).all())

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        was, now = self.best_class(expected), self.best_class(actual)
        confidence, is_near_tie = 0.0, False
        if self._is_class_number:
            is_equal = expected[self._output].item() == actual[self._output].item()
            message = "" if is_equal else f"the class changed from {was} to {actual[self._output].item():g}"
        else:
            scores = self._scores(expected)
            confidence = float((scores if self._are_probabilities else softmax(scores, axis=0)).max())
            message, is_near_tie = self._change(scores, self._scores(actual), rules)
        is_changed, is_confident = bool(message) and not is_near_tie, confidence >= CONFIDENT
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

    def _change(self, expected: np.ndarray, actual: np.ndarray, rules: Rules) -> tuple[str, bool]:
        """What changed, if anything, and whether that is a near tie."""
        k = rules.top_k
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
        if not swaps:
            return "", False
        losers, winners = np.transpose(swaps)
        columns = expected[:, None].repeat(len(swaps), axis=1)
        return message, bool(are_near_ties(columns, losers, winners, self._are_probabilities, rules).all())
