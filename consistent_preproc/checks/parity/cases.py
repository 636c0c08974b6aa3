"""What a model is given. A joined model takes pixels of one format, and often of one size, which few cases have."""

from __future__ import annotations

import functools
import itertools
from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..._support.bounds import limits
from ...bundle import Bundle, Case
from ...bundle.rawframes import frame_of_colors
from ...bundle.routes import Route, cases_on, input_of, own_conversions
from ...bundle.variations import Variator, name_of
from ...mistakes.probes import as_nv12, blocks, sized_probes
from ...pipeline import Pipeline
from ...plan import Size
from ...results.report import Check
from ...runtimes.session import ModelInfo
from .variations import all_variations


class ModelCase(NamedTuple):
    """Unless it was `recorded`, it was made for this model, and has no outputs to compare with."""

    name: str
    given: np.ndarray | None  # None if its file decodes differently here
    tensor: np.ndarray
    source_size: Size
    is_probe: bool
    recorded: Case | None = None
    picture: Callable[[], np.ndarray] | None = None  # of a variation


def cases_for(bundle: Bundle, model: ModelInfo, needs_images: bool) -> Iterator[ModelCase]:
    if not model.pixel_input:
        for case in bundle.model_cases:
            tensor = bundle.tensor(case)
            yield ModelCase(case.name, tensor, tensor, bundle.source_size(case), case.is_probe, case)
        return
    taken = set()
    for each in _recorded_frames(bundle, model):
        taken.add(each.name)
        yield each
    if not taken:
        yield from _made_probes(bundle, model)
    if needs_images:
        images = [case for case in bundle.model_cases if not case.is_probe and case.name not in taken]
        yield from (_made_image(bundle, model, case) for case in images)


def scope_checks(bundle: Bundle, joined: ModelInfo) -> Iterator[Check]:
    """A graph for another camera agrees on frames that are made for it, and is wrong on the user's."""
    takes, own = joined.pixel_input, own_conversions(bundle)
    if own and "matrix" in takes and (takes["matrix"], takes["range"]) not in own:
        matrix, yuv_range = min(own)
        problem = f"it converts by {takes['matrix']}, {takes['range']} range, so none of your own frames was compared"
        yield Check(
            "scope", "unavailable", f"{problem}. Export it for those, with --matrix {matrix} --range {yuv_range}"
        )


def _recorded_frames(bundle: Bundle, joined: ModelInfo) -> Iterator[ModelCase]:
    pixels_in = joined.pixel_input
    for given in cases_on(bundle, Route.of(pixels_in["format"], pixels_in.get("matrix"), pixels_in.get("range"))):
        case = given.case
        if case.outputs:
            pixels = None if bundle.recorded_frame(case) is None else np.asarray(input_of(bundle, given))
            if pixels is None or joined.input.accepts((1, *pixels.shape)):
                yield ModelCase(case.name, pixels, bundle.tensor(case), bundle.source_size(case), case.is_probe, case)


def _made_probes(bundle: Bundle, joined: ModelInfo) -> Iterator[ModelCase]:
    size = _fixed_size(joined)
    if size:
        for probe in sized_probes(size):
            pixels = as_nv12(probe.pixels) if joined.pixel_input["format"] == "nv12" else probe.pixels
            yield _made(bundle, joined, probe.name, pixels, is_probe=True)


def _made_image(bundle: Bundle, joined: ModelInfo, case: Case) -> ModelCase:
    """One of the user's images, stretched to the model's size and put into its format."""
    frame = bundle.recorded_frame(case)
    if frame is None:
        return ModelCase(case.name, None, bundle.tensor(case), bundle.source_size(case), is_probe=False)
    return _made(bundle, joined, case.name, _as_taken(joined, frame.rgb()), is_probe=False)


def made_variations(bundle: Bundle, joined: ModelInfo, count: int) -> Iterator[ModelCase]:
    variator = Variator(bundle)
    for number, variation in enumerate(itertools.islice(variator.drawn(), count)):
        pixels = _as_taken(joined, variator.pixels(variation))
        made = _made(bundle, joined, name_of(number, variation), pixels, variation.is_probe)
        yield made._replace(picture=functools.partial(variator.picture, variation))


def tensor_named(bundle: Bundle, name: str) -> tuple[np.ndarray, Size]:
    """That of a recorded case, or of a variation that has been run, with its source's size."""
    if case := next((case for case in bundle.cases if case.name == name), None):
        return bundle.tensor(case), bundle.source_size(case)
    variations = enumerate(all_variations(bundle))
    variation = next(each for number, each in variations if name_of(number, each) == name)
    return Variator(bundle).tensor(variation), variation.size


def _as_taken(joined: ModelInfo, rgb: np.ndarray) -> np.ndarray:
    return frame_of_colors(blocks(_fixed_size(joined) or rgb.shape[:2], rgb), joined.pixel_input["format"])


def _made(bundle: Bundle, joined: ModelInfo, name: str, pixels: np.ndarray, is_probe: bool) -> ModelCase:
    tensor = Pipeline(bundle.spec)(pixels, out=None, **joined.pixel_input)
    return ModelCase(f"{name}-made", pixels, tensor, (pixels.shape[0], pixels.shape[1]), is_probe)


def _fixed_size(joined: ModelInfo) -> Size | None:
    _, rows, columns, *_ = (*(joined.input.shape or ()), None, None, None)
    if not (rows and columns):
        return None
    size = rows * 2 // 3 if joined.pixel_input["format"] == "nv12" else rows, columns
    limits.check_image("source_pixels", size, f"the input of {joined.name}")
    return size
