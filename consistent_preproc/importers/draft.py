"""What every importer does once it has read its source: prove the spec on probe images."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any, Iterator, get_args

import numpy as np
import PIL

from .._support.host import as_host_array
from ..errors import Caveat, InputError, SpecError, UnsupportedError, choice
from ..inputs.kinds import TURNED_KINDS, Kind, in_order, in_words
from ..inputs.loaders import DISPUTED_KINDS, settled_by
from ..pipeline import Pipeline
from ..presets import WITH_INIT
from ..spec import Decode, Normalize, Output, Resize, Spec, Step
from ..spec.sections import Exif
from .builds import OTHER_BUILD, has_other_opencv_build
from .proof import OnPixels, Source, closest_spec, prove_on_files, prove_on_pixels, prove_on_plain_files

_ACCEPT = "pass approximate=True (--approximate)"


@dataclass
class Draft:
    """`decode` is what the loader is known to do. Where it can be run, what it really does takes that place."""

    origin: str
    decode: Decode = field(default_factory=Decode)
    steps: list[Step] = field(default_factory=list)
    normalize: Normalize = field(default_factory=lambda: Normalize(formula="none"))
    output: Output = field(default_factory=Output)
    inexact: list[str] = field(default_factory=list)  # why no spec can equal the source
    questions: list[str] = field(default_factory=list)  # what only the user knows, with the options that say it
    guessed: set[Kind] = field(default_factory=set)  # the kinds of file that another usual loader reads differently
    unmatched: set[Kind] = field(default_factory=set)  # those on which the spec was not found equal to the loader
    caveats: list[str] = field(default_factory=list)  # for a warning and the spec's note

    def refuse(self, what: str, why: str) -> UnsupportedError:
        return UnsupportedError(f"can't reproduce {what}: {why}", source=self.origin)

    def round_floats_if_need_be(self) -> None:
        """Where no spec can keep floats through the steps, the closest rounds them."""
        try:
            Spec(steps=self.steps, normalize=self.normalize, output=self.output)
        except SpecError as error:
            if error.field[-1] != "floats":
                raise
            self.steps = [step.replace(floats=None) if isinstance(step, Resize) else step for step in self.steps]
            self.inexact.append(f"it resizes in floating point, and {error.problem}")

    def finish(self, source: Source | str, *, exif: str | None, pillow: str | None, approximate: bool) -> Pipeline:
        """`source` is the code to compare with, or the reason why it can't be run here."""
        if self.inexact and not approximate:
            advice = f"{_ACCEPT} to take the closest spec and see the measured difference"
            raise UnsupportedError(f"{'; '.join(self.inexact)}, which no spec can equal", advice, self.origin)
        if self.questions:
            raise InputError(f"{'. Also, '.join(self.questions)}. {WITH_INIT}", source=self.origin)
        # The source runs on the installed Pillow, so that is the revision to prove.
        spec = Spec(decode=self.decode, steps=self.steps, normalize=self.normalize, output=self.output)
        spec = spec.for_pillow(PIL.__version__)
        self.caveats += (f"approximate: {why}" for why in self.inexact)
        proven: list[str] = []
        if isinstance(source, str):
            self.caveats.append(f"not compared with the source, because {source}")
        else:
            spec, proof = self._compare(spec, source, approximate)
            proven += self._judge_pixels(proof)
            proven += self._judge_files(spec, source, not proof.gap, approximate)
            self.guessed.update(source.disputed)
        changes = list(self._apply_exif(exif))
        if pillow is not None and spec.for_pillow(pillow) != spec:
            changes.append(f"compared with Pillow {PIL.__version__}, then set to Pillow {pillow}")
        if self.caveats:
            warnings.warn(f"{self.origin}: {'; '.join(self.caveats)}", Caveat, stacklevel=3)
        decode = self.decode.replace(
            guessed=in_order(self.guessed),
            unmatched=None if approximate else in_order(self.unmatched),
            note="; ".join([f"from {self.origin}", *proven, *self.caveats, *changes]),
        )
        return Pipeline(spec.for_pillow(pillow).replace(decode=decode))

    def _compare(self, spec: Spec, source: Source, approximate: bool) -> tuple[Spec, OnPixels]:
        """The spec to take, and how it compares with the source."""
        proof = prove_on_pixels(spec, source)
        if not proof.gap:
            return spec, proof
        if proof.gap.form:
            raise self.refuse("its bytes", proof.first_mismatch)
        if not self.inexact and has_other_opencv_build(spec):
            if not approximate:
                advice = f"import it on x86-64 if the model was trained there, or {_ACCEPT} to take that build's bytes"
                raise self.refuse("its bytes", f"{proof.first_mismatch}, because {OTHER_BUILD}; {advice}")
            self.caveats.append(OTHER_BUILD)
            return spec, proof
        if not approximate:
            raise self.refuse("its bytes", f"{proof.first_mismatch}; {_ACCEPT} to take the closest spec")
        closest = closest_spec(spec, source)
        return closest, proof if closest == spec else prove_on_pixels(closest, source)

    def _judge_pixels(self, proof: OnPixels) -> Iterator[str]:
        """Yields what was proven."""
        if not (proof.compared or proof.failures):
            raise self.refuse("the source", "there are no probe images for these steps")
        if proof.failures:
            total = len(proof.failures) + proof.compared
            failure = f"it fails on {len(proof.failures)} of {total} probe images (such as {proof.failures[0]})"
            if len(proof.failures) >= proof.compared:
                raise self.refuse("the source", failure)
            self.caveats.append(f"{failure}, so nothing is proven for those sizes")
        if proof.gap or self.inexact:
            self.caveats.append(f"approximate: on {proof.compared} probe images {proof.gap}")
        else:
            yield f"identical on {proof.compared} probe images"

    def _judge_files(self, spec: Spec, source: Source, is_exact: bool, approximate: bool) -> Iterator[str]:
        """Takes over the loader's policy, and yields what was proven."""
        if source.on_file is None:
            yield "it takes arrays, so no file was compared"
            return
        if is_exact:
            plain = prove_on_plain_files(spec, source.on_file, source)
            problems = [*plain.differing, *plain.failures]
            if (plain.differing or (plain.failures and not plain.equal)) and not approximate:
                advice = f"put all that changes pixels into the transform, or {_ACCEPT}"
                raise self.refuse(source.loader, f"{problems[0]}; {advice}")
            self.caveats += (f"through {source.loader}, {problem}" for problem in problems)
            is_exact = not plain.differing and bool(plain.equal)
        proof = prove_on_files(spec, source.on_file, is_exact)
        self.decode = proof.decode
        self.unmatched.update(proof.differing, set(proof.unanswered).intersection(DISPUTED_KINDS))
        if proof.differing:
            problem = f"through {source.loader} it reads {in_words(proof.differing)} as no spec does"
            self.caveats.append(f"{problem}, which matters only if you have such files")
        if proof.unanswered:
            self.caveats.append(f"through {source.loader} it gives no tensor for some {in_words(proof.unanswered)}")
        if is_exact:
            others = "other " if proof.differing or proof.unanswered else ""
            yield f"identical on every {others}kind of file, through {source.loader}"

    def _apply_exif(self, exif: str | None) -> Iterator[str]:
        """Yields what that changes."""
        if exif is None:
            return
        wanted = choice("exif policy", exif, get_args(Exif))
        self.guessed.difference_update(settled_by(wanted))
        if wanted == self.decode.exif:
            return
        self.unmatched.difference_update(TURNED_KINDS)
        if "ignore" not in (wanted, self.decode.exif):  # the user meant the loader's way, and it has a second one
            self.unmatched.add("xmp")
            self.caveats.append(f'it reads XMP-turned files as exif="{self.decode.exif}" does, and not as "{wanted}"')
        yield f'compared with exif="{self.decode.exif}", then set to "{wanted}"'
        self.decode = self.decode.replace(exif=wanted)


def statistics(formula: str, mean: Any, std: Any) -> Normalize:
    """The source's own mean and std, however unusual: they are what the model was trained with."""
    values = {"formula": formula, "mean": _shortest(mean), "std": _shortest(std)}
    try:
        return Normalize(**values)
    except SpecError as error:
        unusual = Normalize(**values, allow_unusual_scale=True)
        warnings.warn(f"kept as the source has it, but {error.problem}", Caveat, stacklevel=2)
        return unusual


def table_of(values: np.ndarray) -> Normalize:
    """From each channel's 256 values, in the fewest digits that name them."""
    rows = [_shortest(row) for row in np.asarray(values, np.float32)]
    return Normalize(formula="table", table=rows if rows.count(rows[0]) < len(rows) else rows[:1])


def _shortest(values: Any) -> list[float]:
    """0.485 for a float32 that holds 0.48500001430511475, so that equal recipes get equal fingerprints."""
    array = as_host_array(values)
    try:
        return [float(str(value)) for value in array.ravel()]
    except ValueError:
        raise InputError(f"a mean or std must be numbers, not {values!r:.60}") from None
