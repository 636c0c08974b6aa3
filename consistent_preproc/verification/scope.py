"""What a bundle can tell apart, and what it can't."""

from __future__ import annotations

import math
from typing import Iterator, Sequence

from ..bundle import Bundle
from ..bundle.routes import Given, all_as_recorded
from ..results import Rivals

FIXED_CASES = "This bundle has a fixed list of cases, which wrong rounding, shortcuts and decoding can pass."


def rivals_told(bundle: Bundle, inputs: Sequence[Given] | None = None) -> Rivals | None:
    """By these inputs, or by all of its cases. None if the cases were not chosen against rivals."""
    inputs = all_as_recorded(bundle) if inputs is None else inputs
    coverage = bundle.manifest.coverage
    if coverage is None or not inputs:
        return None
    has_only_even_sizes = all(given.route.matrix and not given.box for given in inputs)
    need_odd_sizes = coverage.told_only_by_odd_sizes if has_only_even_sizes else ()
    largest = max((bundle.source_size(given.case) for given in inputs), key=math.prod)
    return Rivals(
        coverage.told - len(need_odd_sizes), coverage.untold, need_odd_sizes, coverage.sizes_searched, largest
    )


def notes_on_age(bundle: Bundle) -> Iterator[str]:
    if bundle.manifest.coverage is None:
        model = " --model BUNDLE/model.onnx" if bundle.manifest.model else ""
        command = f"consistent-preproc make-golden BUNDLE NEW --images DIR{model}"
        yield f"{FIXED_CASES} For a stronger one, export again, or run: {command}"
    for case in bundle.cases:
        if bundle.was_turned_by_xmp(case):
            yield (
                f"{case.origin} was recorded as its XMP turns it, and is checked so. A pipeline does that only with "
                'decode.exif "apply_with_xmp"; set it if training turned such files.'
            )


def notes_on_warps(bundle: Bundle, inputs: Sequence[Given]) -> Iterator[str]:
    rule = bundle.spec.warp.by.rule if bundle.spec.warp else None
    if rule == "given" and not any(given.case.warp for given in inputs):
        yield "None of these cases is warped. To check the code that warps, add --warps."
    if rule == "box" and not any(given.box for given in inputs):
        yield "In each of these cases the box is the whole image. To check other boxes, add --crops."
