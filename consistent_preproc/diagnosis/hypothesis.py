"""What the candidate does to plain images: an exact spec, a spec and one proven mistake, or only the closest spec."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Callable, Iterator, NamedTuple, Sequence

import numpy as np

from ..errors import SpecError
from ..inputs.candidate import CandidateError
from ..mistakes.sizing import SHORTCUT_FIX
from ..pipeline import Pipeline
from ..plan.color import YUV_NAMES, YuvRule
from ..results.distance import Distance, distance
from ..results.report import Difference
from ..spec import Decode, Spec
from ..spec.wording import by
from .differences import differences
from .float_resizes import with_float_resizes
from .heuristics import unknown_cause
from .inference import Inference
from .matching import HypothesisTest
from .observations import Observation, Role, all_given_by, tensor_if_possible
from .search import CLOSE, with_kernels_of
from .statistics import with_other_values
from .tables import wrong_table

_UNLIKE = 20  # levels, on average: another picture altogether
_FLOAT32_NOISE = 1e-4  # levels, on average
_OTHER_DECODER = 8  # levels, on average: more than any two JPEG decoders differ by


class Questions(NamedTuple):
    """For a candidate that can be asked. Each adds to what has been seen."""

    settle: Callable[[Inference], None]
    challenge: Callable[[Spec], None]  # shows it the sizes that catch the mistakes of a port, and new images


class Hypothesis(NamedTuple):
    spec: Spec
    differences: list[Difference]
    residual: Distance = Distance(0, 0)  # between the spec and the candidate
    is_beyond_a_spec: bool = False


def best_hypothesis(
    expected: Spec | None, seen: Sequence[Observation], questions: Questions | None = None, *, needs_spec: bool = True
) -> Hypothesis:
    """Without `needs_spec`, a single mistake is answer enough, even if some spec could state it too."""

    def plain() -> list[Observation]:
        return [each for each in seen if each.kind is None]

    if expected and plain() and all_given_by(Pipeline(expected), plain()):  # so there is nothing to infer
        return _exactly(expected, None, plain())
    if expected and (hypothesis := _by_its_decoder(expected, plain())):
        return hypothesis
    if expected and not needs_spec and (hypothesis := _by_one_mistake(expected, expected, plain())):
        return hypothesis
    if expected and (expected.warp or expected.output.quantization):  # which the inference knows nothing of
        return _without_inference(expected, plain())
    if expected and (table := wrong_table(expected, plain(), leaves_lines=True)):
        by_table = Hypothesis(expected, [table], _residual(expected, plain()), True)
        return (needs_spec and _by_one_mistake(expected, expected, plain())) or by_table
    try:
        inference = Inference(plain(), expected)
        if inference.has_exact_pixels:
            inference.add([each for each in seen if each.role is Role.SIZE])
        if questions:
            questions.settle(inference)
        if hypothesis := _as_float_resize(inference, plain, questions):
            return hypothesis
        return _with_closest_float_kernel(_by_inference(inference, plain()), inference, plain())
    except CandidateError:  # its tensors are too odd to be read as pictures, but may still be one mistake away
        if expected and (hypothesis := _by_one_mistake(expected, expected, plain())):
            return hypothesis
        raise


def exact_differences(expected: Spec, seen: Sequence[Observation]) -> list[Difference]:
    """Without inference, which needs images of its own. There are none unless they give every byte."""
    return [found for found in _without_inference(expected, list(seen)).differences if found.certain]


def _by_its_decoder(expected: Spec, plain: Sequence[Observation]) -> Hypothesis | None:
    """If only JPEGs differ, the steps are right."""
    pipeline, lossless = Pipeline(expected), [each for each in plain if each.role is not Role.JPEG]
    if not lossless or not all_given_by(pipeline, lossless):
        return None
    gaps = {each: _gap(pipeline, each) for each in plain}
    return Hypothesis(expected, list(_on_the_rest(gaps)), sum(gaps.values(), Distance(0, 0)), True)


def _residual(spec: Spec, plain: Sequence[Observation]) -> Distance:
    pipeline = Pipeline(spec)
    return sum((_gap(pipeline, each) for each in plain), Distance(0, 0))


def _by_one_mistake(spec: Spec, expected: Spec | None, plain: Sequence[Observation]) -> Hypothesis | None:
    if spec.output.channels != "gray":
        reordered = spec.replace(output=spec.output.replace(channels=spec.output.channels[::-1]))
        if all_given_by(Pipeline(reordered), list(plain)):
            return _exactly(reordered, expected, plain)
    test = HypothesisTest(spec, plain)
    if other := test.other_spec():
        return _exactly(other, expected, plain)
    mistake = test.mistake()
    if mistake is None:
        return None
    return Hypothesis(spec, [*(differences(spec, expected) if expected else []), mistake], _residual(spec, plain), True)


def _exactly(spec: Spec, expected: Spec | None, plain: Sequence[Observation]) -> Hypothesis:
    no_gap = Distance(0, sum(each.tensor.size for each in plain))
    return Hypothesis(spec, differences(spec, expected) if expected else [], no_gap)


def _without_inference(expected: Spec, plain: list[Observation]) -> Hypothesis:
    for guess in with_other_values(expected):
        if all_given_by(Pipeline(guess), plain):
            return _exactly(guess, expected, plain)
    if hypothesis := _by_one_mistake(expected, expected, plain):
        return hypothesis
    residual = _residual(expected, plain)
    found = wrong_table(expected, plain, leaves_lines=False) or HypothesisTest(expected, plain).nearest_mistake()
    return Hypothesis(
        expected, [found or unknown_cause(f"no known mistake gives its tensors: {residual}")], residual, True
    )


def _as_float_resize(
    inference: Inference, plain: Callable[[], list[Observation]], questions: Questions | None
) -> Hypothesis | None:
    """The inference has found the filter and about the right geometry. Trying gives the rest, or nothing."""
    expected = inference.expected
    markers = [each for each in plain() if each.role is Role.MARKERS]
    for guess in _float_guesses(inference):
        if not all_given_by(Pipeline(guess), markers):
            continue
        if questions:
            questions.challenge(guess)
        if all_given_by(Pipeline(guess), plain()):
            return _exactly(guess, expected, plain())
        if hypothesis := _by_one_mistake(guess, expected, plain()):
            return hypothesis
    return None


def _float_guesses(inference: Inference) -> Iterator[Spec]:
    model, expected = inference.found.model, inference.expected
    if model and model.kernels and not inference.scorer.scale.is_bytes:
        closest, _ = inference.spec()
        yield from with_float_resizes(closest, model.kernels, inference.scorer.scale, expected)


def _with_closest_float_kernel(
    hypothesis: Hypothesis, inference: Inference, plain: Sequence[Observation]
) -> Hypothesis:
    """No kernel equals this resize of floats. One that also leaves out the rounding to bytes comes much closer."""
    if not hypothesis.residual or inference.yuv:
        return hypothesis
    errors = {spec: _gap(Pipeline(spec), plain[0]).mean for spec in _float_guesses(inference)}
    if not errors:
        return hypothesis
    # The plainest formulas come first, and another wins only by more than float32's own noise.
    guess = next(spec for spec, error in errors.items() if error <= min(errors.values()) + _FLOAT32_NOISE)
    residual = _residual(guess, plain)
    is_closer = residual and not residual.form and residual.mean < hypothesis.residual.mean
    return hypothesis._replace(spec=guess, residual=residual) if is_closer else hypothesis


def _by_inference(inference: Inference, plain: Sequence[Observation]) -> Hypothesis:
    expected = inference.expected
    spec, unexplained = inference.spec()
    pipeline = Pipeline(spec)
    gaps = {each: _gap(pipeline, each, inference.yuv) for each in plain}
    residual = sum(gaps.values(), Distance(0, 0))
    unexplained += _form(plain[0].tensor, spec)
    if residual or unexplained:
        for base in dict.fromkeys(_bases(spec, expected)):
            if hypothesis := _by_one_mistake(base, expected, plain):
                return hypothesis
        if expected and (near := HypothesisTest(expected, plain).nearest_mistake()):
            return Hypothesis(expected, [near], _residual(expected, plain), True)
    if inference.has_exact_pixels and not unexplained:
        unexplained += _on_the_rest(gaps)
    own_yuv = None if isinstance(plain[0].source, bytes) else plain[0].source.yuv
    if inference.yuv and own_yuv and inference.error <= CLOSE:
        has, should = (" ".join(YUV_NAMES[rule]) for rule in (inference.yuv, own_yuv))
        message = f"it converts YUV as {has} range, where the frames are {should} range"
        unexplained.insert(
            0, Difference("yuv-conversion", "color", message, f"Convert as {should} range.", inference.has_exact_pixels)
        )
    listed = _with_evidence(differences(spec, expected) if expected else [], inference, gaps, unexplained)
    found = [*listed, *unexplained]
    if residual and expected and _speaks_for(expected, gaps, inference):
        found = unexplained = [unknown_cause("no one spec or known mistake gives all its tensors")]
    elif not (
        inference.has_exact_pixels and inference.explains([each for each in plain if each.role is not Role.JPEG])
    ):
        found = [each if each.stage == "layout" else dataclasses.replace(each, certain=False) for each in found]
    return Hypothesis(spec, found, residual, bool(unexplained))


def _speaks_for(expected: Spec, gaps: dict[Observation, Distance], inference: Inference) -> bool:
    """Whether some tensor is much closer to the expected spec than to the closest one, which it then refutes."""
    pipeline, room = Pipeline(expected), 1.0 if inference.found.model else 0.0
    lossless = ((each, gap) for each, gap in gaps.items() if gap and each.role is not Role.JPEG)
    own = ((_gap(pipeline, each), gap) for each, gap in lossless)
    return any(not ours.form and (theirs.form or 4 * ours.mean + room < theirs.mean) for ours, theirs in own)


def _bases(found: Spec, expected: Spec | None) -> Iterator[Spec]:
    """A mistake that no spec can state misleads the inference, most of all about the geometry."""
    if expected:
        yield expected
        for steps in (expected.steps, with_kernels_of(expected.steps, found.steps)):
            with contextlib.suppress(SpecError):
                yield found.replace(steps=steps)
    yield found


def _gap(pipeline: Pipeline, seen: Observation, yuv: YuvRule | None = None) -> Distance:
    """A dtype or a missing axis that no spec has is reported on its own, so here it is made to fit."""
    frame = seen.frame(pipeline.spec.decode)
    ours = tensor_if_possible(pipeline, frame._replace(yuv=yuv) if yuv else frame)
    if ours is None:
        return Distance(seen.tensor.size or 1, seen.tensor.size or 1, form="a tensor where the spec can give none")
    with np.errstate(all="ignore"):
        theirs = np.atleast_3d(seen.tensor).astype(ours.dtype, order="C", copy=False)
    return distance(ours, theirs, pipeline.spec, zeros_are_equal=True)


def _on_the_rest(gaps: dict[Observation, Distance]) -> Iterator[Difference]:
    """For a spec that has the pixels and the table of every lossless image that it was inferred from."""
    wrong = {seen: gap for seen, gap in gaps.items() if gap}
    if not wrong:
        return
    total, example = sum(wrong.values(), Distance(0, 0)), next(iter(wrong))
    sizes = {seen: seen.frame(Decode()).size for seen in gaps}
    areas = {seen: height * width for seen, (height, width) in sizes.items()}
    evidence = f"on {example.name} ({by(sizes[example])}) {wrong[example]}"
    jpegs = [seen for seen in gaps if seen.role is Role.JPEG]
    only_jpegs = all(seen.role is Role.JPEG for seen in wrong)
    if only_jpegs and min(jpegs, key=areas.__getitem__) in wrong and not total.form and total.mean < _OTHER_DECODER:
        message = f"it decodes JPEGs differently: lossless images are exact, and on JPEGs {total}"
        fix = "Decode with libjpeg-turbo at its default settings, as Pillow does, or check with lossless files."
        yield Difference("jpeg-decoder", "decode", message, fix)
        return
    message = f"it equals the closest spec on {len(gaps) - len(wrong)} of {len(gaps)} images, but {evidence}"
    is_on_large = min(map(areas.__getitem__, wrong)) > np.median(list(areas.values()))
    yield unknown_cause(message, SHORTCUT_FIX) if is_on_large else unknown_cause(message)


def _form(tensor: np.ndarray, spec: Spec) -> Iterator[Difference]:
    if tensor.dtype.name != spec.output.dtype:
        yield Difference(
            "dtype", "layout", f"it gives {tensor.dtype}, which no spec does", "Cast to the spec's dtype at the end."
        )
    if tensor.ndim == 2:
        yield Difference("no-channel-axis", "layout", "its tensors have no channel axis", "Add an axis of length 1.")


def _with_evidence(
    listed: list[Difference], inference: Inference, gaps: dict[Observation, Distance], unexplained: list[Difference]
) -> Iterator[Difference]:
    """Where the closest spec differs from the expected one, as far as it is close enough to speak for the candidate."""
    is_unexplained = any(difference.stage == "unknown" for difference in unexplained)
    has_foreign_dtype = any(each.tensor.dtype.name != inference.output.dtype for each in gaps)
    for difference in listed:
        stage = difference.stage
        if (stage == "resize" and not inference.has_exact_pixels) or (stage == "layout" and has_foreign_dtype):
            continue  # only the closest kernel or dtype, and a symptom says so
        if inference.error <= CLOSE:
            # Steps that fail at some sizes for no known reason may fit the others by chance.
            is_doubtful = is_unexplained and stage in ("geometry", "resize")
            is_doubtful = is_doubtful or (stage == "geometry" and inference.has_loose_geometry())
            # Without exact pixels, black and white may have been misjudged.
            is_doubtful = is_doubtful or (stage == "normalize" and is_unexplained and not inference.has_exact_pixels)
            yield dataclasses.replace(difference, certain=not is_doubtful)
        elif inference.error < _UNLIKE and stage in ("color", "layout"):  # which are measured directly
            yield dataclasses.replace(difference, certain=stage == "layout")
