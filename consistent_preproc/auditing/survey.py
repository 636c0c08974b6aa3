"""What both kinds of audit do: every image through the spec and the model, one image at a time."""

from __future__ import annotations

import abc
import contextlib
import hashlib
from typing import Callable, Iterable, Sequence

import numpy as np

from .._support.files import PathLike, as_path
from ..errors import Error, InputError, LimitError
from ..inputs.probes import lossless_probes
from ..models.onnxfile import PIXELS_KEY
from ..models.runtimes import Session, open_session
from ..models.tasks import Outputs, chosen_layout, layout_in
from ..models.tasks.classifier import Classifier
from ..parity.judge import Judge
from ..parity.recorded import Recorded
from ..pipeline import Pipeline
from ..results.report import Finding, Pictures, as_picture
from .items import Item, Seen
from .labels import FOLDERS, Labels, read_labels
from .ledger import Ledger
from .result import Audit

_ORIGINAL = ""  # the key of the ledger of the spec with the model
_PICTURED = 12


class Subject:
    """The spec, the images and the model that everything else is compared with."""

    def __init__(
        self, pipeline: Pipeline, items: list[Item], model: PathLike, provider: str | None, task: str | None
    ) -> None:
        self.pipeline, self.items = pipeline, {item.name: item for item in items}
        if not items:
            raise InputError("there are no images to audit")
        if len(self.items) < len(items):
            raise InputError("two of the images have the same name; give the folder that holds both")
        self._places = {name: place for place, name in enumerate(self.items)}
        self.notes: list[str] = []
        self._provider = provider
        self.session = self.open(model)
        tensors = (pipeline(probe.pixels, format="rgb") for probe in lossless_probes(pipeline.spec))
        self.probes = Recorded.in_memory(map(self.session.run_one, tensors))
        if not all(map(is_finite, self.probes)):
            raise InputError(f"{model}: gives NaN or infinite values on probe images; fix the model first")
        self.layout = chosen_layout(task, layout_in(self.session.info.metadata), self.probes[0])

    def open(self, model: PathLike) -> Session:
        session = open_session(model, provider=self._provider)
        if PIXELS_KEY in session.info.metadata:
            raise InputError(f"{model}: does its own preprocessing; give the plain model")
        if session.info.has_other_spec_than(self.pipeline.spec):
            self.notes.append("The model was exported for another spec than the one that is audited.")
        return session

    def read(self, name: str) -> tuple[Seen, np.ndarray]:
        seen = self.items[name].read(self.pipeline.spec)
        return seen, self.pipeline.run_frame(seen.frame)

    def place_of(self, finding: Finding) -> int:
        """A key to sort findings as their images come, so that a video is decoded once for all of them."""
        return self._places[finding.case]

    def add_pictures(self, lists: Iterable[Sequence[Finding]]) -> None:
        """Made again at the end for the few that are shown, so that none is kept or sent between ranks."""
        shown = [finding for findings in lists for finding in findings[:_PICTURED]]
        with contextlib.suppress(Error):  # a file that has changed since
            for finding in sorted(shown, key=self.place_of):
                finding.pictures = Pictures(as_picture(self.read(finding.case)[1], self.pipeline.spec))


def is_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(values).all() for values in outputs.values())


class RankShare:
    """One rank's part of the work."""

    def __init__(self, listing: str, names: Iterable[str]) -> None:
        self.listing = listing
        self.ledgers = {name: Ledger() for name in (_ORIGINAL, *names)}
        self.unreadable: list[Finding] = []


class Survey(abc.ABC):
    """`others` are the names of what is compared with the subject."""

    def __init__(self, subject: Subject, judge: Judge, others: Iterable[str]) -> None:
        self._subject, self._judge, self._others = subject, judge, list(others)
        self._labels = Labels({}, [])

    @abc.abstractmethod
    def _compare(self, other: str, seen: Seen, tensor: np.ndarray, expected: Outputs, ledger: Ledger) -> Outputs | None:
        """Adds one image to the ledger. Returns the other's outputs, or None if it has none that can be read."""

    @abc.abstractmethod
    def _conclude(self, audit: Audit, ledgers: dict[str, Ledger]) -> None:
        """Adds the outcomes."""

    def read_labels(self, labels: PathLike | None, classes: PathLike | None) -> None:
        """A frame or a crop has the label of its file."""
        files = dict.fromkeys(item.sample.source for item in self._subject.items.values())
        task = self._judge.task
        if labels is not None and labels != FOLDERS and as_path(labels).is_dir():
            if not all((as_path(labels) / name).exists() for name in files):
                raise InputError(f"{labels}: is a folder, and not that of the images; give a CSV file")
            labels = FOLDERS
        if isinstance(task, Classifier) and (count := task.class_count(self._subject.probes[0])):
            self._labels = read_labels(labels, list(files), count, classes)
        elif labels is not None or classes is not None:
            found = f"this model's task is {self._subject.layout.task}"
            raise InputError(f"labels are for classifiers that give scores, and {found}; leave them out")

    def run(self, rank: int, world_size: int, progress: Callable[[int, int], None] | None) -> RankShare:
        subject = self._subject
        listing = ascii([subject.pipeline.fingerprint, list(subject.items), sorted(self._labels.by_image.items())])
        share = RankShare(hashlib.sha256(listing.encode()).hexdigest(), self._others)
        names = list(subject.items)[rank::world_size]
        for done, name in enumerate(names, 1):
            try:
                seen, tensor = subject.read(name)
            except (InputError, LimitError) as error:
                why = str(error).replace(f"{subject.items[name].sample.path}: ", "")
                share.unreadable.append(Finding(name, "decode", why))
            else:
                self._add_image(seen, tensor, share.ledgers)
            if progress:
                progress(done, len(names))
        return share

    def _add_image(self, seen: Seen, tensor: np.ndarray, ledgers: dict[str, Ledger]) -> None:
        expected, label = self._subject.session.run_one(tensor), self._labels.by_image.get(seen.item.sample.source)
        answers: dict[str, Outputs] = {_ORIGINAL: expected}
        for other in self._others:
            if (actual := self._compare(other, seen, tensor, expected, ledgers[other])) is not None:
                answers[other] = actual
        for key, outputs in answers.items() if label is not None else ():
            ledgers[key].add_answer(self._best_class(expected) == label, self._best_class(outputs) == label)

    def _best_class(self, outputs: Outputs) -> int | None:
        assert isinstance(self._judge.task, Classifier), "only a classifier has labels"
        return self._judge.task.best_class(outputs) if is_finite(outputs) else None

    def result(self, shares: list[RankShare]) -> Audit:
        if len({share.listing for share in shares}) > 1:
            raise InputError("the ranks see different images, labels or specs; give each the same files")
        subject = self._subject
        unreadable = sorted((file for share in shares for file in share.unreadable), key=lambda file: file.case)
        if len(unreadable) == len(subject.items):
            raise InputError(f"no image can be read; {unreadable[0].case}: {unreadable[0].message}")
        ledgers = {name: sum((share.ledgers[name] for share in shares), Ledger()) for name in shares[0].ledgers}
        audit = Audit(
            fingerprint=subject.pipeline.fingerprint,
            engine=subject.session.description,
            candidate=None,
            images=len(subject.items) - len(unreadable),
            accuracy=ledgers.pop(_ORIGINAL).outcome(_ORIGINAL).accuracy,
            outcomes=[],
            unreadable=unreadable,
            notes=[*dict.fromkeys(subject.notes), *self._labels.notes],
        )
        self._conclude(audit, ledgers)
        return audit
