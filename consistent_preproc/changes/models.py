"""Whether two bundles hold the same model, and read its outputs alike."""

from __future__ import annotations

from typing import Iterator

from ..bundle import Bundle
from ..models.onnxfile import SPEC_KEY, graph_digest, read_model_info

_NOT_THE_MODELS_OWN = {SPEC_KEY, "date"}  # the spec is compared apart, and Ultralytics stamps each export


def model_changes(old: Bundle, new: Bundle) -> Iterator[str]:
    was, now = old.manifest.model, new.manifest.model
    if was is None or now is None:
        if was or now:
            yield "the model was removed" if was else "a model was added"
        return
    if _contents(old, was.file) != _contents(new, now.file):
        yield "its graph or weights changed"
    elif was.joined and now.joined and _contents(old, was.joined) != _contents(new, now.joined):
        yield f"the preprocessing inside {now.joined} changed"
    if bool(was.joined) != bool(now.joined):
        yield f"{was.joined} was removed" if was.joined else f"{now.joined} was added"

    before, after = read_model_info(old.folder / was.file), read_model_info(new.folder / now.file)
    settings: dict[str, list[str]] = {
        "input": [", ".join(f"{port.name} {port}" for port in info.inputs) for info in (before, after)],
        "output": [", ".join(f"{port.name} {port}" for port in info.outputs) for info in (before, after)],
        "task": [was.task, now.task],
        "precision": [was.recorded_precision.name, now.recorded_precision.name],
        "score threshold": [
            "the task's own" if record.score_threshold is None else str(record.score_threshold) for record in (was, now)
        ],
    }
    for name, (first, second) in settings.items():
        if first != second:
            yield f"its {name} was {first}, and is now {second}"
    if keys := {key for key, _ in before.metadata.items() ^ after.metadata.items()} - _NOT_THE_MODELS_OWN:
        yield f"its metadata changed: {', '.join(sorted(keys))}"


def _contents(bundle: Bundle, name: str) -> list[str]:
    side_files = sorted(read_model_info(bundle.folder / name).side_files)
    return [graph_digest(bundle.folder / name), *(bundle.manifest.files[side_file] for side_file in side_files)]
