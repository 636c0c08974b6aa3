"""Common JPEG files through simplejpeg, which is libjpeg-turbo without Pillow's copies. Pillow stays the authority."""

from __future__ import annotations

import functools
import importlib.util
import io
from typing import Any, Callable

import numpy as np
from PIL import Image

from .._support.extras import require

Decoder = Callable[..., np.ndarray]

# Pillow's names for the chroma's resolution, by the luma's sampling factors.
_SUBSAMPLINGS = {(1, 1): "4:4:4", (2, 1): "4:2:2", (2, 2): "4:2:0"}


def is_common_jpeg(image: Any) -> bool:
    """The kinds that the proof covers. Versions of libjpeg-turbo smooth an unfinished progressive file differently."""
    if image.format not in ("JPEG", "MPO") or "progressive" in image.info or not image.tile:
        return False
    luma, *chroma = ((across, down) for _, across, down, _ in image.layer)
    return (luma, chroma) == ((1, 1), []) or (luma in _SUBSAMPLINGS and chroma == [(1, 1), (1, 1)])


def fast_pixels(image: Any) -> np.ndarray | None:
    """H x W x C, or None if Pillow is to decode the file. That includes any file of which libjpeg complains."""
    decoder = proved_decoder()
    if decoder is None:
        return None
    image.fp.seek(0)
    return _decoded(decoder, image.fp.read(), image.mode)


def _decoded(decoder: Decoder, content: bytes, mode: str) -> np.ndarray | None:
    try:
        return decoder(content, "GRAY" if mode == "L" else "RGB", fastdct=False, fastupsample=False, strict=True)
    except ValueError:
        return None


@functools.lru_cache(maxsize=None)
def proved_decoder() -> Decoder | None:
    """simplejpeg's, if it is installed and gives this Pillow's bytes for noise in each kind of file."""
    if not importlib.util.find_spec("simplejpeg"):
        return None
    decoder: Decoder = require("simplejpeg", "decoding JPEG files faster").decode_jpeg
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (35, 51, 3), np.uint8))
    for picture, subsampling in [(noise.convert("L"), "4:4:4"), *((noise, each) for each in _SUBSAMPLINGS.values())]:
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=90, subsampling=subsampling)
        ours = _decoded(decoder, file.getvalue(), picture.mode)
        if ours is None or not np.array_equal(ours, np.atleast_3d(np.asarray(Image.open(file)))):
            return None
    return decoder
