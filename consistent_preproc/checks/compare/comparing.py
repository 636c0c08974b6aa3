"""From two bundles to what changed in the spec, the model and the predictions."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Hashable

from ..._support.files import PathLike
from ...bundle import Bundle
from ...bundle.manifest import Case
from ...outputs.tasks import Incomparable
from ...results import Result
from .models import model_changes
from .predictions import Predictions, prediction_change
from .specs import spec_changes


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
    result.notes += [f"{count} shared cases could not be compared: {why}." for why, count in obstacles.items()]


def _identities(bundle: Bundle, case: Case) -> list[Hashable]:
    """By its file, and by its pixels, since older bundles kept a file's metadata. A name may have changed."""
    contents = [bundle.manifest.files[case.input], case.decoded_sha256] if case.input else [case.seed]
    return [(content, case.raw, case.box, case.warp) for content in contents]
