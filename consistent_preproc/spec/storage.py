"""Specs as JSON text."""

from __future__ import annotations

import functools
from typing import Any

from .._support import jsontext
from .._support.files import PathLike, decode_text, read_bytes
from ..errors import UPGRADE, LimitError, SpecError, UnknownNameError
from .base import TAG_KEYS
from .formats import NEWEST_FORMAT
from .model import Spec


def read_spec(path: PathLike) -> Spec:
    return parse_spec(decode_text(read_bytes(path, "spec_bytes"), path), path)


def parse_spec(text: str, source: PathLike) -> Spec:
    data = _lower_case(jsontext.parse(text, source, ignores_case=True))
    try:
        if not isinstance(data, dict):
            raise SpecError(f"a spec is a JSON object with the keys {', '.join(Spec.model_fields)}")
        _check_format(data)
        spec = Spec(**data)
        # A lost section must not quietly turn into "no normalisation".
        for key in Spec.model_fields:
            if key not in data:
                raise SpecError("this key is required", [key], advice="add it")
    except (SpecError, LimitError) as error:
        if isinstance(error, UnknownNameError) and error.field != ("format",):
            error.advice += f" (if a newer release wrote it, {UPGRADE})"
        raise error.at(source) from None
    return spec


def spec_text(spec: Spec) -> str:
    return jsontext.dump(_tidy(spec.model_dump(exclude_none=True)))


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a spec as `save` writes it, for editors and for readers in other languages."""
    schema = Spec.model_json_schema()
    schema["required"] = list(Spec.model_fields)
    for part in schema["$defs"].values():
        part["required"] = [key for key in TAG_KEYS if key in part["properties"]] + part.get("required", [])
    return schema


def _check_format(data: dict[str, Any]) -> None:
    number = data.get("format", 1)
    for known in range(1, NEWEST_FORMAT + 1):
        if number in (known, str(known)) and not isinstance(number, bool):
            data.update({"format": known} if "format" in data else {})
            return
    problem = f"this release reads formats up to {NEWEST_FORMAT}, not {number!r:.40}"
    if isinstance(number, (int, float)) and number > NEWEST_FORMAT:
        raise UnknownNameError(problem, ["format"], advice=UPGRADE)
    raise SpecError(problem, ["format"], advice="write 1")


def _lower_case(value: Any, key: str = "") -> Any:
    """Keys and the format's own words may have any letter case. What users word freely stays as it is."""
    if isinstance(value, dict):
        return {name.lower(): _lower_case(item, name.lower()) for name, item in value.items()}
    if isinstance(value, list):
        return [_lower_case(item, key) for item in value]
    if not isinstance(value, str):
        return value
    folded = value.strip().lower()
    return value if folded == value or key in _free_text_keys() else folded


@functools.lru_cache(maxsize=None)
def _free_text_keys() -> set[str]:
    """The fields that take any string, and not one out of a list."""
    keys = set()
    for part in json_schema()["$defs"].values():
        for key, field in part["properties"].items():
            for form in field.get("anyOf", [field]):
                if form.get("type") == "string" and "enum" not in form and "const" not in form:
                    keys.add(key)
    return keys


def _tidy(value: Any) -> Any:
    """Tags first, notes last, and without the switch that few specs need."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (key == "note", key not in TAG_KEYS, key.endswith("fill")))
        return {key: _tidy(value[key]) for key in keys if key != "allow_unusual_scale" or value[key]}
    return [_tidy(item) for item in value] if isinstance(value, tuple) else value
