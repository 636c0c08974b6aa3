"""The formats whose parts follow one another, so that any part can simply be left out."""

from __future__ import annotations

import re
import struct
import zlib
from typing import Iterator, NamedTuple

from ..orientation import XMP_IN_JPEG
from ..readers import END_MARKER, segments


class Orientation(NamedTuple):
    """EXIF data and an XMP packet that hold only the orientation. Each is empty if the file has none there."""

    exif: bytes
    xmp: bytes


_APP0, _APP1, _APP2, _APP14, _APP15, _COMMENT = 0xE0, 0xE1, 0xE2, 0xEE, 0xEF, 0xFE
_PNG_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"sBIT", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP")
_WEBP_CHUNKS = (b"VP8X", b"ICCP", b"ANIM", b"ANMF", b"ALPH", b"VP8 ", b"VP8L")
_WEBP_HAS_EXIF, _WEBP_HAS_XMP = 8, 4
_GIF_EXTENSION, _GIF_IMAGE = 0x21, 0x2C
_GIF_TRANSPARENCY, _GIF_PROFILE = b"\x21\xf9", b"\x21\xff\x0bICCRGBG1"
_BMP_RUN_LENGTHS, _BMP_V5_HEADER = (1, 2), 124


def jpeg(content: bytes, orientation: Orientation) -> bytes:
    def segment(marker: int, body: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    jfif, parts = b"", []
    if orientation.exif:
        parts.append(segment(_APP1, b"Exif\0\0" + orientation.exif))
    if orientation.xmp:
        parts.append(segment(_APP1, XMP_IN_JPEG + orientation.xmp))
    for marker, body, scan in segments(content):
        if marker == END_MARKER[1]:
            parts.append(END_MARKER)
        elif marker == _APP0 and body.startswith(b"JFIF\0"):
            jfif = segment(marker, body[:12] + bytes(2))  # without its thumbnail
        elif marker == _APP14 and body.startswith(b"Adobe"):  # which names the colour transform
            parts.append(segment(marker, body[:12]))
        elif marker == _APP2 and body.startswith(b"ICC_PROFILE\0"):
            parts.append(segment(marker, body))
        elif not (_APP0 <= marker <= _APP15 or marker == _COMMENT):
            parts.append(segment(marker, body) + scan)
    return b"".join([content[:2], jfif, *parts])


def png(content: bytes, orientation: Orientation) -> bytes:
    chunks, position = [], 8
    while position + 8 <= len(content):
        length, name = struct.unpack_from(">I4s", content, position)
        body, position = content[position + 8 : position + 8 + length], position + 12 + length
        if name == b"IEND":
            break
        if name == b"iCCP":  # it starts with a name, which may be that of a file
            body = b"profile" + body[body.index(0) :]
        if name in _PNG_CHUNKS:
            chunks.append((name, body))
    if orientation.exif:
        chunks.insert(1, (b"eXIf", orientation.exif))
    if orientation.xmp:
        chunks.insert(1, (b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + orientation.xmp))
    return content[:8] + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in [*chunks, (b"IEND", b"")]
    )


def webp(content: bytes, orientation: Orientation) -> bytes:
    chunks: dict[bytes, bytes] = {}
    position, end = 12, 8 + struct.unpack_from("<I", content, 4)[0]
    while position + 8 <= min(end, len(content)):
        name, length = struct.unpack_from("<4sI", content, position)
        if name in _WEBP_CHUNKS:
            chunks.setdefault(name, content[position + 8 : position + 8 + length])  # of an animation, the first frame
        position += 8 + length + length % 2
    if header := chunks.get(b"VP8X"):
        flags = header[0] & ~(_WEBP_HAS_EXIF | _WEBP_HAS_XMP)
        for name, flag, body in zip((b"EXIF", b"XMP "), (_WEBP_HAS_EXIF, _WEBP_HAS_XMP), orientation):
            if body:
                chunks[name], flags = body, flags | flag
        chunks[b"VP8X"] = bytes([flags]) + header[1:]
    kept = b"".join(name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2) for name, body in chunks.items())
    return b"RIFF" + struct.pack("<I", 4 + len(kept)) + b"WEBP" + kept


def gif(content: bytes, orientation: Orientation) -> bytes:
    """Its first frame."""
    header_end = 13 + _gif_palette_bytes(content[10])
    parts = [content[:header_end]]
    for block in _gif_blocks(content, header_end):
        if block[0] == _GIF_IMAGE:
            return b"".join([*parts, block, b";"])
        if block.startswith((_GIF_TRANSPARENCY, _GIF_PROFILE)):
            parts.append(block)
    raise ValueError("it has no image")


def _gif_palette_bytes(flags: int) -> int:
    return 3 * 2 ** (flags % 8 + 1) if flags & 0x80 else 0


def _gif_blocks(content: bytes, start: int) -> Iterator[bytes]:
    while content[start] in (_GIF_EXTENSION, _GIF_IMAGE):
        end = start + (2 if content[start] == _GIF_EXTENSION else 11 + _gif_palette_bytes(content[start + 9]))
        while content[end]:
            end += 1 + content[end]
        yield content[start : end + 1]
        start = end + 1


def bmp(content: bytes, orientation: Orientation) -> bytes:
    start, header_bytes = struct.unpack_from("<II", content, 10)
    if header_bytes == 12:  # the oldest form
        width, height, bits = struct.unpack_from("<HH2xH", content, 18)
        compression = packed_bytes = 0
    else:
        width, height, bits, compression, packed_bytes = struct.unpack_from("<ii2xHII", content, 18)
    pixel_bytes = packed_bytes if compression in _BMP_RUN_LENGTHS else (width * bits + 31) // 32 * 4 * abs(height)
    kept = bytearray(content[: start + pixel_bytes])
    if header_bytes == _BMP_V5_HEADER and content[70:74] == b"DEBM":  # an embedded profile, after the pixels
        profile_start, profile_bytes = struct.unpack_from("<II", content, 126)
        struct.pack_into("<I", kept, 126, len(kept) - 14)
        kept += content[14 + profile_start :][:profile_bytes]
    struct.pack_into("<II", kept, 2, len(kept), 0)
    return bytes(kept)


def ppm(content: bytes, orientation: Orientation) -> bytes:
    magic = content[:2]
    header = re.match(rb"P.(?:(?:\s|#[^\r\n]*)+\d+){%d}\s" % (2 if magic in (b"P1", b"P4") else 3), content)
    if header is None:
        raise ValueError("its header is not understood")
    if magic in (b"P1", b"P2", b"P3"):  # as text
        return magic + re.split(rb"[^\d\s]", _without_comments(content[2:]), maxsplit=1)[0]
    width, height, *largest = map(int, _without_comments(header[0]).split()[1:])
    if magic == b"P4":
        row_bytes = (width + 7) // 8
    else:
        row_bytes = width * (3 if magic == b"P6" else 1) * (2 if largest[0] > 255 else 1)
    return _without_comments(header[0]) + content[header.end() :][: height * row_bytes]


def _without_comments(text: bytes) -> bytes:
    return re.sub(rb"#[^\r\n]*", b"", text)
