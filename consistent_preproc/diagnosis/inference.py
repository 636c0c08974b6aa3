"""From observations to a spec, one stage after another: layout, placement, levels, colour, steps, table, decoding."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Iterator, Sequence

import numpy as np
import PIL

from ..errors import SpecError
from ..inputs.candidate import CandidateError
from ..mistakes import StepMistake, Steps, search_sizes
from ..mistakes.orders import TURNS, Turn
from ..mistakes.probes import plan_if_possible
from ..mistakes.variations import choices_of, other_geometries, other_kernels, without_gray
from ..plan import Size
from ..plan.color import YUV_NAMES, YuvRule
from ..plan.ops import op_of
from ..plan.ops.normalize import lookup_table
from ..results.report import Difference
from ..spec import Decode, Grayscale, Normalize, Output, Resize, Spec
from ..spec.kernels import for_pillow_version
from ..spec.model import on_floats
from ..spec.steps import Padding
from . import reading
from .heuristics import is_float16, pixel_heuristics, table_difference
from .observations import LOSSLESS, Observation, Role
from .reading import Content, Placement, View, measure, thinned
from .search import (
    CLOSE,
    Found,
    Scorer,
    content_of,
    first_guesses,
    kernel_of,
    pixel_spec,
    placed,
    search,
    toward,
    whole_recipes,
    with_fill,
)
from .statistics import closest_normalize, exact_normalize

# How well a marker image correlates with its tensor, at the place that was found for it.
_TRUSTED_MATCH = 0.8  # below this the place is a guess
_POOR_MATCH = 0.97  # below this the image may be mirrored or turned
_TURNED_MATCH = 0.985  # which is believed only if it then matches all but perfectly

_EXACT = 1e-9  # a bound that only a score of 0 is under
_FLOAT16_SLACK, _FLOAT32_SLACK = 0.6, 0.02  # levels by which the expected statistics may miss, and still be kept
_UNDOING = {
    **TURNS,
    "turned clockwise": TURNS["turned anticlockwise"],
    "turned anticlockwise": TURNS["turned clockwise"],
}


def _is_gray(image: np.ndarray) -> bool:
    return bool((image == image[..., :1]).all())


class Inference:
    """The best hypothesis of the observations so far. `unexplained` is what it has noticed that no spec can say."""

    def __init__(self, observations: Sequence[Observation], expected: Spec | None) -> None:
        self.expected = expected
        self.unexplained: list[Difference] = []
        self.yuv: YuvRule | None = None  # the conversion that the candidate uses, if it is not the frames' own
        lossless = [seen for seen in observations if seen.role in LOSSLESS]
        if not lossless:
            raise CandidateError("there is no tensor of a lossless image to work from")
        self.output = reading.infer_output(lossless, expected.output if expected else None)
        self.turn: Turn | None = None
        views = self._views_of(lossless)
        if not views:
            raise CandidateError("the candidate's tensors hold NaN or infinite values", "look for a division by zero")
        self._placements = self._measure([view for view in views if view.role is Role.MARKERS])
        if self.turn:
            views = self._views_of(lossless)

        scale = reading.expected_scale(views, expected) or reading.infer_scale(views)
        levels = [scale.whole_levels(thinned(view.content.of(view.values))) for view in views]
        self._sees_color = not all(_is_gray(thinned(view.frame.rgb())) for view in views)
        expects_gray = expected is not None and without_gray(expected.steps) != expected.steps
        shows_gray = self._sees_color or expects_gray or self.output.channels == "gray"
        is_gray = shows_gray and all(map(_is_gray, levels))
        self._gray: Steps = (Grayscale(formula="pillow"),) if is_gray else ()
        order = self._infer_channels()
        self.scorer = Scorer(views, scale, order)
        self._padding = reading.padding_value([view for view in views if view.role is Role.MARKERS])
        self._fill = None if self._padding is None else scale.whole_levels(self._padding[None])[0, list(order)]
        self.found = Found((), np.inf)
        self._search()

    @property
    def has_exact_pixels(self) -> bool:
        return self.found.score == 0 and self.found.model is None and self.scorer.scale.is_bytes

    @property
    def error(self) -> float:
        """In levels, on average."""
        return self.found.score / len(self.scorer.views)

    def add(self, observations: Sequence[Observation]) -> bool:
        """False, with nothing changed, if no steps fit these as well: then they are the exception to report."""
        before, views = (self.scorer.views, self._placements, self.found), self._views_of(observations)
        self.scorer.views = [*self.scorer.views, *views]
        if self.scorer.score(self.found.steps, 0):
            # Most often one rounding rule was mistaken, and trying those first is much cheaper than the kernels.
            if nearby := self.scorer.best(other_geometries(self.found.steps), bound=_EXACT):
                self.found = Found(*nearby)
            measured = (measure(view) for view in views if view.role is Role.MARKERS)
            self._placements = [*self._placements, *filter(None, measured)]
            self._search()
        if self.found.score:
            self.scorer.views, self._placements, self.found = before
            return False
        return True

    def explains(self, observations: Sequence[Observation]) -> bool:
        return not self.scorer.with_views(self._views_of(observations)).score(self.found.steps, 0)

    def sizes_in_doubt(self) -> list[Size]:
        """Sizes at which steps that fit the evidence just as well would give other pixels."""
        steps = self.found.steps
        others = dict.fromkeys([*other_geometries(steps), *other_kernels(steps), self._preferred()])
        fitting = (
            StepMistake("steps", "resize", "", other)
            for other in others
            if other != steps and not self.scorer.score(other, 0)
        )
        return search_sizes(steps, fitting).sizes

    def has_loose_geometry(self) -> bool:
        """Whether the steps are of another kind than expected, and have a length that the evidence leaves open."""
        steps = self.found.steps
        kinds = [[type(choices_of(step)) for step in side] for side in (steps, self._preferred())]
        off_by_one = set(other_geometries(steps)) - set(other_geometries(steps, lengths=False))
        return kinds[0] != kinds[1] and any(not self.scorer.score(other, 0) for other in off_by_one)

    def unseen_colors(self) -> np.ndarray:
        """RGB colours that between them have every level that no tensor has shown yet."""
        unseen = np.flatnonzero(np.isnan(self._table()).any(axis=0)).astype(np.uint8)
        return np.asarray(unseen[:, None].repeat(3, axis=1))

    def spec(self) -> tuple[Spec, list[Difference]]:
        """The closest spec, and all that it leaves unexplained."""
        unexplained = [*self.unexplained, *pixel_heuristics(self.scorer, self.found, self._preferred())]
        table, wanted = self._table(), self.expected.normalize if self.expected else None
        normalize = exact_normalize(table, self.output, wanted) if self.scorer.scale.is_bytes else None
        if normalize is None:
            is_rounded = is_float16(table[~np.isnan(table)])
            slack = _FLOAT16_SLACK if is_rounded else _FLOAT32_SLACK
            normalize = closest_normalize(self.scorer.scale, self.output, wanted, slack)
            if is_rounded or (self.scorer.scale.is_bytes and self.error <= CLOSE):
                unexplained.append(replace(table_difference(table), certain=is_rounded or self.has_exact_pixels))
        steps = self._with_tensor_fill(normalize)
        decode = self.expected.decode.replace(note=None) if self.expected else Decode()
        try:
            return Spec(decode=decode, steps=steps, normalize=normalize, output=self.output), unexplained
        except SpecError as error:
            raise CandidateError(f"no spec comes close to the candidate's tensors ({error})") from error

    def _views_of(self, observations: Sequence[Observation]) -> list[View]:
        views = [view for seen in observations if (view := reading.view_of(seen, self.output, Decode(), self.turn))]
        for view in views:
            view.frame = view.frame._replace(yuv=self.yuv or view.frame.yuv)
        return sorted(views, key=lambda view: view.role is not Role.MARKERS)

    def _measure(self, views: Sequence[View]) -> list[Placement]:
        placements = [placement for view in views if (placement := measure(view))]
        if placements and np.median([placement.match for placement in placements]) < _POOR_MATCH:
            for words, turn in _UNDOING.items():
                turned = (measure(view.turned(turn)) for view in views[:3])
                if all(placement and placement.match > _TURNED_MATCH for placement in turned):
                    self.turn = turn
                    self.unexplained.append(
                        Difference("turned", "geometry", f"it gives the image {words}", "Remove that step.")
                    )
                    placements = [placement for view in views if (placement := measure(view.turned(turn)))]
                    break
        trusted = [placement for placement in placements if placement.match > _TRUSTED_MATCH]
        return sorted(trusted or placements, key=lambda placement: -placement.match)

    def _infer_channels(self) -> Sequence[int]:
        """Sets the output's channel order. Returns where in the tensor red, green and blue are."""
        if self.output.channels == "gray":
            return 0, 0, 0
        is_bgr = self.expected is not None and self.expected.output.channels == "bgr"
        sources: Sequence[int] = (2, 1, 0) if is_bgr else (0, 1, 2)
        if self._sees_color and not self._gray and self._placements and self._placements[0].match >= _TRUSTED_MATCH:
            sources = reading.channel_sources(self._placements)
        if tuple(sources) in ((0, 1, 2), (2, 1, 0)):
            is_bgr = sources[0] == 2
        self.output = self.output.replace(channels="bgr" if is_bgr else "rgb")
        if sorted(sources) != [0, 1, 2]:
            return self.output.source_channels
        if tuple(sources) != self.output.source_channels:
            message = f"its channels are in the order {''.join('RGB'[source] for source in sources)}"
            self.unexplained.append(
                Difference("channel-order", "color", message, f"Put them in the order {self.output.channels.upper()}.")
            )
        return np.argsort(sources).tolist()  # type: ignore[no-any-return]

    def _filled(self, steps: Steps) -> Steps:
        steps = on_floats(steps, None)
        if self._gray and without_gray(steps) == steps:
            steps = (*self._gray, *steps)
        steps = steps if self._gray else without_gray(steps)
        if self._fill is not None:
            return with_fill(steps, self._fill.tolist())
        pads_after = any(op_of(step).is_after_normalizing() for step in steps)
        return with_fill(steps, (0, 0, 0)) if pads_after else steps

    def _preferred(self) -> Steps:
        """The expected steps, or else none: then the simplest are preferred."""
        return self._filled(self.expected.steps if self.expected else ())

    def _starts(self) -> Iterator[Steps]:
        preferred = self._preferred()
        kernel = kernel_of(preferred) or "pillow.bilinear"
        yield preferred
        if self._placements and self.scorer.score(preferred, 0):
            guesses = itertools.chain([preferred], first_guesses(self._placements, kernel))
            yield from map(self._filled, placed(guesses, self._placements))
            sizes = {view.values.shape[:2] for view in self.scorer.views}
            if len(sizes) == 1:
                yield from map(self._filled, whole_recipes(sizes.pop(), kernel))

    def _search(self) -> None:
        starts = list(self._starts())
        found = search(self.scorer, [*starts, self.found.steps] if self.found.steps else starts)
        if found.score and (own := self.scorer.views[0].frame.yuv):
            scores = {rule: self._with_yuv(rule).score(found.steps, model=found.model) for rule in YUV_NAMES}
            best = min(scores, key=scores.__getitem__)
            self._with_yuv(best)
            if best != own:
                self.yuv, found = best, search(self.scorer, [found.steps, *starts])
        found = toward(self.scorer, found, self._preferred())
        if self.expected is None:
            # Where no size tells Pillow's revisions apart, the candidate most likely uses the installed one.
            kernels = [step.kernel for step in found.steps if isinstance(step, Resize)]
            installed = other_kernels(found.steps, [for_pillow_version(k, PIL.__version__) for k in kernels])
            found = found._replace(steps=next((s for s in installed if not self.scorer.score(s, 0)), found.steps))
        self.found = found

    def _with_yuv(self, rule: YuvRule) -> Scorer:
        for view in self.scorer.views:
            view.frame = view.frame._replace(yuv=rule)
        return self.scorer

    def _table(self) -> np.ndarray:
        """The value of each level in each channel, or NaN."""
        table = np.full((self.output.channel_count, 256), np.nan)
        for view in self.scorer.views:
            plan = plan_if_possible(pixel_spec(self.found.steps), view.frame.size)
            if plan and plan.size == view.values.shape[:2]:
                top, bottom, left, right = content_of(plan)
                # Unless the pixels are exact, the outermost may be mixed with padding.
                inset = 0 if self.has_exact_pixels or min(bottom - top, right - left) <= 2 else 1
                inside = Content(top + inset, bottom - inset, left + inset, right - inset)
                values = thinned(inside.of(view.values), 256)
                table[np.arange(len(table)), self.scorer.scale.whole_levels(values)] = values
        return table

    def _with_tensor_fill(self, normalize: Normalize) -> Steps:
        steps = self.found.steps
        if not steps or not isinstance(steps[-1], Padding) or self.output.dtype == "uint8":
            return steps
        value = self._tensor_fill(normalize)
        return steps if value is None else (*steps[:-1], steps[-1].replace(fill=0, tensor_fill=value))

    def _tensor_fill(self, normalize: Normalize) -> float | None:
        """Padding is taken to come after normalising if that is expected, or if no pixel gives its value."""
        expected, padding = self.expected.tensor_fill if self.expected else None, self._padding
        if padding is None:  # none was seen, so nothing speaks against what is expected
            return expected
        if len(set(padding)) > 1:  # a tensor_fill is one value for all channels
            return None
        if expected is not None and np.array(expected, self.output.dtype) == padding[0]:
            return expected
        table = lookup_table(normalize, Output(channels=self.output.channels))
        to_nearest_level = abs(table - padding[:, None]).min(axis=1)
        if (to_nearest_level <= self._rounding(padding)).all():
            return None
        return float(str(padding[0]))  # the shortest decimal that gives this float32

    def _rounding(self, values: np.ndarray) -> np.ndarray:
        table = self._table()
        dtype = np.float16 if self.output.dtype == "float16" or is_float16(table[~np.isnan(table)]) else np.float32
        return np.asarray(np.spacing(abs(values).astype(dtype)) + 1e-4 * self.scorer.scale.step)
