"""The spec and its parts. `cp.Spec` takes these classes or plain dicts."""

# ruff: noqa: F403
from . import sizes
from .kernels import KERNELS
from .model import Spec
from .sections import Decode, Normalize, Output
from .sizes import *  # so that a new rule is public too
from .steps import CenterCrop, Crop, Grayscale, Pad, PadToMultiple, PadToSize, Resize, Step
from .storage import json_schema

__all__ = [
    "KERNELS",
    "CenterCrop",
    "Crop",
    "Decode",
    "Grayscale",
    "Normalize",
    "Output",
    "Pad",
    "PadToMultiple",
    "PadToSize",
    "Resize",
    "Spec",
    "Step",
    "json_schema",
]
__all__ += sizes.__all__
