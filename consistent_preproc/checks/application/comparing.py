"""The comparison for each task. objects.py has that of the detectors."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..._support.plurals import counted
from ...outputs.comparator import Comparator
from ...outputs.precisions import PRECISIONS
from ...outputs.tasks.classifier import Classifier
from ...outputs.tasks.detecting import Detector
from ...outputs.tasks.embedding import Embedding
from ...plan import Size
from ...predicting.postprocessing import PostProcessor
from ...predicting.prediction import Prediction
from ...results.report import Stage
from ...spec.wording import by
from .counting import Comparison, is_same_label
from .expected import Expected
from .objects import ObjectComparison

NAME = "prediction"


def new_comparison(postprocess: PostProcessor, comparator: Comparator, name: str = NAME) -> Comparison:
    task = postprocess.task
    if isinstance(task, Detector):
        return ObjectComparison(name, comparator, needs_clipping=bool(task.head.clips_boxes))
    if isinstance(task, Classifier):
        return ClassComparison(name, "rankings", comparator)
    if isinstance(task, Embedding):
        return EmbeddingComparison(name, "embeddings", comparator)
    return MapComparison(name, "maps", comparator)


class ClassComparison(Comparison):
    """An application may give any number of the best classes. At a reduced precision only the first must hold."""

    def add(self, case: str, size: Size, expected: Expected, actual: Prediction) -> None:
        self.counts.predictions += 1
        if change := next(self._changes(expected, actual), None):
            self.add_change(case, *change)

    def _changes(self, expected: Expected, theirs: Prediction) -> Iterator[tuple[Stage, str]]:
        ours, tie = expected.found, self.precision.score_tie
        assert ours.classes is not None and ours.labels is not None
        chances = np.ones(len(ours.classes)) if ours.scores is None else ours.scores
        count = len(next(iter(theirs.columns().values())))
        if theirs.classes is not None and count:
            self.class_pairs.add((int(ours.classes[0]), int(np.nan_to_num(theirs.classes[0]))))
        fewest, most = 1, len(chances)
        if expected.threshold is not None:
            fewest, most = (int(np.count_nonzero(chances > expected.threshold + room)) for room in (tie, -tie))
        if not fewest <= count <= most:
            yield "selection", f"it gives {counted(count, 'classes')}, and we give {fewest if count < fewest else most}"
            return
        ranks: set[int] = set()
        for place in range(min(count, 1) if self.precision.is_reduced else count):
            rank = _rank_of(theirs, place, ours, ranks)
            room = 2 * tie * (1 if self.precision.is_reduced else abs(chances[place])) + 1e-7
            if rank is None or abs(chances[rank] - chances[place]) > room:
                given = f"{theirs.labels[place]!r}" if theirs.classes is None and theirs.labels else None
                given = given or f"class {np.asarray(theirs.classes)[place]:g}"
                right = f"{ours.labels[place]!r} (class {ours.classes[place]})"
                yield "labels", f"in place {place + 1} it has {given}, and we have {right}"
                return
            ranks.add(rank)
            if theirs.labels and not is_same_label(theirs.labels[place], ours.labels[rank]):
                yield (
                    "labels",
                    f"it calls class {ours.classes[rank]} {theirs.labels[place]!r}, not {ours.labels[rank]!r}",
                )
            if theirs.scores is not None and not abs(theirs.scores[place] - chances[rank]) <= tie:
                yield "scores", f"it scores {ours.labels[rank]!r} {theirs.scores[place]:.4g}, not {chances[rank]:.4g}"


def _rank_of(theirs: Prediction, place: int, ours: Prediction, taken: set[int]) -> int | None:
    """Where we rank the class that the application has in this place."""
    if theirs.classes is not None:
        ranks = iter(np.flatnonzero(ours.classes == theirs.classes[place]).tolist())
    else:
        label, labels = (theirs.labels or ())[place], ours.labels or ()
        nearest_first = [*range(place, len(labels)), *range(place)]
        ranks = (rank for rank in nearest_first if is_same_label(label, labels[rank]))
    return next((rank for rank in ranks if rank not in taken), None)


class MapComparison(Comparison):
    """Only the pixels that the model saw are compared."""

    def add(self, case: str, size: Size, expected: Expected, actual: Prediction) -> None:
        self.counts.predictions += 1
        if message := self._change(np.asarray(expected.found.map), np.asarray(actual.map)):
            self.add_change(case, "map", message)

    def _change(self, was: np.ndarray, now: np.ndarray) -> str:
        if now.shape != was.shape:
            return f"its map is {by(now.shape)}, and the frame is {by(was.shape)}"
        is_seen = np.isfinite(was) if was.dtype.kind == "f" else was >= 0
        was, now = was[is_seen], now[is_seen]
        if was.dtype.kind == "f":
            room = self.precision.largest * np.ptp(was) + self.precision.rounding * np.abs(was).max()
            gap = np.abs(now - was).max()
            return "" if gap <= room else f"its values differ by up to {gap:.3g}, where ours span {np.ptp(was):.3g}"
        differing = np.count_nonzero(was != now)
        if differing <= 2 + max(self.precision.changed, PRECISIONS["fp32"].typical) * was.size:
            return ""
        for number in np.unique(was).tolist():
            self.class_pairs.add((number, int(np.nan_to_num(np.median(now[was == number])))))
        return f"{differing / was.size:.2%} of its pixels have another class"


class EmbeddingComparison(Comparison):
    """By direction, since an application may normalise the vector."""

    def add(self, case: str, size: Size, expected: Expected, actual: Prediction) -> None:
        self.counts.predictions += 1
        was, now = (np.asarray(each.embedding, np.float64) for each in (expected.found, actual))
        if now.shape != was.shape:
            self.add_change(case, "embedding", f"it has {counted(now.size, 'numbers')}, and ours has {was.size}")
            return
        cosine = 1.0 if np.array_equal(was, now) else was @ now / (np.linalg.norm(was) * np.linalg.norm(now) or 1)
        if not cosine >= 1 - self.precision.largest**2 / 2:
            self.add_change(case, "embedding", f"its cosine with ours is {cosine:.7g}")
