"""Searching a Python function: single calls, a long run, batches and threads."""

from __future__ import annotations

import collections
import contextlib
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from .._support.files import scratch_folder
from .._support.host import as_host_array
from .._support.plurals import counted
from ..bundle.choosing import Box
from ..errors import without_caveats
from ..inputs.candidate import CandidateError, FunctionCandidate, as_tensor, without_batch_axis
from ..pipeline import Pipeline
from ..plan.extent import fixed_size
from ..results.report import Check, Difference
from .cases import Framing, GeneratedCase
from .inputs import Input, region_of
from .running import Answer, Call, Outcome, Search, script
from .space import Space
from .storage import CONTAINERS, NAMINGS, STRIDES

LONG_RUN = 1000  # calls. That finds a fault of one call in 200 more than 99 times in 100
STREAK = 12  # frames of one kind in a row, for code that adapts to the scene
_STREAK_CONTENTS = "black", "very dark (levels up to 15)", "white", "bright (levels from 180)", "without colour"
_LONG_RUN_VALUES = 400_000_000  # of its frames and tensors together, which shortens it for a large model
_KEPT_RESULTS = 8
_BATCH_SIZES = (2, 3, 8, 5, 4, 17, 33, 1)  # a smaller one after a larger shows rows that were left over
_OF_ONE_SIZE = 4  # the size of the batch whose boxes are all alike
_WITH_TWINS = 5  # the size of the batch in which one input stands three times
_BATCH_BYTES = 400_000_000
_THREAD_ROUNDS = 40

_SAFE = "That is safe, since no wrong tensor reaches the model."
_NOT_CONTIGUOUS = (
    "Its result is not contiguous. That is right for onnxruntime and torch, but an engine that takes the array's "
    "pointer, as TensorRT does, would misread it: pass it through np.ascontiguousarray."
)
_REUSED = (
    "A later call overwrites its result. That is right if each tensor is used at once, but not for a queue, "
    "a batch or another thread: copy it first."
)


class Batch(NamedTuple):
    """A batch that came out wrong. `problem` says why, if its rows could not be compared."""

    answers: list[Answer]
    problem: str = ""
    trait: str = ""  # which completes the words "a batch"


