"""A run with tiles against the one that was recorded."""

from __future__ import annotations

import numpy as np

from ...adapters import AdaptedModel
from ...bundle import Bundle, Case
from ...errors import UnavailableError
from ...outputs.comparator import Comparator
from ...pipeline import Pipeline
from ...predicting.postprocessing import PostProcessor
from ...predicting.prediction import Prediction
from ...predicting.steps import Steps, one_by_one
from ...results.report import Check
from .comparing import new_comparison
from .expected import Expected, KnownOutputs
from .frames import own_cases


def check_tiles(bundle: Bundle, model: AdaptedModel, comparator: Comparator) -> Check:
    assert bundle.model and bundle.model.tiling, "the caller has looked"
    postprocess, run = PostProcessor.of(bundle), one_by_one(KnownOutputs(bundle, model, trusts_recording=False))
    steps = Steps.of(Pipeline(bundle.spec), run, postprocess, bundle.model.tiling)
    comparison = new_comparison(postprocess, comparator, "tiles")
    for case in own_cases(bundle):
        frame = bundle.recorded_frame(case)
        try:
            if frame is None:
                raise UnavailableError("it decodes differently here")
            (found,) = steps.predict([frame])
        except UnavailableError:
            comparison.missed_frames += 1
        else:
            comparison.add(case.name, frame.size, Expected(_recorded(case), postprocess.score_threshold), found)
    return comparison.result()


def _recorded(case: Case) -> Prediction:
    rows = case.tiled or ()
    angles = [row.angle for row in rows if row.angle is not None]
    return Prediction(
        classes=np.array([row.number for row in rows], np.int64),
        scores=np.array([row.score for row in rows]),
        boxes=np.reshape([row.box for row in rows], (-1, 4)),
        angles=np.array(angles) if angles else None,
    )
