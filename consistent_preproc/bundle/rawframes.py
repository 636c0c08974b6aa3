"""Camera frames as bundles store them, and in the other layouts that a user's function may ask for."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..errors import InputError
from ..inputs import Frame, to_frame
from ..plan import Size
from ..plan.color import YUV_MATRICES, YUV_RANGES
from ..probes import patchwork
from ..spec import Decode
from .manifest import RawLayout

_ROW_ALIGNMENT = 64
_PADDING = 0xA5


def generated_frames(size: Size) -> Iterator[tuple[str, RawLayout, bytes]]:
    """A BGR frame, and one NV12 frame under each conversion. Rows are padded as a camera pads them."""
    height, width = size[0] + size[0] % 2, size[1] + size[1] % 2
    pitch, content = _pitched(patchwork((height, width), "bgr").reshape(height, -1))
    yield "frame-bgr", RawLayout(format="bgr", size=(height, width), pitch=pitch), content
    chroma = patchwork((height // 2, width // 2), "chroma")[..., :2].reshape(height // 2, width)
    pitch, content = _pitched(np.concatenate([patchwork((height, width), "luma")[..., 0], chroma]))
    for matrix in YUV_MATRICES:
        for yuv_range in YUV_RANGES:
            layout = RawLayout(format="nv12", size=(height, width), pitch=pitch, matrix=matrix, range=yuv_range)
            yield f"frame-nv12-{matrix}-{yuv_range}", layout, content


def _pitched(rows: np.ndarray) -> tuple[int, bytes]:
    pitch = (rows.shape[1] // _ROW_ALIGNMENT + 1) * _ROW_ALIGNMENT
    return pitch, np.pad(rows, ((0, 0), (0, pitch - rows.shape[1])), constant_values=_PADDING).tobytes()


def raw_array(content: bytes, layout: RawLayout) -> np.ndarray:
    """The frame as OpenCV shapes it, with its rows still `pitch` apart."""
    height, width = layout.size
    rows, used = (height, width * 3) if layout.format == "bgr" else (height * 3 // 2, width)
    if len(content) != rows * layout.pitch or used > layout.pitch:
        raise InputError(
            f"{len(content)} bytes are not a {height}x{width} {layout.format} frame of pitch {layout.pitch}"
        )
    array = np.frombuffer(bytearray(content), np.uint8).reshape(rows, layout.pitch)[:, :used]
    return array.reshape(height, width, 3) if layout.format == "bgr" else array


def raw_frame(content: bytes, layout: RawLayout) -> Frame:
    return to_frame(raw_array(content, layout), Decode(), layout.format, layout.matrix, layout.range)


def from_rgb(rgb: np.ndarray, format: str) -> np.ndarray | None:
    """The same pixels in another packed format. None for gray, if they have colour."""
    if format == "gray":
        return rgb[..., 0].copy() if (rgb == rgb[..., :1]).all() else None
    colors = rgb if format.startswith("rgb") else rgb[..., ::-1]
    return np.dstack([colors, np.full(rgb.shape[:2], 255, np.uint8)]) if len(format) == 4 else colors.copy()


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
    if format == "i420":
        return np.concatenate([luma.ravel(), chroma[:, 0::2].ravel(), chroma[:, 1::2].ravel()]).reshape(stacked.shape)
    pair = [luma, chroma.repeat(2, axis=0)]
    return np.dstack(pair if format == "yuyv" else pair[::-1])
