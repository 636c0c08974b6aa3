"""A mistake that can be acted out on a frame."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from ...inputs import Frame
from ...outputs.tasks import Outputs, Part
from ...predicting.prediction import Prediction
from ...predicting.steps import Steps
from ...results.report import Difference


class Mistake(NamedTuple):
    """Mistakes that differ only in a number share a difference, whose message has a {} for their `value`."""

    difference: Difference
    act: Callable[[Frame], Prediction]
    value: float | None = None
    threshold: float | None = None  # of scores, if that is not ours
    is_fitted: bool = False  # to the very results that it explains, so that any other cause is the better one


def instead(difference: Difference, wrong: Steps) -> Mistake:
    return Mistake(difference, lambda frame: wrong.predict([frame])[0])


def after(difference: Difference, steps: Steps, change: Callable[[Prediction], Prediction]) -> Mistake:
    return Mistake(difference, lambda frame: change(steps.predict([frame])[0]))


def with_changed(steps: Steps, part: Part, change: Callable[[np.ndarray], np.ndarray]) -> Steps:
    """As if the model gave other values in this part, which has a row for each channel."""

    def changed(outputs: Outputs) -> Outputs:
        return part.replaced(outputs, change(part.of(outputs)))

    return steps.replace(run_model=lambda *inputs: list(map(changed, steps.run_model(*inputs))))
