"""Files, PIL images, arrays and camera frames, all brought to one form: a Frame."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..errors import InputError
from ..spec import Decode
from .arrays import FORMATS, frame_from_array
from .frames import Frame
from .memory import HOST, Array, Memory
from .video import VideoFrame

__all__ = ["FORMATS", "HOST", "Array", "Frame", "Memory", "is_array", "to_frame"]


def is_array(image: object) -> bool:
    """Arrays, tensors and tuples of planes, as against files and PIL images."""
    if isinstance(image, (str, bytes)):  # NumPy's own kinds of these have __array__
        return False
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(image, pillow.Image):  # and so do the images of Pillow 9.0
        return False
    is_numpys = isinstance(image, (np.ndarray, tuple, list)) or hasattr(image, "__array__")
    return is_numpys or hasattr(image, "__cuda_array_interface__")


def to_frame(
    image: Any,
    policy: Decode,
    format: str | None = None,
    matrix: str | None = None,
    range: str | None = None,
    memory: Memory = HOST,
) -> Frame:
    if isinstance(image, VideoFrame):
        if format or matrix or range:
            raise InputError("a VideoFrame knows its format, matrix and range", "leave them out")
        return image.as_frame(policy)
    if is_array(image):
        return frame_from_array(image, policy, format, matrix, range, memory)
    from . import decoding  # Pillow is loaded only when there is something to decode

    if not decoding.is_decodable(image):
        raise InputError(f"expected a path, bytes, a file, a PIL image or a uint8 array, not {type(image).__name__}")
    if matrix or range or format not in (None, "rgb"):
        raise InputError(
            "format=, matrix= and range= describe arrays, but a file or PIL image knows its own",
            "leave them out, "
            "or shape raw bytes with np.frombuffer first. For a model that takes BGR, set output.channels",
        )
    return decoding.decode_frame(image, policy)
