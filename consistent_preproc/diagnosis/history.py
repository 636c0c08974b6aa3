"""Whether a failure needs more than its own input: an earlier call, or chance."""

from __future__ import annotations

import itertools
from typing import NamedTuple, Sequence

import numpy as np

from .._support.plurals import counted
from ..results.distance import distance
from ..results.report import Difference
from ..search import Answer, FunctionSearch, GeneratedCase, Outcome, Search
from ..search.functions import STREAK
from ..search.running import Call
from ..search.sequences import ANOTHER_SIZE, RELATIONS, SAME_SIZE, Relation

_FURTHER_PAIRS = 4  # a fault that goes by the size alone passes for one of six pairs once in 4,000 times
_TRIES = 5
_STATE_FIX = "Look for a cache whose key leaves something out, or a buffer that is not cleared between calls."
_CHANCE_FIX = "Look for a random augmentation that was left on, a counter, or a buffer that is not cleared."


class History(NamedTuple):
    """`calls` end with one that fails."""

    difference: Difference
    calls: list[GeneratedCase]
    wrong: list[Answer]


def history_of(search: Search) -> History | None:
    """None if each case seems to give its own tensor, whatever came before."""
    calls = list(search.calls)
    return _by_relation(search, calls) or _by_streak(search) or _by_repeating(search, calls)


def _has_failed(outcome: Outcome) -> bool:
    return outcome in (Outcome.WRONG, Outcome.NO_TENSOR)


def _difference(code: str, message: str, fix: str, condition: str = "") -> Difference:
    return Difference(code, "calls", message, fix, condition=condition, depends_on=("earlier calls",))


def _by_relation(search: Search, calls: Sequence[Call]) -> History | None:
    """The first case of each pair is like the second, but shares nothing with any earlier call."""
    pairs = [(before, call) for before, call in zip(calls, calls[1:]) if call.related]
    if any(_has_failed(before.outcome) for before, _ in pairs):
        return None
    examples: dict[Relation, list[tuple[Answer, Answer]]] = {}
    for relation in RELATIONS:
        own = [(before, call) for before, call in pairs if call.related is relation]
        if own and all(_has_failed(call.outcome) for _, call in own) and (answers := _confirmed(search, relation, own)):
            examples[relation] = answers
    if not examples:
        return None
    relation = next(iter(examples))
    answers, condition = examples[relation], relation.words
    if ANOTHER_SIZE in examples and SAME_SIZE in examples:
        condition = "after a different frame"
    elif len(examples) == 1:
        condition = f"only {condition}"
    fails = "raises" if answers[0][1].tensor is None else "is wrong"
    message = f"it keeps state: among the pairs of calls tried, it {fails} {condition}"
    if all(np.array_equal(first.expected, second.tensor) for first, second in answers if second.tensor is not None):
        message += ", and gives the earlier call's tensor again" if answers[0][1].tensor is not None else ""
        wrong = []
    else:
        wrong = [second for _, second in answers]
    return History(_difference("state", message, _STATE_FIX, condition), [each.case for each in answers[0]], wrong)


def _confirmed(search: Search, relation: Relation, seen: list[tuple[Call, Call]]) -> list[tuple[Answer, Answer]]:
    pairs = [(before.case, call.case) for before, call in seen]
    if search.can_experiment:
        pairs = list(search.sequences.pairs(relation, _FURTHER_PAIRS))
    answers = []
    for first, second in pairs:
        *_, before, after = map(search.ask, (first, first._replace(reuses=second.reuses), second))
        if not (before and after and before.outcome is Outcome.RIGHT and _has_failed(after.outcome)):
            return []
        answers.append((before, after))
    return answers


def _by_streak(search: Search) -> History | None:
    """Its first call was right, as was every single case before. It must fail again at the same call."""
    if not (isinstance(search, FunctionSearch) and search.wrong_streak):
        return None
    words, cases = search.wrong_streak
    for _ in range(_TRIES):
        for _ in range(2 * STREAK):
            search.ask(search.sequences.fresh())
        *earlier, last = map(search.ask, cases)
        if not (earlier and _has_failed(last.outcome)) or any(_has_failed(each.outcome) for each in earlier):
            return None
    condition = f"after {len(earlier)} frames in a row that are {words}"
    difference = _difference("state", f"it keeps state: it is wrong {condition}", _STATE_FIX, condition)
    return History(difference, cases, [last])


