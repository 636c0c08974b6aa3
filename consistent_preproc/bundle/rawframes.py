"""Camera frames as bundles store them, and in the other layouts that a user's function may ask for."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from .._support.bounds import limits
from ..errors import InputError
from ..inputs import Frame, to_frame
from ..inputs.arrays import BAYER_FORMATS, PACKED, YUV_FORMATS
from ..mistakes.probes import ROW_PADDING, patchwork, pattern
from ..plan import Size
from ..plan.color import YUV_MATRICES, YUV_NAMES, YUV_RANGES
from ..spec import Decode
from ..spec.wording import by
from .manifest import RawLayout

_ROW_ALIGNMENT = 64
_MOST_PADDING = 4096


def stored_frames(size: Size) -> Iterator[tuple[str, RawLayout, bytes]]:
    """A BGR frame, and one NV12 frame under each conversion. They have flat areas, which show a wrong conversion."""
    height, width = size[0] + size[0] % 2, size[1] + size[1] % 2
    layout = camera_layout("bgr", (height, width))
    yield "frame-bgr", layout, raw_bytes(patchwork((height, width), "bgr"), layout)
    chroma = patchwork((height // 2, width // 2), "chroma")[..., :2].reshape(height // 2, width)
    stacked = np.concatenate([patchwork((height, width), "luma")[..., 0], chroma])
    for matrix in YUV_MATRICES:
        for yuv_range in YUV_RANGES:
            layout = camera_layout("nv12", (height, width), matrix, yuv_range)
            yield f"frame-nv12-{matrix}-{yuv_range}", layout, raw_bytes(stacked, layout)


def is_stored_raw(frame: Frame) -> bool:
    """Whether it has samples that are not RGB, and that a bundle can hold."""
    is_even = frame.size[0] % 2 == frame.size[1] % 2 == 0
    return frame.format in BAYER_FORMATS or (frame.format in YUV_FORMATS and is_even)


def stored_form(frame: Frame, rows: slice = slice(None), columns: slice = slice(None)) -> tuple[np.ndarray, RawLayout]:
    """A part of a frame that starts at even places. 4:2:0 becomes NV12 and 4:2:2 YUYV, with no sample changed."""
    first = frame.planes[0][rows, columns]
    if not is_stored_raw(frame):
        return frame.rgb()[rows, columns], camera_layout("rgb", first.shape[:2])
    if frame.yuv is None:
        return first, camera_layout(frame.format, first.shape[:2])
    conversion = YUV_NAMES[frame.yuv]
    if frame.format in ("yuyv", "uyvy"):
        pairs = first if frame.format == "yuyv" else first[..., ::-1]
        return pairs, camera_layout("yuyv", first.shape[:2], *conversion)
    chroma = np.dstack(frame.planes[1:])[..., :: -1 if frame.format == "nv21" else 1]
    top, bottom, _ = rows.indices(frame.size[0])
    chroma_rows = chroma.reshape(len(chroma), -1)[top // 2 : bottom // 2, columns]
    return np.concatenate([first, chroma_rows]), camera_layout("nv12", first.shape, *conversion)


def in_format(frame: Frame, format: str) -> np.ndarray:
    """A new array that a pipeline turns into the same RGB pixels, given the frame's matrix and range."""
    if format in PACKED:
        if (pixels := from_rgb(frame.rgb(), format)) is not None:
            return pixels
    else:
        samples, layout = stored_form(frame)
        if layout.format == "nv12" and format in YUV_FORMATS:
            return from_nv12(samples, format)
        if layout.format == format:
            return samples.copy()
        if (layout.format, format) == ("yuyv", "uyvy"):
            return samples[..., ::-1].copy()
    raise InputError(f"a {by(frame.size)} {frame.format} frame can't be given as {format} with its pixels unchanged")


