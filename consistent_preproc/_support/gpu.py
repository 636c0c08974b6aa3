"""One GPU for the whole process: its kernel, loaded and checked once, and memory that is used again."""

from __future__ import annotations

import collections
import functools
import threading
import weakref
from pathlib import Path
from typing import Hashable

import numpy as np

from ..errors import UnavailableError
from .native import core

PTX = Path(__file__).parents[1] / "csrc/cuda/kernel.ptx"
_THREADS_STREAM = 2  # the handle that stands for each thread's own default stream
_SPARE_BYTES = 256 * 2**20  # of dropped arrays that are kept for the next, beyond the last two


class Block:
    """GPU memory. Once nothing refers to it, it serves later work on the same stream, which can't overtake its own."""

    def __init__(self, address: int) -> None:
        self.address = address


class Gpu:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        if not hasattr(core, "cuda_open"):
            raise UnavailableError("the cuda backend is not built on Windows", "use the native or the torch backend")
        self.handle, self.name = core.cuda_open(ordinal, PTX.read_bytes())
        self._dropped: collections.deque[tuple[Hashable, int, int]] = collections.deque()
        self._spares: list[tuple[Hashable, int, int]] = []  # stream, bytes and address, the oldest first
        self._lock = threading.Lock()

    def block(self, bytes: int, stream: int) -> Block:
        bytes = 1 << (bytes - 1).bit_length()  # so that a changing number of boxes finds one that fits
        user = (stream, threading.get_ident()) if stream == _THREADS_STREAM else stream
        with self._lock:
            while self._dropped:
                self._spares.append(self._dropped.popleft())
            fitting = [spare for spare in self._spares if spare[:2] == (user, bytes)]
            if fitting:
                self._spares.remove(fitting[-1])
            else:
                self._free_old_spares()
        block = Block(fitting[-1][2] if fitting else core.cuda_allocate(self.handle, bytes))
        # A finalizer may run anywhere, also where the lock is held, so it only leaves a note.
        weakref.finalize(block, self._dropped.append, (user, bytes, block.address))
        return block

    def _free_old_spares(self) -> None:
        while len(self._spares) > 2 and sum(bytes for _, bytes, _ in self._spares) > _SPARE_BYTES:
            core.cuda_free(self.handle, self._spares.pop(0)[2])

    def device_of(self, address: int) -> int:
        return core.cuda_device_of(self.handle, address)

    def order(self, earlier: int, later: int) -> None:
        """Has the stream `later` wait for what is on `earlier` now."""
        with self._lock:  # the handle has one event for this
            core.cuda_order(self.handle, earlier, later)

    def upload(self, array: np.ndarray, stream: int) -> Block:
        block = self.block(array.nbytes, stream)
        core.cuda_upload(self.handle, block.address, stream, array)
        return block

    def download(self, address: int, stream: int, array: np.ndarray) -> None:
        if array.size:
            core.cuda_download(self.handle, address, stream, array)


@functools.lru_cache(maxsize=None)
def open_gpu(ordinal: int) -> Gpu:
    return Gpu(ordinal)
