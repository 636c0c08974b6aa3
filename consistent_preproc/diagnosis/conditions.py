"""Shrinking a failure to its condition: one factor of the case is varied at a time, and the others are held."""

from __future__ import annotations

import itertools
import math
import re
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence, get_args

from ..search import Framing, GeneratedCase, Outcome, Search
from ..search.cases import Factor
from ..search.contents import CONTENTS
from ..search.storage import CONTAINERS, WRONG_SUFFIX
from ..spec.wording import by
from .traits import Trait, rule_for

_LISTED = 6
_MOSTLY = 0.7  # of a factor's values. If more fail, those that don't only hide the fault
_BISECTIONS = 9


class Condition(NamedTuple):
    factor: Factor
    words: str
    holds: Callable[[GeneratedCase], bool]
    is_of_one_camera: bool = False


class Shrinking:
    """From a `case` that fails with this outcome. Code that can't be asked answers only for the cases it was given."""

    def __init__(self, search: Search, case: GeneratedCase, outcome: Outcome) -> None:
        self._search, self._space, self._outcome = search, search.space, outcome
        self._known = {call.case: call.outcome for call in search.calls}
        self.case = self._with_telling_content(self._with_ordinary_factors(case))
        self.sweeps: dict[Factor, dict[GeneratedCase, bool]] = {"framing": self._tried(self._framings())}
        self.smallest = self._smallest()
        for factor in ("content", "storage", "naming"):
            is_cheap = self._space.is_small(self.case.framing)
            self.sweeps[factor] = self._tried(self._space.sweep(self.case, factor) if is_cheap else ())
        of_values = (self._on_values(factor) for factor in ("content", "storage", "naming"))
        self.conditions = [condition for condition in (*of_values, self._on_framings()) if condition]

    def failing(self, factor: Factor) -> list[GeneratedCase]:
        return [case for case, fails in self.sweeps[factor].items() if fails]

    def covers(self, case: GeneratedCase) -> bool:
        return all(condition.holds(case) for condition in self.conditions)

    def _fails(self, case: GeneratedCase) -> bool | None:
        """None if that can't be told, or if it fails in another way."""
        if case not in self._known and not self._space.leaves_out(case) and (answer := self._search.ask(case)):
            self._known[case] = answer.outcome
        outcome = self._known.get(case)
        return outcome is self._outcome if outcome in (self._outcome, Outcome.RIGHT) else None

    def _tried(self, cases: Iterable[GeneratedCase]) -> dict[GeneratedCase, bool]:
        return {case: fails for case in cases if (fails := self._fails(case)) is not None}

    def _with_ordinary_factors(self, case: GeneratedCase) -> GeneratedCase:
        ordinary = self._space.ordinary
        for field in ("reuses", "touch", *get_args(Factor), "seed"):
            plainer = case._replace(**{field: getattr(ordinary, field)})
            case = plainer if self._fails(plainer) else case
        return case

    def _with_telling_content(self, case: GeneratedCase) -> GeneratedCase:
        """Black or white may come out right by chance on some sizes, which would seem to be a condition."""
        if case.content == self._space.ordinary.content or not self._space.is_small(case.framing):
            return case
        failing = [each for each, fails in self._tried(self._space.sweep(case, "content")).items() if fails]
        return min(failing, key=lambda each: _dullness(each.content), default=case)

    def _at(self, framings: Iterable[Framing]) -> list[GeneratedCase]:
        return [self.case._replace(framing=framing) for framing in self._space.allowed(framings)]

    def _framings(self) -> Iterator[GeneratedCase]:
        space = self._space
        yield self.case
        yield from (
            case for case in space.sweep(self.case, "framing") if case in self._known or space.is_small(case.framing)
        )
        yield from self._at(framing for framing in space.recorded[:1])

    def _smallest(self) -> GeneratedCase:
        """Each side of the frame, or of the box, is bisected. What that tries also shows which of them matters."""
        results = self.sweeps["framing"]
        case = min(self.failing("framing"), key=_area, default=self.case)
        for axis in () if self._space.route.warps else (0, 1):
            low, high = 0, case.framing.shown[axis]
            for _ in range(_BISECTIONS):
                middle = (low + high + 1) // 2
                tried = self._tried(self._at([self._with_side(case.framing, axis, middle)]))
                results.update(tried)
                if any(tried.values()):
                    (case,), high = tried, middle
                else:
                    low = middle
        return case

    def _with_side(self, framing: Framing, axis: int, length: int) -> Framing:
        if framing.box is None:
            return self._space.of_size((length, framing.size[1]) if axis == 0 else (framing.size[0], length))
        left, top, right, bottom = framing.box
        return framing._replace(
            box=(left, top, right, top + length) if axis == 0 else (left, top, left + length, bottom)
        )

    def _on_values(self, factor: Factor) -> Condition | None:
        tried = [getattr(case, factor) for case in self.sweeps[factor]]
        wrong = [getattr(case, factor) for case in self.failing(factor)] or [getattr(self.case, factor)]
        is_ordinary = getattr(self._space.ordinary, factor) in wrong
        if is_ordinary and (factor == "content" or not tried or len(wrong) > _MOSTLY * len(tried)):
            return None
        subjects = {"content": "the frame is", "naming": "the file's name"}
        subject = subjects.get(factor, "the array is" if self._space.route.format else "the file is")
        listed = _by_format(wrong, tried) if factor == "storage" and not self._space.route.format else wrong
        is_by_name = (
            factor == "storage" and self.sweeps["naming"].get(self.case.varied("naming", WRONG_SUFFIX)) is False
        )
        words = f"{subject} {either(listed)}" + (", going by its suffix" if is_by_name else "")
        return Condition(factor, words, lambda case: getattr(case, factor) in wrong)

    def _on_framings(self) -> Condition | None:
        results = self.sweeps["framing"]
        if all(results.values()):
            return None
        if self._space.options.only_frame_sizes and (condition := self._by_camera(*self._wrong_and_right())):
            return condition
        if sum(results.values()) < _MOSTLY * len(results):
            failing = sorted(self.failing("framing"), key=_area)
            for framing in dict.fromkeys(case.framing for case in [*failing[:3], *failing[len(failing) // 2 :][:1]]):
                results.update(self._tried(self._at(self._neighbours(framing))))
        rule = self._rule()
        for attempt in range(2):  # a rule must hold on framings that had no part in choosing it
            if rule:
                results.update(self._tried(self._at(self._to_test(rule, attempt))))
                rule = self._rule()
        if rule:
            holds = rule.holds
            return Condition("framing", rule.words, lambda case: holds(case.framing))
        return self._by_examples(*self._wrong_and_right())

    def _by_camera(self, wrong: list[Framing], right: list[Framing]) -> Condition | None:
        """Any rule would fit a few sizes by chance, so they are only listed."""
        sizes = list(dict.fromkeys(each.size for each in wrong))
        if not sizes or any(each.size in sizes for each in right):
            return None
        words = f"the frame is {either([by(size) for size in sizes])}"
        return Condition("framing", words, lambda case: case.framing.size in sizes)

    def _wrong_and_right(self) -> tuple[list[Framing], list[Framing]]:
        results = self.sweeps["framing"]
        return [case.framing for case in results if results[case]], [
            case.framing for case in results if not results[case]
        ]

    def _rule(self) -> Trait | None:
        wrong, right = self._wrong_and_right()
        rule = rule_for(self._space, wrong, right) if wrong else None
        # A tiny image hides most faults, which is no condition of theirs.
        return rule if rule and any(not is_tiny(each) and not rule.holds(each) for each in right) else None

    def _neighbours(self, framing: Framing) -> Iterator[Framing]:
        height, width = framing.size
        if framing.box or framing.matrix:  # the frame and the part are varied apart, and together
            yield self._space.of_size(framing.size)
            for ratio in (0.25, 0.5, 1.5, 2.5) if self._space.is_small(framing) else (0.125, 0.25, 0.5):
                size = 2 * round(height * ratio / 2), 2 * round(width * ratio / 2)
                if framing.box or ratio > 1:  # a warp might show nothing of a smaller frame
                    yield framing._replace(size=size)
                if framing.box:
                    left, top, right, bottom = (edge * ratio for edge in framing.box)
                    yield from (Framing(each, (left, top, right, bottom)) for each in (size, framing.size))
            return
        sizes = [(height + 2, width), (height, width + 2), (height - 2, width), (height, width - 2), (width, height)]
        sizes += [
            (height * 2 // 3, width),
            (height, width * 2 // 3),
            (height // 2, width * 2),
            (height * 2, width // 2),
        ]
        sizes += [(height // 2, width // 2), (height * 3 // 4, width * 3 // 4)]
        if self._space.is_small(framing):
            sizes += [
                (height * 3 // 2, width * 3 // 2),
                (height * 3, width),
                (height, width * 3),
                (2 * height, 2 * width),
            ]
        yield from map(self._space.of_size, sizes)

    def _to_test(self, rule: Trait, attempt: int) -> list[Framing]:
        drawn = list(itertools.islice(self._space.any_framings(self._space.draw(f"rule {attempt}")), 150))
        return [
            *[each for each in drawn if rule.holds(each)][:10],
            *[each for each in drawn if not rule.holds(each)][:10],
        ]

    def _by_examples(self, wrong: list[Framing], right: list[Framing]) -> Condition | None:
        space = self._space
        sizes = list(dict.fromkeys(each.size for each in right if not is_tiny(each)))
        if 0 < len(sizes) <= 2 < len(wrong) / 20 and not any(each.size in sizes for each in wrong):
            first = (
                ", the size of the first frame that it got"
                if [each.size for each in space.recorded[:1]] == sizes
                else ""
            )
            words = f"the frame is not {either([by(size) for size in sizes])}{first}"
            return Condition("framing", words, lambda case: case.framing.size not in sizes, is_of_one_camera=True)
        if len(wrong) > _MOSTLY * len([*wrong, *(each for each in right if not is_tiny(each))]):
            return None
        noun = "box" if space.route.crops else "matrix" if space.route.warps else "frame's size"
        examples = "; ".join(map(str, sorted(wrong, key=is_tiny)[: 2 if noun != "frame's size" else 4]))
        words = (
            f"the {noun} is one of certain ones ({len(wrong)} of the {len(wrong + right)} tried, such as {examples})"
        )
        return Condition("framing", words, lambda case: case.framing not in right)


def is_tiny(framing: Framing) -> bool:
    return min(framing.shown) <= 16 or math.prod(framing.shown) <= 32 * 32


def is_dull(content: str) -> bool:
    """It has so little detail that it hides most faults."""
    return bool(CONTENTS[content].paint((24, 24), "").std(axis=(0, 1)).max() < 4)


def _dullness(content: str) -> tuple[bool, bool, bool]:
    is_extreme = not 16 < CONTENTS[content].paint((24, 24), "").mean() < 240
    return is_dull(content), is_extreme, CONTENTS[content].is_plain


def _area(case: GeneratedCase) -> tuple[int, int]:
    return case.framing.pixels, math.prod(case.framing.shown)


def _by_format(wrong: Sequence[str], tried: Sequence[str]) -> list[str]:
    """If every variety of a format fails, the plain one stands for them all."""
    varieties = {
        name: [other for other in tried if CONTAINERS[other].format == CONTAINERS[name].format] for name in wrong
    }
    return list(dict.fromkeys(own[0] if own and set(own) <= set(wrong) else name for name, own in varieties.items()))


def either(values: Sequence[str]) -> str:
    if len(values) > 3 and set(values) <= CONTENTS.keys():
        values = [re.sub(r" \(.*\)", "", value) for value in values]
    if len(values) > _LISTED + 1:
        values = [*values[:_LISTED], f"one of {len(values) - _LISTED} more"]
    *others, last = values
    return f"{', '.join(others)} or {last}" if others else last
