"""The extension, whose build depends on the platform. All else is in pyproject.toml."""

import sys
from pathlib import Path

import setuptools

ROOT = Path(__file__).resolve().parent
FLAGS = ["-std=c99", "-O3", "-ffp-contract=off", "-g0"]
ONLY_IN_THE_KIT = ("cuda/open.c", "core/other_inputs.c", "core/predict.c")


def files(pattern):
    return sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(f"consistent_preproc/csrc/{pattern}"))


def sources(with_cuda):
    """The CUDA driver is loaded with dlopen, which Windows lacks."""
    every = [*files("core/*.c"), *files("cuda/*.c"), *files("python/*.c")]
    return [path for path in every if not path.endswith(ONLY_IN_THE_KIT) and (with_cuda or "cuda" not in path)]


def extension():
    is_windows = sys.platform == "win32"
    return setuptools.Extension(
        "consistent_preproc._native",
        sources(with_cuda=not is_windows),
        depends=files("*/*.h"),
        extra_compile_args=["/std:c11"] if is_windows else FLAGS,
        libraries=[] if is_windows else ["m", "dl"],
        optional=True,  # without a compiler the package installs, and says on first use that it is slower
    )


if __name__ == "__main__":
    # An old setuptools would ignore pyproject.toml, and install an empty package named UNKNOWN.
    if tuple(map(int, setuptools.__version__.split(".")[:2])) < (74, 1):
        raise SystemExit(
            f"consistent-preproc needs setuptools 74.1 or later to build, and pip gave it {setuptools.__version__}, as "
            "Ubuntu 22.04's own pip does. In a virtual environment, run: pip install --upgrade pip setuptools"
        )
    packages = [*setuptools.find_packages(include=["consistent_preproc*"]), "consistent_preproc.golden"]
    setuptools.setup(packages=packages, ext_modules=[extension()])