class FunctionSearch(Search):
    """Use it in a `with` block, which holds the folder of its files."""

    can_experiment = True

    def __init__(self, space: Space, oracle: Pipeline, function: FunctionCandidate) -> None:
        super().__init__(space, oracle)
        self._function = function
        self._results: collections.deque[tuple[Any, np.ndarray]] = collections.deque()
        self._refused: set[str] = set()
        self._last_source: Any = None
        self._files = itertools.count()
        self._exit = contextlib.ExitStack()
        self.right_batch_sizes: list[int] = []
        self.wrong_batches: list[Batch] = []
        self.wrong_streak: tuple[str, list[GeneratedCase]] | None = None  # what its frames are, and its calls
        self.fails_on_one_worker = False
        self.wrong_rounds: list[list[Answer]] = []  # of calls from several threads at once

    def __enter__(self) -> FunctionSearch:
        self._folder = self._exit.enter_context(scratch_folder())
        self._exit.enter_context(without_caveats())
        return self

    def __exit__(self, *details: object) -> None:
        self._exit.close()

    def run(self, suspects: Iterable[Framing] = ()) -> Check:
        space, is_always_wrong = self.space, False
        more = [(0, space.ordinary._replace(framing=framing), None) for framing in space.allowed(suspects)]
        for _, case, relation in [*script(space, self.sequences), *more]:
            if space.is_small(case.framing) or not is_always_wrong:
                answer = self.ask(case)
                self.calls[-1] = self.calls[-1]._replace(related=relation)
                self._count(answer)
                is_always_wrong = is_always_wrong or (case == space.ordinary and answer.outcome is Outcome.WRONG)
        for further in (self._streaks, self._long_run, self._batches, self._threads):
            if self._check.result().status == "passed":
                further()
        if self._refused:
            self.notes.append(f"It raises when {', or '.join(sorted(self._refused))}. {_SAFE}")
        check = self._check.result()
        if self.differences:
            check.status, check.summary = "failed", f"{check.summary}, but {self.differences[0].message}"
        return check

    def ask(self, case: GeneratedCase) -> Answer:
        given = self.inputs.of(case)
        source, region = self._handed_over(case, given), region_of(case)
        try:
            result = self._function.result_of_one(source, *region)
            answer = self._answer(case, given, without_batch_axis(as_tensor(result)))
        except CandidateError as error:
            answer = self._answer(case, given, None, str(error))
        else:
            self._look_at_results(result, answer, source)
        self._look_at_arguments(case, given, source, region)
        if answer.outcome is Outcome.REFUSED and case.seed == self.space.ordinary.seed:  # so nothing else is odd
            self._refused.add(str(self.space.may_refuse(case)))
        self.calls.append(Call(case, answer.outcome))
        return answer

    def _handed_over(self, case: GeneratedCase, given: Input) -> Any:
        """The last array is let go before the next is made, which may then get its address, as in a loop."""
        last, self._last_source = self._last_source, None
        if case.reuses == "place" and isinstance(last, np.ndarray) and last.shape == given.samples.shape:
            last[...] = given.samples
            self._last_source = last
        elif self.space.route.format:
            del last
            self._last_source = STRIDES[case.storage].view(given.samples)
        else:
            path = self._new_path(case)
            if last:
                with contextlib.suppress(OSError):  # Windows can't delete a file that the code has left open
                    Path(last).unlink()
                path = {"place": Path(last), "name": path.with_name(Path(last).name), None: path}[case.reuses]
            self._last_source = _written(path, given)
        return self._last_source

    def _new_path(self, case: GeneratedCase) -> Path:
        number = next(self._files)
        name = NAMINGS[case.naming].name(f"frame-{number}", CONTAINERS[case.storage].suffix)
        return self._folder / str(number if case.reuses else "frames") / name

    def _look_at_arguments(self, case: GeneratedCase, given: Input, source: Any, region: list[Any]) -> None:
        if isinstance(source, np.ndarray):
            is_intact = np.array_equal(source, given.samples)
        else:
            is_intact = Path(source).is_file() and Path(source).read_bytes() == given.file
        if not self.differences and not (is_intact and np.array_equal(region, region_of(case))):
            noun = "matrix" if is_intact else "frame" if self.space.route.format else "file"
            message = f"it changes the {noun} that it is given, on {self.space.describe(case)}"
            fix = "Work on a copy, since whatever uses that input next gets the changed one."
            self.differences.append(Difference("input-changed", "calls", message, fix))

    def _look_at_results(self, result: Any, answer: Answer, source: Any) -> None:
        if answer.outcome is not Outcome.RIGHT:
            return
        assert answer.tensor is not None
        array = as_host_array(result)
        if not array.flags.c_contiguous and _NOT_CONTIGUOUS not in self.notes:
            self.notes.append(_NOT_CONTIGUOUS)
        # A result that is a view of its input changes when we fill that again.
        if self.space.is_small(answer.case.framing) and not np.may_share_memory(array, source):
            self._results.append((result, answer.tensor))
        if len(self._results) > _KEPT_RESULTS and _REUSED not in self.notes:
            earlier, as_it_was = self._results[0]
            if not np.array_equal(without_batch_axis(as_host_array(earlier)), as_it_was):
                self.notes.append(_REUSED)
        while len(self._results) > _KEPT_RESULTS:
            self._results.popleft()

    def _streaks(self) -> None:
        ordinary = self.space.ordinary
        streaks = {"the same": [ordinary._replace(seed="still")] * STREAK}
        for content in [name for name in _STREAK_CONTENTS if name in self.space.values("content")]:
            streaks[content] = [ordinary._replace(content=content, seed=f"streak {n}") for n in range(STREAK)]
        for words, cases in streaks.items():
            self._count(self.ask(ordinary))  # which ends the last streak
            for count, case in enumerate(cases, 1):
                self._count(answer := self.ask(case))
                if answer.outcome is not Outcome.RIGHT:
                    self.wrong_streak = words, cases[:count]
                    return

    def _long_run(self) -> None:
        """For a fault that comes now and then, or only after many calls."""
        cases = [self.sequences.fresh() for _ in range(3)]
        cases = [case if self.space.plan(case.framing) else self.space.ordinary for case in cases]
        given = self.inputs.of(cases[0])
        count = min(LONG_RUN, max(_LONG_RUN_VALUES // (given.samples.size + given.expected.size), LONG_RUN // 4))
        for case in itertools.islice(itertools.cycle(cases), count):
            self._count(self.ask(case))

    def _batches(self) -> None:
        if not self.space.options.batches:
            return
        given = self.inputs.of(self.space.ordinary)
        most = max(_BATCH_BYTES // (given.samples.nbytes + 3 * given.expected.nbytes), 3)
        for count, is_mixed in [*((count, False) for count in _BATCH_SIZES if count <= most), (3, True)]:
            cases = self._cases_of_a_batch(count, is_mixed)
            trait = ""
            if count == _OF_ONE_SIZE and (box := self.space.ordinary.framing.box):
                trait = "with boxes of one size, of which some leave the frame"
                cases = [case._replace(framing=framing) for case, framing in zip(cases, self._moved_outwards(box))]
            if count == _WITH_TWINS:
                trait = "that holds one input several times"
                cases[1] = cases[-1] = cases[0]
            try:
                batch = self._batch_of(cases)
            except CandidateError as error:
                if count == 2:
                    self._check.missed("a batch of 2", str(error))
                else:
                    what = "frames of different sizes" if is_mixed else count
                    self.notes.append(f"On a batch of {what}, {error}. {_SAFE}")
                continue
            for row, answer in enumerate(batch.answers):
                self._count(answer, f"row {row} of a batch of {count}")
            if batch.problem or any(answer.outcome is not Outcome.RIGHT for answer in batch.answers):
                self.wrong_batches.append(batch._replace(trait=trait))
            elif not is_mixed:
                self.right_batch_sizes.append(count)

    def _cases_of_a_batch(self, count: int, is_mixed: bool) -> list[GeneratedCase]:
        """Boxes and matrices share one frame. Tensors that are to be stacked need one shape."""
        space, ordinary = self.space, self.space.ordinary
        name, has_one_shape = f"batch of {count} {is_mixed}", fixed_size(self.spec) is not None
        framings = [ordinary.framing] * count
        if space.route.crops or space.route.warps:
            if has_one_shape:
                drawn = space.any_framings(space.draw(name), ordinary.framing.size)
                framings = list(itertools.islice(itertools.chain(drawn, framings), count))
            return [ordinary._replace(framing=framing, seed=name) for framing in framings]
        if is_mixed and has_one_shape:
            framings = list(itertools.islice(itertools.chain(space.any_framings(space.draw(name)), framings), count))
        draw, contents = space.draw(name), space.values("content")
        cases = [ordinary._replace(framing=framing, seed=f"{name} {row}") for row, framing in enumerate(framings)]
        return [
            case.varied("content", draw.choice(contents)) if row % 3 == 2 else case for row, case in enumerate(cases)
        ]

    def _moved_outwards(self, box: Box) -> Iterator[Framing]:
        """Boxes of one size, inside the frame and across its corners, which could share a buffer."""
        (height, width), (left, top, right, bottom) = self.space.ordinary.framing.size, box
        for x, y in itertools.cycle(
            [(0, 0), (-round(left) - 4, -round(top) - 6), (width - round(right) + 6, height - round(bottom) + 4)]
        ):
            moved = Framing((height, width), (left + x, top + y, right + x, bottom + y))
            yield moved if self.space.plan(moved) and fixed_size(self.spec) else self.space.ordinary.framing

    def _batch_of(self, cases: Sequence[GeneratedCase]) -> Batch:
        inputs = [self.inputs.of(case) for case in cases]
        regions = [region for case in cases for region in region_of(case)]
        with self._all_handed_over(cases[:1] if regions else cases, inputs) as sources:
            rows = self._function.rows_of(sources[0], regions) if regions else self._function.rows_of(sources)
            tensors = [without_batch_axis(as_tensor(row)) for row in rows]
        if len(tensors) != len(cases):
            wrong = self._answer(cases[0], inputs[0], np.zeros(0, inputs[0].expected.dtype))
            return Batch([wrong], f"for a batch of {len(cases)} it returns {counted(len(tensors), 'tensors')}")
        return Batch([self._answer(*row) for row in zip(cases, inputs, tensors)])

    def _threads(self) -> None:
        count = self.space.options.threads
        if count == 1:
            return
        barrier = threading.Barrier(count)

        def call(case: GeneratedCase, given: Input, source: Any) -> Answer:
            barrier.wait()
            for _ in range(3):  # so that one thread's start meets another's end
                try:
                    tensor = without_batch_axis(as_tensor(self._function.result_of_one(source, *region_of(case))))
                except CandidateError as error:
                    return self._answer(case, given, None, str(error))
                if (answer := self._answer(case, given, tensor)).outcome is not Outcome.RIGHT:
                    break
            return answer

        with _switching_often(), ThreadPoolExecutor(count) as pool:
            for number in range(_THREAD_ROUNDS):
                cases = self._cases_for_threads(count, number)
                inputs = [self.inputs.of(case) for case in cases]
                with self._all_handed_over(cases, inputs) as sources:
                    answers = list(pool.map(call, cases, inputs, sources))
                for answer in answers:
                    self._count(answer, f"{self.space.describe(answer.case)}, among {count} calls at once")
                if any(answer.outcome is not Outcome.RIGHT for answer in answers):
                    self.wrong_rounds.append(answers)
                    if len(self.wrong_rounds) == 3:
                        break
        if self.wrong_rounds:
            with ThreadPoolExecutor(1) as pool:
                failed = [each.case for each in self.wrong_rounds[0] if each.outcome is not Outcome.RIGHT]
                self.fails_on_one_worker = pool.submit(self.ask, failed[0]).result().outcome is not Outcome.RIGHT
            del self.calls[-1]  # which says nothing about its input

    def _cases_for_threads(self, count: int, number: int) -> list[GeneratedCase]:
        """Rounds of one size, which may share a buffer, take turns with rounds of several, which may share a plan."""
        ordinary, name = self.space.ordinary, f"threads {number}"
        drawn = self.space.any_framings(self.space.draw(name)) if number % 2 else ()
        framings = itertools.chain(drawn, itertools.repeat(ordinary.framing))
        return [
            ordinary._replace(framing=framing, seed=f"{name} {row}") for row, framing in zip(range(count), framings)
        ]

    @contextlib.contextmanager
    def _all_handed_over(self, cases: Sequence[GeneratedCase], inputs: Sequence[Input]) -> Iterator[list[Any]]:
        if self.space.route.format:
            sources: list[Any] = [given.samples.copy() for _, given in zip(cases, inputs)]
        else:
            sources = [_written(self._new_path(case), given) for case, given in zip(cases, inputs)]
        yield list(sources)
        for case, given, source in zip(cases, inputs, sources):
            self._look_at_arguments(case, given, source, region_of(case))
            if isinstance(source, str):
                with contextlib.suppress(OSError):
                    Path(source).unlink()


def _written(path: Path, given: Input) -> str:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(given.file)
    return str(path)


@contextlib.contextmanager
def _switching_often() -> Iterator[None]:
    """Python lets a thread run for 5 ms, in which a short function is never interrupted."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
