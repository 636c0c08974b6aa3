"""The spec and its parts. `cp.Spec` takes these classes or plain dicts."""

# ruff: noqa: F403
from . import sizes
from .kernels import KERNELS, WARP_KERNELS
from .model import Spec
from .sections import Decode, Normalize, Output, Quantization
from .sizes import *  # so that a new rule is public too
from .steps import (
    CenterCrop,
    Crop,
    Grayscale,
    Pad,
    PadToMultiple,
    PadToSize,
    PadToSquare,
    RelativeCrop,
    Resize,
    Step,
    Warp,
)
from .storage import json_schema
from .warps import AroundBox, FixedMatrix, GivenMatrix, WholeImage

__all__ = [
    "KERNELS",
    "WARP_KERNELS",
    "AroundBox",
    "CenterCrop",
    "Crop",
    "Decode",
    "FixedMatrix",
    "GivenMatrix",
    "Grayscale",
    "Normalize",
    "Output",
    "Pad",
    "PadToMultiple",
    "PadToSize",
    "PadToSquare",
    "Quantization",
    "RelativeCrop",
    "Resize",
    "Spec",
    "Step",
    "Warp",
    "WholeImage",
    "json_schema",
]
__all__ += sizes.__all__
