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
    from .backends.cuda.arrays import DeviceArray
    from .backends.functions import decode, resize, warp
    from .bundle.loading import load
    from .checks.audit import Audit, audit
    from .checks.compare import compare_bundles
    from .checks.parity import check_parity
    from .checks.runs import compare_runs
    from .checks.stages import Crops, FrameResult, verify_stages
    from .checks.verify import verify, write_inputs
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
    from .outputs.boxes import Detections
    from .pipeline import Pipeline
    from .plan.geometry import Geometry
    from .plan.matrices import similarity_matrix
    from .predicting.detections import detections
    from .predicting.prediction import Prediction
    from .predicting.predictor import Predictor
    from .presets import ARCFACE_TEMPLATE, preset
    from .results.report import Report
    from .spec import KERNELS, WARP_KERNELS, Spec

# Loaded on first use, so that a program pays only for what it uses.
_NAMES_BY_MODULE = {
    "backends.cuda.arrays": "DeviceArray",
    "backends.functions": "decode resize warp",
    "bundle.loading": "load",
    "checks.audit": "Audit audit",
    "checks.compare": "compare_bundles",
    "checks.parity": "check_parity",
    "checks.runs": "compare_runs",
    "checks.stages": "Crops FrameResult verify_stages",
    "checks.verify": "verify write_inputs",
    "diagnosis": "Diagnosis diagnose diagnose_recorded write_probes",
    "exporting.ckit": "export_c",
    "exporting.export": "export",
    "exporting.golden": "make_golden",
    "importers": "from_albumentations from_huggingface from_mmengine from_timm from_torchvision from_ultralytics",
    "inputs.video": "VideoFrame video_frames",
    "outputs.boxes": "Detections",
    "pipeline": "Pipeline",
    "plan.geometry": "Geometry",
    "plan.matrices": "similarity_matrix",
    "predicting.detections": "detections",
    "predicting.prediction": "Prediction",
    "predicting.predictor": "Predictor",
    "presets": "ARCFACE_TEMPLATE preset",
    "results.report": "Report",
    "spec": "KERNELS Spec WARP_KERNELS",
}
_LAZY = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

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
    "Prediction",
    "Predictor",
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
