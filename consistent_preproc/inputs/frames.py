"""Source pixels as they lie in memory, and what they mean in RGB."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np
from typing_extensions import Literal, assert_never  # Python 3.8's own Literal does not nest

from ..errors import InputError
from ..plan.color import YUV_BITS, YuvRule
from ..plan.matrices import Matrix, box_matrix
from ..plan.stages import Size
from ..spec import AroundBox, Spec
from .bayer import BayerFormat, demosaic
from .memory import HOST, Array, Memory

YuvFormat = Literal["nv12", "i420", "yuyv", "uyvy", "nv21"]
Format = Literal["rgb", "bgr", "rgba", "bgra", "gray", YuvFormat, BayerFormat]

_BAND = 16
_BY_CHANNELS: dict[int, Format] = {1: "gray", 3: "rgb", 4: "rgba"}


class Frame(NamedTuple):
    """A window on uint8 planes, on the host or on a device. Where the window reaches beyond them, it shows black.

    Packed formats have one H x W x C plane, and Bayer's one of H x W. nv12 and nv21 have Y and an H/2 x W/2 x 2 plane
    of chroma; i420 has Y, U and V. Halves are rounded up. `matrix` takes the place of the one that a warp would find.
    """

    format: Format
    planes: tuple[Array, ...]
    size: Size
    yuv: YuvRule | None = None
    origin: Size = (0, 0)
    memory: Memory = HOST
    matrix: Matrix | None = None

    @classmethod
    def of_pixels(cls, pixels: np.ndarray) -> Frame:
        """A gray, RGB or RGBA image of shape H x W x C."""
        return cls(_BY_CHANNELS[pixels.shape[2]], (pixels,), pixels.shape[:2])

    def crop(self, box: Sequence[float], name: str = "the box") -> Frame:
        """As Pillow crops: each xyxy edge is rounded half to even."""
        if not all(map(math.isfinite, box)) or max(map(abs, box)) > 2**24:
            raise InputError(f"{name} {list(box)} has an edge that is not a usable number")
        left, top, right, bottom = map(round, box)
        if right <= left or bottom <= top:
            raise InputError(f"{name} {list(box)} is empty once rounded to pixels", "boxes are x1, y1, x2, y2")
        size, origin = (bottom - top, right - left), (self.origin[0] + top, self.origin[1] + left)
        return Frame(self.format, self.planes, size, self.yuv, origin, self.memory)

    def at_box(self, spec: Spec, box: Sequence[float], name: str = "the box") -> Frame:
        """What the spec takes for a box: the crop, unless it warps each box by a rule of its own."""
        warp = spec.warp
        if warp and isinstance(warp.by, AroundBox):
            return self._replace(matrix=box_matrix(warp.by, warp.size, box, name))
        return self.crop(box, name)

    def converted(self) -> Frame:
        """What the window shows, as an RGB frame of its own."""
        return Frame.of_pixels(self.rgb())._replace(matrix=self.matrix)

    @property
    def is_whole(self) -> bool:
        return self.origin == (0, 0) and self.size == self.planes[0].shape[:2]

    def covered(self) -> tuple[range, range]:
        """The rows and columns of the planes that the window shows."""
        (top, left), (height, width) = self.origin, self.size
        rows = range(max(top, 0), min(top + height, self.planes[0].shape[0]))
        return rows, range(max(left, 0), min(left + width, self.planes[0].shape[1]))

    def with_context(self, rows: range, columns: range) -> tuple[slice, slice]:
        """Those and all that converting them reads, from an even place, so that chroma and mosaics keep their phase."""
        down, across = (
            slice(max(part.start - 2, 0) // 2 * 2, min((part.stop + 3) // 2 * 2, length))
            for part, length in zip((rows, columns), self.planes[0].shape)
        )
        return down, across

    def place_of(self, rows: range, columns: range) -> tuple[slice, slice]:
        """Where those lie in the window."""
        top, left = self.origin
        return slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)

    def rgb(self) -> np.ndarray:
        """H x W x 3, as a view where that is possible. Only for a frame on the host."""
        rows, columns = self.covered()
        if (len(rows), len(columns)) == self.size:
            return self._convert(rows, columns)
        canvas = np.zeros((*self.size, 3), np.uint8)
        if rows and columns:
            canvas[self.place_of(rows, columns)] = self._convert(rows, columns)
        return canvas

    def _convert(self, rows: range, columns: range) -> np.ndarray:
        first: np.ndarray = self.planes[0][rows.start : rows.stop, columns.start : columns.stop]
        format = self.format
        if format == "gray":
            return np.broadcast_to(first, (len(rows), len(columns), 3))
        if format == "rgb" or format == "rgba":
            return first[..., :3]
        if format == "bgr" or format == "bgra":
            return first[..., 2::-1]
        if format == "bayer_rggb" or format == "bayer_bggr" or format == "bayer_grbg" or format == "bayer_gbrg":
            down, across = self.with_context(rows, columns)
            samples = self.planes[0][down, across].astype(np.uint16)
            wider = np.empty((*samples.shape, 3), np.uint8)
            demosaic(samples, format, wider)
            return wider[rows.start - down.start :, columns.start - across.start :][: len(rows), : len(columns)]
        assert self.yuv
        rgb = np.empty((len(rows), len(columns), 3), np.uint8)
        pairs = np.arange(columns.start, columns.stop) // 2
        for start in range(0, len(rows), _BAND):  # so that the 32-bit sums stay in the cache
            y, u, v = self._samples(format, rows[start : start + _BAND])
            y, u, v = y[:, columns.start : columns.stop], u.take(pairs, axis=1), v.take(pairs, axis=1)
            _yuv_to_rgb(y, u, v, self.yuv, rgb[start : start + _BAND])
        return rgb

    def _samples(self, format: YuvFormat, rows: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For these rows, Y of each pixel, and U and V of each pair of pixels."""
        lines, chroma_rows = self.planes[0][rows.start : rows.stop], np.arange(rows.start, rows.stop) // 2
        if format == "yuyv":
            return lines[..., 0], lines[:, 0::2, 1], lines[:, 1::2, 1]
        if format == "uyvy":
            return lines[..., 1], lines[:, 0::2, 0], lines[:, 1::2, 0]
        if format == "nv12":
            return lines, self.planes[1][chroma_rows, :, 0], self.planes[1][chroma_rows, :, 1]
        if format == "nv21":
            return lines, self.planes[1][chroma_rows, :, 1], self.planes[1][chroma_rows, :, 0]
        if format == "i420":
            return lines, self.planes[1][chroma_rows], self.planes[2][chroma_rows]
        assert_never(format)


def _yuv_to_rgb(y: np.ndarray, u: np.ndarray, v: np.ndarray, rule: YuvRule, rgb: np.ndarray) -> None:
    luma = np.maximum(y.astype(np.int32) - rule.black, 0) * rule.luma + 2 ** (YUV_BITS - 1)
    u, v = u.astype(np.int32) - 128, v.astype(np.int32) - 128
    for channel, chroma in enumerate((rule.red_v * v, rule.green_u * u + rule.green_v * v, rule.blue_u * u)):
        rgb[..., channel] = np.clip((luma + chroma) >> YUV_BITS, 0, 255)
