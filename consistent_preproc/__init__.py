"""One spec, the same bytes in training and on the device. Sizes are always (height, width)."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._support.bounds import limits
from ._support.version import __version__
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

if TYPE_CHECKING:
    from . import spec
    from .auditing import Audit, audit
    from .backends.cuda.arrays import DeviceArray
    from .backends.functions import decode, resize, warp
    from .bundle.loading import load
    from .changes import compare_bundles
    from .diagnosis import Diagnosis, diagnose, diagnose_recorded, write_probes
    from .exporting.ckit import export_c
    from .exporting.export import export
    from .exporting.golden import make_golden
    from .importers import (
        from_albumentations,
        from_huggingface,
        from_mmengine,
        from_timm,
        from_torchvision,
        from_ultralytics,
    )
    from .inputs.video import VideoFrame, video_frames
    from .models.boxes import Detections
    from .models.detections import detections
    from .parity import check_parity
    from .pipeline import Pipeline
    from .plan.geometry import Geometry
    from .plan.matrices import similarity_matrix
    from .presets import ARCFACE_TEMPLATE, preset
    from .results.report import Report
    from .runs.comparing import compare_runs
    from .spec import KERNELS, WARP_KERNELS, Spec
    from .twostage import Crops, FrameResult, verify_stages
    from .verification import verify, write_inputs

# Loaded on first use, so that a program pays only for what it uses.
_LAZY = {
    "ARCFACE_TEMPLATE": "presets",
    "Audit": "auditing",
    "Crops": "twostage",
    "Detections": "models.boxes",
    "DeviceArray": "backends.cuda.arrays",
    "Diagnosis": "diagnosis",
    "FrameResult": "twostage",
    "Geometry": "plan.geometry",
    "KERNELS": "spec",
    "Pipeline": "pipeline",
    "Report": "results.report",
    "Spec": "spec",
    "VideoFrame": "inputs.video",
    "WARP_KERNELS": "spec",
    "audit": "auditing",
    "check_parity": "parity",
    "compare_bundles": "changes",
    "compare_runs": "runs.comparing",
    "decode": "backends.functions",
    "detections": "models.detections",
    "diagnose": "diagnosis",
    "diagnose_recorded": "diagnosis",
    "export": "exporting.export",
    "export_c": "exporting.ckit",
    "from_albumentations": "importers",
    "from_huggingface": "importers",
    "from_mmengine": "importers",
    "from_timm": "importers",
    "from_torchvision": "importers",
    "from_ultralytics": "importers",
    "load": "bundle.loading",
    "make_golden": "exporting.golden",
    "preset": "presets",
    "resize": "backends.functions",
    "similarity_matrix": "plan.matrices",
    "verify": "verification",
    "verify_stages": "twostage",
    "video_frames": "inputs.video",
    "warp": "backends.functions",
    "write_inputs": "verification",
    "write_probes": "diagnosis",
}

__all__ = [
    "ARCFACE_TEMPLATE",
    "KERNELS",
    "WARP_KERNELS",
    "Audit",
    "BundleError",
    "Caveat",
    "Crops",
    "Detections",
    "DeviceArray",
    "Diagnosis",
    "Error",
    "FrameResult",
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
    "VideoFrame",
    "WriteError",
    "__version__",
    "audit",
    "check_parity",
    "compare_bundles",
    "compare_runs",
    "decode",
    "detections",
    "diagnose",
    "diagnose_recorded",
    "export",
    "export_c",
    "from_albumentations",
    "from_huggingface",
    "from_mmengine",
    "from_timm",
    "from_torchvision",
    "from_ultralytics",
    "limits",
    "load",
    "make_golden",
    "preset",
    "resize",
    "similarity_matrix",
    "spec",
    "verify",
    "verify_stages",
    "video_frames",
    "warp",
    "write_inputs",
    "write_probes",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("spec", "testing", "training"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
