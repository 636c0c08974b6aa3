"""Whether the installed OpenCV resizes as the build that our kernels equal."""

from __future__ import annotations

import importlib

import numpy as np

from ..mistakes.probes import noise
from ..pipeline import Pipeline
from ..spec import Exact, Output, Resize, Spec

OTHER_BUILD = "this OpenCV resizes differently from its x86-64 build, as its ARM build does"

_FLAGS = {"opencv.linear": "INTER_LINEAR", "opencv.area": "INTER_AREA"}
_SOURCE, _TARGETS = (96, 132), ((48, 66), (37, 53), (141, 203))


def has_other_opencv_build(spec: Spec) -> bool:
    """Whether cv2.resize differs here from a kernel that the spec uses."""
    used = {name for step in spec.steps if isinstance(step, Resize) for name in (step.kernel, step.enlarge_kernel)}
    return any(_differs(kernel, size) for kernel in _FLAGS if kernel in used for size in _TARGETS)


def _differs(kernel: str, size: tuple[int, int]) -> bool:
    cv2 = importlib.import_module("cv2")  # which a source with this kernel has just run on
    pixels = noise((*_SOURCE, 3), "builds")
    spec = Spec(steps=[Resize(kernel=kernel, to=Exact(size=size))], output=Output(layout="hwc", dtype="uint8"))
    theirs = cv2.resize(pixels, size[::-1], interpolation=getattr(cv2, _FLAGS[kernel]))
    return not np.array_equal(Pipeline(spec)(pixels, format="rgb"), theirs)
