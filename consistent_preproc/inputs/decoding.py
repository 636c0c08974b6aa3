"""Image files to pixels. Pillow reads the file; orientation, alpha and depth follow the spec."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import re
import threading
from typing import IO, Any, Iterator

import numpy as np
from PIL import Image, ImageFile

from ..bounds import limits
from ..errors import Error, InputError, first_line
from ..files import as_path
from ..spec import Decode
from .frames import Frame, composite

# Only these readers ever see a file. Image.open would try all of Pillow's, one of which runs Ghostscript.
_READERS = (
    (re.compile(rb"\xff\xd8\xff"), "Jpeg"),
    (re.compile(rb"\x89PNG"), "Png"),
    (re.compile(rb"RIFF....WEBP", re.DOTALL), "WebP"),
    (re.compile(rb"II[*+]\0|MM\0[*+]"), "Tiff"),
    (re.compile(rb"BM"), "Bmp"),
    (re.compile(rb"GIF8"), "Gif"),
    (re.compile(rb"P[1-6]\s"), "Ppm"),
)
_ORIENTATION_TAG = 0x0112
_UPRIGHT = {  # orientation: (swap axes, then row step, column step)
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_settings_lock = threading.Lock()


def _new_lock_after_fork() -> None:
    global _settings_lock
    _settings_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock_after_fork)


def is_pil(image: object) -> bool:
    return isinstance(image, Image.Image)


def decode_frame(source: Any, policy: Decode, name: str | None = None) -> Frame:
    """`source` is a path, a file's bytes or a PIL image."""
    if is_pil(source):
        name = name or str(getattr(source, "filename", "") or "the PIL image")
        with _explaining(name):
            return _frame(source, policy, name)
    is_bytes = isinstance(source, (bytes, bytearray, memoryview))
    name = name or ("the image bytes" if is_bytes else os.fsdecode(source))
    try:
        stream: IO[bytes] = io.BytesIO(source) if is_bytes else as_path(source).open("rb")
    except OSError as error:
        raise InputError(f"{name}: can't be read ({first_line(error)}); check the path") from error
    with stream, _explaining(name):
        return _frame(_open(stream if stream.seekable() else io.BytesIO(stream.read()), name), policy, name)


def reader_for(start: bytes) -> str | None:
    """Which of Pillow's readers takes a file that begins with these 16 bytes."""
    return next((kind for signature, kind in _READERS if signature.match(start)), None)


def _open(stream: IO[bytes], name: str) -> Any:
    start = stream.read(16)
    stream.seek(0)
    if kind := reader_for(start):
        return getattr(importlib.import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(stream)
    found = "is empty" if not start else "is not a JPEG, PNG, WebP, TIFF, BMP, GIF or PPM image"
    if start.startswith(b"version https://"):
        raise InputError(f"{name}: is a Git LFS pointer, not an image; run `git lfs pull`")
    raise InputError(f"{name}: {found}; check the file, or convert it to PNG")


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # Pillow's readers raise a dozen types for a broken file
        cause = first_line(error)
        if depth := re.search(r"cannot handle (\d+)-bit", cause):
            raise InputError(f"{name}: {depth[1]}-bit JPEG is an unsupported depth; convert it to 8 bits") from error
        raise InputError(
            f"{name}: can't be decoded ({cause}); it is truncated, damaged or an unsupported variant, so replace it"
        ) from error


def _frame(image: Any, policy: Decode, name: str) -> Frame:
    if not image.width or not image.height:
        raise InputError(f"{name}: is empty: its size is {image.height}x{image.width}")
    limits.check_image("source_pixels", (image.height, image.width), name)
    _read_deep_ppm_by_high_byte(image)
    with _strict_pillow(image.width * image.height):
        image.load()
    pixels = _pixels(image, policy, name)
    # Pillow has already turned a TIFF while loading it.
    if policy.exif == "apply" and image.format != "TIFF":
        orientation = image.getexif().get(_ORIENTATION_TAG)
        if orientation in _UPRIGHT:
            swap, row_step, column_step = _UPRIGHT[orientation]
            pixels = (pixels.swapaxes(0, 1) if swap else pixels)[::row_step, ::column_step]
    return Frame.of_pixels(pixels)


@contextlib.contextmanager
def _strict_pillow(pixels: int) -> Iterator[None]:
    """Other libraries make Pillow paint over truncated files, and its size limit is below ours."""
    too_large = Image.MAX_IMAGE_PIXELS is not None and pixels > Image.MAX_IMAGE_PIXELS
    if not (ImageFile.LOAD_TRUNCATED_IMAGES or too_large or _settings_lock.locked()):
        yield
        return
    with _settings_lock:
        before = ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS
        ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = False, None
        try:
            yield
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = before


def _read_deep_ppm_by_high_byte(image: Any) -> None:
    """Pillow takes the high byte of 16-bit colour in every format but PPM, where it rounds."""
    tiles = getattr(image, "tile", None)
    if image.format == "PPM" and tiles and tiles[0][0] == "ppm" and tuple(tiles[0][3]) == ("RGB", 65535):
        fields = ("raw", *tiles[0][1:3], ("RGB;16B", 0, 1))
        image.tile = [type(tiles[0])(*fields) if hasattr(tiles[0], "_fields") else fields]


def _pixels(image: Any, policy: Decode, name: str) -> np.ndarray:
    """H x W x C: gray, RGB, or RGB with a fourth byte that is to be ignored."""
    mode = image.mode
    # Pillow widens 16-bit PGM, and before 10.3 16-bit PNG, to 32 bits.
    if mode.startswith("I;16") or (mode == "I" and image.format in ("PNG", "PPM")):
        return _sixteen_bit_gray(image, policy)
    if mode in ("I", "F"):
        depth = "floating-point" if mode == "F" else "32-bit or signed"
        raise InputError(f"{name}: {depth} samples are an unsupported depth; convert it to 8 or 16 bits")
    if "transparency" in image.info or mode == "P" or mode[-1] in "Aa":
        if mode == "La":
            image = image.convert("LA")
        rgba = np.asarray(image if mode == "RGBA" else image.convert("RGBA"))
        return composite(rgba, policy.background) if policy.alpha == "composite" else rgba
    if mode == "L":
        return np.asarray(image)[..., None]
    return np.asarray(image if mode == "RGB" else image.convert("RGB"))


def _sixteen_bit_gray(image: Any, policy: Decode) -> np.ndarray:
    deep = np.asarray(image)[..., None]
    gray: np.ndarray = (deep >> 8 if policy.sixteen_bit == "high_byte" else np.minimum(deep, 255)).astype(np.uint8)
    if policy.alpha == "composite" and "transparency" in image.info:
        return np.where(deep == image.info["transparency"], np.array(policy.background, np.uint8), gray)
    return gray
