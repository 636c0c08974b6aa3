"""The explanation of a failed search: its condition, its cause if one gives every byte, and else what was seen."""

from __future__ import annotations

import dataclasses
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ..mistakes.sizing import SHORTCUT_FIX
from ..results.report import Difference
from ..search import Answer, FunctionSearch, GeneratedCase, Outcome, Search
from ..search.cases import Factor
from ..search.contents import CONTENTS
from ..search.functions import Batch
from ..spec import Spec
from .conditions import Shrinking, either, is_dull, is_tiny
from .heuristics import LOOK
from .history import history_of
from .hypothesis import exact_differences
from .measuring import on_plain_frames, what_differs
from .observations import Observation, Role

_STUDIED = 10  # wrong tensors
_FEWEST_FOR_ANOTHER = 3  # failures that the first condition leaves over
_FIXES: dict[Factor, str] = {
    "content": "Look for a branch on the pixels' values, such as a test of brightness or range, or a trimmed border.",
    "framing": "Look for a branch or a rounding that depends on the size, the box or the matrix.",
    "storage": "Read every input in one way, whatever its strides or its container.",
    "naming": "Go by a file's content, and not by its name.",
}
_ONE_CAMERA = " If your code is for one camera, name its size with --only-frame-size."


class Explanation(NamedTuple):
    """`smallest` has the calls that show the first difference, of which the last one fails."""

    differences: list[Difference]
    smallest: Sequence[GeneratedCase] = ()


def explain_search(search: Search) -> Explanation:
    found = list(search.differences)
    if isinstance(search, FunctionSearch):
        found += [*_of_batches(search), *_of_threads(search)]
    # A file that is missing says nothing about the code.
    outcomes = [Outcome.WRONG, Outcome.NO_TENSOR] if search.can_experiment else [Outcome.WRONG]
    outcome = next((outcome for outcome in outcomes if search.calls_with(outcome)), None)
    if outcome is None:
        return Explanation(found)
    failed = list(dict.fromkeys(call.case for call in search.calls_with(outcome)))
    if history := history_of(search):
        seen = what_differs(search.spec, history.wrong[:_STUDIED])[:-1]
        message = "; ".join([history.difference.message, *seen])
        calls = history.calls if history.calls[1:] else ()  # one call alone would not show it
        return Explanation([*found, dataclasses.replace(history.difference, message=message)], calls)
    failed.sort(key=lambda case: (case != search.space.ordinary, case.seed != search.space.ordinary.seed))
    first = Shrinking(search, failed[0], outcome)
    others = [case for case in failed if not first.covers(case)]
    found.append(_described(search, first, outcome, is_only=not others))
    second = Shrinking(search, others[0], outcome) if len(others) >= _FEWEST_FOR_ANOTHER else None
    if second and second.conditions and not first.covers(second.case):
        found.append(_described(search, second, outcome, is_only=False))
    return Explanation(found, [first.smallest])


def _described(search: Search, shrinking: Shrinking, outcome: Outcome, is_only: bool) -> Difference:
    factors = tuple(condition.factor for condition in shrinking.conditions)
    words = " and ".join(condition.words for condition in shrinking.conditions)
    condition = f"{'only ' if is_only else ''}when {words}" if words else ""
    fix = " ".join(_FIXES[factor] for factor in factors) or LOOK
    if search.space.route.format and any(each.is_of_one_camera for each in shrinking.conditions):
        fix += _ONE_CAMERA
    if "framing" in factors and _are_large(shrinking.failing("framing"), search.space.ordinary):
        fix += f" {SHORTCUT_FIX}"
    answers = _answers(search, _to_study(shrinking), outcome)
    if outcome is Outcome.NO_TENSOR:
        message = "; ".join([f"it raises {condition or 'on ordinary inputs'}", *what_differs(search.spec, answers)])
        return Difference("raises", "unknown", message, fix, False, condition=condition, depends_on=factors)
    opening = f"among the inputs tried, it is wrong {condition or 'on nearly every one'}"
    if causes := _exact_causes(search.spec, answers):
        cause = sum(causes[1:], causes[0])
        # Without a condition, some tensor must have spoken against this cause, or it would have been named before.
        message, certain = f"{opening}: then {cause.message}" if condition else cause.message, bool(condition)
        return dataclasses.replace(
            cause, message=message, certain=cause.certain and certain, condition=condition, depends_on=factors
        )
    clauses = what_differs(search.spec, answers)
    if "content" not in factors:
        plain = [case for case in shrinking.sweeps["content"] if CONTENTS[case.content].is_plain]
        clauses[-1:-1] = on_plain_frames(search.spec, list(filter(None, map(search.ask, plain))))
        right = [case.content for case, fails in shrinking.sweeps["content"].items() if not fails]
        if detailed := [content for content in right if not is_dull(content)]:
            clauses.insert(0, f"it was right on frames that are {either(detailed)}")
    message = "; ".join([opening, *clauses])
    return Difference("unknown", "unknown", message, fix, False, condition=condition, depends_on=factors)


def _are_large(cases: Sequence[GeneratedCase], ordinary: GeneratedCase) -> bool:
    return all(max(case.framing.shown) > max(ordinary.framing.shown) for case in cases)


