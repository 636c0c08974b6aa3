"""From the candidate's tensors back to pixels: its layout, padding, black and white, and the part that it shows."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Callable, NamedTuple, Sequence

import numpy as np

from ..inputs import Frame
from ..inputs.candidate import CandidateError
from ..mistakes.orders import Turn
from ..plan import Size
from ..plan.geometry import Geometry
from ..plan.ops.normalize import lookup_table
from ..spec import Decode, Output, Spec
from .observations import Observation, Role

_DTYPES = ("float32", "float16", "uint8")
LIMITED_BLACK, LIMITED_STEPS = 16, 219  # video's limited range


class Content(NamedTuple):
    """The part of a tensor that is not padding."""

    top: int
    bottom: int
    left: int
    right: int

    def of(self, image: np.ndarray) -> np.ndarray:
        return image[self.top : self.bottom, self.left : self.right]


@dataclass(eq=False)
class View:
    """One observation as pictures. `values` is H x W x C, in the tensor's channel order."""

    role: Role
    frame: Frame
    values: np.ndarray
    content: Content

    def turned(self, turn: Turn) -> View:
        return View(self.role, self.frame, turn(self.values), _content(turn(self.values)))


def spread(length: int, most: int) -> slice:
    """Up to about `most` positions, evenly over a length."""
    return slice(None, None, -(-length // most))


def thinned(image: np.ndarray, most: int = 64) -> np.ndarray:
    return image[spread(image.shape[0], most), spread(image.shape[1], most)]


def infer_output(observations: Sequence[Observation], expected: Output | None) -> Output:
    """Layout, dtype and channel count. The channel order is left as RGB."""
    tensors = [np.atleast_3d(seen.tensor) for seen in observations]
    first = tensors[0]
    dtype = first.dtype.name if first.dtype.name in _DTYPES else "float32"
    layouts = {"chw": 0, "hwc_as_chw": 0, "hwc": 2}
    options = [
        Output(channels="rgb" if first.shape[axis] == 3 else "gray", layout=layout, dtype=dtype)
        for layout, axis in layouts.items()
        if observations[0].tensor.ndim in (2, 3) and first.size and first.shape[axis] in (1, 3)
    ]
    if not options:
        raise CandidateError(
            f"the candidate gives shape {observations[0].tensor.shape}, not an image of 1 or 3 channels"
        )

    def roughness(output: Output) -> tuple[int, float, bool]:
        """Read in the right layout, a pixel is like its neighbours."""
        images = [output.as_hwc(tensor) for tensor in tensors if fits(tensor, output)]
        corners = [np.nan_to_num(image[:, :160][spread(len(image), 32)].astype(np.float64)) for image in images]
        change = sum(float(abs(np.diff(corner, axis=1)).sum()) / corner.size for corner in corners)
        return -len(images), change, expected is None or output.layout != expected.layout

    return min(options, key=roughness)


def fits(tensor: np.ndarray, output: Output) -> bool:
    return tensor.ndim == 3 and tensor.size > 0 and tensor.shape[output.channel_axis] == output.channel_count


def view_of(seen: Observation, output: Output, policy: Decode, turn: Turn | None = None) -> View | None:
    tensor = np.atleast_3d(seen.tensor)
    if not fits(tensor, output):
        return None
    values = output.as_hwc(tensor).astype(np.float32, copy=False)
    if not np.isfinite(values).all():
        return None
    values = turn(values) if turn else values
    return View(seen.role, seen.frame(policy), values, _content(values))


def _content(values: np.ndarray) -> Content:
    """Meaningful only for a source that has no row or column of one colour."""
    edges = []
    for lines in (values, values.swapaxes(0, 1)):
        samples = lines[:, spread(lines.shape[1], 96)]
        varied = np.flatnonzero((samples != samples[:, :1]).any(axis=(1, 2)))
        edges += [int(varied[0]), int(varied[-1]) + 1] if varied.size else [0, len(lines)]
    return Content(*edges)


def padding_value(views: Sequence[View]) -> np.ndarray | None:
    for view in views:
        top, bottom, left, right = view.content
        if top or left or (bottom, right) != view.values.shape[:2]:
            return np.asarray(view.values[0, 0] if top or left else view.values[-1, -1])
    return None


class LevelScale(NamedTuple):
    """value = black + level * step, per channel. `is_bytes` if there are no values between the levels."""

    black: np.ndarray
    step: np.ndarray
    is_bytes: bool

    def levels(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self.black.astype(np.float32)) * (1 / self.step).astype(np.float32))

    def whole_levels(self, values: np.ndarray) -> np.ndarray:
        levels = np.empty(values.shape, np.uint8)
        for channel, (black, step) in enumerate(zip(self.black.tolist(), self.step.tolist())):
            plane = values[..., channel] * (1 / step)
            plane += 0.5 - black / step
            levels[..., channel] = np.clip(plane, 0, 255, out=plane)
        return levels


def expected_scale(views: Sequence[View], expected: Spec | None) -> LevelScale | None:
    """The expected one, if its table holds every value. That needs no black or white, which a few frames may lack."""
    if expected is None or expected.output.channel_count != views[0].values.shape[2]:
        return None
    table = lookup_table(expected.normalize, expected.output).astype(np.float32)
    samples = np.concatenate([thinned(view.content.of(view.values)).reshape(-1, len(table)) for view in views])
    if not all(np.isin(values, row).all() and row[-1] > row[0] for values, row in zip(samples.T, table)):
        return None
    black, white = table[:, [0, 255]].astype(np.float64).T
    return LevelScale(black, (white - black) / 255, True)


def infer_scale(views: Sequence[View]) -> LevelScale:
    samples = {view: thinned(view.content.of(view.values), 128).reshape(-1, view.values.shape[2]) for view in views}
    everything = np.concatenate(list(samples.values())).astype(np.float64)
    blacks, steps, is_bytes = [], [], True
    for channel, values in enumerate(map(np.unique, everything.T)):
        # Not simply the extremes: a float resize overshoots them.
        plain = [_common(sample[:, channel]) for view, sample in samples.items() if view.role is Role.LEVELS]
        extremes = np.concatenate([*plain, []])
        extremes = extremes if len(set(extremes)) > 1 else values
        black, step = extremes.min(), (extremes.max() - extremes.min()) / 255 or 1.0
        is_bytes = is_bytes and len(values) <= 300
        if 100 < len(values) <= 300 and abs(255 * step / np.median(np.diff(values)) - LIMITED_STEPS) < 2:
            step *= 255 / LIMITED_STEPS
            black -= LIMITED_BLACK * step
        blacks.append(black)
        steps.append(step)
    return LevelScale(np.array(blacks), np.array(steps), is_bytes)


def _common(values: np.ndarray) -> np.ndarray:
    """The values that fill an area, give or take float32's rounding."""
    ordered, run = np.sort(values), max(len(values) // 30, 1)
    is_plain = ordered[run:] - ordered[:-run] <= 1e-5 * (ordered[-1] - ordered[0])
    return np.asarray(ordered[run // 2 :][np.flatnonzero(is_plain)])


_SMALLEST_SHARE = 1 / 8  # of a side, that a crop is looked for in


class Span(NamedTuple):
    """Source coordinates of the content's two edges on one axis, and the correlation that they give."""

    start: float
    stop: float
    match: float


class Placement(NamedTuple):
    view: View
    rows: Span
    columns: Span

    @property
    def match(self) -> float:
        return min(self.rows.match, self.columns.match)

    @property
    def shown(self) -> Size:
        top, bottom, left, right = self.view.content
        return bottom - top, right - left

    @property
    def resized(self) -> Size:
        """The size that the whole source had before any crop."""
        spans = zip(self.view.frame.size, self.shown, (self.rows, self.columns))
        height, width = (max(round(source * shown / (span.stop - span.start)), 1) for source, shown, span in spans)
        return height, width

    def error_of(self, geometry: Geometry) -> float:
        """Grows slowly with the pixels that the geometry is off by, so that one bad measurement does no harm."""
        left, top, right, bottom = geometry.image_box
        edges = (*Content(round(top), round(bottom), round(left), round(right)), *geometry.model_size)
        counted = sum(abs(a - b) for a, b in zip(edges, (*self.view.content, *self.view.values.shape[:2])))
        sources = (*self.rows[:2], *self.columns[:2])
        measured = sum(
            abs(source * geometry.scale[axis] + geometry.offset[axis] - edge)
            for source, edge, axis in zip(sources, self.view.content, (1, 1, 0, 0))
        )
        return 2 * math.log1p(counted) + math.log1p(measured / 2)


def measure(view: View) -> Placement | None:
    shown = view.content.of(view.values)
    if min(*shown.shape[:2], *view.frame.size) < 4:
        return None
    source = view.frame.rgb()
    sources, showns = (source, source.swapaxes(0, 1)), (shown, shown.swapaxes(0, 1))
    profiles = [_profile(image) for image in showns]
    spans = [_locate(profile, _profile(image)) for profile, image in zip(profiles, sources)]
    # A crop on one axis changes the other's means, so the worse is measured again inside the better.
    worse = int(spans[1].match < spans[0].match)
    if spans[worse].match < 0.99:
        start, stop, _ = spans[1 - worse]
        inside = sources[worse][:, max(int(start), 0) : max(math.ceil(stop), 1)]
        spans[worse] = _locate(profiles[worse], _profile(inside if inside.size else sources[worse]))
    return Placement(view, *spans)


def _profile(image: np.ndarray) -> np.ndarray:
    return np.asarray(image[:, spread(image.shape[1], 128)].astype(np.float32).mean(axis=(1, 2)), np.float64)


def _locate(shown: np.ndarray, source: np.ndarray) -> Span:
    """A search over all stretches of the source, and then closer and closer around the best few."""
    coarse, around = len(source) * _stretches(), np.mgrid[-2:3, -2:3].reshape(2, -1).T
    roughly, closely = _correlator(shown, source, 24), _correlator(shown, source, 200)
    found = []
    for edges in coarse[np.argsort(-roughly(coarse))[:3]]:
        for closeness in range(8):
            tried = np.clip(edges + around * (edges[1] - edges[0]) / 48 / 2**closeness, -2, len(source) + 2)
            matches = closely(tried)
            edges = tried[matches.argmax()]
        found.append(Span(edges[0].item(), edges[1].item(), float(matches.max())))
    return max(found, key=lambda span: span.match)


@functools.lru_cache(maxsize=None)
def _stretches() -> np.ndarray:
    """Their two edges, as shares of a side."""
    widths = 0.975 ** np.arange(math.log(_SMALLEST_SHARE, 0.975))
    starts = [np.linspace(0, 1 - width, int(48 * (1 / width - 1)) + 2) for width in widths]
    return np.concatenate([np.stack([start, start + width], axis=1) for start, width in zip(starts, widths)])


def _correlator(shown: np.ndarray, source: np.ndarray, most_bins: int) -> Callable[[np.ndarray], np.ndarray]:
    """From the edges of some stretches of `source` to how well each matches all of `shown`."""
    marks = np.linspace(0, len(shown), min(most_bins, len(shown)) + 1).round()
    theirs = np.add.reduceat(shown, marks[:-1].astype(int)) / np.diff(marks)
    theirs -= theirs.mean()
    padded = np.pad(source - source.mean(), (2, 3), mode="edge").astype(np.float32)  # its ends go on for two pixels
    sums, shares = np.cumsum(padded) - padded, (marks / len(shown)).astype(np.float32)[:, None]

    def correlations(edges: np.ndarray) -> np.ndarray:
        start, stop = (edges.T + 2).astype(np.float32)
        places = start + (stop - start) * shares
        whole = places.astype(np.intp)
        totals = sums.take(whole) + (places - np.floor(places)) * padded.take(whole)
        ours = (totals[1:] - totals[:-1]) / (shares[1:] - shares[:-1])
        ours -= ours.mean(axis=0)
        lengths = np.sqrt(np.einsum("ij,ij->j", ours, ours)) * np.linalg.norm(theirs)
        return np.asarray(theirs.astype(np.float32) @ ours / (lengths + 1e-30) * np.sign(stop - start))

    return correlations


def channel_sources(placements: Sequence[Placement]) -> tuple[int, ...]:
    """For each of three output channels, the one of R, G and B that it follows best."""
    agreement = np.zeros((3, 3))
    for placement in placements:
        source, shown = placement.view.frame.rgb(), placement.view.content.of(placement.view.values)
        for axis, span in enumerate((placement.rows, placement.columns)):
            picked = np.arange(shown.shape[axis])[spread(shown.shape[axis], 64)]
            places = span.start + (picked + 0.5) * (span.stop - span.start) / shown.shape[axis]
            shown, source = shown.take(picked, axis), source.take(places.astype(int), axis, mode="clip")
        ours, theirs = (image.reshape(-1, 3) - image.mean(axis=(0, 1)) for image in (source, shown))
        agreement += (theirs / (theirs.std(axis=0) + 1e-30)).T @ (ours / (ours.std(axis=0) + 1e-30)) / len(ours)
    return tuple(agreement.argmax(axis=1).tolist())
