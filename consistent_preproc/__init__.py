"""One spec, the same bytes in training and on the device. Sizes are always (height, width)."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import spec
from .bounds import limits
from .errors import (
    BundleError,
    Caveat,
    Error,
    InputError,
    LimitError,
    MismatchError,
    SpecError,
    UnavailableError,
    UnsupportedError,
    WriteError,
)
from .functions import decode, resize
from .geometry import Geometry
from .loading import load
from .pipeline import Pipeline
from .presets import preset
from .spec import KERNELS, Spec
from .version import __version__

if TYPE_CHECKING:
    from .checks.auditing import Audit, audit
    from .checks.diagnosis import Diagnosis, diagnose, diagnose_recorded, write_probes
    from .checks.golden import verify
    from .checks.parity import check_parity
    from .checks.report import Report
    from .checks.runs import compare_runs
    from .exporting.ckit import export_c
    from .exporting.export import export
    from .exporting.golden import make_golden
    from .importers import from_huggingface, from_mmengine, from_timm, from_torchvision

# Loaded on first use, so that a data loader's worker pays only for the pipeline.
_LAZY = {
    "Audit": "checks.auditing",
    "Diagnosis": "checks.diagnosis",
    "Report": "checks.report",
    "audit": "checks.auditing",
    "check_parity": "checks.parity",
    "compare_runs": "checks.runs",
    "diagnose": "checks.diagnosis",
    "diagnose_recorded": "checks.diagnosis",
    "export": "exporting.export",
    "export_c": "exporting.ckit",
    "from_huggingface": "importers",
    "from_mmengine": "importers",
    "from_timm": "importers",
    "from_torchvision": "importers",
    "make_golden": "exporting.golden",
    "verify": "checks.golden",
    "write_probes": "checks.diagnosis",
}

__all__ = [
    "KERNELS",
    "Audit",
    "BundleError",
    "Caveat",
    "Diagnosis",
    "Error",
    "Geometry",
    "InputError",
    "LimitError",
    "MismatchError",
    "Pipeline",
    "Report",
    "Spec",
    "SpecError",
    "UnavailableError",
    "UnsupportedError",
    "WriteError",
    "__version__",
    "audit",
    "check_parity",
    "compare_runs",
    "decode",
    "diagnose",
    "diagnose_recorded",
    "export",
    "export_c",
    "from_huggingface",
    "from_mmengine",
    "from_timm",
    "from_torchvision",
    "limits",
    "load",
    "make_golden",
    "preset",
    "resize",
    "spec",
    "verify",
    "write_probes",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("testing", "training"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
