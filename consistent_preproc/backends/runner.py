"""One spec on one backend: plans are made and prepared once for each source size, and tensors are stacked."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple, Sequence

from .._support.bounds import limits
from ..inputs import HOST, Array, Frame, Memory
from ..plan import Plan, Planner, Size
from ..plan.extent import fixed_size
from ..plan.matrices import Matrix
from ..spec import Spec
from .base import Backend, GatheringBackend, OwnPlanner, Run
from .batching import blank_of, common_shape, groups_of_alike, naming, run_jobs, stack_padded, thread_count

_CACHED_PLANS = 64  # a camera has one size, and a data set a few that are common


class Batch(NamedTuple):
    """Frames that are made only when they are needed, so that files are decoded on the threads and not all kept."""

    frame_at: Callable[[int], Frame]
    length: int
    memory: Memory
    noun: str  # for messages
    like: Array = None  # on a device, an array of the kind that the frames hold
    borrowed: Sequence[int] = ()  # the frames whose pixels lie in the caller's arrays, which `out` may overlap

    @classmethod
    def of_parts(cls, whole: Frame, parts: Sequence[Frame], noun: str) -> Batch:
        """Crops or warps of one frame. They share its pixels, so the first stands for all."""
        return cls(parts.__getitem__, len(parts), whole.memory, noun, whole.planes[0], borrowed=[0] if parts else [])


def _all_frames(batch: Batch, threads: int) -> list[Frame]:
    frames: dict[int, Frame] = {}
    singly = [range(index, index + 1) for index in range(batch.length)]
    run_jobs(lambda group: frames.update({group.start: batch.frame_at(group.start)}), singly, threads, batch.noun)
    return [frames[index] for index in range(batch.length)]


def _prepare(backend: Backend, planner: Planner, size: Size, matrix: Matrix | None, memory: Memory) -> tuple[Plan, Run]:
    plan = planner.plan(size, matrix)
    return plan, backend.prepare(plan, memory)


class Runner:
    def __init__(self, spec: Spec, backend: Backend) -> None:
        self._spec, self._backend = spec, backend
        # Neither cache holds `self`, so a pipeline that is dropped frees its plans at once.
        planner = Planner(spec)
        self.plan = functools.lru_cache(_CACHED_PLANS)(planner.plan)
        self._prepared = functools.lru_cache(_CACHED_PLANS)(functools.partial(_prepare, backend, planner))

    def run(self, frame: Frame, out: Any = None) -> Array:
        plan, run = self._prepared(frame.size, frame.matrix, frame.memory)
        memory = self._backend.memory_for(out, frame.memory)
        tensor = memory.output(out, plan.shape, plan.dtype, frame.planes[0])
        if out is not None and memory == frame.memory:
            memory.check_apart(tensor, frame.planes)
        run((frame,), tensor[None])
        return memory.handed_back(tensor) if out is None else out

    def stack(self, batch: Batch, out: Any, threads: int | None, pad: bool) -> Array:
        threads = thread_count(threads, batch.length)
        if isinstance(self._backend, GatheringBackend):
            return self._stack_together(self._backend, batch, threads, out, pad)
        groups = [range(index, index + 1) for index in range(batch.length)]
        if batch.memory is not HOST:
            # A device is fastest on whole batches, and its current stream belongs to the calling thread.
            frames = _all_frames(batch, threads=1)
            batch, groups, threads = batch._replace(frame_at=frames.__getitem__), groups_of_alike(frames), 1
        size = fixed_size(self._spec)
        may_overwrite_a_frame = batch.memory is not HOST and out is not None and len(groups) > 1
        if (size and not may_overwrite_a_frame) or not batch.length:
            return self._stack_in_place(batch, groups, threads, out, size or (0, 0))
        return self._stack_at_the_end(batch, groups, threads, out, pad)

    def _stack_in_place(self, batch: Batch, groups: Sequence[range], threads: int, out: Any, size: Size) -> Array:
        output = self._spec.output
        limits.check_image("step_pixels", size, "the spec's result")  # no plan has checked it yet
        stacked = batch.memory.output(out, (batch.length, *output.shape(size)), output.dtype, batch.like)
        if out is not None:
            for index in batch.borrowed:  # all of them, before the first is written over
                with naming(batch.noun, index):
                    batch.memory.check_apart(stacked, batch.frame_at(index).planes)

        def fill_slots(group: range) -> None:
            frames, slots = [batch.frame_at(index) for index in group], stacked[group.start : group.stop]
            self._run_for(frames[0], batch.memory)(frames, slots)

        run_jobs(fill_slots, groups, threads, batch.noun)
        return stacked

    @functools.cached_property
    def _own_planner(self) -> OwnPlanner | None:
        planner = self._backend.own_planner(self._spec)
        return functools.lru_cache(_CACHED_PLANS)(planner) if planner else None

    def _run_for(self, frame: Frame, memory: Memory) -> Run:
        run = self._own_planner(frame.size) if self._own_planner else None
        return run or self._prepared(frame.size, frame.matrix, memory)[1]

    def _stack_at_the_end(self, batch: Batch, groups: Sequence[range], threads: int, out: Any, pad: bool) -> Array:
        """For a stack whose shape is known only once every frame's is, or that may lie where the frames do."""
        tensors: list[Array] = [None] * batch.length

        def keep(group: range) -> None:
            frames = [batch.frame_at(index) for index in group]
            plan, run = self._prepared(frames[0].size, frames[0].matrix, batch.memory)
            results = batch.memory.output(None, (len(frames), *plan.shape), plan.dtype, batch.like)
            run(frames, results)
            tensors[group.start : group.stop] = results

        run_jobs(keep, groups, threads, batch.noun)
        shape = common_shape([tuple(tensor.shape) for tensor in tensors], self._spec.output, pad, batch.noun)
        stacked = batch.memory.output(out, (batch.length, *shape), self._spec.output.dtype, batch.like)
        return stack_padded(tensors, stacked, self._spec.output)

    def _stack_together(self, backend: GatheringBackend, batch: Batch, threads: int, out: Any, pad: bool) -> Array:
        frames, output = _all_frames(batch, threads if batch.memory is HOST else 1), self._spec.output
        prepared = []
        for index, frame in enumerate(frames):
            with naming(batch.noun, index):
                prepared.append(self._prepared(frame.size, frame.matrix, batch.memory))
        plans, slot = [plan for plan, _ in prepared], fixed_size(self._spec) or (0, 0)
        if plans:
            common_shape([plan.shape for plan in plans], output, pad, batch.noun)
            slot = max(plan.size[0] for plan in plans), max(plan.size[1] for plan in plans)
        memory = backend.memory_for(out, batch.memory)
        stacked = memory.output(out, (batch.length, *output.shape(slot)), output.dtype, batch.like)
        if out is not None and memory == batch.memory:
            memory.check_apart(stacked, [*{id(plane): plane for frame in frames for plane in frame.planes}.values()])
        backend.run_together([run for _, run in prepared], frames, stacked, slot, blank_of(output))
        return memory.handed_back(stacked) if out is None else out
