"""Which part of the source a tensor shows, measured without knowing the kernel or the normalisation."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np

from ..plan import Size
from ..plan.geometry import Geometry
from .reading import Content, View, spread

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
    length = len(source)
    widths = length * 0.975 ** np.arange(math.log(_SMALLEST_SHARE, 0.975))
    starts = [np.linspace(0, length - width, int(48 * (length / width - 1)) + 2) for width in widths]
    coarse = np.concatenate([np.stack([start, start + width], axis=1) for start, width in zip(starts, widths)])
    around = np.mgrid[-2:3, -2:3].reshape(2, -1).T
    found = []
    for edges in coarse[np.argsort(-_correlations(shown, source, coarse, 24))[:3]]:
        for closeness in range(8):
            tried = np.clip(edges + around * (edges[1] - edges[0]) / 48 / 2**closeness, -2, length + 2)
            matches = _correlations(shown, source, tried, 200)
            edges = tried[matches.argmax()]
        found.append(Span(*edges.tolist(), float(matches.max())))  # type: ignore[call-arg]
    return max(found, key=lambda span: span.match)


def _correlations(shown: np.ndarray, source: np.ndarray, edges: np.ndarray, most_bins: int) -> np.ndarray:
    marks = np.linspace(0, len(shown), min(most_bins, len(shown)) + 1).round()
    theirs = _bin_means(shown, marks[None])[0]
    ours = _bin_means(source, edges[:, :1] + (edges[:, 1:] - edges[:, :1]) * (marks / len(shown)))
    return np.asarray(ours @ theirs / (np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs) + 1e-30))


def _bin_means(profile: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Less their own mean. The profile's ends go on for two pixels."""
    sums = np.concatenate([[0], np.cumsum(np.pad(profile, 2, mode="edge"))])
    means = np.diff(np.interp(marks + 2, np.arange(len(sums)), sums)) / np.maximum(np.diff(marks), 1e-9)
    return np.asarray(means - means.mean(axis=1, keepdims=True))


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