def _by_repeating(search: Search, calls: Sequence[Call]) -> History | None:
    """One case that failed is given again, after the case that came before it then, and after others."""
    failed = [number for number, call in enumerate(calls) if _has_failed(call.outcome)]
    if not search.can_experiment:
        right = {call.case for call in calls if call.outcome is Outcome.RIGHT}
        case = next((calls[number].case for number in failed if calls[number].case in right), None)
        message = "it is right on one call and wrong on another with the same input, so it keeps state or is random"
        return History(_difference("state", message, _STATE_FIX), [case], []) if case else None
    number = min(failed, key=lambda number: not search.space.is_small(calls[number].case.framing))
    case, earlier = calls[number].case, calls[max(number - 1, 0)].case
    tall, wide = search.sequences.fresh(is_tall=True), search.sequences.fresh()
    before = [earlier, case._replace(seed="before"), tall, wide.varied("content", "white"), case]
    before = [each for each in dict.fromkeys(before) if search.space.plan(each.framing)]
    groups: dict[GeneratedCase, list[Answer]] = {each: [] for each in before}
    for attempt, each in itertools.product(range(_TRIES if search.space.is_small(case.framing) else 1), before):
        for _ in range(1 + attempt % 3):  # so that a counter does not keep step
            search.ask(each)
        groups[each] += filter(None, [search.ask(case)])
    answers = [answer for group in groups.values() for answer in group]
    wrong = [answer for answer in answers if _has_failed(answer.outcome)]
    within = max(_gap(search, group[0], other) for group in groups.values() for other in group)
    between = max(_gap(search, answers[0], other) for other in answers)
    if between > 4 * within:
        return History(_after_certain_calls(search, case, groups), [earlier, case], wrong)
    if between or not wrong:
        return History(_by_chance(failed, len(calls), is_always_wrong=len(wrong) == len(answers)), [case], wrong)
    if any(call.case == case and call.outcome is Outcome.RIGHT for call in calls) or _is_spoiled(
        search, calls[:number]
    ):
        message = f"it keeps state: after {counted(number, 'generated cases')} it is wrong where it was right before"
        return History(_difference("state", message, _STATE_FIX, f"only after {number} calls"), [case], wrong)
    return None


def _is_spoiled(search: Search, calls: Sequence[Call]) -> bool:
    """Whether the last few cases that were right are wrong now."""
    right = [call.case for call in calls if call.outcome is Outcome.RIGHT and search.space.is_small(call.case.framing)]
    answers = [search.ask(case) for case in right[-3:]]
    return any(answer and _has_failed(answer.outcome) for answer in answers)


def _gap(search: Search, one: Answer, other: Answer) -> float:
    """In levels, on average."""
    if one.tensor is None or other.tensor is None or one.tensor.shape != one.expected.shape:
        same_form = getattr(one.tensor, "shape", None) == getattr(other.tensor, "shape", None)
        return 0.0 if same_form else 255.0
    gap = distance(one.tensor, other.tensor, search.spec)
    return 255.0 if gap.form else min(gap.mean, 255.0)


def _after_certain_calls(search: Search, case: GeneratedCase, groups: dict[GeneratedCase, list[Answer]]) -> Difference:
    message = "it keeps state: its tensor for one input depends on the frames that it got before"
    spoilers = [each for each, group in groups.items() if all(_has_failed(answer.outcome) for answer in group)]
    if spoilers and len(spoilers) < len(groups):
        describe = search.space.describe
        other = next(each for each in groups if each not in spoilers)
        harmless = "itself" if other == case else describe(other)
        message += f"; {describe(case)} is wrong after {describe(spoilers[0])}, and right after {harmless}"
    return _difference("state", message, _STATE_FIX, "after certain other frames")


def _by_chance(failed: Sequence[int], count: int, is_always_wrong: bool) -> Difference:
    message = "it gives different tensors for the same input, so it is random or keeps state"
    steps = set(np.diff(failed).tolist())
    if len(failed) > 2 and len(steps) == 1 and steps != {1}:
        message += f": one call in every {steps.pop()} is wrong"
    elif not is_always_wrong:
        message += f": {len(failed)} of {count} calls were wrong"
    return Difference("random", "calls", message, _CHANCE_FIX, condition="now and then", depends_on=("chance",))
