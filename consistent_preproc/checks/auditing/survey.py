"""An audit: every image through the spec and through each other pipeline, one image at a time."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from pathlib import Path
from typing import Callable, Iterable

import numpy as np

from ... import ranks
from ...bundle.manifest import Task
from ...difference import distance
from ...errors import Error, InputError, LimitError, choice
from ...files import PathLike, as_path
from ...inputs import Frame, to_frame
from ...inputs.folders import ImageFile, find_images
from ...models.onnxfile import PIXELS_KEY
from ...models.runtimes import Outputs, open_session
from ...pipeline import Pipeline, as_pipeline
from ...probes import lossless_probes
from ..candidates import Candidate, call_candidate, load_candidate, name_of
from ..predictions import (
    TASKS,
    class_scores,
    compare_predictions,
    ends_in_sigmoid,
    infer_task,
    is_box_list,
    probabilities,
)
from ..report import Finding, Pictures, as_picture, tensor_finding
from .labels import FOLDERS, Labels, read_labels
from .result import Audit, Outcome
from .rewrites import Rewrite, usual_rewrites
from .tally import Tally

_SPEC = ""  # the key of the spec's own tally
_PICTURED_CHANGES = 12


def audit(
    pipeline: Pipeline,
    images: PathLike | Iterable[PathLike],
    model: PathLike,
    *,
    candidate: Candidate | None = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    task: str | None = None,
    provider: str | None = None,
    distributed: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """Measures what `candidate`, or else each of the usual rewrites, does to an ONNX model's predictions.

    `labels` is a CSV file or "folders", and `classes` a file of class names. With `distributed` it is a collective
    call, which shares the images among the ranks. `progress` gets the images done and to do.
    """
    with ranks.joined() if distributed else contextlib.nullcontext():
        rank, world_size = ranks.rank_and_world_size() if distributed else (0, 1)
        own: Error | _Share
        try:
            survey = _Survey(as_pipeline(pipeline, "pipeline"), find_images(images), model, candidate, task, provider)
            survey.read_labels(labels, classes)
            own = survey.run(rank, world_size, progress)
        except Error as error:
            if not distributed:
                raise
            own = error  # raised below, once no rank is left waiting for this one
        shares = ranks.from_every_rank(own) if distributed else [own]
    for share in shares:
        if isinstance(share, Error):
            raise share
    return survey.result([share for share in shares if not isinstance(share, Error)])


class _Share:
    """One rank's part of the work."""

    def __init__(self, listing: str, names: Iterable[str]) -> None:
        self.listing = listing
        self.tallies = {name: Tally() for name in (_SPEC, *names)}
        self.unreadable: list[Finding] = []


