"""A result as Python prints it."""

from __future__ import annotations

import dataclasses
import reprlib
from typing import Any

from ..exporting.export import Export
from .results import has_layout, layout_of
from .terminal import plain_text


def as_text(result: Any) -> str:
    if isinstance(result, Export):
        return f"{result.folder}: written at opset {result.opset}, {result.exporter}\n{as_text(result.parity)}"
    if has_layout(result):
        return plain_text(layout_of(result))
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 200
    fields = (f"{field.name}={brief.repr(getattr(result, field.name))}" for field in dataclasses.fields(result))
    return f"{type(result).__name__}(ok={result.ok}, {', '.join(fields)})"
