"""A bundle's cases as a deployment takes them: as files, as frames of one format, or as boxes or warps in those."""

from __future__ import annotations

import os
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..errors import InputError, UnavailableError
from ..inputs.arrays import BAYER_FORMATS, YUV_FORMATS, known_format
from ..inputs.bayer import SMALLEST_SIDE
from ..mistakes.probes import at_window_edges
from ..plan.color import settled_conversion
from .choosing import Box
from .manifest import Case, RawLayout
from .rawframes import as_frame, camera_layout, from_rgb, generated_array, in_format, layout_words
from .reading import Bundle

DEEP_GRAY = "gray16"


class Route(NamedTuple):
    """Image files if `format` is None. Gray frames that are `deep` have 16 bits, as before the spec's window."""

    format: str | None = None
    matrix: str | None = None
    range: str | None = None
    crops: bool = False
    warps: bool = False
    perspective: bool = False
    deep: bool = False

    @classmethod
    def of(
        cls,
        format: str | None,
        matrix: str | None = None,
        range: str | None = None,
        crops: bool = False,
        warps: bool = False,
        perspective: bool = False,
        bundle: Bundle | None = None,
    ) -> Route:
        """From a caller's options, checked. The user's own frames in `bundle` can settle the matrix and range."""
        deep, warps = str(format).lower() == DEEP_GRAY, warps or perspective
        format = None if format is None else "gray" if deep else known_format(format)
        if crops and warps:
            raise InputError("give either crops or warps, not both")
        if (crops or warps) and format is None:
            what = "crops are cut" if crops else "warps are taken"
            raise InputError(f"{what} from frames, so name their format too, such as bgr or nv12")
        if format in YUV_FORMATS:
            conversion = settled_conversion(matrix, range, own_conversions(bundle) if bundle else set())
            return cls(format, *conversion, crops, warps, perspective)
        if matrix or range:
            raise InputError(f"matrix and range apply to the formats {', '.join(YUV_FORMATS)}")
        return cls(format, crops=crops, warps=warps, perspective=perspective, deep=deep)

    def __str__(self) -> str:
        if self.format is None:
            return "image files"
        conversion = f" ({self.matrix}, {self.range} range)" if self.matrix else ""
        frames = f"{DEEP_GRAY if self.deep else self.format} frames{conversion}"
        if self.warps:
            return f"{'perspective' if self.perspective else 'affine'} warps of {frames}"
        return f"boxes in {frames}" if self.crops else frames


def own_conversions(bundle: Bundle) -> set[tuple[str, str]]:
    """The matrices and ranges of the user's own YUV frames."""
    layouts = (case.raw for case in bundle.cases if case.raw and not case.is_probe)
    return {(layout.matrix, layout.range) for layout in layouts if layout.matrix and layout.range}


class InputCase(NamedTuple):
    """One input on a route. `case` is what was recorded of it.

    A bundle records each generated frame in few formats. In any other, `other_layout` is set, and `case` is the
    BGR frame of the same size and box.
    """

    name: str
    case: Case
    route: Route
    other_layout: RawLayout | None = None

    @property
    def box(self) -> Box | None:
        return self.case.box if self.route.crops else None

    @property
    def region(self) -> list[Any]:
        """What a candidate gets beside its frame: a box, a matrix or nothing."""
        return [self.box] if self.box else [np.array(self.case.warp)] if self.case.warp else []


def as_recorded(case: Case) -> InputCase:
    raw, rows = case.raw, len(case.warp or ())
    route = Route(raw.format, raw.matrix, raw.range, bool(case.box), rows > 0, rows == 3) if raw else Route()
    return InputCase(case.name, case, route)


def all_as_recorded(bundle: Bundle) -> list[InputCase]:
    return [as_recorded(case) for case in bundle.all_cases]


