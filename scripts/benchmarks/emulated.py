"""Runs under qemu: calls each contender of the named rows between the markers of count_instructions.c."""

import contextlib
import json
import os
import sys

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
        for who, contender in contenders.items():
            contender.call()  # which makes plans, and fills caches
            mark(START)
            contender.call()
            mark(STOP)
            print(json.dumps([work.name, who]))


if __name__ == "__main__":
    main(sys.argv[1] == "peers", sys.argv[2:])
