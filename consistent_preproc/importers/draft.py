"""What every importer does once it has read its source: prove the spec on probe images."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any, Callable

import numpy as np
import PIL

from ..difference import Distance, distance
from ..errors import Caveat, InputError, SpecError, UnsupportedError, first_line
from ..pipeline import Pipeline
from ..probes import lossless_probes
from ..spec import Decode, Normalize, Output, Spec, Step

Source = Callable[[np.ndarray], Any]
"""The framework's own code, from uint8 H x W x 3 RGB to its tensor."""


@dataclass
class Draft:
    origin: str
    steps: list[Step] = field(default_factory=list)
    normalize: Normalize = field(default_factory=lambda: Normalize(formula="none"))
    output: Output = field(default_factory=Output)
    inexact: list[str] = field(default_factory=list)  # why no spec can equal the source

    def refuse(self, what: str, why: str) -> UnsupportedError:
        return UnsupportedError(f"{self.origin}: can't reproduce {what}: {why}")

    def finish(self, source: Source | str, *, exif: str, pillow: str | None, approximate: bool) -> Pipeline:
        """`source` is the code to compare with, or the reason why it can't be run here."""
        if self.inexact and not approximate:
            raise UnsupportedError(
                f"{self.origin}: {'; '.join(self.inexact)}, which no spec can equal; "
                "pass approximate=True to take the closest kernel and see the measured difference"
            )
        # The source runs on the installed Pillow, so that is the revision to prove.
        spec = Spec(decode=Decode(exif=exif), steps=self.steps, normalize=self.normalize, output=self.output)
        spec = spec.for_pillow(PIL.__version__)
        if isinstance(source, str):
            verdict, is_exact = f"not compared with the source, because {source}", False
        else:
            gap, count = self._measure(Pipeline(spec), source, approximate)
            is_exact = not (gap or self.inexact)
            verdict = (
                f"identical on {count} probe images" if is_exact else f"approximate: on {count} probe images {gap}"
            )
        if not is_exact:
            warnings.warn(f"{self.origin}: {verdict}", Caveat, stacklevel=3)
        if pillow is not None and spec.for_pillow(pillow) != spec:
            verdict += f" with Pillow {PIL.__version__}, then set to Pillow {pillow}"
        note = f"from {self.origin}; {verdict}"
        return Pipeline(spec.for_pillow(pillow).replace(decode=spec.decode.replace(note=note)))

    def _measure(self, pipeline: Pipeline, source: Source, approximate: bool) -> tuple[Distance, int]:
        total, count, failure = Distance(0, 0), 0, "there are no probe images for these steps"
        for probe in lossless_probes(pipeline.spec):
            try:
                theirs = np.atleast_3d(np.asarray(source(probe.pixels.copy())))
            except Exception as error:  # some sources reject extreme shapes, and then have no answer to equal
                failure = f"it fails on every probe image ({first_line(error)})"
                continue
            gap = distance(pipeline(probe.pixels, format="rgb"), theirs, pipeline.spec)
            if gap.form or (gap and not approximate):
                height, width = probe.pixels.shape[:2]
                mend = "" if gap.form else "; pass approximate=True to accept that"
                raise self.refuse("its bytes", f"on a {height}x{width} probe image {gap}{mend}")
            total, count = total + gap, count + 1
        if not count:
            raise self.refuse("the source", failure)
        return total, count


def statistics(formula: str, mean: Any, std: Any) -> Normalize:
    """The source's own mean and std, however unusual: they are what the model was trained with."""
    values = {"formula": formula, "mean": _shortest(mean), "std": _shortest(std)}
    try:
        return Normalize(**values)
    except SpecError as error:
        unusual = Normalize(**values, allow_unusual_scale=True)
        warnings.warn(f"kept as the source has it, but {error.problem.partition(';')[0]}", Caveat, stacklevel=2)
        return unusual


def _shortest(values: Any) -> list[float]:
    """0.485 for a float32 that holds 0.48500001430511475, so that equal recipes get equal fingerprints."""
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    try:
        return [float(str(value)) for value in array.ravel()]
    except ValueError:
        raise InputError(f"a mean or std must be numbers, not {values!r:.60}") from None
