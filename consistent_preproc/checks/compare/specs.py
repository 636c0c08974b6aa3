"""How one spec became another, in words. Specs with different fingerprints always give at least one line."""

from __future__ import annotations

import difflib
import json
from typing import Any, Iterator, Sequence

from ...plan.wording import describe_step
from ...spec import Spec, Step
from ...spec.base import Model
from ...spec.model import canonical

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
