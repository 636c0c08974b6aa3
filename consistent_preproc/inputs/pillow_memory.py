"""A PIL image's pixels as an array, with as few copies as this Pillow allows. `np.asarray` makes three.

Pillow keeps RGB in four bytes a pixel, and so do these arrays. Each way gives the same pixels.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
from PIL import Image

from .readers import PILLOW_VERSION

_BYTES_PER_PIXEL = {"L": 1, "RGB": 4, "RGBA": 4}
_core: Any = Image.core  # type: ignore[attr-defined]


def _pasted(image: Any) -> np.ndarray:
    """One copy, by Pillow, into an array."""
    pixels = np.zeros((image.height, image.width, _BYTES_PER_PIXEL[image.mode]), np.uint8)
    _core.map_buffer(pixels, image.size, "raw", 0, (image.mode, 0, 1)).paste(image.im, (0, 0, *image.size))
    return pixels


@functools.lru_cache(maxsize=None)
def pasting_works() -> bool:
    """`map_buffer` is private, so it is tried on known pixels before it is trusted."""
    known = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    try:
        return np.array_equal(_pasted(Image.fromarray(known))[..., :3], known)
    except (AttributeError, TypeError, ValueError):
        return False


def array_of(image: Any) -> np.ndarray:
    """H x W x C, for a loaded L, RGB or RGBA image. It may be the image's own memory."""
    if _can_lend(image):
        try:
            return np.asarray(_Loan(image))
        except ValueError:  # over 16 MB, an image lies in several blocks
            pass
    if pasting_works():
        return _pasted(image)
    return np.atleast_3d(np.asarray(image))


def _can_lend(image: Any) -> bool:
    """Pillow's Arrow export leaks before 11.3, ignores the padding of aligned rows, and crashes on borrowed memory.

    An image that borrows is read-only, or else it is not RGB.
    """
    return PILLOW_VERSION >= (11, 3) and image.mode == "RGB" and not image.readonly and _core.get_alignment() == 1


class _ArrowArray(ctypes.Structure):
    """The start of the structure in Arrow's C data interface."""


_ArrowArray._fields_ = [
    *((name, ctypes.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.c_void_p)),
    ("children", ctypes.POINTER(ctypes.POINTER(_ArrowArray))),
]
_array_in = ctypes.PYFUNCTYPE(ctypes.POINTER(_ArrowArray), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Loan:
    """An RGB image's own memory, which lasts as long as an array refers to this."""

    def __init__(self, image: Any) -> None:
        _, self._capsule = image.__arrow_c_array__()
        pixels = _array_in(self._capsule, b"arrow_array").contents
        samples = pixels.children[0].contents if pixels.n_children == 1 else None
        if samples is None or (samples.length, samples.offset) != (image.height * image.width * 4, 0):
            raise ValueError("not four bytes a pixel")
        self.__array_interface__ = {
            "version": 3,
            "shape": (image.height, image.width, 4),
            "typestr": "|u1",
            "data": (samples.buffers[1], True),
        }
