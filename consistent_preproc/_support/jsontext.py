"""The JSON that we accept and write: bounded, without duplicate keys, and laid out for reading."""

from __future__ import annotations

import json
import re
from typing import Any

from ..errors import InputError
from .bounds import limits
from .files import PathLike

_STRING_OR_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]')


def parse(text: str, source: PathLike, *, ignores_case: bool = False) -> Any:
    """With `ignores_case`, two keys that differ only in their letter case are the same."""
    _check_nesting(text, source)

    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen = set()
        for key, _ in pairs:
            name = key.lower() if ignores_case else key
            if name in seen:
                raise InputError(f"{key}: this key appears twice", "keep one", source)
            seen.add(name)
        return dict(pairs)

    try:
        return json.loads(text, object_pairs_hook=without_duplicates)
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 20].partition("\n")[0]
        problem = f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}, at {found!r})"
        advice = "JSON needs straight double quotes, and has no comments or trailing commas"
        raise InputError(problem, advice, source) from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error})", source=source) from None


def _check_nesting(text: str, source: PathLike) -> None:
    depth = deepest = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        opening = text[token.start()]
        depth += (opening in "[{") - (opening in "]}")
        if depth > deepest:
            deepest = depth
            limits.check("nesting", depth, "depth of nesting", source=source)


def dump(value: Any) -> str:
    """ASCII JSON in which whatever fits on a line stays on one."""
    return _layout(value, "", 0) + "\n"


def _layout(value: Any, indent: str, used: int) -> str:
    flat = json.dumps(value, allow_nan=False)
    if not isinstance(value, (dict, list, tuple)) or (indent and used + len(flat) <= 110):
        return flat
    inner = indent + "  "
    if isinstance(value, dict):
        items = [(f"{inner}{json.dumps(key)}: ", item) for key, item in value.items()]
    else:
        items = [(inner, item) for item in value]
    body = ",\n".join(lead + _layout(item, inner, len(lead)) for lead, item in items)
    return f"{flat[0]}\n{body}\n{indent}{flat[-1]}"
