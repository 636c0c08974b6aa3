"""Prints the tables, and exits 1 if a target is missed."""

from __future__ import annotations

import functools
import importlib.util
import platform
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterable

from consistent_preproc._support.environment import describe_environment

from . import arm, timing
from .device import IMAGENET, WORKS, Work
from .peers import OPENCV, peers_of
from .resources import resources, scaling
from .rows import Row

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH and "--arm" not in sys.argv:
    from . import training


def device_row(work: Work) -> Row:
    source, main_peer = work.source(), OPENCV
    peers = peers_of(work, source)
    if work.recipe == "imagenet":
        main_peer = training.PIL_PEER if HAS_TORCH else None
        peers = {**training.torchvision_peers(source), **peers} if HAS_TORCH else peers
    # The targets are for x86-64, and those for ImageNet from an array count on its dot products.
    needs_dots = work.recipe == "imagenet" and work.format != "jpeg"
    applies = platform.machine() == "x86_64" and (not needs_dots or "avx512" in IMAGENET.backend_description)
    targets = {main_peer: work.faster} if applies and main_peer and work.faster else {}
    return Row(work.ours(source), peers, targets, work.pipeline().spec)


def tables(folder: Path, is_wanted: Callable[[str], bool]) -> dict[str, Iterable[tuple[str, bool]]]:
    print(f"{describe_environment()}, {IMAGENET.backend_description}", flush=True)
    rows = {work.name: functools.partial(device_row, work) for work in WORKS}
    rows.update(training.training_rows(folder) if HAS_TORCH else {})
    return {
        timing.HEADER: (line for name in filter(is_wanted, rows) for line in timing.measure_apart(name, rows[name])),
        "Resource | Measured | Target": resources(folder) if is_wanted("resources") else (),
        "Command | Usual size | Ten times that": scaling(folder) if is_wanted("scaling") else (),
    }


def main(arguments: list[str]) -> int:
    words, missed = [word for word in arguments if word != "--arm"], 0

    def is_wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        chosen = {arm.HEADER: arm.lines(folder, is_wanted)} if "--arm" in arguments else tables(folder, is_wanted)
        for header, lines in chosen.items():
            for number, (line, is_met) in enumerate(lines):
                if not number:
                    print(f"\n| {header} |\n|{'---|' * (header.count('|') + 1)}")
                print(line, flush=True)
                missed += not is_met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
