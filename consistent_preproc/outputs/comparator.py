"""The rules by which a model's outputs are compared with recorded ones. They need no runtime and no bundle."""

from __future__ import annotations

import functools
from typing import Any, Callable, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence, TypeVar

import numpy as np

from ..errors import InputError, UnavailableError
from ..spec.wording import by
from .counts import Comparison, Counts, Fault
from .intervals import Share
from .precisions import Precision, check_share
from .scales import Errors, PartScale, measure_scales
from .tasks import Incomparable, Layout, Outputs, Part, Rules, task_of
from .tasks.base import CHANGES_TO_LOSE_A_CLASS
from .tasks.parts import INTEGERS, PREDICTIONS, UNKNOWN

Named = TypeVar("Named")


class Recorded(Sequence[Outputs]):
    """The outputs of several cases, each read when it is needed, so that memory stays flat."""

    def __init__(self, readers: Iterable[Callable[[], Outputs]]) -> None:
        self.readers = list(readers)

    @classmethod
    def in_memory(cls, cases: Iterable[Outputs]) -> Recorded:
        return cls(functools.partial(dict, outputs) for outputs in cases)

    def __getitem__(self, index: Any) -> Any:
        return self.readers[index]()

    def __len__(self) -> int:
        return len(self.readers)


class Varied(NamedTuple):
    scales: Mapping[str, np.ndarray]  # by a part's name, its spread and its reach
    examples: Sequence[Outputs]  # excerpts of the outputs on a few variations


_NEARLY_ALL = 0.9  # of the whole numbers on the probes. A sound INT8 model may change most of them
ROOM_FOR_PROBES = 10  # at fp32, for any one error. Noise can drive a network to where it magnifies its own rounding
_WORTH_A_LOOK = 0.25  # of the typical tolerance. A smaller error is harmless, whatever factor it may look like
_WELL_WITHIN = 0.75  # of the budget
_ALIKE = 0.25  # images whose outputs vary by less than this share of all cases' are near duplicates to the model
# A channel is flat if it keeps under a hundredth of its range, and that was a tenth of its part's, over five cases.
_FLAT, _NOTICEABLE, _CASES_FOR_FLAT = 0.01, 0.1, 5


