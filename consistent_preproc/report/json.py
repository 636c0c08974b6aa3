"""Results as JSON."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from ..errors import Error
from ..pipeline import Pipeline
from .origin import origin_of_run, without_home

_DERIVED = ("ok", "exit_status", "stage")
_NOT_DATA = ("pictures", "severity")


def result_as_json(result: Any, device_name: str | None = None) -> Any:
    if isinstance(result, Error):
        result = {"ok": False, "exit_status": result.exit_status, "error": str(result)}
    return {**as_json(result), "run": origin_of_run(device_name)}


def as_json(value: Any) -> Any:
    """Plain dicts and lists. JSON has no NaN or infinity, so those become null."""
    if isinstance(value, Pipeline):
        return value.spec.model_dump(mode="json", exclude_none=True)
    if dataclasses.is_dataclass(value):
        derived = [name for name in _DERIVED if isinstance(getattr(type(value), name, None), property)]
        names = derived + [field.name for field in dataclasses.fields(value) if field.name not in _NOT_DATA]
        return {name: as_json(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_json(item) for item in value]
    if isinstance(value, str):
        return without_home(value)
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
