"""Which way up a file says that it is. Pillow's `getexif` mixes XMP into the answer, differently in each version."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from PIL import Image

EXIF_TAG = 0x0112
XMP_IN_JPEG = b"http://ns.adobe.com/xap/1.0/\0"

_XMP_IN_TIFF = 700
_IN_XMP = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')
_UPRIGHT = {  # orientation: (swap axes, then row step, column step)
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def exif_orientation(image: Any) -> int | None:
    """None if there is no such tag, or if the EXIF data is damaged."""
    if image.format == "TIFF":
        return _as_orientation(image.tag_v2.get(EXIF_TAG))
    return _in_exif(image.info.get("exif", b""))


def xmp_orientation(image: Any) -> int | None:
    """What Pillow falls back on, and OpenCV ignores: XMP, and EXIF as text in a PNG, as ImageMagick wrote it."""
    found = _IN_XMP.search(_xmp_packet(image))
    return _in_exif(image.info.get("Raw profile type exif", b"")) or (int(found[1]) if found else None)


def xmp_with(orientation: int) -> bytes:
    """An XMP packet that says nothing else."""
    return (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        b'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="%d"/></rdf:RDF></x:xmpmeta>'
    ) % orientation


def display_orientation(a: int, b: int, c: int, d: int) -> int | None:
    """The EXIF orientation of a video's display matrix, which takes (x, y) to (ax + cy, bx + dy). None if it slants."""
    swap = a == d == 0
    if not (swap or b == c == 0):
        return None
    down, across = (b, c) if swap else (d, a)
    steps = swap, -1 if down < 0 else 1, -1 if across < 0 else 1
    return next((orientation for orientation, own in _UPRIGHT.items() if own == steps), 1)


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    if orientation not in _UPRIGHT:
        return pixels
    swap, row_step, column_step = _UPRIGHT[orientation]
    return (pixels.swapaxes(0, 1) if swap else pixels)[::row_step, ::column_step]


def _as_orientation(value: object) -> int | None:
    return value if isinstance(value, int) else None


def _in_exif(content: bytes | str) -> int | None:
    try:
        if isinstance(content, str):  # three lines of heading, and then hexadecimal
            content = bytes.fromhex("".join(content.split("\n")[3:]))
        exif = Image.Exif()
        exif.load(content)
        return _as_orientation(exif.get(EXIF_TAG))
    except Exception:  # the parser raises a dozen types
        return None


def _xmp_packet(image: Any) -> bytes:
    """Only newer versions of Pillow have it under one key for all formats."""
    places = [
        image.info.get("XML:com.adobe.xmp"),
        image.info.get("xmp"),
        getattr(image, "tag_v2", {}).get(_XMP_IN_TIFF),
        *(body for _, body in getattr(image, "applist", ()) if body.startswith(XMP_IN_JPEG)),
    ]
    packet = next((place for place in places if place is not None), b"")
    packet = packet[0] if isinstance(packet, tuple) else packet
    return packet if isinstance(packet, bytes) else str(packet).encode("utf-8", "replace")
