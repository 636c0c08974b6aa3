"""verify-golden --application and --results."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import time
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..._support.bounds import limits
from ..._support.plurals import counted
from ...adapters import AdaptedModel
from ...bundle import Bundle
from ...errors import InputError, UnavailableError
from ...inputs.candidate import Candidate, CandidateError, FolderCandidate, FunctionCandidate
from ...outputs.comparator import Comparator
from ...outputs.tasks.classifier import Classifier
from ...outputs.tasks.detecting import Detector
from ...pipeline import Pipeline
from ...predicting.postprocessing import PostProcessor
from ...predicting.prediction import Prediction
from ...predicting.steps import Steps, one_by_one
from ...results.distance import distance
from ...results.report import ByteCheck, Check, Difference, Finding, tensor_finding
from ..parity import ParityOptions, comparator_for
from .answers import as_answer, keys_of, read_result, unknown_keys
from .causes import Observation, Observations, cause_among, cause_in_pixels, described, explains
from .comparing import NAME, new_comparison
from .counting import Comparison
from .expected import Expected, KnownOutputs
from .frames import FrameSource, GivenFrame, own_cases
from .hypothesis import Mistake, instead
from .mistakes import mistakes_of, selection_mistakes

_MORE_IMAGES = "record the bundle with more of your images (--images)"


class ApplicationResult(NamedTuple):
    checks: list[Check]
    causes: list[Difference]
    notes: list[str]


def check_application(
    bundle: Bundle,
    theirs: Candidate,
    frames: FrameSource,
    options: ParityOptions,
    model: AdaptedModel | None,
    is_named: bool,
) -> ApplicationResult:
    """`model` is None if it did not run.

    If the user named a model, the application runs that very file, so its noise is no excuse: the application must
    give what the file gives here. The parity check judges the file.
    """
    postprocess = PostProcessor.of(bundle, options.score_threshold, options.task)
    postprocess.check_readable(bundle.folder)
    comparator = comparator_for(bundle, options._replace(precision="fp32") if is_named else options)
    return _Run(bundle, postprocess, comparator, model, is_named).run(theirs, frames)


class _Run:
    def __init__(
        self,
        bundle: Bundle,
        postprocess: PostProcessor,
        comparator: Comparator,
        model: AdaptedModel | None,
        is_named: bool,
    ) -> None:
        assert bundle.model, "the post-processor needs one"
        self._bundle, self._comparator, self._model, self._postprocess = bundle, comparator, model, postprocess
        self._pipeline = Pipeline(bundle.spec)
        if isinstance(postprocess.task, Classifier):  # whose comparison needs every class
            postprocess = dataclasses.replace(postprocess, score_threshold=None)
        run = one_by_one(KnownOutputs(bundle, model, trusts_recording=not is_named))
        self._steps = Steps.of(self._pipeline, run, postprocess, bundle.model.tiling)

        self._comparison, self._inputs = self._new_comparison(), ByteCheck("input", "tensors")
        self._observations = Observations()
        self._missed: list[Finding] = []
        self._constant: Prediction | None = None  # the answer of an application that ignores its frame
        self._stuck = self._new_comparison()
        settings = ["score-threshold", "nms-across-classes", *(["iou-threshold"] if _runs_nms(postprocess) else [])]
        # These would have given the same boxes on every frame so far.
        self._harmless = [each for each in selection_mistakes(self._steps) if each.difference.code in settings]
        self._previous: Expected | None = None
        self._lags = self._new_comparison()
        self._keys: dict[str, set[bool]] = {}  # of our prediction: whether the application gave each
        self._classes: set[int] = set()
        self._frames = self._without_outputs = 0
        self._had_an_empty_frame = False
        self._unknown_keys: set[str] = set()

    def run(self, theirs: Candidate, source: FrameSource) -> ApplicationResult:
        if not own_cases(self._bundle):
            return ApplicationResult(
                [Check(NAME, "unavailable", f"there is no frame to give it; {_MORE_IMAGES}")], [], []
            )
        frames = source.recorded()
        if self._model:
            can_be_asked = isinstance(theirs, FunctionCandidate)
            frames = itertools.chain(frames, source.varied(), self._telling(source) if can_be_asked else ())
        for given in frames:
            try:
                ours = self._expected(given)
            except UnavailableError:
                self._without_outputs += 1
                continue
            if given.is_blank and not _is_empty(ours.found):  # all else that a model makes of it is a tie
                continue
            try:
                self._add(given, ours, self._answer_of(theirs, given, ours.found))
            except CandidateError as error:
                self._comparison.missed_frames += 1
                self._missed.append(Finding(given.name, None, str(error)))
        check = self._comparison.result()
        check.findings += self._missed
        if check.status == "passed" and (doubt := self._doubt()):
            check = dataclasses.replace(check, status="unavailable", summary=doubt, is_unsure=True)
        if not (check.compared or self._missed):
            check.summary += f"; {_MORE_IMAGES}, in which the model finds something" if self._frames else ""
        inputs = [self._inputs.result()] if True in self._keys.get("tensor", ()) else []
        is_input_wrong = any(each.status == "failed" for each in inputs)
        causes = list(self._causes(is_input_wrong)) if check.status == "failed" or is_input_wrong else []
        return ApplicationResult([*inputs, check], causes, list(self._notes(has_passed=check.status == "passed")))

    def _telling(self, source: FrameSource) -> Iterator[GivenFrame]:
        """Further frames on which a setting that has been harmless so far would change the boxes."""
        deadline = time.monotonic() + limits.variation_seconds
        for given in source.further():
            if not self._harmless or self._comparison.missed_frames or time.monotonic() > deadline:
                return
            with contextlib.suppress(UnavailableError):
                (ours,) = self._steps.predict([given.frame])
                if not all(_gives(mistake, given, ours) for mistake in self._harmless):
                    yield given

    def _new_comparison(self) -> Comparison:
        return new_comparison(self._postprocess, self._comparator)

    def _expected(self, given: GivenFrame) -> Expected:
        (found,) = self._steps.predict([given.frame])
        if not any(key != "tensor" for key in keys_of(found)):
            raise InputError(
                "its outputs are no classes, boxes, map or embedding", "use check-parity", self._bundle.folder
            )
        if found.outputs is None:
            return Expected(found, self._postprocess.score_threshold)
        geometry = self._pipeline.geometry(given.frame.size)
        return Expected.of(self._postprocess, found.outputs, geometry, found)

    def _answer_of(self, theirs: Candidate, given: GivenFrame, ours: Prediction) -> Prediction:
        if isinstance(theirs, FolderCandidate):
            result: Any = read_result(theirs, [given.name, *filter(None, [given.number])], ours)
        else:
            assert isinstance(theirs, FunctionCandidate)
            result = given.result_of(theirs)
        self._unknown_keys.update(unknown_keys(result, ours))
        return as_answer(result, ours)

    def _add(self, given: GivenFrame, ours: Expected, theirs: Prediction) -> None:
        name, size, changed = given.name, given.frame.size, self._comparison.counts.changed
        self._frames += 1
        self._had_an_empty_frame |= _is_empty(ours.found)
        if theirs.boxes is None or len(theirs.boxes):  # with no object, any key may be left out
            for key in keys_of(ours.found):
                self._keys.setdefault(key, set()).add(getattr(theirs, key) is not None)
        if theirs.labels and self._postprocess.class_names is None and not all(map(str.isdecimal, theirs.labels)):
            self._keys["names"] = {True}
            theirs = theirs.replace(labels=None)
            if theirs.classes is None and theirs.boxes is None:
                raise CandidateError(f"it gives only names, and {_NO_NAMES}")
        self._add_tensor(name, ours.found.tensor, theirs.tensor)
        self._comparison.add(name, size, ours, theirs)
        has_changed = self._comparison.counts.changed > changed
        self._observations.add(Observation(name, given.frame, ours, theirs), has_changed)

        if ours.found.classes is not None:
            self._classes.update(ours.found.classes[: None if ours.found.boxes is not None else 1].tolist())
        self._constant = self._constant or theirs
        self._stuck.add(name, size, ours, self._constant)
        if self._previous and not self._lags.has_failed():
            self._lags.add(name, size, self._previous, theirs)
        self._previous = ours
        self._harmless = [each for each in self._harmless if not has_changed and _gives(each, given, theirs)]

    def _add_tensor(self, name: str, ours: Any, theirs: Any) -> None:
        if ours is None or theirs is None:
            return
        spec = self._bundle.spec
        if self._model and (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):  # as a converted file takes it
            ours, spec = self._model.inputs.image.converted(ours), self._model.inputs.image.taken
        gap = distance(ours, theirs, spec, zeros_are_equal=True)
        self._inputs.add(tensor_finding(name, "input", gap, ours, theirs, spec) if gap else None)

    def _doubt(self) -> str:
        """Why a pass would prove too little."""
        if not self._stuck.has_failed():
            return f"one fixed answer would pass on every frame; {_MORE_IMAGES}"
        if "names" in self._keys:
            return f"its class names could not be checked: {_NO_NAMES}"
        if patchy := [key for key, given in self._keys.items() if len(given) > 1]:
            return f"it gave its {patchy[0]} for only some of the frames"
        return ""

    def _causes(self, is_input_wrong: bool) -> Iterator[Difference]:
        if self._lags.counts.predictions > 1 and not self._lags.has_failed():
            message, fix = "it gives the result of the frame before", "Wait for the model before you read its outputs."
            yield Difference("stale", "calls", message, fix)
            return
        failed, stages = self._observations.failed, {change.stage for change in self._comparison.changes}
        lenient = self._postprocess.with_head(clips_boxes=False)
        mistakes = mistakes_of(self._steps, self._pipeline, self._comparison.class_pairs)
        if is_input_wrong:
            mistakes = (mistake for mistake in mistakes if mistake.difference.stage == "input")
        cause = None
        unchanged = instead(Difference("none", "input", "", ""), self._steps)
        if stages - {"masks"} and not explains(unchanged, self._observations, self._new_comparison()):
            cause = cause_among(mistakes, self._observations, lambda: new_comparison(lenient, self._comparator))
        if cause is None and is_input_wrong:
            fix = "verify-golden --candidate finds the cause, given the function that makes the tensor."
            cause = Difference("input", "input", "the model gets other tensors than the spec gives", fix)
        if cause is None and failed and stages <= {"masks", "map"}:
            guesses = [cause_in_pixels(each, self._pipeline.geometry(each.frame.size)) for each in failed]
            cause = max(guesses, key=guesses.count)
        if cause:
            yield cause

    def _notes(self, has_passed: bool) -> Iterator[str]:
        if self._model is None:
            yield "The model did not run here, so the application got no variations of your images."
        if self._without_outputs:
            yield f"Left out, since the model gave no outputs: {counted(self._without_outputs, 'frames')}."
        if self._unknown_keys:
            yield f"These keys of its results were not compared: {', '.join(sorted(self._unknown_keys))}."
        if not has_passed:
            return
        if isinstance(self._postprocess.task, Detector) and not self._had_an_empty_frame:
            yield "The model found something in every frame, so an empty result was never checked."
        given = [key for key, answers in self._keys.items() if True in answers]
        lacking = [key for key, answers in self._keys.items() if True not in answers and key != "tensor"]
        yield f"The application's {', '.join(given)} were compared on {counted(self._frames, 'frames')}." + (
            f" It gave no {', '.join(lacking)}." if lacking else ""
        )
        if (names := self._postprocess.class_names) and 0 < len(self._classes) < len(names):
            yield f"The model found {len(self._classes)} of its {len(names)} classes in them."
        for difference in described(self._harmless):
            yield f"On these frames it would pass as well if {difference.message.partition(', not')[0]}."


_NO_NAMES = "the bundle has none; record it with classes= (--classes)"


def _is_empty(found: Prediction) -> bool:
    return found.boxes is not None and not len(found.boxes)


def _runs_nms(postprocess: PostProcessor) -> bool:
    return isinstance(postprocess.task, Detector) and postprocess.task.iou_threshold is not None


def _gives(mistake: Mistake, given: GivenFrame, found: Prediction) -> bool:
    """For another threshold or NMS, which changes the number of boxes."""
    return len(np.asarray(mistake.act(given.frame).boxes)) == len(np.asarray(found.boxes))
