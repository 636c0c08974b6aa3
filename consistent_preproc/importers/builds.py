"""Which of their answers the installed OpenCV and torch give, since the builds of each resize differently."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any, Iterator, Sequence

import numpy as np

from ..errors import InputError
from ..mistakes.probes import noise
from ..pipeline import Pipeline
from ..plan.extent import natural_size
from ..spec import Exact, Output, Resize, Spec, Step
from ..spec.kernels import builds_of

OTHER_BUILD = "this OpenCV resizes differently from its x86-64 build, as its ARM build does"

_FLAGS = {"opencv.linear": "INTER_LINEAR", "opencv.area": "INTER_AREA"}
_OPENCV_SOURCE, _OPENCV_TARGETS = (96, 132), ((48, 66), (37, 53), (141, 203))


def has_other_opencv_build(spec: Spec) -> bool:
    """Whether cv2.resize differs here from a kernel that the spec uses."""
    used = {name for step in spec.steps if isinstance(step, Resize) for name in (step.kernel, step.enlarge_kernel)}
    return any(_differs(kernel, size) for kernel in _FLAGS if kernel in used for size in _OPENCV_TARGETS)


def _differs(kernel: str, size: tuple[int, int]) -> bool:
    cv2 = importlib.import_module("cv2")  # which a source with this kernel has just run on
    pixels = noise((*_OPENCV_SOURCE, 3), "builds")
    spec = Spec(steps=[Resize(kernel=kernel, to=Exact(size=size))], output=Output(layout="hwc", dtype="uint8"))
    theirs = cv2.resize(pixels, size[::-1], interpolation=getattr(cv2, _FLAGS[kernel]))
    return not np.array_equal(Pipeline(spec)(pixels, format="rgb"), theirs)


# Shrunk enough for many taps, and too large for the kernel that torch keeps for small results.
_TORCH_SOURCE, _TORCH_TARGET = (431, 389), (67, 83)
_SMALL_RESULT = 128
_ON_ONE_THREAD = "torch.float_bilinear@one_thread", "torch.float_bilinear@generic_one_thread"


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

    pixels = noise((*_TORCH_SOURCE, 3), "builds")
    planes: Any = torch.from_numpy(pixels).permute(2, 0, 1)[None, :channels].float().contiguous()
    for kernel in builds_of(f"torch.float_{name}{'_antialias' if antialias else ''}"):
        theirs = torch.nn.functional.interpolate(planes, _TORCH_TARGET, mode=name, antialias=antialias)[0].numpy()
        spec = Spec(steps=[Resize(kernel=kernel, to=Exact(size=_TORCH_TARGET), floats="unscaled")])
        if np.array_equal(Pipeline(spec)(pixels, format="rgb")[:channels], theirs):
            return kernel
    return None


def question_on_threads(steps: Sequence[Step], output: Output, threads: int | None) -> Iterator[str]:
    """Only if a DataLoader's worker, which has one thread, would give other bytes than this process."""
    by_threads = [kernel for kernel in builds_of("torch.float_bilinear") if kernel not in _ON_ONE_THREAD]
    resizes = [step for step in steps if isinstance(step, Resize) and step.kernel in by_threads]
    are_always_small = all(step.to.most_size() and sum(natural_size([step])) <= _SMALL_RESULT for step in resizes)
    if threads is None and output.channels != "gray" and not are_always_small:
        yield (
            "torch's bilinear resize of floats gives other last bits on one thread; pass threads=1 if "
            "training resized in a DataLoader's worker, or threads=2 if it did so in the main process"
        )