class Comparator:
    """At fp32 every case is judged alike. At a reduced precision the images are, and a probe only must not be gross.

    Frames of one scene hardly differ, which would leave no tolerance. So `varied` has how far the outputs move on
    variations of the images.
    """

    def __init__(
        self,
        layout: Layout,
        images: Recorded,
        probes: Recorded,
        precision: Precision,
        *,
        max_changed: float | None = None,
        top_k: int = 1,
        score_threshold: float | None = None,
        varied: Varied | None = None,
    ) -> None:
        if not isinstance(top_k, int) or top_k < 1:
            raise InputError(f"top_k must be a whole number from 1, not {top_k!r}")
        check_share("max_changed", max_changed)
        check_share("score_threshold", score_threshold)
        self.layout = layout
        self.precision = precision if max_changed is None else precision._replace(changed=max_changed)
        everything = Recorded([*images.readers, *probes.readers])
        self.task = task_of(layout, everything)
        self._recorded_names = dict.fromkeys(everything[0])
        self.image_count = len(images)  # which come first
        self.judged = images if precision.is_reduced else everything

        self.overall_scales = self.scales = measure_scales(self.task, everything, precision)
        if 1 < len(self.judged) < len(everything):
            # Probes can drive a model far beyond what any image does, which would widen the tolerance.
            self.scales = {
                name: scale._replace(rounding=self.overall_scales[name].rounding)
                for name, scale in measure_scales(self.task, self.judged, precision).items()
            }
        pairs = zip(self.scales.values(), self.overall_scales.values())
        self.images_are_alike = any(own.spread.mean() < _ALIKE * overall.spread.mean() for own, overall in pairs)
        self.examples = list(varied.examples) if varied and precision.is_reduced else []
        if varied and precision.is_reduced:
            self.scales = {name: scale.at_least(varied.scales.get(name)) for name, scale in self.scales.items()}
        first = self.scales[self.task.parts[0].name]
        self.rules = Rules(self.precision, first.spread.max(), first.rounding.max(), top_k, score_threshold)
        self.unit = self.task.unit(self.rules)

    def is_apart(self, is_probe: bool) -> bool:
        return is_probe and self.precision.is_reduced

    def compare(self, case: str, expected: Outputs, actual: Outputs, *, is_probe: bool = False) -> Comparison:
        try:
            expected, actual = self._aligned(expected, actual)
        except Incomparable as error:
            return Comparison.broken(case, str(error))
        agreement = self.task.agreement(expected, actual, self.rules)
        counts = Counts.of_one_case(agreement)
        faults = []
        for part in self.task.parts:
            scale = self.scales[part.name]
            counts.errors[part.name] = errors = Errors.of(part, case, expected, actual, scale.rounding)
            gaps = errors.gaps
            counts.largest_error = max(counts.largest_error, float(gaps.max()))
            times = self.times_the_largest(scale, errors) / (ROOM_FOR_PROBES if is_probe else 1)
            if times.max() > 1 and not self.is_apart(is_probe):
                gap = gaps[times.argmax()] if part.meaning is UNKNOWN else gaps.max()
                message = f"{_where(part, times)} is off by {gap:.3g}, {_too_much(part, times.max())}"
                faults.append(Fault(case, message, float(times.max())))
        counts.off = int(bool(faults))
        return Comparison(counts, agreement, faults, (expected, actual))

    def _aligned(self, expected: Outputs, actual: Outputs) -> tuple[Outputs, Outputs]:
        expected = with_names_of(self._recorded_names, expected)  # it may be another file's, as in a batch's check
        actual = with_names_of(expected, actual)
        for name in {**self._recorded_names, **expected}:
            if name not in actual or name not in expected:
                raise Incomparable(f"{name} is missing; the model has {', '.join(actual) or 'no outputs'}")
            if not (np.isfinite(actual[name]).all() and np.isfinite(expected[name]).all()):
                raise Incomparable(f"{name} has NaN or infinite values")
        expected, actual = ({name: np.atleast_1d(side[name]) for name in expected} for side in (expected, actual))
        expected, actual = self.task.aligned(expected, actual, self.rules)
        for name, values in expected.items():
            if actual[name].shape != values.shape:
                raise Incomparable(f"{name} has shape {by(actual[name].shape)}, not {by(values.shape)}")
        return expected, actual

    def times_the_largest(self, scale: PartScale, errors: Errors) -> np.ndarray:
        """The largest error over what is allowed for it."""
        meaning = scale.part.meaning
        if scale.part.is_whole_numbers:
            return np.array([np.inf if meaning is INTEGERS and errors.largest.any() else 0.0])
        if meaning.may_jump and self.precision.is_reduced:
            return np.zeros(1)
        return np.asarray(scale.largest_share(errors) / (self.precision.largest * meaning.largest))

    def largest_allowed(self, part: Part) -> np.ndarray:
        """The same rule in the part's own units: one number, or one for each channel."""
        scale = self.scales[part.name]
        if part.is_whole_numbers:
            return np.zeros(1)
        if part.meaning.may_jump and self.precision.is_reduced:
            return np.array([np.inf])
        return np.asarray(scale.rounding + scale.reach * self.precision.largest * part.meaning.largest)

    def times_the_typical(self, scale: PartScale, errors: Errors) -> np.ndarray:
        if scale.part.is_whole_numbers:
            return np.zeros(1)
        return np.asarray(scale.typical_share(errors) / (self.precision.typical * scale.part.meaning.typical))

    def typical_faults(self, counts: Counts, scales: dict[str, PartScale]) -> Iterator[Fault]:
        """Parts that are off on the whole. One case is too few values for that."""
        for name, errors in counts.errors.items():
            times, part = self.times_the_typical(scales[name], errors), scales[name].part
            if times.max() > 1:
                message = (
                    f"{_where(part, times)} is off on average, {_too_much(part, times.max())}; this case is the worst"
                )
                yield Fault(errors.worst[1], message, float(times.max()))
            gains = np.where(times > _WORTH_A_LOOK, scales[name].gains(errors), 1)
            times = np.abs(gains - 1) / self.precision.gain
            if times.max() > 1 and self.precision.is_reduced:
                message = f"{_where(part, times)} is scaled by {gains[times.argmax()]:.3g} on the whole"
                yield Fault(errors.worst[1], message, float(times.max()))

    def gross_faults(self, probes: Counts) -> Iterator[Fault]:
        for name, errors in probes.errors.items():
            scale = self.overall_scales[name]
            shares = scale.typical_share(errors)
            if scale.part.is_whole_numbers and shares.max() > _NEARLY_ALL:
                yield Fault(errors.worst[1], f"{shares.max():.0%} of {name} differ on the probes", np.inf)
            elif not scale.part.is_whole_numbers and shares.max() > self.precision.gross:
                times = float(shares.max()) / self.precision.gross
                message = f"{_where(scale.part, shares)} is grossly off on the probes: {_too_much(scale.part, times)}"
                yield Fault(errors.worst[1], message, times)

    def flat_channels(self, counts: Counts) -> Iterator[Fault]:
        """A lost class is one channel of a thousand, which a wide tolerance would hide."""
        if counts.cases < _CASES_FOR_FLAT:
            return
        for name, errors in counts.errors.items():
            scale = self.overall_scales[name]
            was, now = errors.highest - errors.lowest
            is_flat = (was > np.maximum(_NOTICEABLE * scale.reach, 4 * scale.rounding)) & (now < _FLAT * was)
            if is_flat.any() and scale.part.meaning is not PREDICTIONS:
                channel = int(is_flat.argmax())
                where = name if is_flat.all() else f"channel {channel} of {name}"
                recorded = f"{errors.lowest[0, channel]:.3g} to {errors.highest[0, channel]:.3g}"
                message = f"{where} stays at {errors.highest[1, channel]:.3g} on every case, and was {recorded}"
                yield Fault(errors.worst[1], message, np.inf)

    def lost_classes(self, counts: Counts) -> list[int]:
        """The budget of changes is no licence to lose a rare class."""
        gone = [label for label, changes in counts.classes_lost.items() if changes >= CHANGES_TO_LOSE_A_CLASS]
        return [] if self.precision.changed == 1 else sorted(set(gone) - counts.classes_now)

    def budget(self, count: int) -> int:
        """How many of `count` may change."""
        return int(self.precision.changed * count + 1e-9)

    def predictions_fail(self, counts: Counts) -> bool:
        """On these very cases, with no allowance for chance."""
        changed = counts.changed + counts.one_sided_ties
        return changed > self.budget(counts.predictions) or bool(self.lost_classes(counts))

    def is_over_budget(self, share: Share | None, times: float = 1) -> bool:
        """Beyond chance."""
        return share is not None and share.low > times * self.precision.changed

    def is_within_budget(self, share: Share | None) -> bool:
        """Beyond chance. Or else the count is well within it, and the cases rule out twice the budget."""
        allowed = self.precision.changed
        if share is None or not allowed:
            return share is None or not share.count
        return share.high <= allowed or (self.seems_within_budget(share) and share.high <= 2 * allowed)

    def seems_within_budget(self, share: Share) -> bool:
        """By its count alone."""
        return share.count <= _WELL_WITHIN * self.precision.changed * share.total


def with_names_of(expected: Collection[str], actual: Mapping[str, Named]) -> Mapping[str, Named]:
    """With one output each, their names don't matter."""
    return dict(zip(expected, actual.values())) if len(expected) == len(actual) == 1 else actual


def _where(part: Part, by_channel: np.ndarray) -> str:
    return f"channel {by_channel.argmax()} of {part.name}" if len(by_channel) > 1 else part.name


def _too_much(part: Part, times: float) -> str:
    if part.is_whole_numbers:
        return "and whole numbers must be equal"
    return "and never varies in the recording" if times == np.inf else f"{times:.3g} times the tolerance"


def like_recorded(ranks: Mapping[str, int], outputs: Outputs) -> Outputs:
    """Under the recorded names. `ranks` has each one's number of axes. No prediction can be read from other outputs."""
    named = with_names_of(ranks, outputs)
    for name, rank in ranks.items():
        if name not in named or named[name].ndim != rank or not np.isfinite(named[name]).all():
            problem = f"the output {name} is missing, of another shape, or not finite"
            raise UnavailableError(problem, "check the model with check-parity")
    return named
