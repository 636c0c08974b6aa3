"""All else is in pyproject.toml. An old setuptools would ignore that, and install an empty package named UNKNOWN."""

import setuptools

if tuple(map(int, setuptools.__version__.split(".")[:2])) < (74, 1):
    raise SystemExit(
        f"consistent-preproc needs setuptools 74.1 or later to build, and pip gave it {setuptools.__version__}, as "
        "Ubuntu 22.04's own pip does. In a virtual environment, run: pip install --upgrade pip setuptools"
    )
setuptools.setup(packages=[*setuptools.find_packages(include=["consistent_preproc*"]), "consistent_preproc.golden"])
