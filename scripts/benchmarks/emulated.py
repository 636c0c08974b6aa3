"""Runs under qemu: calls each contender of the named rows between the markers of count_instructions.c."""

import contextlib
import json
import os
import sys

import numpy as np

from .device import WORKS

START, STOP = 0x7FFFFF01, 0x7FFFFF02


def mark(marker: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.getpgid(marker)


def main(with_peers: bool, names: list[str]) -> None:
    for work in (work for work in WORKS if work.name in names):
        source = work.source()
        contenders = {"ours": work.ours(source)}
        if with_peers:
            from .peers import peers_of

            contenders.update(peers_of(work, source))
        ours, level = contenders["ours"].result().astype(np.float32), 1 / 255 if "float" in work.dtype else 1
        for who, contender in contenders.items():
            differing = np.mean(np.abs(contender.result() - ours) > level / 2)  # this call also fills the caches
            mark(START)
            contender.call()
            mark(STOP)
            print(json.dumps([work.name, who, float(differing)]))


if __name__ == "__main__":
    main(sys.argv[1] == "peers", sys.argv[2:])
