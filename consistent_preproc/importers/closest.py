"""For approximate=True: the spec that measures closest to a source that none can equal."""

from __future__ import annotations

import contextlib
import itertools
from typing import Iterator, Sequence, get_args

import numpy as np
import PIL

from ..errors import SpecError
from ..mistakes.probes import lossless_probes
from ..pipeline import Pipeline
from ..results.distance import Distance, distance
from ..spec import KERNELS, Resize, Spec
from ..spec.kernels import FLOAT_KERNELS, builds_of
from ..spec.steps import Floats
from .proof import Source, as_tensor


def closest_spec(spec: Spec, source: Source) -> Spec:
    """`spec` itself, unless another way of doing its last resize is closer."""
    images, tensors = [], []
    for probe in lossless_probes(spec):
        with contextlib.suppress(Exception):  # some sources reject extreme shapes
            tensors.append(as_tensor(source.on_pixels(probe.pixels.copy())))
            images.append(probe.pixels)
    return min([spec, *_with_other_resizes(spec)], key=lambda each: mean_error(each, images, tensors))


def mean_error(spec: Spec, images: Sequence[np.ndarray], tensors: Sequence[np.ndarray]) -> float:
    """In the tensors' own units, so that specs which normalise differently can be compared."""
    pipeline = Pipeline(spec.for_pillow(PIL.__version__))
    gaps = (distance(pipeline(image, format="rgb"), tensor) for image, tensor in zip(images, tensors))
    total = sum(gaps, Distance(0, 0))
    return np.inf if total.form else total.mean


def _with_other_resizes(spec: Spec) -> Iterator[Spec]:
    resizes = [(index, step) for index, step in enumerate(spec.steps) if isinstance(step, Resize)]
    if not resizes:
        return
    index, resize = resizes[-1]
    # A filter's builds differ only in their last bits, so one of each will do.
    filters = [kernel for kernel in KERNELS if kernel == builds_of(kernel)[0]]
    for kernel, floats in itertools.product([resize.kernel, *filters], (None, *get_args(Floats))):
        if floats is None or kernel in FLOAT_KERNELS:
            with contextlib.suppress(SpecError):  # not every formula, or later step, goes with floats
                other = Resize(kernel=kernel, to=resize.to, floats=floats)
                steps = [*spec.steps[:index], other, *spec.steps[index + 1 :]]
                yield spec.replace(steps=steps).for_pillow(PIL.__version__)
