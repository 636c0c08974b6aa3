"""A generated file or more of each kind. Some are put together by hand, as the oldest Pillow can't write them."""

from __future__ import annotations

import struct
from typing import Iterator, NamedTuple

import numpy as np
from PIL import Image

from ..inputs.encoding import encoded
from ..inputs.kinds import Kind
from ..inputs.orientation import EXIF_TAG, XMP_IN_JPEG, xmp_with
from ..plan import Size
from ..spec import Spec
from .pool import is_fair
from .probes import at_window_edges, noise, pattern, plain_png, scaled_size

_LONGEST_SIDE = 160  # there are many of these files, and noise makes a large JPEG


class KindProbe(NamedTuple):
    name: str
    kind: Kind
    content: bytes

    @property
    def file_name(self) -> str:
        return self.name + (".png" if self.content.startswith(b"\x89PNG") else ".jpg")


def size_for_kinds(spec: Spec) -> Size | None:
    """A size that is not square, and that the spec can take either way up."""
    steps = spec.geometry_only().steps
    height, width = scaled_size(spec, 1.1, 1.45)
    small = max(min(height, _LONGEST_SIDE * 3 // 4), 24), max(min(width, _LONGEST_SIDE), 32)
    sizes = [small, (height, width), (2 * max(height, width), 2 * max(height, width) + 8), (1080, 1440)]
    return next(
        (size for size in sizes if size[0] != size[1] and is_fair(steps, size) and is_fair(steps, size[::-1])), None
    )


def kind_probes(size: Size, window: tuple[int, int] | None = None) -> Iterator[KindProbe]:
    rgba = pattern(size, 4, "kinds").copy()
    rgba[: size[0] // 2, : size[1] // 2, 3] = 0  # wholly clear, as around a cut-out, and right up to the middle
    color, gray = Image.fromarray(rgba[..., :3]), Image.fromarray(rgba[..., 0])
    palette, cut_out = gray.copy(), Image.fromarray(rgba[..., 0] * (rgba[..., 3] > 0))
    for indexed in (palette, cut_out):
        indexed.putpalette(noise((256, 3), "palette").tobytes())
    deep = rgba[..., :3].astype(np.uint16) * 256 + rgba[..., 1:]
    deep[::2] >>= 7  # rows on both sides of 255, where clipping begins
    deep_gray = at_window_edges(rgba[..., :1], window) if window else deep[..., :1]

    for orientation in range(1, 9):
        yield KindProbe(f"kind-exif-{orientation}", "exif", encoded(color, "JPEG", exif=_exif(orientation)))
    yield KindProbe("kind-exif-png", "exif", encoded(color, "PNG", exif=_exif(8)))
    yield KindProbe("kind-gray-jpeg", "gray", encoded(gray, "JPEG"))
    yield KindProbe("kind-gray-png", "gray", encoded(gray, "PNG"))
    yield KindProbe("kind-gray-1-bit", "gray", encoded(gray.convert("1"), "PNG"))
    yield KindProbe("kind-palette", "palette", encoded(palette, "PNG"))
    yield KindProbe("kind-alpha", "alpha", encoded(rgba, "PNG"))
    yield KindProbe("kind-alpha-gray", "alpha", encoded(rgba[..., [0, 3]], "PNG"))
    yield KindProbe("kind-alpha-palette", "alpha", encoded(cut_out, "PNG", transparency=0))
    yield KindProbe("kind-16-bit-gray", "16-bit", plain_png(deep_gray))
    yield KindProbe("kind-16-bit-color", "16-bit", plain_png(deep))
    yield KindProbe("kind-cmyk", "cmyk", encoded(Image.frombytes("CMYK", color.size, rgba.tobytes()), "JPEG"))
    yield KindProbe("kind-icc", "icc", encoded(color, "JPEG", icc_profile=_wide_gamut_profile()))
    yield KindProbe("kind-xmp", "xmp", _turned_by_xmp(encoded(color, "JPEG")))


def _exif(orientation: int) -> bytes:
    """Cameras write either byte order, so the orientations take turns. As in theirs, the maker's name comes first."""
    order, mark = ("<", b"II") if orientation % 2 == 0 else (">", b"MM")
    maker, turn = (
        struct.pack(f"{order}HHI4s", 0x010F, 2, 4, b"Any"),
        struct.pack(f"{order}HHIH2x", EXIF_TAG, 3, 1, orientation),
    )
    return b"Exif\0\0" + mark + struct.pack(f"{order}HIH", 42, 8, 2) + maker + turn + bytes(4)


def _turned_by_xmp(jpeg: bytes) -> bytes:
    packet = XMP_IN_JPEG + xmp_with(6)
    after_jfif = 4 + int.from_bytes(jpeg[4:6], "big")
    return jpeg[:after_jfif] + b"\xff\xe1" + struct.pack(">H", 2 + len(packet)) + packet + jpeg[after_jfif:]


def _wide_gamut_profile() -> bytes:
    """An ICC version 2 profile with the primaries of Display P3, as phones have, and a gamma of 2.2."""

    def xyz(*values: float) -> bytes:
        return struct.pack(">3i", *(round(value * 65536) for value in values))

    white = xyz(0.9642, 1.0, 0.8249)
    gamma = b"curv\0\0\0\0" + struct.pack(">IHH", 1, round(2.2 * 256), 0)
    tags = {
        b"wtpt": b"XYZ \0\0\0\0" + white,
        b"rXYZ": b"XYZ \0\0\0\0" + xyz(0.5151, 0.2412, -0.0011),
        b"gXYZ": b"XYZ \0\0\0\0" + xyz(0.2920, 0.6922, 0.0419),
        b"bXYZ": b"XYZ \0\0\0\0" + xyz(0.1571, 0.0666, 0.7841),
        **dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), gamma),
    }
    table, position = struct.pack(">I", len(tags)), 128 + 4 + 12 * len(tags)
    for name, body in tags.items():
        table += name + struct.pack(">II", position, len(body))
        position += len(body)
    header = struct.pack(">I4xI4s4s4s12x4s28x12s48x", position, 0x02100000, b"mntr", b"RGB ", b"XYZ ", b"acsp", white)
    return header + table + b"".join(tags.values())
