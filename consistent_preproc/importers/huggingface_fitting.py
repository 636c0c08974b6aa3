"""Choosing among the readings of a processor's settings, by what it makes of a few images."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import PIL

from ..errors import SpecError, first_line
from ..mistakes import Steps
from ..mistakes.probes import pattern, plan_if_possible
from ..pipeline import Pipeline
from ..spec import Output, Resize, Spec
from . import huggingface_readings as readings
from .closest import mean_error
from .draft import Draft, statistics, table_of

_LARGE = 1390, 2110  # at which a processor that tiles does so


def _trial_images() -> list[np.ndarray]:
    """The first shows every level. The last has white margins, which some processors for documents cut off."""
    rows, columns, channels = np.ogrid[:301, :455, :3]
    waves = abs((rows * 3 + columns + channels * 190) % 570 - 285) - 15
    page = np.pad(pattern((171, 90), 3, "page"), ((40, 23), (31, 20), (0, 0)), constant_values=255)
    sized = [pattern(size, 3, "trial") for size in ((150, 227), (903, 262), (45, 61), _LARGE)]
    return [np.clip(waves, 0, 255).astype(np.uint8), *sized, page]


def fill_by_trial(draft: Draft, processor: Any, run: Callable[[np.ndarray], np.ndarray], approximate: bool) -> None:
    """Fills the draft with the first reading that gives every byte, or else with the closest one."""
    images, settings = _trial_images(), readings.Settings(processor)
    try:
        tensors = [run(image) for image in images]
    except Exception as error:  # a processor may raise anything
        raise draft.refuse(
            "the processor", f"it fails on one image with no other input ({first_line(error)})"
        ) from error
    if any(tensor.ndim != 3 or len(tensor) != 3 for tensor in tensors):
        why = "it is a patch sequence, tiles or several images, as for a vision-language model; a spec gives one image"
        raise draft.refuse("its output", why)
    sized = [steps for steps in dict.fromkeys(readings.geometries(settings)) if _gives_sizes(steps, images, tensors)]
    if not sized:
        why = "no size rule gives them, as none gives a vision-language model's pixel budget or tiles; try diagnose()"
        raise draft.refuse("its sizes", why)
    exact = (spec for spec in _specs(settings, sized, images[0], tensors[0]) if _gives(spec, images, tensors))
    spec = next(exact, None)
    if spec is None:
        draft.inexact.append("no reading of its settings gives its bytes")
        if not approximate:  # it will be refused, and the search is long
            return
        candidates = _specs(settings, sized, images[0], tensors[0])
        spec = min(candidates, key=lambda each: mean_error(each, images[:3], tensors[:3]))
    draft.steps, draft.normalize, draft.output = list(spec.steps), spec.normalize, spec.output
    if spec.normalize.allow_unusual_scale:
        statistics(spec.normalize.formula, spec.normalize.mean, spec.normalize.std)  # which warns of it


def _gives_sizes(steps: Steps, images: Sequence[np.ndarray], tensors: Sequence[np.ndarray]) -> bool:
    spec = Spec(steps=steps)
    plans = (plan_if_possible(spec, image.shape[:2]) for image in images)
    return all(plan and plan.shape == tensor.shape for plan, tensor in zip(plans, tensors))


def _gives(spec: Spec, images: Sequence[np.ndarray], tensors: Sequence[np.ndarray]) -> bool:
    pipeline = Pipeline(spec.for_pillow(PIL.__version__))
    return all(np.array_equal(pipeline(image, format="rgb"), tensor) for image, tensor in zip(images, tensors))


def _specs(
    settings: readings.Settings, geometries: Sequence[Steps], image: np.ndarray, tensor: np.ndarray
) -> Iterator[Spec]:
    """Formulas go before measured tables, which say less."""
    dtype = "uint8" if tensor.dtype == np.uint8 else "float32"
    for fields, steps, (normalize, channels) in itertools.product(
        readings.kernels(settings), geometries, readings.values(settings)
    ):
        with contextlib.suppress(SpecError):
            with_kernel = [step.replace(**fields) if isinstance(step, Resize) else step for step in steps]
            yield Spec(steps=with_kernel, normalize=normalize, output=Output(channels=channels, dtype=dtype))
    for steps, channels in itertools.product(geometries, ("rgb", "bgr")):
        on_bytes = Spec(steps=steps, output=Output(channels=channels)).for_pillow(PIL.__version__)
        levels = Pipeline(on_bytes)(image, format="rgb").astype(np.intp).reshape(3, -1)
        table = np.full((3, 256), np.nan)
        np.put_along_axis(table, levels, tensor.reshape(3, -1), axis=1)
        if np.isfinite(table).all():
            yield on_bytes.replace(normalize=table_of(table))
