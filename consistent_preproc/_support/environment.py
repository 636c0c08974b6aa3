"""The libraries and hardware at work, recorded so that a later failure can say what changed."""

from __future__ import annotations

import contextlib
import functools
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Mapping

import numpy as np

from .version import __version__

_OPTIONAL = ("torch", "torchvision", "timm", "transformers", "onnx", "onnxruntime", "cv2", "pillow_heif", "simplejpeg")
_installed_version = functools.lru_cache(maxsize=None)(metadata.version)  # each call parses a package's whole README


def describe_environment() -> dict[str, str]:
    import PIL
    from PIL import features

    turbo = features.version("libjpeg_turbo")
    found = {
        "consistent_preproc": __version__,
        "python": platform.python_version(),
        "system": platform.system(),
        "machine": platform.machine(),
        "cpu": processor(),
        "numpy": np.__version__,
        "pillow": PIL.__version__,
        "jpeg": f"libjpeg-turbo {turbo}" if turbo else f"libjpeg {features.version('jpg')}",
    }
    for name in _OPTIONAL:
        try:
            found[name] = _installed_version(name)
        except metadata.PackageNotFoundError:
            # OpenCV and a Jetson's onnxruntime are installed under other names, or without pip.
            if hasattr(sys.modules.get(name), "__version__"):
                found[name] = str(sys.modules[name].__version__)
    return found


def changes(recorded: Mapping[str, str], current: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """What both machines have, in different versions."""
    return {key: (was, current[key]) for key, was in recorded.items() if current.get(key, was) != was}


def processor() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/device-tree/model").read_text(errors="replace").strip("\0 \n")  # a Jetson names itself here
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