class _Survey:
    def __init__(
        self,
        pipeline: Pipeline,
        files: list[ImageFile],
        model: PathLike,
        candidate: Candidate | None,
        task: str | None,
        provider: str | None,
    ) -> None:
        self._pipeline, self._files = pipeline, {file.name: file.path for file in files}
        if len(self._files) < len(files):
            raise InputError("two of the images have the same name; give the folder that holds both")
        self._candidate = None if candidate is None else name_of(candidate)
        self._rewrites: dict[str, Rewrite]
        if candidate is None:
            self._rewrites = usual_rewrites(pipeline)
        else:
            function = load_candidate(candidate)
            self._rewrites = {name_of(candidate): lambda path, frame: call_candidate(function, str(path))}

        self._session = open_session(model, provider=provider)
        if PIXELS_KEY in self._session.info.metadata:
            raise InputError(f"{model}: does its own preprocessing; give the plain model")
        self._notes = []
        if self._session.info.has_other_spec_than(pipeline.spec):
            self._notes.append("The model was exported for another spec than the one that is audited.")
        samples = (
            self._session.run(pipeline(probe.pixels, format="rgb")[None]) for probe in lossless_probes(pipeline.spec)
        )
        self._sample = next(samples)
        self._task: Task = choice("task", task, TASKS) if task else infer_task(self._sample)
        self._sigmoid = ends_in_sigmoid(self._task, itertools.chain([self._sample], samples))
        if self._task == "values":
            self._notes.append("No predictions are compared, since the outputs don't say what they are. See --task.")
        self._labels = Labels({}, [])

    def read_labels(self, labels: PathLike | None, classes: PathLike | None) -> None:
        if labels is not None and labels != FOLDERS and as_path(labels).is_dir():
            if not all((as_path(labels) / name).exists() for name in self._files):
                raise InputError(f"{labels}: is a folder, and not that of the images; give a CSV file")
            labels = FOLDERS
        if self._task == "classifier":
            self._labels = read_labels(labels, list(self._files), class_scores(self._sample).size, classes)
        elif labels is not None or classes is not None:
            raise InputError(f"labels are for classifiers, and this model's task is {self._task}; leave them out")

    def run(self, rank: int, world_size: int, progress: Callable[[int, int], None] | None) -> _Share:
        listing = ascii([self._pipeline.fingerprint, list(self._files), sorted(self._labels.by_image.items())])
        share = _Share(hashlib.sha256(listing.encode()).hexdigest(), self._rewrites)
        names = list(self._files)[rank::world_size]
        for done, name in enumerate(names, 1):
            try:
                frame, tensor = self._read(name)
            except (InputError, LimitError) as error:
                share.unreadable.append(Finding(name, "decode", str(error).replace(f"{self._files[name]}: ", "")))
            else:
                self._compare(name, frame, tensor, share.tallies)
            if progress:
                progress(done, len(names))
        return share

    def _read(self, name: str) -> tuple[Frame, np.ndarray]:
        frame = to_frame(self._files[name], self._pipeline.spec.decode)
        return frame, self._pipeline.run_frame(frame)

    def _compare(self, name: str, frame: Frame, tensor: np.ndarray, tallies: dict[str, Tally]) -> None:
        expected, label = self._session.run(tensor[None]), self._labels.by_image.get(name)
        is_classifier = self._task == "classifier"
        confidence = float(probabilities(class_scores(expected, self._sigmoid)).max()) if is_classifier else None

        def is_right(outputs: Outputs) -> bool:
            return _is_finite(outputs) and bool(class_scores(outputs, self._sigmoid).argmax() == label)

        if label is not None:
            tallies[_SPEC].add_answer(is_right(expected), is_right(expected))
        for key, rewrite in self._rewrites.items():
            try:
                theirs = rewrite(self._files[name], frame)
                gap = distance(tensor, theirs, self._pipeline.spec)
                tallies[key].add_tensor(name, gap)
                actual = self._outputs_like(expected, theirs) if gap else expected
            except Error as error:
                tallies[key].add_missed(name, str(error))
                continue
            if self._task != "values":
                change = "the outputs are NaN or infinite"
                if _is_finite(actual):
                    change = compare_predictions(self._task, expected, actual, sigmoid=self._sigmoid).message
                tallies[key].add_prediction(name, change, confidence)
            if label is not None:
                tallies[key].add_answer(is_right(expected), is_right(actual))

    def _outputs_like(self, expected: Outputs, tensor: np.ndarray) -> Outputs:
        if tensor.dtype.kind == "f" and self._session.input.dtype.startswith("float"):
            tensor = tensor.astype(self._session.input.dtype, copy=False)  # as its caller would have to
        actual = self._session.run(tensor[None])
        if any(actual[name].shape != expected[name].shape for name in expected) and not is_box_list(self._task, actual):
            raise InputError("the model's outputs have another shape, so they can't be compared")
        return actual

    def result(self, shares: list[_Share]) -> Audit:
        if len({share.listing for share in shares}) > 1:
            raise InputError("the ranks see different images, labels or specs; give each the same files")
        unreadable = sorted((file for share in shares for file in share.unreadable), key=lambda file: file.case)
        if len(unreadable) == len(self._files):
            raise InputError(f"no image can be read; {unreadable[0].case}: {unreadable[0].message}")
        own, *outcomes = (
            sum((share.tallies[name] for share in shares), Tally()).outcome(name) for name in shares[0].tallies
        )
        for outcome in outcomes:
            self._add_pictures(outcome)
        return Audit(
            fingerprint=self._pipeline.fingerprint,
            engine=self._session.description,
            candidate=self._candidate,
            images=len(self._files) - len(unreadable),
            accuracy=own.accuracy,
            outcomes=outcomes,
            unreadable=unreadable,
            notes=self._notes + self._labels.notes,
        )

    def _add_pictures(self, outcome: Outcome) -> None:
        """Made again at the end for the few that are shown, so that none is kept or sent between ranks."""
        spec = self._pipeline.spec
        with contextlib.suppress(Error):  # a file that has changed since
            for finding in outcome.changes[:_PICTURED_CHANGES]:
                finding.pictures = Pictures(as_picture(self._read(finding.case)[1], spec))
            for finding in outcome.worst[: None if self._candidate else 1]:
                frame, tensor = self._read(finding.case)
                theirs = self._rewrites[outcome.name](Path(self._files[finding.case]), frame)
                finding.pictures = tensor_finding(
                    "", None, distance(tensor, theirs, spec), tensor, theirs, spec
                ).pictures


def _is_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(values).all() for values in outputs.values())
