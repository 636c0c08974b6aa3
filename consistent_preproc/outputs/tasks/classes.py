"""Scores with one row for each class, as classifiers and segmenters have them."""

from __future__ import annotations

import numpy as np

from .base import Rules


def softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis=axis, keepdims=True))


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
