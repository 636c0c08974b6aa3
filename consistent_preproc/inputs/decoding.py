"""Image files to pixels. Pillow reads the file; orientation, alpha and depth follow the spec."""

from __future__ import annotations

import contextlib
import io
import os
import re
import warnings
from typing import IO, Any, Iterator

import numpy as np
from PIL import Image

from .._support.bounds import limits
from .._support.files import as_path
from ..errors import Caveat, Error, InputError, first_line
from ..spec import Decode
from .fast_jpeg import fast_pixels, is_common_jpeg
from .frames import Frame
from .kinds import has_alpha, is_sixteen_bit_gray, refuse_unmatched
from .memory import HOST
from .orientation import exif_orientation, upright, xmp_orientation
from .pillow_memory import array_of
from .readers import loaded, open_image

_BYTES = (bytes, bytearray, memoryview)
_FEW_LEVELS = 16  # of 256: what 12-bit data leaves in the high byte


def is_decodable(image: object) -> bool:
    return isinstance(image, (str, os.PathLike, Image.Image, *_BYTES)) or hasattr(image, "read")


def decode_frame(source: Any, policy: Decode, name: str | None = None) -> Frame:
    """`source` is a path, a file's bytes, a file object or a PIL image."""
    name = name or _name_of(source)
    if isinstance(source, Image.Image):
        with _explaining(name):
            return _frame(source, policy, name, is_ours=False)
    with _stream_of(source, name) as stream, _explaining(name):
        image = open_image(stream if stream.seekable() else io.BytesIO(stream.read()), name)
        return _frame(image, policy, name, is_ours=True)


def _name_of(source: Any) -> str:
    if isinstance(source, (str, os.PathLike)):
        return os.fsdecode(source)
    if isinstance(source, Image.Image):
        return str(getattr(source, "filename", "") or "the PIL image")
    return "the image bytes" if isinstance(source, _BYTES) else str(getattr(source, "name", "the file object"))


def _stream_of(source: Any, name: str) -> IO[bytes]:
    """A stream of our own, which may be closed."""
    if isinstance(source, io.TextIOBase):
        raise InputError("is open as text", "open it with 'rb'", name)
    try:
        if isinstance(source, (str, os.PathLike)):
            return as_path(source).open("rb")
        return io.BytesIO(source if isinstance(source, _BYTES) else _content_of(source))
    except OSError as error:
        raise InputError(f"can't be read ({first_line(error)})", "check the path", name) from error


def _content_of(file: Any) -> bytes:
    """From its start where it has one, as Image.open takes it."""
    if getattr(file, "closed", False):
        raise OSError("it is closed")
    with contextlib.suppress(AttributeError, OSError):
        file.seek(0)
    return bytes(file.read())


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except (Error, Caveat, MemoryError):  # a Caveat is raised where warnings are errors
        raise
    except Exception as error:  # Pillow's readers raise a dozen types for a broken file
        cause = first_line(error)
        if depth := re.search(r"cannot handle (\d+)-bit", cause):
            raise InputError(f"{depth[1]}-bit JPEG is an unsupported depth", "convert it to 8 bits", name) from error
        raise InputError(
            f"can't be decoded ({cause}); it is truncated, damaged or an unsupported variant, so replace it",
            source=name,
        ) from error


def _frame(image: Any, policy: Decode, name: str, is_ours: bool) -> Frame:
    if not image.width or not image.height:
        raise InputError(f"is empty: its size is {image.height}x{image.width}", source=name)
    limits.check_image("source_pixels", (image.height, image.width), source=name)
    if is_ours:  # a PIL image has been through its loader already
        refuse_unmatched(image, policy, name)
    is_turned_by_pillow = image.format == "TIFF" and exif_orientation(image) is not None
    if is_ours and is_common_jpeg(image) and (pixels := fast_pixels(image)) is not None:
        return Frame.of_pixels(upright(pixels, _orientation(image, policy)))
    image = loaded(image)
    orientation = None if is_turned_by_pillow else _orientation(image, policy)
    return Frame.of_pixels(upright(_pixels(image, policy, name), orientation))


def _orientation(image: Any, policy: Decode) -> int | None:
    if policy.exif == "ignore":
        return None
    orientation = exif_orientation(image)
    return xmp_orientation(image) if orientation is None and policy.exif == "apply_with_xmp" else orientation


def _pixels(image: Any, policy: Decode, name: str) -> np.ndarray:
    """H x W x C: gray, RGB, or RGB with a fourth byte that is to be ignored."""
    mode = image.mode
    if is_sixteen_bit_gray(image):
        return _sixteen_bit_gray(image, policy)
    if mode in ("I", "F"):
        depth = "floating-point" if mode == "F" else "32-bit or signed"
        raise InputError(f"{depth} samples are an unsupported depth", "convert it to 8 or 16 bits", name)
    if has_alpha(image) or mode == "P":
        if mode == "La":
            image = image.convert("LA")
        rgba = array_of(image if mode == "RGBA" else image.convert("RGBA"))
        return HOST.composite(rgba, policy.background) if policy.alpha == "composite" else rgba
    return array_of(image if mode in ("L", "RGB") else image.convert("RGB"))


def _sixteen_bit_gray(image: Any, policy: Decode) -> np.ndarray:
    deep = np.asarray(image)[..., None]
    if policy.window:
        gray = HOST.windowed(deep, *policy.window)
    else:
        _warn_of_lost_detail(int(deep.min()), int(deep.max()), policy)
        gray = (deep >> 8 if policy.sixteen_bit == "high_byte" else np.minimum(deep, 255)).astype(np.uint8)
    if policy.alpha == "composite" and "transparency" in image.info:
        return np.where(deep == image.info["transparency"], np.array(policy.background, np.uint8), gray)
    return gray


def _warn_of_lost_detail(darkest: int, brightest: int, policy: Decode) -> None:
    """The texts name no file, so that Python shows each once and not for a whole data set."""
    if policy.sixteen_bit == "clip_gray" and brightest > 255:
        message = (
            'a 16-bit gray image has values over 255, which decode.sixteen_bit "clip_gray" turns to white, '
            'as Pillow\'s convert("RGB") does; scale such images to 8 bits, in training too'
        )
        warnings.warn(message, Caveat, stacklevel=1)
    levels_left = (brightest >> 8) - (darkest >> 8) + 1
    if policy.sixteen_bit == "high_byte" and levels_left <= _FEW_LEVELS < brightest - darkest:
        message = (
            f"a 16-bit gray image uses a narrow band, so its high byte has at most {_FEW_LEVELS} levels; "
            "for thermal and depth images, give the spec the decode.window that training used"
        )
        warnings.warn(message, Caveat, stacklevel=1)
