"""How an input is stored: an array's strides, or a file's container and name. None of it may change the tensor."""

from __future__ import annotations

import struct
from typing import Any, Callable, NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin

from ..inputs.encoding import encoded
from ..inputs.kinds import Kind
from ..mistakes.probes import ROW_PADDING, plain_png


class Strides(NamedTuple):
    """`view` gives a new array of the same values. Code may raise on a rare one, but must not misread it."""

    view: Callable[[np.ndarray], np.ndarray]
    is_rare: bool = True
    needs_channels: bool = False


def _padded_by(extra_bytes: Callable[[int], int]) -> Callable[[np.ndarray], np.ndarray]:
    def view(array: np.ndarray) -> np.ndarray:
        used = array[0].size
        rows = np.full((len(array), used + extra_bytes(used)), ROW_PADDING, array.dtype)
        rows[:, :used] = array.reshape(len(array), used)
        return rows[:, :used].reshape(array.shape)

    return view


def _in_a_margin(array: np.ndarray, *margins: tuple[int, int]) -> np.ndarray:
    widths = [*margins, *[(0, 0)] * (array.ndim - len(margins))]
    inside = tuple(slice(before, before + side) for (before, _), side in zip(widths, array.shape))
    return np.asarray(np.pad(array, widths, constant_values=ROW_PADDING)[inside])


def _reversed(axis: int) -> Callable[[np.ndarray], np.ndarray]:
    """With room after it, so that C code which walks the wrong way reads wrong pixels, and does not crash."""
    return lambda array: np.flip(_in_a_margin(np.flip(array, axis), (0, len(array))), axis)


def _read_only(array: np.ndarray) -> np.ndarray:
    copy = array.copy()
    copy.flags.writeable = False
    return copy


CONTIGUOUS = "contiguous"

# Each key completes the sentence "the array is ...".
STRIDES: dict[str, Strides] = {
    CONTIGUOUS: Strides(lambda array: array.copy(), is_rare=False),
    "padded to a pitch of 256": Strides(_padded_by(lambda used: 256 - used % 256), is_rare=False),
    "padded to an odd pitch": Strides(_padded_by(lambda used: 1 + used % 2), is_rare=False),
    "a window of a larger frame": Strides(lambda array: _in_a_margin(array, (3, 2), (5, 6))),
    "upside down in memory (frame[::-1])": Strides(_reversed(0)),
    "mirrored in memory (frame[:, ::-1])": Strides(_reversed(1)),
    "every other column of a wider frame": Strides(lambda array: array.repeat(2, axis=1)[:, ::2]),
    "stored column by column": Strides(lambda array: array.swapaxes(0, 1).copy().swapaxes(0, 1)),
    "reversed in its channels (frame[..., ::-1])": Strides(_reversed(2), needs_channels=True),
    "a view of wider pixels (bgrx[..., :3])": Strides(
        lambda array: _in_a_margin(array, (0, 0), (0, 0), (0, 1)), needs_channels=True
    ),
    "stored plane by plane": Strides(
        lambda array: array.transpose(2, 0, 1).copy().transpose(1, 2, 0), needs_channels=True
    ),
    "read-only": Strides(_read_only),
}


class Container(NamedTuple):
    format: str  # as --containers names it
    encode: Callable[[np.ndarray], bytes]
    kind: Kind | None = None  # of file, with which it is left out
    has_several_images: bool = False

    @property
    def suffix(self) -> str:
        return {"jpeg": ".jpg", "tiff": ".tif"}.get(self.format, f".{self.format}")

    @property
    def is_rare(self) -> bool:
        return self.format not in ("png", "jpeg") or self.has_several_images or self.kind is not None


def _by_pillow(format: str, **options: Any) -> Container:
    return Container(format, lambda pixels: encoded(pixels, format, **options))


def _with_gamma(pixels: np.ndarray) -> bytes:
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    return encoded(pixels, "PNG", pnginfo=chunks, dpi=(300, 150), compress_level=1)


def _with_thumbnail(pixels: np.ndarray) -> bytes:
    """As a camera writes it: an empty first directory, and a second one that points to a small JPEG."""
    thumbnail = encoded(Image.fromarray(pixels).resize((160, 120)), "JPEG", quality=50)
    entries = struct.pack("<HHII", 0x0201, 4, 1, 44) + struct.pack("<HHII", 0x0202, 4, 1, len(thumbnail))
    tags = b"II" + struct.pack("<HIHIH", 42, 8, 0, 14, 2) + entries + bytes(4)
    return encoded(pixels, "JPEG", exif=b"Exif\0\0" + tags + thumbnail)


