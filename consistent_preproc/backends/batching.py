"""Many images into one array, on several threads."""

from __future__ import annotations

import _thread
import collections
import contextlib
import itertools
import os
import queue
from typing import Callable, Iterator, Sequence

import numpy as np

from ..errors import Error, InputError
from ..inputs import Array, Frame
from ..spec import Output


def thread_count(threads: int | None, jobs: int) -> int:
    if threads is None:
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    elif isinstance(threads, bool) or not isinstance(threads, (int, np.integer)) or threads < 1:
        raise InputError(f"threads must be a whole number from 1, not {threads!r}")
    return min(int(threads), jobs)


def run_jobs(job: Callable[[range], None], groups: Sequence[range], threads: int, noun: str) -> None:
    """Calls `job` for each group of images. Of several failures the first is raised, however threads ran.

    The threads last for this call only, so a fork never inherits a pool without its workers.
    """
    count = len(groups)
    # A stretch each, and then what is left of the others'. Taking turns would have them fault the same new pages.
    stretches = [collections.deque(range(count * k // threads, count * (k + 1) // threads)) for k in range(threads)]
    failures: dict[int, BaseException] = {}
    finished: queue.SimpleQueue[None] = queue.SimpleQueue()

    def work(own: int) -> None:
        for index in itertools.chain(*map(_taken_from, stretches[own:] + stretches[:own])):
            try:
                if not failures or index < min(failures.copy()):
                    job(groups[index])
            except BaseException as error:
                failures[index] = error
        finished.put(None)

    for helper in range(1, threads):
        _thread.start_new_thread(work, (helper,))  # Thread.start() would wait for it, as long as three images take
    work(0)
    for _ in stretches:
        finished.get()
    if failures:
        index = min(failures)
        with naming(noun, groups[index].start):
            raise failures[index]


def _taken_from(indices: collections.deque[int]) -> Iterator[int]:
    """Without the GIL, a range's iterator that threads share gives some numbers twice and others never."""
    with contextlib.suppress(IndexError):
        while True:
            yield indices.popleft()


@contextlib.contextmanager
def naming(noun: str, index: int) -> Iterator[None]:
    """Says in our errors which image or box it was."""
    try:
        yield
    except Error as error:
        error.source = f"{noun} {index}: {error.source}" if error.source else f"{noun} {index}"
        raise


def groups_of_alike(frames: Sequence[Frame]) -> list[range]:
    """The stretches of neighbours that a device can take as one batch."""
    groups, start = [], 0
    for _, alike in itertools.groupby(frames, lambda frame: (frame.size, frame.format, frame.matrix)):
        groups.append(range(start, start + len(list(alike))))
        start = groups[-1].stop
    return groups


def common_shape(shapes: Sequence[tuple[int, ...]], output: Output, pad: bool, noun: str) -> tuple[int, ...]:
    """The shape that holds them all. They may differ only if `pad` is set."""
    for index, shape in enumerate(shapes):
        if shape != shapes[0] and not (pad and output.layout != "hwc_as_chw"):
            advice = "pass pad=True to pad chw or hwc tensors with zeros, or run them one by one"
            raise InputError(f"{noun} {index} gives shape {shape} but {noun} 0 gives {shapes[0]}", advice)
    return tuple(map(max, zip(*shapes)))


def blank_of(output: Output) -> int:
    """The element that stands for zero."""
    return output.quantization.zero_point if output.quantization else 0


def stack_padded(tensors: Sequence[Array], stacked: Array, output: Output) -> Array:
    """Copies tensors into their slots, with zeros below and to the right of the smaller ones."""
    for index, tensor in enumerate(tensors):
        slot = stacked[index]
        if tensor.shape != slot.shape:
            slot[...] = blank_of(output)
        slot[tuple(map(slice, tensor.shape))] = tensor
    return stacked
