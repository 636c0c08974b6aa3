"""Source pixels as they lie in memory, and what they mean in RGB."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np

from ..errors import InputError
from ..plan.color import YUV_BITS, YuvRule
from ..plan.stages import Size

_BAND = 16
_RGB_ORDER = {"rgb": slice(0, 3), "rgba": slice(0, 3), "bgr": slice(2, None, -1), "bgra": slice(2, None, -1)}


class Frame(NamedTuple):
    """A window on uint8 planes. Where the window reaches beyond them, it shows black.

    Packed formats have one H x W x C plane. nv12 has Y and an H/2 x W/2 x 2 UV plane; i420 has Y, U and V.
    """

    format: str
    planes: tuple[np.ndarray, ...]
    size: Size
    yuv: YuvRule | None = None
    origin: Size = (0, 0)

    @classmethod
    def of_pixels(cls, pixels: np.ndarray) -> Frame:
        """A gray, RGB or RGBA image of shape H x W x C."""
        return cls({1: "gray", 3: "rgb", 4: "rgba"}[pixels.shape[2]], (pixels,), pixels.shape[:2])

    def crop(self, box: Sequence[float], name: str = "the box") -> Frame:
        """As Pillow crops: each xyxy edge is rounded half to even."""
        if not all(map(math.isfinite, box)) or max(map(abs, box)) > 2**24:
            raise InputError(f"{name} {list(box)} has an edge that is not a usable number")
        left, top, right, bottom = (round(edge) for edge in box)
        if right <= left or bottom <= top:
            raise InputError(f"{name} {list(box)} is empty once rounded to pixels; boxes are x1, y1, x2, y2")
        return self._replace(size=(bottom - top, right - left), origin=(self.origin[0] + top, self.origin[1] + left))

    def crops(self, boxes: np.ndarray) -> list[Frame]:
        if boxes.ndim != 2:
            raise InputError(f"boxes must have shape (N, 4), not {boxes.shape}")
        return [self.crop(box, f"box {index}") for index, box in enumerate(boxes.tolist())]

    def rgb(self) -> np.ndarray:
        """H x W x 3, as a view where that is possible."""
        (top, left), (height, width) = self.origin, self.size
        rows = range(max(top, 0), min(top + height, self.planes[0].shape[0]))
        columns = range(max(left, 0), min(left + width, self.planes[0].shape[1]))
        if (len(rows), len(columns)) == self.size:
            return self._convert(rows, columns)
        canvas = np.zeros((height, width, 3), np.uint8)
        if rows and columns:
            inside = np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
            canvas[inside] = self._convert(rows, columns)
        return canvas

    def _convert(self, rows: range, columns: range) -> np.ndarray:
        first = self.planes[0][rows.start : rows.stop, columns.start : columns.stop]
        if self.format == "gray":
            return np.broadcast_to(first, (len(rows), len(columns), 3))
        if self.yuv is None:
            return first[..., _RGB_ORDER[self.format]]
        rgb = np.empty((len(rows), len(columns), 3), np.uint8)
        for start in range(0, len(rows), _BAND):  # so that the 32-bit sums stay in the cache
            _yuv_to_rgb(*self._samples(rows[start : start + _BAND], columns), self.yuv, rgb[start : start + _BAND])
        return rgb

    def _samples(self, rows: range, columns: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Y, U and V for each of these pixels."""
        lines = self.planes[0][rows.start : rows.stop]
        if self.format in ("yuyv", "uyvy"):
            place = int(self.format == "uyvy")
            luma, u, v = lines[..., place], lines[:, 0::2, 1 - place], lines[:, 1::2, 1 - place]
        else:
            planes = self.planes[1].transpose(2, 0, 1) if self.format == "nv12" else self.planes[1:]
            luma, (u, v) = lines, (plane[np.arange(rows.start, rows.stop) // 2] for plane in planes)
        pairs = np.arange(columns.start, columns.stop) // 2
        return luma[:, columns.start : columns.stop], u.take(pairs, axis=1), v.take(pairs, axis=1)


def _yuv_to_rgb(y: np.ndarray, u: np.ndarray, v: np.ndarray, rule: YuvRule, rgb: np.ndarray) -> None:
    luma = np.maximum(y.astype(np.int32) - rule.black, 0) * rule.luma + 2 ** (YUV_BITS - 1)
    u, v = u.astype(np.int32) - 128, v.astype(np.int32) - 128
    for channel, chroma in enumerate((rule.red_v * v, rule.green_u * u + rule.green_v * v, rule.blue_u * u)):
        rgb[..., channel] = np.clip((luma + chroma) >> YUV_BITS, 0, 255)


def composite(pixels: np.ndarray, background: Sequence[int]) -> np.ndarray:
    """Three colour channels and alpha over a plain colour, rounded to nearest as Pillow's paste does."""
    alpha = pixels[..., 3:].astype(np.uint16)
    blended = pixels[..., :3] * alpha + np.array(background, np.uint16) * (255 - alpha)
    return np.asarray((blended + 127) // 255, np.uint8)