def _with_color_key(pixels: np.ndarray) -> bytes:
    """The colour of its middle pixel is transparent."""
    key = tuple(pixels[pixels.shape[0] // 2, pixels.shape[1] // 2].tolist())
    return encoded(pixels, "PNG", transparency=key, compress_level=1)


def _with_more_images(format: str, **options: Any) -> Container:
    def encode(pixels: np.ndarray) -> bytes:
        later = [Image.fromarray(~pixels), Image.fromarray(pixels // 2)]
        return encoded(pixels, format, save_all=True, append_images=later, **options)

    return Container(format, encode, has_several_images=True)


def _as_gif(pixels: np.ndarray) -> bytes:
    """With a palette of our own, so that every version of Pillow stores the same colours."""
    red, green, blue = pixels.transpose(2, 0, 1)
    image, index = Image.fromarray(red & 0xE0 | green >> 5 << 2 | blue >> 6), np.arange(256)
    image.putpalette(np.array([(index >> 5) * 36, (index >> 2 & 7) * 36, (index & 3) * 85], np.uint8).T.tobytes())
    return encoded(image, "GIF")


PNG, JPEG = "a PNG", "a JPEG"

# Each key completes the sentence "the file is ...".
CONTAINERS: dict[str, Container] = {
    PNG: Container("png", plain_png),
    "a PNG that states its gamma and resolution": Container("png", _with_gamma),
    "a PNG with a transparent colour": Container("png", _with_color_key, "alpha"),
    "an animated PNG": _with_more_images("png", compress_level=1),
    JPEG: _by_pillow("jpeg"),
    "a JPEG of quality 20": _by_pillow("jpeg", quality=20),
    "a JPEG that states its resolution": _by_pillow("jpeg", dpi=(300, 150)),
    "a progressive JPEG": _by_pillow("jpeg", progressive=True),
    "a JPEG of quality 100 with full chroma": _by_pillow("jpeg", quality=100, subsampling="4:4:4"),
    "a JPEG with an EXIF thumbnail": Container("jpeg", _with_thumbnail),
    "a JPEG with bytes after its end": Container("jpeg", lambda pixels: encoded(pixels, "JPEG") + bytes(64)),
    "a BMP": _by_pillow("bmp"),
    "a TIFF": _by_pillow("tiff"),
    "a TIFF of several pages": _with_more_images("tiff"),
    "a lossless WebP": _by_pillow("webp", lossless=True, method=0, quality=0),
    "a lossy WebP": _by_pillow("webp", method=0),
    "a GIF": Container("gif", _as_gif, "palette"),
    "a PPM": _by_pillow("ppm"),
}
CONTAINER_FORMATS = tuple(dict.fromkeys(container.format for container in CONTAINERS.values()))


class Naming(NamedTuple):
    name: Callable[[str, str], str]  # from a stem and the container's suffix
    is_rare: bool = False
    keeps_stem: bool = True


PLAIN_NAME, WRONG_SUFFIX = "is plain", "has another format's suffix"

# Each key completes the sentence "the file's name ...".
NAMINGS: dict[str, Naming] = {
    PLAIN_NAME: Naming(lambda stem, suffix: stem + suffix),
    "has its suffix in capitals": Naming(lambda stem, suffix: stem + suffix.upper()),
    "ends in .jpeg or .tiff": Naming(
        lambda stem, suffix: stem + {".jpg": ".jpeg", ".tif": ".tiff"}.get(suffix, suffix)
    ),
    "has several dots": Naming(lambda stem, suffix: f"{stem}.v1.2{suffix}", keeps_stem=False),
    "has spaces and brackets": Naming(lambda stem, suffix: f"{stem} (copy) [1]{suffix}", keeps_stem=False),
    "is not ASCII": Naming(lambda stem, suffix: f"{stem}-caf\u00e9{suffix}", keeps_stem=False),
    WRONG_SUFFIX: Naming(lambda stem, suffix: stem + (".png" if suffix == ".jpg" else ".jpg"), True),
    "has no suffix": Naming(lambda stem, suffix: stem, is_rare=True, keeps_stem=False),
}
