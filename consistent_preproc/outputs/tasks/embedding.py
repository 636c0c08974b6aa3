"""A vector for each image. It predicts by its direction, and by which other images it is nearest to."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ...errors import InputError
from .base import Agreement, Rules, Task, named
from .parts import FEATURES, Outputs, Part

NAMES = "embed", "pooler", "feature", "last_hidden_state"
_ITSELF = 1 - 1e-9  # a cosine that only the same image has


class Embedding(Task):
    """The recorded vectors are a gallery that was enrolled with the original model, and the new ones query it."""

    needs_whole_output = True

    def _own_parts(self, recorded: Sequence[Outputs]) -> list[Part]:
        floats = {name: values for name, values in recorded[0].items() if values.dtype.kind == "f"}
        if not floats:
            raise InputError("the task 'embedding' needs an output of floats, and the model has none")
        vectors = {name: values for name, values in floats.items() if values.size == max(values.shape)} or floats
        self._output = named(vectors, *NAMES) or next(iter(vectors))
        directions = [self._direction(outputs) for outputs in recorded]
        if len({len(direction) for direction in directions}) > 1:
            raise InputError(f"the output {self._output!r} changes its size with the image, so it is no embedding")
        self._gallery = np.array(directions)
        self._usual_distance = 1 - float((self._gallery @ self._gallery.T).mean())
        features = [name for name, values in floats.items() if named({name: values}, *NAMES)]
        return [Part(name, name, FEATURES) for name in dict.fromkeys([self._output, *features])]

    def unit(self, rules: Rules) -> str:
        return "embeddings"

    def agreement(self, expected: Outputs, actual: Outputs, rules: Rules) -> Agreement:
        was, now = self._direction(expected), self._direction(actual)
        cosine = 1.0 if np.array_equal(was, now) else float(was @ now)
        # That of a vector whose error, as a share of its length, is the precision's largest.
        least_cosine = 1 - rules.precision.largest**2 / 2
        if cosine < least_cosine:
            message = f"its cosine with the recorded one is {cosine:.6g}, under {least_cosine:.6g}"
            return Agreement(1, changed=1, message=message, confidence=1 - cosine, cosine=cosine)

        before, after = self._gallery @ was, self._gallery @ now
        others = np.flatnonzero(before < _ITSELF)
        if not len(others):
            return Agreement(1, cosine=cosine)
        old, new = others[before[others].argmax()], others[after[others].argmax()]
        if after[new] > cosine:
            margin, change = 1 - before[new], "it is nearer to another case than to itself"
        elif new != old:
            margin, change = before[old] - before[new], "its nearest neighbour changed"
        else:
            return Agreement(1, cosine=cosine)
        is_near_tie = bool(margin <= rules.precision.score_tie * self._usual_distance)
        message = f"{change} (margin {margin:.3g})"
        ties = int(is_near_tie)
        return Agreement(1, 1 - ties, ties, message=message, confidence=margin, cosine=cosine, reports_ties=True)

    def vector(self, outputs: Outputs) -> np.ndarray:
        return outputs[self._output].ravel()

    def _direction(self, outputs: Outputs) -> np.ndarray:
        vector = self.vector(outputs).astype(np.float64)
        return np.asarray(vector / (np.linalg.norm(vector) or 1))
