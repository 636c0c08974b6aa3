"""Any function, by finding out what it does."""

from __future__ import annotations

import warnings

from ..diagnosis import diagnose
from ..errors import Caveat, UnsupportedError
from ..inputs.kinds import in_order, in_words
from ..inputs.loaders import DISPUTED_KINDS, settled_by
from ..pipeline import Pipeline


def from_function(
    function: str,
    *,
    format: str | None = None,
    pillow: str | None = None,
    exif: str | None = None,
    approximate: bool = False,
) -> Pipeline:
    found = diagnose(function, format=format)
    heading, verdict = found.evidence
    if not found.exact:
        causes = [*map(str, found.differences), *(f"{file.case}: {file.message}." for file in found.missed[:1])]
        problem = f"{function}: {verdict}. {' '.join(causes)}"
        if not approximate:
            raise UnsupportedError(f"{problem} Pass --approximate to take the closest spec")
        warnings.warn(problem, Caveat, stacklevel=1)
    differing = found.file_kinds.differing if found.file_kinds else ()
    if differing:
        verdict += f"; it reads {in_words(differing)} as no spec does"
        warnings.warn(f"{function}: {verdict}", Caveat, stacklevel=1)
    # A function that takes arrays shows nothing of how files were read.
    guessed = set(DISPUTED_KINDS if format else ()).difference(settled_by(exif))
    spec = found.pipeline.spec.for_pillow(pillow)
    decode = spec.decode.replace(
        exif=exif or spec.decode.exif,
        guessed=in_order(guessed),
        unmatched=None if approximate else differing,
        note=f"from {function}; {heading}: {verdict}" + (f"; then set to Pillow {pillow}" if pillow else ""),
    )
    return Pipeline(spec.replace(decode=decode))
