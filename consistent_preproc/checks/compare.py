"""compare-bundles: what changed in the spec, the model and the recorded predictions."""

from __future__ import annotations

import collections
import difflib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Hashable, Iterator, Sequence

import numpy as np

from .._support.files import PathLike
from .._support.plurals import counted
from ..bundle import Bundle
from ..bundle.manifest import Case
from ..outputs.boxes import Detections, pair_up
from ..outputs.tasks import Head, Incomparable, Outputs
from ..outputs.tasks.classifier import Classifier
from ..outputs.tasks.detecting import Detector, describe_box_changes
from ..outputs.tasks.embedding import Embedding
from ..plan import make_plan
from ..plan.geometry import Geometry
from ..plan.wording import describe_step
from ..results import Result
from ..runtimes import ModelInfo, Runtime
from ..runtimes.onnx_file import OnnxInfo, graph_digest, read_model_info
from ..runtimes.session import CHECKPOINT_KEY, SPEC_KEY
from ..spec import Spec, Step
from ..spec.base import Model
from ..spec.model import canonical
from .parity import ParityOptions, comparator_for


@dataclass
class BundleComparison(Result):
    """`ok` if nothing changed. `predictions` has what changed on each shared case, by its name in the second bundle."""

    spec: list[str]
    model: list[str]
    has_model: bool = False  # in both
    compared: int = 0  # shared cases
    predictions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 1 if self.spec or self.model or self.predictions else 0


def compare_bundles(first: PathLike, second: PathLike) -> BundleComparison:
    """What changed from the first to the second, such as after retraining. It runs no model.

    Predictions are those that were recorded, on the images that both bundles hold, or else on their shared probes.
    """
    old, new = Bundle(first), Bundle(second)
    result = BundleComparison(list(spec_changes(old.spec, new.spec)), list(model_changes(old, new)))
    if old.model and new.model:
        result.has_model = True
        _compare_predictions(old, new, result)
    return result


def _compare_predictions(old: Bundle, new: Bundle, result: BundleComparison) -> None:
    earlier = {key: case for case in old.model_cases for key in _identities(old, case)}
    shared = []
    for case in new.model_cases:
        if key := next((key for key in _identities(new, case) if key in earlier), None):
            shared.append((earlier[key], case))
    images = [(was, now) for was, now in shared if not now.is_probe]
    unshared = sum(not case.is_probe for case in new.model_cases) - len(images)
    if not images:
        result.notes.append(
            "The bundles share none of your images. Record both with the same ones to see what changes."
        )
    elif unshared:
        result.notes.append(f"{unshared} of the second bundle's images are not in the first.")

    before, after = Predictions(old), Predictions(new)
    obstacles: collections.Counter[str] = collections.Counter()
    for was, now in images or shared:
        try:
            if change := prediction_change(before, was, after, now):
                result.predictions[now.name] = change
            result.compared += 1
        except Incomparable as error:
            obstacles[str(error)] += 1
    result.notes += [
        f"{counted(count, 'shared cases')} could not be compared: {why}." for why, count in obstacles.items()
    ]


def _identities(bundle: Bundle, case: Case) -> list[Hashable]:
    """By its file, and by its pixels, since older bundles kept a file's metadata. A name may have changed."""
    contents = [bundle.manifest.files[case.input], case.decoded_sha256] if case.input else [case.seed]
    return [(content, case.raw, case.box, case.warp) for content in contents]


_LONGEST_VALUE = 120  # characters. A table has 256 numbers for each channel


def spec_changes(old: Spec, new: Spec) -> Iterator[str]:
    yield from _field_changes("decode", old.decode, new.decode)
    yield from _step_changes(old.steps, new.steps)
    yield from _field_changes("normalize", old.normalize, new.normalize)
    yield from _field_changes("output", old.output, new.output)


def _step_changes(old: Sequence[Step], new: Sequence[Step]) -> Iterator[str]:
    """Steps are matched by their op, so that one new step does not make all those after it look changed."""
    matcher = difflib.SequenceMatcher(None, [step.op for step in old], [step.op for step in new])
    for relation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        before, after = old[old_start:old_end], new[new_start:new_end]
        if relation == "equal":
            for index, (was, now) in enumerate(zip(before, after), new_start):
                is_only_one = sum(step.op == now.op for step in new) == 1
                yield from _field_changes(now.op if is_only_one else f"steps[{index}]", was, now)
        else:
            yield from (f"a step was removed: {describe_step(step)}" for step in before)
            yield from (f"a step was added: {describe_step(step)}" for step in after)


def _field_changes(path: str, old: Model, new: Model) -> Iterator[str]:
    old_form, new_form = canonical(old), canonical(new)
    for name in type(old).model_fields:
        if old_form.get(name) == new_form.get(name):
            continue
        was, now = getattr(old, name), getattr(new, name)
        if isinstance(was, Model) and type(was) is type(now):
            yield from _field_changes(f"{path}.{name}", was, now)
        elif max(len(_words(was)), len(_words(now))) > _LONGEST_VALUE:
            yield f"{path}.{name} has other values"
        else:
            yield f"{path}.{name} was {_words(was)}, and is now {_words(now)}"


def _words(value: Any) -> str:
    """As a spec file has it."""
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(canonical(value))


