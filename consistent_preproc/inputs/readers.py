"""Opening and loading image files with Pillow, alike on every version, and without touching its global settings."""

from __future__ import annotations

import importlib
import io
import re
import types
from typing import IO, Any, Callable, Iterator

import PIL
from PIL import Image, ImageFile

from .._support.extras import require
from ..errors import InputError

KNOWN_FORMATS = "JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, HEIC or AVIF"
SIGNATURE_BYTES = 64

# Only these readers ever see a file. Image.open would try all of Pillow's, one of which runs Ghostscript.
_READERS = (
    (re.compile(rb"\xff\xd8\xff"), "Jpeg"),
    (re.compile(rb"\x89PNG"), "Png"),
    (re.compile(rb"RIFF....WEBP", re.DOTALL), "WebP"),
    (re.compile(rb"II[*+]\0|MM\0[*+]"), "Tiff"),
    (re.compile(rb"BM"), "Bmp"),
    (re.compile(rb"GIF8"), "Gif"),
    (re.compile(rb"P[1-6]\s"), "Ppm"),
    # These two share a container, whose header lists brands of four letters.
    (re.compile(rb"....ftyp(....)*?avi[fs]", re.DOTALL), "Avif"),
    (re.compile(rb"....ftyp(....)*?he[iv][cxms]", re.DOTALL), "Heic"),
)
PILLOW_VERSION = tuple(int(number) for number in PIL.__version__.split(".")[:2])
_PPM_MAXIMUM = re.compile(rb"P[2356](?:(?:\s|#.*)+(\d+)){3}")
_BMP_RLE4 = 2


def reader_for(start: bytes) -> str | None:
    """Which reader takes a file that begins with these bytes."""
    return next((reader for signature, reader in _READERS if signature.match(start)), None)


def open_image(stream: IO[bytes], name: str) -> Any:
    """Reads the header only."""
    start = stream.read(SIGNATURE_BYTES)
    stream.seek(0)
    reader = reader_for(start)
    if reader is None:
        raise _not_an_image(start, name)
    if reader == "Ppm":
        _refuse_unscaled_ppm(stream, name)
    image = _reader_class(reader, name)(stream)
    if reader == "Bmp" and image.info.get("compression") == _BMP_RLE4 and PILLOW_VERSION < (13, 0):
        raise _misread(name, "a 4-bit run-length BMP", "13")
    return image


def _reader_class(reader: str, name: str) -> Any:
    if reader == "Heic":
        return require("pillow_heif", f"{name}: reading HEIC").HeifImageFile
    if reader == "Avif" and PILLOW_VERSION < (11, 3):
        return require("pillow_avif.AvifImagePlugin", f"{name}: reading AVIF before Pillow 11.3").AvifImageFile
    return getattr(importlib.import_module(f"PIL.{reader}ImagePlugin"), f"{reader}ImageFile")


def _not_an_image(start: bytes, name: str) -> InputError:
    if start.startswith(b"version https://"):
        return InputError("is a Git LFS pointer, not an image", "run `git lfs pull`", name)
    found = f"is not a {KNOWN_FORMATS} image" if start else "is empty"
    return InputError(found, "check the file, or convert it to PNG", name)


def _refuse_unscaled_ppm(stream: IO[bytes], name: str) -> None:
    header = _PPM_MAXIMUM.match(stream.read(4096))
    stream.seek(0)
    if header and PILLOW_VERSION < (9, 1):
        is_gray, largest = header[0][:2] in (b"P2", b"P5"), int(header[1])
        if largest != 255 and not (is_gray and largest == 65535):
            raise _misread(name, f"a PPM or PGM whose largest value is {largest}", "9.1")


def _misread(name: str, what: str, needed: str) -> InputError:
    return InputError(f"Pillow {PIL.__version__} misreads {what}", f"use Pillow {needed}, or convert it to PNG", name)


def _with_globals(function: Any, **settings: Any) -> Any:
    """A copy of a function that sees other values for some globals of its module."""
    module = {**function.__globals__, **settings}
    return types.FunctionType(function.__code__, module, None, function.__defaults__, function.__closure__)


# Many training scripts set this global, and Pillow then paints over truncated and damaged files. Turning it off for
# a moment would break their other threads, so Pillow's loop runs as a copy for which it is always off.
_strict_load = _with_globals(ImageFile.ImageFile.load, LOAD_TRUNCATED_IMAGES=False)