def cases_on(bundle: Bundle, route: Route) -> list[InputCase]:
    if route.format is None:
        return [as_recorded(case) for case in bundle.all_cases if case.is_file]
    if route.warps and not bundle.spec.warp:
        raise InputError("its spec has no warp step, so it has no warps to check", source=bundle.folder)
    if route.deep and not bundle.spec.decode.window:
        raise InputError(f"its spec has no decode.window, so it takes no {DEEP_GRAY} frames", source=bundle.folder)
    stored = [InputCase(case.name, case, route) for case in bundle.cases if _suits(bundle, case, route)]
    return [*stored, *_generated(bundle, route)]


def _suits(bundle: Bundle, case: Case, route: Route) -> bool:
    """Whether a stored case can be given in the route's format with its pixels unchanged."""
    own, warp = as_recorded(case).route, bundle.spec.warp
    is_warped_box = own.crops and warp and warp.by.rule == "box"  # which no frame can stand for
    if route.warps or route.deep or (is_warped_box and not route.crops):
        return False
    if route.format in BAYER_FORMATS:
        return own == route
    if route.format in YUV_FORMATS:
        loses_chroma = own.format == "yuyv" and route.format not in ("yuyv", "uyvy")
        return (own.matrix, own.range, own.crops) == (route.matrix, route.range, route.crops) and not loses_chroma
    if own.format in YUV_FORMATS and case.is_probe:  # which is there to check the conversion
        return False
    if route.crops and not own.crops:
        return False
    frame = bundle.recorded_frame(case) if route.format == "gray" else None
    return frame is None or from_rgb(frame.rgb(), "gray") is not None


def _generated(bundle: Bundle, route: Route) -> Iterator[InputCase]:
    assert route.format is not None
    recorded = {(case.seed, case.raw, case.box, case.warp): case for case in bundle.all_cases if not route.deep}
    in_bgr = Route("bgr", crops=route.crops, warps=route.warps, perspective=route.perspective)
    for case in bundle.all_cases:
        if not (case.seed and case.raw and as_recorded(case).route == in_bgr):
            continue
        height, width = case.raw.size
        if route.format in YUV_FORMATS and (height % 2 or width % 2):
            continue
        if route.format in BAYER_FORMATS and min(height, width) < SMALLEST_SIDE:
            continue
        layout = camera_layout(route.format, case.raw.size, route.matrix, route.range)
        if same := recorded.get((case.seed, layout, case.box, case.warp)):
            yield InputCase(same.name, same, route)
        else:
            words = DEEP_GRAY if route.deep else layout_words(layout)
            yield InputCase(case.name.replace("bgr", words, 1), case, route, layout)


def input_of(bundle: Bundle, given: InputCase) -> Any:
    """A file's path, or an array in the route's format."""
    case, format = given.case, given.route.format
    if format is None:
        return os.path.abspath(bundle.path(case))
    if given.other_layout and case.seed:
        array, window = generated_array(given.other_layout, case.seed), bundle.spec.decode.window
        return at_window_edges(array, window) if given.route.deep and window else array
    if case.raw and (case.raw.format, case.box) == (format, given.box):
        return bundle.array(case)
    if format in YUV_FORMATS:
        return in_format(bundle.frame(case), format)
    frame = bundle.recorded_frame(case)
    if frame is None:
        raise UnavailableError("its file decodes differently here, so its recorded pixels can't be handed over")
    return from_rgb((frame if given.box else bundle.cropped(case, frame)).rgb(), format)


def expected_tensor(bundle: Bundle, given: InputCase) -> np.ndarray:
    """In another layout, NumPy converts the frame, and a backend that has just got the BGR one right does the rest."""
    if given.other_layout is None:
        return bundle.tensor(given.case)
    pipeline, _ = bundle.recomputed(given.case)
    frame = as_frame(input_of(bundle, given), given.other_layout, bundle.spec.decode)
    return pipeline.run_frame(bundle.cropped(given.case, frame).converted())
