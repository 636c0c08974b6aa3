"""A few source sizes that between them catch each mistake of a port."""

from __future__ import annotations

import collections
from typing import Callable, Iterable, NamedTuple, Optional, Sequence, Tuple

from ..plan.stages import Size
from .moves import StepMistake, Steps, move_of, moves_by, outcome, size_after_steps
from .pool import sizes_to_try

Goal = Tuple[int, Optional[bool]]
"""A mistake by its number, to be shown on a wide image, on a tall one, or on either."""
Confirm = Callable[[StepMistake, Size], bool]

_SIZES_AT_ONCE = 60
# Other numbers nearly always mean other pixels. Where they don't, as with two kernels that enlarge alike, more sizes
# would only cost time.
_MOST_CONFIRMATIONS = 16


class SizeSearch(NamedTuple):
    sizes: list[Size]
    caught: list[StepMistake]
    caught_only_by_odd_sizes: list[StepMistake]
    indistinguishable: list[StepMistake]  # no size that was searched shows them
    searched: int


def search_sizes(
    steps: Steps, mistakes: Iterable[StepMistake], given: Sequence[Size] = (), confirm: Confirm | None = None
) -> SizeSearch:
    """`given` sizes are taken in any case. `confirm` says whether a mistake really changes pixels at a size."""
    search = _Search(steps, list(mistakes), confirm)
    for size in sorted(given, key=_is_odd):
        search.take(size, search.goals_met_by(size))
    pool = [size for size in sizes_to_try(steps) if size not in given]
    # Even sizes first, since YUV frames can have no others.
    for sizes in ([size for size in pool if not _is_odd(size)], [size for size in pool if _is_odd(size)]):
        for start in range(0, len(sizes) if search.open else 0, _SIZES_AT_ONCE):
            search.take_the_best_of(sizes[start : start + _SIZES_AT_ONCE])
    return search.result(given, len(pool) + len(given))


def _is_odd(size: Size) -> bool:
    return bool(size[0] % 2 or size[1] % 2)


def _only_change(steps: Steps, mistake: StepMistake) -> int | None:
    """The place of the one step in which a mistake differs, if it is only one."""
    changed = [index for index, (own, other) in enumerate(zip(steps, mistake.steps)) if own is not other]
    return changed[0] if len(changed) == 1 and len(steps) == len(mistake.steps) else None


class _Search:
    """A greedy cover: always the size that meets most of the goals that are still open."""

    def __init__(self, steps: Steps, mistakes: list[StepMistake], confirm: Confirm | None) -> None:
        self._steps, self._mistakes, self._confirm = steps, mistakes, confirm
        # Code often has one branch for wide images and one for tall, and a mistake in only one of them.
        self.open: set[Goal] = {
            (number, is_wide)
            for number, mistake in enumerate(mistakes)
            for is_wide in ((True, False) if mistake.stage == "geometry" else (None,))
        }
        self._only_changes = [_only_change(steps, mistake) for mistake in mistakes]
        self._met: dict[Size, set[Goal]] = {}
        self._refuted: collections.Counter[Goal] = collections.Counter()

    def goals_met_by(self, size: Size, goals: Iterable[Goal] | None = None) -> set[Goal]:
        own = outcome(self._steps, size)
        if own is None:
            return set()
        inputs = [size_after_steps(self._steps[:index], size) for index in range(len(self._steps))]
        own_moves = [[move_of(step, at)] for step, at in zip(self._steps, inputs)]

        def differs(number: int) -> bool:
            steps, index = self._mistakes[number].steps, self._only_changes[number]
            # Most mistakes that are still open agree at most sizes, and the one step that they change shows that.
            if index is not None and moves_by(steps[index], inputs[index]) == own_moves[index]:
                return False
            return outcome(steps, size) != own

        fitting = [goal for goal in (self.open if goals is None else goals) if goal[1] in (None, size[0] < size[1])]
        return {goal for goal in fitting if differs(goal[0])}

    def take_the_best_of(self, sizes: Sequence[Size]) -> None:
        meets = {size: self.goals_met_by(size) for size in sizes}
        while meets:
            best = max(meets, key=lambda size: len(meets[size] & self.open))
            goals = meets.pop(best) & self.open
            if not goals:
                return
            self.take(best, goals)

    def take(self, size: Size, goals: set[Goal]) -> None:
        confirmed = self._confirmed(size, goals)
        self._refuted.update(goals - confirmed)
        self.open -= confirmed | {goal for goal in goals if self._refuted[goal] >= _MOST_CONFIRMATIONS}
        if confirmed:
            self._met[size] = confirmed

    def _confirmed(self, size: Size, goals: set[Goal]) -> set[Goal]:
        return {goal for goal in goals if self._confirm is None or self._confirm(self._mistakes[goal[0]], size)}

    def _drop_if_others_can_do_its_work(self, size: Size) -> None:
        left, handed = set(self._met[size]), {}
        for other in self._met:
            if other != size and left and _is_odd(other) <= _is_odd(size):
                handed[other] = self._confirmed(other, self.goals_met_by(other, left))
                left -= handed[other]
        if not left:
            del self._met[size]
            for other, goals in handed.items():
                self._met[other] |= goals

    def result(self, given: Sequence[Size], searched: int) -> SizeSearch:
        for size in [size for size in self._met if size not in given]:
            self._drop_if_others_can_do_its_work(size)
        caught = {number for goals in self._met.values() for number, _ in goals}
        by_even = {number for size, goals in self._met.items() if not _is_odd(size) for number, _ in goals}
        return SizeSearch(
            sizes=list(dict.fromkeys([*given, *self._met])),
            caught=[self._mistakes[number] for number in sorted(caught)],
            caught_only_by_odd_sizes=[self._mistakes[number] for number in sorted(caught - by_even)],
            indistinguishable=[mistake for number, mistake in enumerate(self._mistakes) if number not in caught],
            searched=searched,
        )