def camera_layout(format: str, size: Size, matrix: str | None = None, yuv_range: str | None = None) -> RawLayout:
    """Rows are padded as a camera pads them, but for i420, whose usual single array has no room for that.

    The YUV frames that a bundle generates are limited BT.601, unless another conversion is named.
    """
    used = _row_bytes(format, size[1])
    pitch = used if format == "i420" else (used // _ROW_ALIGNMENT + 1) * _ROW_ALIGNMENT
    conversion = {"matrix": matrix or "bt601", "range": yuv_range or "limited"} if format in YUV_FORMATS else {}
    return RawLayout(format=format, size=size, pitch=pitch, **conversion)


def layout_words(layout: RawLayout) -> str:
    """As a part of a case's name."""
    return "-".join(filter(None, [layout.format, layout.matrix, layout.range]))


def _row_bytes(format: str, width: int) -> int:
    return width * (2 if format in ("yuyv", "uyvy") else PACKED.get(format, 1))


def generated_array(layout: RawLayout, seed: str) -> np.ndarray:
    """A frame that is not stored. docs/bundle-format.md defines it, and the C kit makes the same."""
    height, width = layout.size
    limits.check_image("source_pixels", layout.size, "a generated frame")
    if layout.format in BAYER_FORMATS:
        return pitched(pattern(layout.size, 1, seed)[..., 0], layout)
    if layout.format in PACKED:
        return pitched(pattern(layout.size, PACKED[layout.format], seed), layout)
    if height % 2 or width % 2:
        raise InputError(f"a {layout.format} frame of {height}x{width} has an odd side")
    luma = pattern(layout.size, 1, seed)[..., 0]
    if layout.format in ("yuyv", "uyvy"):
        chroma = pattern((height, width // 2), slice(1, 3), seed).reshape(height, width)
        return pitched(np.dstack([luma, chroma] if layout.format == "yuyv" else [chroma, luma]), layout)
    chroma = pattern((height // 2, width // 2), slice(1, 3), seed).reshape(height // 2, width)
    return pitched(from_nv12(np.concatenate([luma, chroma]), layout.format), layout)


def pitched(array: np.ndarray, layout: RawLayout) -> np.ndarray:
    """A copy whose rows are `pitch` apart."""
    return _shaped(_padded_rows(array, layout), layout)


def raw_bytes(array: np.ndarray, layout: RawLayout) -> bytes:
    return _padded_rows(array, layout).tobytes()


def _padded_rows(array: np.ndarray, layout: RawLayout) -> np.ndarray:
    used = _row_bytes(layout.format, layout.size[1])
    if not used <= layout.pitch <= used + _MOST_PADDING:
        raise InputError(f"a pitch of {layout.pitch} does not suit {layout.format} rows of {used} bytes")
    rows = np.full((len(array), layout.pitch), ROW_PADDING, np.uint8)
    rows[:, :used] = array.reshape(len(array), used)
    return rows


def raw_array(content: bytes, layout: RawLayout) -> np.ndarray:
    """The frame as OpenCV shapes it, with its rows still `pitch` apart."""
    height, width = layout.size
    rows = height * 3 // 2 if layout.format in ("nv12", "nv21", "i420") else height
    if len(content) != rows * layout.pitch or _row_bytes(layout.format, width) > layout.pitch:
        raise InputError(
            f"{len(content)} bytes are not a {height}x{width} {layout.format} frame of pitch {layout.pitch}"
        )
    return _shaped(np.frombuffer(bytearray(content), np.uint8).reshape(rows, layout.pitch), layout)


def _shaped(rows: np.ndarray, layout: RawLayout) -> np.ndarray:
    width = layout.size[1]
    used = rows[:, : _row_bytes(layout.format, width)]
    return used if used.shape[1] == width else used.reshape(len(rows), width, -1)


def as_frame(array: np.ndarray, layout: RawLayout, policy: Decode) -> Frame:
    return to_frame(array, policy, layout.format, layout.matrix, layout.range)


def from_rgb(rgb: np.ndarray, format: str) -> np.ndarray | None:
    """The same pixels in another packed format. None for gray, if they have colour."""
    if format == "gray":
        return rgb[..., 0].copy() if (rgb == rgb[..., :1]).all() else None
    colors = rgb if format in ("rgb", "rgba") else rgb[..., ::-1]
    return (
        np.ascontiguousarray(np.dstack([colors, np.full(rgb.shape[:2], 255, np.uint8)]))
        if len(format) == 4
        else colors.copy()
    )


def frame_of_colors(rgb: np.ndarray, format: str) -> np.ndarray:
    """A new frame that shows about these colours, in any format. A YUV frame is cut to even sides."""
    if format in YUV_FORMATS:
        return from_nv12(to_nv12(rgb), format)
    if format in BAYER_FORMATS:
        return to_mosaic(rgb, format)
    return rgb[..., 1].copy() if format == "gray" else np.asarray(from_rgb(rgb, format))


def to_mosaic(rgb: np.ndarray, format: str) -> np.ndarray:
    """What a sensor with this Bayer pattern records of these colours."""
    cell = np.array(["rgb".index(color) for color in format[-4:]]).reshape(2, 2)
    rows, columns = np.indices(rgb.shape[:2])
    return np.asarray(rgb[rows, columns, cell[rows % 2, columns % 2]])


def to_nv12(rgb: np.ndarray) -> np.ndarray:
    """A full-range frame of about these colours, cut to even sides. Its black and white are so in either range."""
    red, green, blue = rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2].astype(np.int16).transpose(2, 0, 1)
    luma = (red + 2 * green + blue) // 4
    chroma = np.dstack([(color - luma)[::2, ::2] // 2 + 128 for color in (blue, red)])
    return np.concatenate([luma, chroma.reshape(-1, luma.shape[1])]).astype(np.uint8)


def from_nv12(stacked: np.ndarray, format: str) -> np.ndarray:
    """The same samples in another YUV format."""
    if format == "nv12":
        return stacked
    luma, chroma = np.split(stacked, [len(stacked) // 3 * 2])
    if format == "nv21":
        return np.concatenate([luma, chroma.reshape(len(chroma), -1, 2)[..., ::-1].reshape(chroma.shape)])
    if format == "i420":
        return np.concatenate([luma.ravel(), chroma[:, 0::2].ravel(), chroma[:, 1::2].ravel()]).reshape(stacked.shape)
    pair = [luma, chroma.repeat(2, axis=0)]
    return np.dstack(pair if format == "yuyv" else pair[::-1])
