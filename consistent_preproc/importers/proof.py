"""A spec against the framework's own code, on probes and on every kind of file. Failing that, the closest spec."""

from __future__ import annotations

import contextlib
import io
import itertools
import warnings
from typing import Any, Callable, Iterator, NamedTuple, Sequence, get_args

import numpy as np
import PIL
from PIL import Image

from .._support.files import scratch_folder
from ..bundle.choosing import PHOTO, Box, exposing_boxes
from ..diagnosis.decoding import differing_kinds, infer_decoding
from ..diagnosis.observations import Observation, Role
from ..errors import SpecError, first_line
from ..inputs.kinds import KINDS, Kinds, in_order, kind_for_loaders
from ..mistakes.kind_probes import kind_probes, size_for_kinds
from ..mistakes.probes import (
    Probe,
    camera_probe,
    lossless_probes,
    pattern,
    photo_probe,
    plan_if_possible,
    proof_probes,
    scaled_size,
)
from ..pipeline import Pipeline
from ..results.distance import Distance, distance
from ..spec import KERNELS, Decode, Resize, Spec
from ..spec.kernels import FLOAT_KERNELS, builds_of
from ..spec.steps import Floats
from ..spec.wording import by

USERS_LOADER = "your loader"


class Source(NamedTuple):
    """The framework's own code, which ends in its tensor."""

    on_pixels: Callable[[np.ndarray], Any]  # uint8 H x W x 3 RGB
    on_file: Callable[[str], Any] | None = None
    loader: str = ""  # what reads the file, in words
    is_gray: bool = False  # whether its ordinary files have one channel
    on_box: Callable[[np.ndarray, Box], Any] | None = None  # for a spec with a rule for boxes
    disputed: Kinds = ()  # if the loader is a guess, the kinds of file that other usual loaders read differently


class OnPixels(NamedTuple):
    gap: Distance
    compared: int
    first_mismatch: str
    failures: list[str]  # of the source, one for each probe on which it raised


class OnPlainFiles(NamedTuple):
    """Each in words, for a PNG, a JPEG, and JPEGs large enough for a shortcut."""

    equal: list[str]
    differing: list[str]
    failures: list[str]


class OnFiles(NamedTuple):
    decode: Decode  # the policy that is nearest to the loader's
    differing: Kinds
    unanswered: Kinds  # the source raises on these, or there is no probe that the steps can take


def prove_on_pixels(spec: Spec, source: Source) -> OnPixels:
    pipeline = Pipeline(spec)
    total, compared, first_mismatch, failures = Distance(0, 0), 0, "", []
    for pixels, box in _trials(spec, has_boxes=source.on_box is not None):
        size = by(pixels.shape[:2])
        try:
            theirs = as_tensor(
                source.on_box(pixels.copy(), box) if box and source.on_box else source.on_pixels(pixels.copy())
            )
        except Exception as error:  # some sources reject extreme shapes, and then have no answer to equal
            failures.append(f"{size}: {first_line(error)}")
            continue
        ours = pipeline.crops(pixels, [box], format="rgb")[0] if box else pipeline(pixels, format="rgb")
        gap = distance(ours, theirs, spec)
        total, compared = total + gap, compared + 1
        if gap and not first_mismatch:
            first_mismatch = f"on a {size} probe image {gap}"
    return OnPixels(total, compared, first_mismatch, failures)


def _trials(spec: Spec, has_boxes: bool) -> Iterator[tuple[np.ndarray, Box | None]]:
    yield from ((probe.pixels, None) for probe in proof_probes(spec))
    if has_boxes:
        size = scaled_size(spec, 1.2, 2.3)
        yield from ((pattern(size, 3, "boxes"), box) for _, box in exposing_boxes(size))


def prove_on_plain_files(spec: Spec, on_file: Callable[[str], Any], source: Source) -> OnPlainFiles:
    size, pipeline, result = size_for_kinds(spec), Pipeline(spec), OnPlainFiles([], [], [])
    small = [Probe("PNG", pattern(size, 3, "plain")), Probe("JPEG", pattern(size, 3, "plain"), "4:2:0")] if size else []
    large = list(camera_probe(spec))
    if large and source.loader == USERS_LOADER and plan_if_possible(spec, PHOTO):
        large.append(photo_probe(PHOTO))  # for a loader that shrinks only what is larger than a video frame
    with scratch_folder() as folder:
        for probe in [*small, *(each._replace(name="JPEG") for each in large)]:
            path, what = folder / probe.file_name, f"a {by(probe.pixels.shape[:2])} {probe.name}"
            path.write_bytes((probe._replace(pixels=probe.pixels[..., 0]) if source.is_gray else probe).encoded())
            try:
                theirs = as_tensor(on_file(str(path)))
            except Exception as error:  # a framework may raise anything
                result.failures.append(f"on {what} it fails ({first_line(error)})")
                continue
            gap = distance(pipeline(path), theirs, spec)
            (result.differing if gap else result.equal).append(f"on {what} {gap}")
    return result


def prove_on_files(spec: Spec, on_file: Callable[[str], Any], is_exact: bool) -> OnFiles:
    """Unless the steps are exact, what they leave hides any smaller difference, and none is claimed."""
    size, seen, refused = size_for_kinds(spec), [], set()
    with scratch_folder() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the loader's remarks on our odd files
        if size:
            for probe in kind_probes(size):
                path = folder / probe.file_name
                path.write_bytes(probe.content)
                kind = kind_for_loaders(probe.kind, Image.open(io.BytesIO(probe.content)))
                try:
                    seen.append(Observation(probe.name, Role.KIND, probe.content, as_tensor(on_file(str(path))), kind))
                except Exception:  # a framework may raise anything
                    refused.add(kind)
    decode = infer_decoding(spec, seen, is_exact)
    differing = differing_kinds(Pipeline(spec.replace(decode=decode)), seen) if is_exact else {}
    unanswered = refused if size else set(KINDS)
    return OnFiles(decode, in_order(differing), in_order(unanswered - set(differing)))


def as_tensor(tensor: Any) -> np.ndarray:
    return np.ascontiguousarray(np.atleast_3d(np.asarray(tensor)))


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
