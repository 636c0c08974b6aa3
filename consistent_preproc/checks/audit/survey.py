"""What both kinds of audit do: every image, or every box in it, through the spec and the model, one at a time."""

from __future__ import annotations

import abc
import functools
import hashlib
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from ..._support.files import PathLike, as_path
from ..._support.plurals import counted
from ...adapters import AdaptedModel, other_inputs_from
from ...bundle import Bundle
from ...bundle.models import ModelChoice, adapted
from ...errors import BundleError, InputError, LimitError
from ...inputs.samples import Sample
from ...mistakes import Source
from ...mistakes.probes import lossless_probes
from ...outputs.comparator import Comparator, Recorded
from ...outputs.tasks import Layout, Outputs, check_class_scores, chosen_layout, layout_in, task_of
from ...outputs.tasks.classifier import Classifier
from ...pipeline import Pipeline
from ...results.report import Finding, Pictures, as_picture
from ...runtimes import Session
from ...spec import Decode
from ..model_runs import notes_on_contract, run_of
from ..stages.crops import BoxFinder
from .labels import FOLDERS, Labels, chosen_numbering, read_labels
from .result import Audit, Statistics


class AuditCase(NamedTuple):
    name: str
    sample: Sample
    box: Sequence[float] | None = None
    decode: Decode | None = None  # the detector's, since the box is in the pixels that it saw


_ORIGINAL = ""  # the key of the statistics of the spec with the model


class Subject:
    """The spec, the images and the model that everything else is compared with."""

    def __init__(
        self,
        pipeline: Pipeline,
        samples: list[Sample],
        finder: BoxFinder | None,
        choice: ModelChoice,
        bundle: Bundle | None,
        task: str | None,
        declared: Layout | None,
    ) -> None:
        self.pipeline, self.samples, self.finder = pipeline, samples, finder
        if not samples:
            raise InputError("there are no images to audit")
        if len({sample.name for sample in samples}) < len(samples):
            raise InputError("two of the images have the same name", "give the folder that holds both")
        self._cases: dict[str, list[AuditCase]] = {}
        spec, recorded = pipeline.spec, bundle.model if bundle else None
        self._others = recorded.other_inputs if recorded else other_inputs_from(None, spec)
        probes = [(pipeline(probe.pixels, format="rgb"), probe.pixels.shape[:2]) for probe in lossless_probes(spec)]
        self._first_probe, session = probes[0], self._open(choice)
        if bundle and recorded:
            self.model = adapted(bundle, session, choice)
        else:
            self.model = AdaptedModel(session, spec, self._others, choice.reading)
            named = chosen_layout(task, layout_in(session.info.metadata), self.model.run_one(*probes[0]))
            self.model.fit_outputs(*probes[0], None, named)
        self.probes = Recorded.in_memory(self.model.run_one(*probe) for probe in probes)
        if not all(map(is_finite, self.probes)):
            raise InputError("gives NaN or infinite values on probe images", "fix the model first", session.info.name)
        self.layout = chosen_layout(task, declared or layout_in(session.info.metadata), self.probes[0])
        check_class_scores(self.layout, task_of(self.layout, self.probes))

    def open_converted(self, choice: ModelChoice) -> AdaptedModel:
        """With the outputs of the subject's model."""
        converted = AdaptedModel(self._open(choice), self.pipeline.spec, self._others, choice.reading)
        converted.fit_outputs(*self._first_probe, self.probes[0], self.layout)
        return converted

    def _open(self, choice: ModelChoice) -> Session:
        assert choice.model, "an audit names its models"
        session = choice.runtime.open(choice.model)
        if session.info.pixel_input:
            raise InputError("does its own preprocessing", "give the plain model", session.info.name)
        if session.info.has_other_spec_than(self.pipeline.spec):
            advice = "give the bundle that it came from, and try other preprocessing as a --candidate (candidate=)"
            raise BundleError("was exported for another spec than the one that is audited", advice, session.info.name)
        return session

    def cases_in(self, sample: Sample) -> list[AuditCase]:
        """The detector runs once on an image, and not until the image is needed anyway."""
        if self.finder is None:
            return [AuditCase(sample.name, sample)]
        if sample.name not in self._cases:
            self._cases[sample.name] = _cases_at_boxes(sample, self.finder)
        return self._cases[sample.name]

    def read(self, case: AuditCase) -> tuple[Source, np.ndarray]:
        spec, sample = self.pipeline.spec, case.sample
        whole = sample.frame(case.decode or spec.decode)
        frame = whole.at_box(spec, case.box) if case.box else whole
        file = sample.path if sample.is_image_file else None
        return Source(frame, case.box, case.name, file), self.pipeline.run_frame(frame)


def _cases_at_boxes(sample: Sample, finder: BoxFinder) -> list[AuditCase]:
    decode = finder.bundle.spec.decode
    try:
        frame = sample.frame(decode)
    except (InputError, LimitError):
        return [AuditCase(sample.name, sample)]  # so that the run lists it as unreadable
    boxes = finder.detect(frame).boxes.tolist()
    return [AuditCase(f"{sample.name} box {number}", sample, box, decode) for number, box in enumerate(boxes)]


def is_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(values).all() for values in outputs.values())


class RankShare:
    """One rank's part of the work."""

    def __init__(self, listing: str, names: Iterable[str]) -> None:
        self.listing = listing
        self.by_name = {name: Statistics() for name in (_ORIGINAL, *names)}
        self.images = 0
        self.unreadable: list[Finding] = []


