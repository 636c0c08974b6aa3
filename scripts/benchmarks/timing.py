"""Timing a row: the contenders take turns, on one thread each."""

from __future__ import annotations

import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import Callable, Iterator

from consistent_preproc.results.distance import distance

from .rows import Row

HEADER = "Work | Who | ms | Their time / ours | Target | Against the training tensor"
ROUNDS = 25


def measure(name: str, row: Row) -> Iterator[tuple[str, bool]]:
    contenders = {"ours": row.ours, **row.peers}
    results = {who: contender.result() for who, contender in contenders.items()}
    times: dict[str, list[float]] = {who: [] for who in contenders}
    for _ in range(ROUNDS):
        for who, contender in contenders.items():
            times[who].append(contender.seconds_per_call())
    trained = results[next(iter(row.peers))]
    for who, seconds in times.items():
        ratio = statistics.median(theirs / ours for theirs, ours in zip(seconds, times["ours"]))
        is_met = ratio >= row.targets.get(who, 0)
        target = f"{row.targets[who]:.3g}x{'' if is_met else ' MISSED'}" if who in row.targets else ""
        gap = distance(trained, results[who], row.spec) if row.spec and results[who].ndim else "not compared"
        speed = "" if who == "ours" else f"{ratio:.2f}x"
        cells = [name if who == "ours" else "", who, f"{1000 * statistics.median(seconds):.4g}", speed, target, gap]
        yield f"| {' | '.join(map(str, cells))} |", is_met


def _measured(name: str, make_row: Callable[[], Row]) -> list[tuple[str, bool]]:
    return list(measure(name, make_row()))


def measure_apart(name: str, make_row: Callable[[], Row]) -> list[tuple[str, bool]]:
    """What earlier rows leave on the heap decides how many pages the next one faults in, so each gets a process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_measured, name, make_row).result()
