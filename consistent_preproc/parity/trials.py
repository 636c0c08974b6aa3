"""What a model is given. A joined model takes pixels of one format, and often of one size, which few cases have."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

import numpy as np

from .._support.bounds import limits
from ..bundle import Bundle, Case
from ..bundle.rawframes import to_nv12
from ..bundle.routes import Route, cases_on, input_of, own_conversions
from ..inputs.probes import as_nv12, blocks, sized_probes
from ..models.onnxfile import PIXELS_KEY, ModelInfo
from ..pipeline import Pipeline
from ..plan import Size
from ..results.report import Check


class Trial(NamedTuple):
    """Without a `case` it was made for this model, and has no recorded outputs."""

    name: str
    given: np.ndarray | None  # None if its file decodes differently here
    tensor: np.ndarray
    is_probe: bool
    case: Case | None = None


def trials_for(bundle: Bundle, model: ModelInfo, needs_images: bool) -> Iterator[Trial]:
    if PIXELS_KEY not in model.metadata:
        for case in bundle.model_cases:
            tensor = bundle.tensor(case)
            yield Trial(case.name, tensor, tensor, case.is_probe, case)
        return
    taken = set()
    for trial in _recorded_frames(bundle, model):
        taken.add(trial.name)
        yield trial
    if not taken:
        yield from _made_probes(bundle, model)
    if needs_images:
        images = [case for case in bundle.model_cases if not case.is_probe and case.name not in taken]
        yield from (_made_image(bundle, model, case) for case in images)


def scope_checks(bundle: Bundle, joined: ModelInfo) -> Iterator[Check]:
    """A graph for another camera agrees on frames that are made for it, and is wrong on the user's."""
    conversion, own = _conversion(joined), own_conversions(bundle)
    if own and "matrix" in conversion and (conversion["matrix"], conversion["range"]) not in own:
        matrix, yuv_range = min(own)
        yield Check(
            "scope",
            "unavailable",
            f"it converts by {conversion['matrix']}, {conversion['range']} range, so none of your own frames was "
            f"compared. Export it for those, with --matrix {matrix} --range {yuv_range}",
        )


def _recorded_frames(bundle: Bundle, joined: ModelInfo) -> Iterator[Trial]:
    for given in cases_on(bundle, Route.of(**_conversion(joined))):
        case = given.case
        if case.outputs:
            pixels = None if bundle.recorded_frame(case) is None else np.asarray(input_of(bundle, given))
            if pixels is None or joined.input.accepts((1, *pixels.shape)):
                yield Trial(case.name, pixels, bundle.tensor(case), case.is_probe, case)


def _made_probes(bundle: Bundle, joined: ModelInfo) -> Iterator[Trial]:
    size = _fixed_size(joined)
    for probe in sized_probes(size) if size else ():
        pixels = as_nv12(probe.pixels) if _conversion(joined)["format"] == "nv12" else probe.pixels
        yield _made(bundle, joined, probe.name, pixels, is_probe=True)


def _made_image(bundle: Bundle, joined: ModelInfo, case: Case) -> Trial:
    """One of the user's images, stretched to the model's size and put into its format."""
    frame = bundle.recorded_frame(case)
    if frame is None:
        return Trial(case.name, None, bundle.tensor(case), is_probe=False)
    rgb, format = blocks(_fixed_size(joined) or frame.size, frame.rgb()), _conversion(joined)["format"]
    pixels = to_nv12(rgb) if format == "nv12" else rgb[..., ::-1] if format == "bgr" else rgb
    return _made(bundle, joined, case.name, pixels, is_probe=False)


def _made(bundle: Bundle, joined: ModelInfo, name: str, pixels: np.ndarray, is_probe: bool) -> Trial:
    tensor = Pipeline(bundle.spec, backend="reference")(pixels, **_conversion(joined))
    return Trial(f"{name}-made", pixels, tensor, is_probe)


def _conversion(joined: ModelInfo) -> dict[str, Any]:
    return dict(zip(("format", "matrix", "range"), joined.metadata[PIXELS_KEY].split(" ")))


def _fixed_size(joined: ModelInfo) -> Size | None:
    _, rows, columns, *_ = (*(joined.input.shape or ()), None, None, None)
    if not (rows and columns):
        return None
    size = rows * 2 // 3 if _conversion(joined)["format"] == "nv12" else rows, columns
    limits.check_image("source_pixels", size, f"the input of {joined.name}")
    return size
