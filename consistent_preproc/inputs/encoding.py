"""Pixels to the bytes of an image file."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image


def encoded(image: np.ndarray | Image.Image, format: str, **options: Any) -> bytes:
    """`format` and `options` are Pillow's. A JPEG has 4:2:0 chroma unless they say otherwise."""
    stream = io.BytesIO()
    picture = image if isinstance(image, Image.Image) else Image.fromarray(np.ascontiguousarray(image))
    picture.save(stream, format, **options)
    return stream.getvalue()
