"""Which of its answers torch gives in this process, for a resize of floats."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import numpy as np

from ..errors import InputError
from ..mistakes.probes import noise
from ..pipeline import Pipeline
from ..plan.extent import natural_size
from ..spec import Exact, Resize, Spec
from ..spec.kernels import builds_of
from .draft import Draft

# Shrunk enough for many taps, and too large for the kernel that torch keeps for small results.
_SOURCE, _TARGET = (431, 389), (67, 83)
_SMALL_RESULT = 128


@contextlib.contextmanager
def on_threads(threads: int | None) -> Iterator[None]:
    import torch

    if threads is not None and (isinstance(threads, bool) or not isinstance(threads, int) or threads < 1):
        raise InputError(f"threads must be a whole number from 1, not {threads!r}")
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def float_kernel(name: str, antialias: bool, channels: int = 3) -> str | None:
    """The kernel that equals torch here and on its present number of threads, if one does."""
    import torch

    return _measured(name, antialias, channels, torch.get_num_threads() == 1)


@functools.lru_cache(maxsize=None)
def _measured(name: str, antialias: bool, channels: int, has_one_thread: bool) -> str | None:
    import torch

    pixels = noise((*_SOURCE, 3), "builds")
    planes: Any = torch.from_numpy(pixels).permute(2, 0, 1)[None, :channels].float().contiguous()
    for kernel in builds_of(f"torch.float_{name}{'_antialias' if antialias else ''}"):
        theirs = torch.nn.functional.interpolate(planes, _TARGET, mode=name, antialias=antialias)[0].numpy()
        spec = Spec(steps=[Resize(kernel=kernel, to=Exact(size=_TARGET), floats="unscaled")])
        if np.array_equal(Pipeline(spec)(pixels, format="rgb")[:channels], theirs):
            return kernel
    return None


def ask_for_threads(draft: Draft, threads: int | None) -> None:
    """Only if a DataLoader's worker, which has one thread, would give other bytes than this process."""
    if threads is None and draft.output.channels != "gray":
        for step in draft.steps:
            if (
                isinstance(step, Resize)
                and step.kernel in builds_of("torch.float_bilinear")
                and "one_thread" not in step.kernel
            ):
                is_always_small = step.to.most_size() and sum(natural_size([step])) <= _SMALL_RESULT
                if not is_always_small:
                    draft.questions.append(
                        "torch's bilinear resize of floats gives other last bits on one thread; pass threads=1 if "
                        "training resized in a DataLoader's worker, or threads=2 if it did so in the main process"
                    )
                    return
