"""Whether two bundles hold the same model, and read its outputs alike."""

from __future__ import annotations

from typing import Iterator

from ...bundle import Bundle
from ...runtimes.onnx_file import OnnxInfo, graph_digest, read_model_info
from ...runtimes.session import SPEC_KEY

_NOT_THE_MODELS_OWN = {SPEC_KEY, "date"}  # the spec is compared apart, and Ultralytics stamps each export


def model_changes(old: Bundle, new: Bundle) -> Iterator[str]:
    was, now = old.model, new.model
    if was is None or now is None:
        if was or now:
            yield "the model was removed" if was else "a model was added"
        return
    before, after = read_model_info(was.file), read_model_info(now.file)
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
        "task": [was.layout.task, now.layout.task],
        "precision": [was.precision.name, now.precision.name],
        "score threshold": [
            "the task's own" if record.score_threshold is None else str(record.score_threshold) for record in (was, now)
        ],
    }
    for name, (first, second) in settings.items():
        if first != second:
            yield f"its {name} was {first}, and is now {second}"
    if keys := {key for key, _ in before.metadata.items() ^ after.metadata.items()} - _NOT_THE_MODELS_OWN:
        yield f"its metadata changed: {', '.join(sorted(keys))}"


def _contents(bundle: Bundle, model: OnnxInfo) -> list[str]:
    return [graph_digest(model.name), *(bundle.manifest.files[name] for name in sorted(model.side_files))]