def _to_study(shrinking: Shrinking) -> list[GeneratedCase]:
    """Failing cases of several shapes and contents, so that what they all show is no accident of one."""
    framings = [case for case in shrinking.failing("framing") if not is_tiny(case.framing)]
    framings = sorted(framings, key=lambda case: case.framing.pixels)[: max(len(framings) * 3 // 4, 3)]
    cases = [shrinking.case, *framings[:: max(len(framings) // 6, 1)][:6]]
    if any(condition.factor == "content" for condition in shrinking.conditions):
        # A plain frame shows little, so the same sizes are tried with a content that has detail.
        varied = [case.content for case in shrinking.failing("content") if not CONTENTS[case.content].is_plain]
        if varied:
            cases = [case.varied("content", varied[-1 - number % len(varied)]) for number, case in enumerate(cases)]
            cases += [shrinking.case.varied("content", content) for content in varied[-3:]]
    return list(dict.fromkeys(cases))


def _answers(search: Search, cases: Sequence[GeneratedCase], outcome: Outcome) -> list[Answer]:
    return [answer for answer in map(search.ask, cases) if answer and answer.outcome is outcome][:_STUDIED]


def _exact_causes(spec: Spec, answers: Sequence[Answer]) -> list[Difference]:
    """Many mistakes give the same tensor of a plain or tiny image, so those prove none."""
    seen = [
        Observation("", Role.CHECK, answer.frame, answer.tensor, box=answer.case.framing.box)
        for answer in answers
        if answer.tensor is not None
    ]
    large = (answer for answer in answers if not is_tiny(answer.case.framing) and answer.tensor is not None)
    is_telling = any(min(len(np.unique(np.asarray(each))) for each in (one.expected, one.tensor)) > 30 for one in large)
    return exact_differences(spec, seen) if is_telling else []


def _of_batches(search: FunctionSearch) -> Iterator[Difference]:
    if not search.wrong_batches:
        return
    batches, right = search.wrong_batches, search.right_batch_sizes
    sizes = sorted({len(batch.answers) for batch in batches if not batch.problem})
    condition = "only in a batch"
    if all(len({answer.frame.size for answer in batch.answers}) > 1 for batch in batches) and len(right) > 1:
        condition += " whose frames differ in size" if not search.space.route.crops else ""
    elif all(batch.trait for batch in batches):
        condition += f" {', or '.join(batch.trait for batch in batches)}"
    elif sizes and max(right, default=1) > 1:
        condition += f" of {', '.join(map(str, sizes))}, and not of {', '.join(map(str, sorted(right)))}"
    message = f"it is wrong {condition}: {_what_is_wrong_with(search.spec, batches)}"
    fix = "Treat each row alone, and keep the rows in their order."
    yield Difference("batch", "calls", message, fix, condition=condition, depends_on=("batch",))


def _what_is_wrong_with(spec: Spec, batches: Sequence[Batch]) -> str:
    if problem := next((batch.problem for batch in batches if batch.problem), None):
        return problem
    answers = next((batch.answers for batch in batches if len(batch.answers) > 2), batches[0].answers)
    rows = [row for row, answer in enumerate(answers) if answer.outcome is not Outcome.RIGHT]
    sources = [_whose(answers[row], answers) for row in rows]
    if None not in sources:
        return ", ".join(f"row {row} holds the tensor of input {source}" for row, source in zip(rows[:3], sources))
    which = "every row" if len(rows) == len(answers) else f"row {', '.join(map(str, rows[:6]))}"
    return "; ".join(
        [f"of {len(answers)} rows, it gets {which} wrong", *what_differs(spec, [answers[row] for row in rows[:6]])]
    )


def _whose(answer: Answer, among: Sequence[Answer]) -> int | None:
    """The number of the input whose tensor this answer has."""
    fitting = (row for row, other in enumerate(among) if np.array_equal(other.expected, np.asarray(answer.tensor)))
    return next(fitting, None)


def _of_threads(search: FunctionSearch) -> Iterator[Difference]:
    wrong = [(each, others) for others in search.wrong_rounds for each in others if each.outcome is not Outcome.RIGHT]
    if search.fails_on_one_worker:
        condition = "only when another thread than the main one calls it"
        fix = "Look for a setting that holds for one thread, such as cv2.ipp.setUseIPP, and make it in each."
        yield Difference(
            "threads", "calls", f"it is wrong {condition}", fix, condition=condition, depends_on=("threads",)
        )
    elif wrong:
        condition = "only when several threads call it at once"
        message = f"it is wrong {condition}"
        if any(_whose(*pair) is not None for pair in wrong):
            message += ": one thread gets another's tensor"
        elif problem := wrong[0][0].problem:
            message += f": {problem}"
        fix = "Give each thread its own buffers and objects, or hold a lock."
        yield Difference("threads", "calls", message, fix, condition=condition, depends_on=("threads",))


def combined(inferred: Sequence[Difference], searched: Sequence[Difference]) -> list[Difference]:
    """What the search saw takes the place of an unknown cause. Code that keeps state misleads every inference."""
    if any(difference.code in ("state", "random") for difference in searched):
        return list(searched)
    known = [difference for difference in inferred if difference.stage != "unknown"]
    if known and len(known) == len(inferred):
        return [*known, *(difference for difference in searched if difference.stage == "calls")]
    codes = {difference.code for difference in known}
    return (
        [*known, *(difference for difference in searched if difference.code not in codes)] if searched else [*inferred]
    )