def loaded(image: Any) -> Any:
    """The image with its pixels in memory. Raises if any of them are missing from the file."""
    if not getattr(image, "tile", None):
        image.load()
    elif image.format in ("JPEG", "MPO"):
        return _loaded_jpeg(image)
    elif image.format == "TIFF":
        _load_tiff(image)
    elif type(image).load is ImageFile.ImageFile.load:
        _read_deep_ppm_by_high_byte(image)
        _strict_load(image)
    else:  # a library that decodes the whole file in one call, and is strict by itself
        image.load()
    return image


def _loaded_jpeg(image: Any) -> Any:
    stream = image.fp
    image.load_read = stream.read  # the reader's own would make up an end for a truncated file
    try:
        _strict_load(image)
    except OSError:
        stream.seek(0)
        content = stream.read().rstrip(b"\xff")  # half of the marker
        if image.tell() or not lacks_only_end_marker(content, _decode_jpeg):
            raise
        return _decode_jpeg(content + END_MARKER)
    finally:
        del image.load_read
    return image


def _decode_jpeg(content: bytes) -> Any:
    image = open_image(io.BytesIO(content), "")
    _strict_load(image)
    return image


def _load_tiff(image: Any) -> None:
    # Pillow applies its own size limit, which is below ours, unless the memory is there already.
    image.im = Image.new(image.mode, getattr(image, "_tile_size", image.size), None).im
    # Newer versions also turn a TIFF by its XMP while loading, which is for the spec to decide.
    xmp = {"xmp": image.info.pop("xmp")} if "xmp" in image.info else {}
    try:
        if image.use_load_libtiff:
            image.load()
        else:
            _strict_load(image)
    finally:
        image.info.update(xmp)


def _read_deep_ppm_by_high_byte(image: Any) -> None:
    """Pillow takes the high byte of 16-bit colour in every format but PPM, where it rounds."""
    tile = image.tile[0]
    if image.format == "PPM" and tile[0] == "ppm" and tuple(tile[3]) == ("RGB", 65535):
        fields = ("raw", *tile[1:3], ("RGB;16B", 0, 1))
        image.tile = [type(tile)(*fields) if hasattr(tile, "_fields") else fields]


END_MARKER = b"\xff\xd9"

_MARKER = re.compile(rb"\xff([^\x00\xd0-\xd7\xff])")  # not a stuffed byte, a restart or padding
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_FRAME_HEADERS, _SCAN_HEADER = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), 0xDA
_COEFFICIENTS = 64


def lacks_only_end_marker(content: bytes, decode: Callable[[bytes], Any]) -> bool:
    """A decoder makes up whatever is missing. So the file is whole if nothing that might follow changes a pixel."""
    if not _has_every_scan(content):
        return False
    try:
        pixels = decode(content + END_MARKER).tobytes()
        return all(decode(content + tail + END_MARKER).tobytes() == pixels for tail in _possible_tails(content))
    except OSError:
        return False


def _possible_tails(content: bytes) -> Iterator[bytes]:
    """Each has the next restart marker, since a file that was cut between two intervals waits for that."""
    last_scan = content[content.rfind(bytes([0xFF, _SCAN_HEADER])) :]
    restart = bytes([0xFF, 0xD0 + len(_RESTART.findall(last_scan)) % 8])
    for filler in (b"\x00\x55\x33", b"\xaa\xcc\x0f", b"\xfe\x7f\xbd"):
        yield filler * 20 + restart + filler * 20


def _has_every_scan(content: bytes) -> bool:
    """A progressive file that was cut between two scans decodes without complaint, only coarser."""
    missing: set[tuple[int, int]] = set()
    for marker, body, _ in segments(content):
        if marker in _FRAME_HEADERS:
            missing = {(component, index) for component in body[6::3] for index in range(_COEFFICIENTS)}
        elif marker == _SCAN_HEADER and len(body) >= 6:
            first, last, precision = body[-3:]
            has_lowest_bit = precision % 16 == 0
            if has_lowest_bit:
                missing -= {(component, index) for component in body[1:-3:2] for index in range(first, last + 1)}
    return not missing


def segments(content: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each marker up to the image's end, with its body, and after a scan's header the coded pixels."""
    found = _MARKER.search(content, 2)
    while found:
        marker, start = found[1][0], found.end()
        if marker == END_MARKER[1]:
            yield marker, b"", b""
            return
        end = start + int.from_bytes(content[start : start + 2], "big")
        found = _MARKER.search(content, end)
        scan = content[end : found.start() if found else None] if marker == _SCAN_HEADER else b""
        yield marker, content[start + 2 : end], scan
