"""Many images into one array, on several threads."""

from __future__ import annotations

import _thread
import itertools
import os
import queue
from typing import Any, Callable, Sequence

import numpy as np

from ..errors import Error, InputError
from ..spec import Output


def thread_count(threads: int | None, jobs: int) -> int:
    if threads is None:
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    elif isinstance(threads, bool) or not isinstance(threads, (int, np.integer)) or threads < 1:
        raise InputError(f"threads must be a whole number from 1, not {threads!r}")
    return min(int(threads), jobs)


def run_jobs(job: Callable[[int], None], count: int, threads: int, noun: str) -> None:
    """Calls `job` for each index. Of several failures the first by index is raised, however threads ran.

    The threads last for this call only, so a fork never inherits a pool without its workers.
    """
    # A stretch each, and then what is left of the others'. Taking turns would have them fault the same new pages.
    stretches = [iter(range(count * k // threads, count * (k + 1) // threads)) for k in range(threads)]
    failures: dict[int, BaseException] = {}
    finished: queue.SimpleQueue[None] = queue.SimpleQueue()

    def work(own: int) -> None:
        for index in itertools.chain(*stretches[own:], *stretches[:own]):
            try:
                if not failures or index < min(failures.copy()):
                    job(index)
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
        error = failures[index]
        if isinstance(error, Error):
            raise type(error)(f"{noun} {index}: {error}") from error
        raise error


def output_array(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """A new array, or `out` once it is known to fit."""
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray):
        raise InputError(f"out must be a NumPy array, not {type(out).__name__}; for a CPU tensor pass .numpy()")
    if out.shape != shape or out.dtype != dtype:
        raise InputError(f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}")
    if not (out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
        raise InputError("out must be writable, aligned and C-contiguous")
    return out


def common_shape(shapes: Sequence[tuple[int, ...]], output: Output, pad: bool, noun: str) -> tuple[int, ...]:
    """The shape that holds them all. They may differ only if `pad` is set."""
    for index, shape in enumerate(shapes):
        if shape != shapes[0] and not (pad and output.layout != "hwc_as_chw"):
            raise InputError(
                f"{noun} {index} gives shape {shape} but {noun} 0 gives {shapes[0]}; "
                "pass pad=True to pad chw or hwc tensors with zeros, or run them one by one"
            )
    return tuple(map(max, zip(*shapes)))


def stack_padded(tensors: Sequence[np.ndarray], stacked: np.ndarray) -> np.ndarray:
    """Copies tensors into their slots, with zeros below and to the right of the smaller ones."""
    for slot, tensor in zip(stacked, tensors):
        if tensor.shape != slot.shape:
            slot[...] = 0
        slot[tuple(map(slice, tensor.shape))] = tensor
    return stacked
