"""An image file with its pixels, orientation and colour profile, and nothing else. Nothing is encoded again.

A photo also says where it was taken and by whom, and a phone appends a clip to it. So each format lists what stays.
"""

from __future__ import annotations

import contextlib
import io
import struct

import numpy as np

from ...errors import InputError, without_caveats
from ...spec import Decode
from ..decoding import decode_frame
from ..frames import Frame
from ..kinds import kinds_of
from ..orientation import EXIF_TAG, exif_orientation, xmp_orientation, xmp_with
from ..readers import SIGNATURE_BYTES, loaded, open_image, reader_for
from . import heif, sequential, tiff
from .sequential import Orientation

_BY_READER = {
    "Jpeg": sequential.jpeg,
    "Png": sequential.png,
    "WebP": sequential.webp,
    "Gif": sequential.gif,
    "Bmp": sequential.bmp,
    "Ppm": sequential.ppm,
    "Tiff": tiff.stripped,
    "Heic": heif.stripped,
    "Avif": heif.stripped,
}


def without_metadata(content: bytes, decoded: Frame, policy: Decode, name: str) -> bytes:
    """`decoded` is what the file gave under `policy`. The result is refused unless it gives the same."""
    strip = _BY_READER[reader_for(content[:SIGNATURE_BYTES]) or ""]
    with contextlib.suppress(ValueError, LookupError, struct.error), without_caveats():
        stripped = strip(content, _orientation_of(content))
        is_same = stripped == content or (
            np.array_equal(decode_frame(stripped, policy).rgb(), decoded.rgb())
            and kinds_of(stripped) == kinds_of(content)
        )
        if is_same:
            return stripped
    raise InputError("is a variant whose metadata can't be removed, so a bundle won't hold it", "save it as PNG", name)


def _orientation_of(content: bytes) -> Orientation:
    image = open_image(io.BytesIO(content), "the file")
    if image.format == "PNG":  # its tags may come after the pixels
        image = loaded(image)
    in_exif, in_xmp = exif_orientation(image), xmp_orientation(image)
    exif = b"" if in_exif is None else struct.pack("<2sHIHHHIH6x", b"II", 42, 8, 1, EXIF_TAG, 3, 1, in_exif)
    return Orientation(exif, b"" if in_xmp is None else xmp_with(in_xmp))
