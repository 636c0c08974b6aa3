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

_UNLIKE = 20  # levels, on average: another picture altogether
_MUCH_LARGER = 1.5  # a threshold may go by the long side or the area, so a little larger says nothing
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
    if expected and not needs_spec and (hypothesis := _by_one_mistake(expected, expected, plain())):
        return hypothesis
    if expected and (expected.warp or expected.output.quantization):  # which the inference knows nothing of
        return _without_inference(expected, plain())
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


def _residual(spec: Spec, plain: Sequence[Observation]) -> Distance:
    pipeline = Pipeline(spec)
    return sum((_gap(pipeline, each) for each in plain), Distance(0, 0))


def _by_one_mistake(spec: Spec, expected: Spec | None, plain: Sequence[Observation]) -> Hypothesis | None:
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
    residual = _residual(expected, plain)
    unknown = unknown_cause(f"no known mistake gives its tensors: {residual}")
    return _by_one_mistake(expected, expected, plain) or Hypothesis(expected, [unknown], residual, True)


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
    if inference.has_exact_pixels and not unexplained:
        unexplained += _on_the_rest(gaps)
    own_yuv = None if isinstance(plain[0].source, bytes) else plain[0].source.yuv
    if inference.yuv and own_yuv:
        has, should = (" ".join(YUV_NAMES[rule]) for rule in (inference.yuv, own_yuv))
        message = f"it converts YUV as {has} range, where the frames are {should} range"
        unexplained.insert(
            0, Difference("yuv-conversion", "color", message, f"Convert as {should} range.", inference.has_exact_pixels)
        )
    listed = _with_evidence(differences(spec, expected) if expected else [], inference, gaps, unexplained)
    is_alike = inference.error < _UNLIKE
    hedged = [dataclasses.replace(difference, certain=difference.certain and is_alike) for difference in unexplained]
    return Hypothesis(spec, [*listed, *hedged], residual, bool(unexplained))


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
    return distance(ours, theirs, pipeline.spec)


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
    if only_jpegs and min(jpegs, key=areas.__getitem__) in wrong:
        is_slight = not total.form and total.mean < _OTHER_DECODER
        what = "it has another JPEG decoder" if is_slight else "it treats JPEGs in a way of their own"
        fix = "Decode with libjpeg-turbo at its default settings, as Pillow does, or check with lossless files."
        yield Difference(
            "jpeg-decoder", "decode", f"{what}: lossless images are exact, and on JPEGs {total}", fix, certain=is_slight
        )
        return
    # An image that is as large as a wrong one, and right, speaks against a shortcut, unless only JPEGs take it.
    least = min(min(sizes[seen]) for seen in wrong)
    large_and_right = [seen for seen in gaps if seen not in wrong and min(sizes[seen]) >= least]
    counting = [seen for seen in large_and_right if not only_jpegs or seen.role is Role.JPEG]
    is_shrunk = all(areas[seen] * 3 > seen.tensor.size for seen in wrong)
    largest_is_wrong = max(jpegs if only_jpegs else gaps, key=areas.__getitem__) in wrong
    if is_shrunk and largest_is_wrong and not any(min(sizes[seen]) > _MUCH_LARGER * least for seen in counting):
        in_decoder = only_jpegs and bool(large_and_right)
        message = f"it takes a shortcut on large {'JPEGs' if in_decoder else 'images'}: {evidence}"
        yield Difference.guess("resize-shortcut", "decode" if in_decoder else "resize", message, SHORTCUT_FIX)
        return
    message = f"it equals the closest spec on {len(gaps) - len(wrong)} of {len(gaps)} images, but {evidence}"
    fix = "Look for randomness, a case that depends on the size, and how that file is read: cp.decode gives ours."
    yield unknown_cause(message, fix)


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
        elif inference.error < _UNLIKE and inference.has_evidence_for(stage):
            yield dataclasses.replace(difference, certain=stage == "layout")