class Survey(abc.ABC):
    """`others` are the names of what is compared with the subject."""

    def __init__(self, subject: Subject, comparator: Comparator, others: Iterable[str]) -> None:
        self._subject, self._comparator, self._others = subject, comparator, list(others)
        self._labels = Labels({}, [], [])
        self._wants_accuracy = False

    @abc.abstractmethod
    def _compare(
        self, other: str, source: Source, tensor: np.ndarray, expected: Outputs, statistics: Statistics
    ) -> Outputs | None:
        """Adds one image to `statistics`. Returns the other's outputs, or None if it has none that can be read."""

    @abc.abstractmethod
    def _conclude(self, audit: Audit, by_name: dict[str, Statistics], classes: Mapping[str, int] | None) -> None:
        """Adds the outcomes. `classes` has the class of each label."""

    def read_labels(self, labels: PathLike | None, classes: PathLike | None, first_label: int | None) -> None:
        """A frame or a crop has the label of its file."""
        files = dict.fromkeys(sample.source for sample in self._subject.samples)
        self._wants_accuracy = any(option is not None for option in (labels, classes, first_label))
        task = self._comparator.task
        if labels is not None and labels != FOLDERS and as_path(labels).is_dir():
            if not all((as_path(labels) / name).exists() for name in files):
                raise InputError("is a folder, and not that of the images", "give a CSV file", labels)
            labels = FOLDERS
        if isinstance(task, Classifier) and (count := task.class_count(self._subject.probes[0])):
            self._labels = read_labels(labels, list(files), count, classes, first_label)
        elif self._wants_accuracy:
            found = f"this model's task is {self._subject.layout.task}"
            raise InputError(f"labels are for classifiers that give scores, and {found}", "leave them out")

    def run(self, rank: int, world_size: int, progress: Callable[[int, int], None] | None) -> RankShare:
        subject = self._subject
        listing = ascii([subject.pipeline.fingerprint, [sample.name for sample in subject.samples], self._labels[:2]])
        share = RankShare(hashlib.sha256(listing.encode()).hexdigest(), self._others)
        samples = subject.samples[rank::world_size]
        for done, sample in enumerate(samples, 1):
            for case in subject.cases_in(sample):
                try:
                    source, tensor = subject.read(case)
                except (InputError, LimitError) as error:
                    share.unreadable.append(Finding(case.name, "decode", error.without_source))
                else:
                    self._add_image(source, tensor, self._labels.by_image.get(sample.source), share.by_name)
                    share.images += 1
            if progress:
                progress(done, len(samples))
        return share

    def _add_image(self, source: Source, tensor: np.ndarray, label: str | None, by_name: dict[str, Statistics]) -> None:
        expected = self._subject.model.run_one(tensor, source.frame.size)
        answers: dict[str, Outputs] = {_ORIGINAL: expected}
        draw = functools.lru_cache(None)(lambda: Pictures(as_picture(tensor, self._subject.pipeline.spec)))
        for other in self._others:
            if (actual := self._compare(other, source, tensor, expected, by_name[other])) is not None:
                answers[other] = actual
            by_name[other].add_pictures(source.name, draw)
        if label is not None:
            for key, outputs in answers.items():
                by_name[key].answers[label, self._best_class(expected), self._best_class(outputs)] += 1

    def _best_class(self, outputs: Outputs) -> int | None:
        assert isinstance(self._comparator.task, Classifier), "only a classifier has labels"
        return self._comparator.task.best_class(outputs) if is_finite(outputs) else None

    def result(self, shares: list[RankShare]) -> Audit:
        if len({share.listing for share in shares}) > 1:
            raise InputError("the ranks see different images, labels or specs", "give each the same files")
        subject = self._subject
        unreadable = sorted((file for share in shares for file in share.unreadable), key=lambda file: file.case)
        images = sum(share.images for share in shares)
        if unreadable and not images:
            raise InputError("no image can be read", f"{unreadable[0].case}: {unreadable[0].message}")
        if subject.finder and not images:
            folder, count = subject.finder.bundle.folder, len(subject.samples)
            raise InputError(f"finds no box to crop in {counted(count, 'images')}", source=folder)
        by_name = {name: sum((share.by_name[name] for share in shares), Statistics()) for name in shares[0].by_name}
        original = by_name.pop(_ORIGINAL)
        classes, notes = self._classes_of_labels(original)
        audit = Audit(
            fingerprint=subject.pipeline.fingerprint,
            engine=subject.model.session.description,
            candidate=None,
            images=images,
            accuracy=original.outcome(_ORIGINAL, classes).accuracy,
            outcomes=[],
            unreadable=unreadable,
            notes=[*notes_on_contract(subject.model), *self._labels.notes, *notes],
            models=[run_of(subject.model)],
        )
        self._conclude(audit, by_name, classes)
        return audit

    def _classes_of_labels(self, original: Statistics) -> tuple[dict[str, int] | None, list[str]]:
        """With a note on how they were read, unless that is plain."""
        if not original.answers:
            return None, []
        votes = {(label, was): count for (label, was, _), count in original.answers.items()}
        try:
            numbering = chosen_numbering(self._labels.numberings, votes)
        except InputError as error:
            if self._wants_accuracy:
                raise
            return None, [f"No accuracy is given: {error}."]
        if numbering.is_default and not numbering.is_sorted:
            return numbering.classes, []
        return numbering.classes, [f"The labels are {numbering.meaning}, which fits the model's predictions."]