_NOT_THE_MODELS_OWN = {
    SPEC_KEY,
    CHECKPOINT_KEY,
    "date",
}  # spec and weights are compared apart; Ultralytics stamps each export


def model_changes(old: Bundle, new: Bundle) -> Iterator[str]:
    was, now = old.model, new.model
    if was is None or now is None:
        if was or now:
            yield "the model was removed" if was else "a model was added"
        return
    before, after = (Runtime().describe(each.file) if each.file else ModelInfo("") for each in (was, now))
    if _contents(old, before) != _contents(new, after):
        yield "its graph or weights changed"
    elif was.joined and now.joined:
        old_joined, new_joined = read_model_info(was.joined), read_model_info(now.joined)
        if _contents(old, old_joined) != _contents(new, new_joined):
            yield f"the preprocessing inside {now.joined.name} changed"
    if was.joined and not now.joined:
        yield f"{was.joined.name} was removed"
    if now.joined and not was.joined:
        yield f"{now.joined.name} was added"

    settings: dict[str, list[str]] = {
        "input": [", ".join(f"{port.name} {port}" for port in info.inputs) for info in (before, after)],
        "output": [", ".join(f"{port.name} {port}" for port in info.outputs) for info in (before, after)],
        "list of other inputs": [", ".join(map(str, each.other_inputs)) or "empty" for each in (was, now)],
        "task": [was.layout.task, now.layout.task],
        "precision": [was.precision.name, now.precision.name],
        "tiling": [_words(each.tiling) for each in (was, now)],
        **{name: [_words(getattr(each.layout.head, name)) for each in (was, now)] for name in Head.model_fields},
        "score threshold": [
            "the task's own" if record.score_threshold is None else str(record.score_threshold) for record in (was, now)
        ],
    }
    for name, (first, second) in settings.items():
        if first != second:
            yield f"its {name} was {first}, and is now {second}"
    if was.classes != now.classes:
        yield "its class names changed"
    if list(map(str, was.other_inputs)) == list(map(str, now.other_inputs)) and was.other_inputs != now.other_inputs:
        yield "a constant input changed"
    if keys := {key for key, _ in before.metadata.items() ^ after.metadata.items()} - _NOT_THE_MODELS_OWN:
        yield f"its metadata changed: {', '.join(sorted(keys))}"


def _contents(bundle: Bundle, model: ModelInfo) -> list[str]:
    """Of a model that the bundle does not hold, its recorded outputs."""
    if not model.name:
        return [bundle.manifest.files[path] for path in bundle.model_cases[0].outputs.values()]
    graph = graph_digest(model.name) if isinstance(model, OnnxInfo) else bundle.manifest.files[Path(model.name).name]
    return [graph, *(bundle.manifest.files[name] for name in sorted(model.side_files))]


class Predictions:
    """Those of one bundle."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.comparator = bundle, comparator_for(bundle, ParityOptions(precision="fp32"))
        self.task = self.comparator.task

    def geometry(self, case: Case) -> Geometry:
        return Geometry(make_plan(self.bundle.spec, self.bundle.source_size(case), case.warp))

    def boxes(self, detector: Detector, outputs: Outputs, geometry: Geometry) -> Detections:
        """In the image's own pixels, where those of two input sizes can meet."""
        kept = detector.detections(outputs, detector.threshold(self.comparator.rules))
        return detector.in_source(kept, geometry, clip=False)


def prediction_change(old: Predictions, old_case: Case, new: Predictions, new_case: Case) -> str:
    """Empty if the prediction is the same. Raises Incomparable if that can't be told."""
    was, now = old.bundle.outputs(old_case), new.bundle.outputs(new_case)
    if type(old.task) is not type(new.task):
        raise Incomparable("the models have different tasks")
    before, after = old.geometry(old_case), new.geometry(new_case)
    has_same_shapes = [values.shape for values in was.values()] == [values.shape for values in now.values()]
    has_same_view = before.model_size == after.model_size and np.array_equal(before.matrix, after.matrix)
    has_same_rules = (old.task.head, old.comparator.rules.score_threshold) == (
        new.task.head,
        new.comparator.rules.score_threshold,
    )

    if has_same_shapes and has_same_rules and (has_same_view or isinstance(old.task, (Classifier, Embedding))):
        comparison = old.comparator.compare(new_case.name, was, dict(zip(was, now.values())))
        if comparison.agreement is None:
            raise Incomparable(comparison.faults[0].message)
        if old.comparator.unit is None or old.task.unread:  # its values are all that is known of its predictions
            return next((fault.message for fault in comparison.faults), "")
        return comparison.agreement.message if comparison.agreement.changed else ""
    if isinstance(old.task, Classifier) and isinstance(new.task, Classifier) and not old.task.unread:
        first, second = old.task.best_class(was), new.task.best_class(now)
        return "" if first == second else f"top-1 changed from {first} to {second}"
    if isinstance(old.task, Detector) and isinstance(new.task, Detector):
        return _box_change(old.boxes(old.task, was, before), new.boxes(new.task, now, after))
    raise Incomparable("the outputs have another shape, or show another part of the image")


def _box_change(was: Detections, now: Detections) -> str:
    old_rows, new_rows = pair_up(was, now, rounding=0)
    unpaired = {"lost": np.delete(was.classes, old_rows), "gained": np.delete(now.classes, new_rows)}
    return describe_box_changes(unpaired)
