"""Running the model on variations of the user's images, once the bundle's other cases have been written."""

from __future__ import annotations

import itertools
import time
from pathlib import Path

import numpy as np

from .._support.bounds import limits
from ..bundle import Bundle
from ..bundle.manifest import Variation, Variations
from ..bundle.recording import RunModel
from ..bundle.variations import FILE, USUAL_COUNT, Variator, checksum, excerpt_file
from ..checks.parity import ParityOptions, comparator_for
from ..checks.parity.variations import fewest_for
from ..outputs.excerpts import excerpt_of
from ..outputs.scales import ScaleMeter

_BYTES = 12_000_000  # after which a model with large outputs gets no more
_FEWEST = 24


def record_variations(folder: Path, run_model: RunModel, count: int | None) -> Variations | None:
    """One on which the model itself gives NaN is left out, since nothing is right there."""
    bundle = Bundle(folder)
    images = [case for case in bundle.model_cases if not case.is_probe]
    if not (bundle.model and images) or count == 0:
        return None
    comparator, variator = comparator_for(bundle, ParityOptions("fp32")), Variator(bundle)
    meter = ScaleMeter(comparator.task, bundle.outputs(images[0]))
    fewest = max(_FEWEST, fewest_for(bundle.model.precision))
    cases: list[Variation] = []
    excerpts, size, deadline = [], 0, time.monotonic() + limits.value_of("variation_seconds")
    for variation in itertools.islice(variator.drawn(), count or max(USUAL_COUNT, fewest)):
        if count is None and len(cases) >= fewest and (size > _BYTES or time.monotonic() > deadline):
            break
        tensor = variator.tensor(variation)
        outputs = {name: np.atleast_1d(values) for name, values in run_model(tensor, variation.size).items()}
        if all(np.isfinite(values).all() for values in outputs.values()):
            cases.append(variation.replace(tensor_crc=checksum(tensor)))
            excerpts.append(excerpt_of(comparator.task, outputs, comparator.rules))
            size += sum(values.nbytes for values in excerpts[-1].values.values())
            if not variation.is_probe:
                meter.add(outputs)
    if all(variation.is_probe for variation in cases):
        return None
    scales = {name: np.array([scale.spread, scale.reach]) for name, scale in meter.scales(comparator.precision).items()}
    (folder / FILE).write_bytes(excerpt_file(bundle.model.outputs, excerpts, scales))
    return Variations(file=FILE, cases=cases)
