"""Colour conversions, as integer constants."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from typing_extensions import assert_never

from ..errors import InputError, choice
from ..spec.steps import GrayFormula


class GrayRule(NamedTuple):
    """gray = (weights . RGB + bias - dip[R, G]) // divisor, where most formulas have no dip."""

    weights: tuple[int, int, int]
    bias: int
    divisor: int
    dip: np.ndarray | None = None


@functools.lru_cache(maxsize=None)
def gray_rule(formula: GrayFormula) -> GrayRule:
    if formula == "pillow":
        return GrayRule((19595, 38470, 7471), 2**15, 2**16)
    if formula == "opencv":
        return GrayRule((9798, 19235, 3735), 2**14, 2**15)
    if formula == "torchvision_tensor" or formula == "torchvision_v2_tensor":
        return GrayRule((2989, 5870, 1140), 0, 10000, _float32_dips(fused=formula == "torchvision_v2_tensor"))
    assert_never(formula)


def _float32_dips(fused: bool) -> np.ndarray:
    """torchvision truncates a float32 sum, which may land just under a whole number that it should equal.

    For a given red and green at most one blue makes the exact sum whole, so a 256 x 256 table holds every case.
    """
    red, green = np.mgrid[:256, :256]
    blue_by_remainder = np.zeros(10000, np.int64)
    blue_by_remainder[-1140 * np.arange(256) % 10000] = np.arange(256)
    blue = blue_by_remainder[(2989 * red + 5870 * green) % 10000]
    total = np.zeros(red.shape, np.float32)
    for level, weight in ((red, 0.2989), (green, 0.587), (blue, 0.114)):
        product = level * float(np.float32(weight))  # exact in float64, as inside a fused multiply-add
        total = (total.astype(np.float64) + (product if fused else product.astype(np.float32))).astype(np.float32)
    return np.asarray(np.trunc(total) < (2989 * red + 5870 * green + 1140 * blue) // 10000, np.uint8)


class YuvRule(NamedTuple):
    """With y = max(Y - black, 0) * luma + 2**19, R is sat((y + red_v * (V - 128)) >> 20), and so on."""

    black: int
    luma: int
    red_v: int
    green_u: int
    green_v: int
    blue_u: int


YUV_BITS = 20
YUV_MATRICES = ("bt601", "bt709")
YUV_RANGES = ("limited", "full")


def yuv_conversion(matrix: str | None, yuv_range: str | None) -> tuple[str, str]:
    """Both names, checked. Neither has a default, since cameras differ and the wrong one shifts every colour."""
    if not (matrix and yuv_range):
        raise InputError(
            "a YUV frame must name its matrix and its range (--matrix and --range in a command). HD video usually "
            "has matrix='bt709', range='limited'",
            "cv2.cvtColor takes every frame for matrix='bt601', range='limited'; "
            "and an MJPEG webcam has matrix='bt601', range='full'",
        )
    return choice("matrix", matrix, YUV_MATRICES), choice("range", yuv_range, YUV_RANGES)


def settled_conversion(matrix: str | None, yuv_range: str | None, seen: set[tuple[str, str]]) -> tuple[str, str]:
    """What is not named is taken from the conversions `seen` in the user's frames, if only one of those fits."""
    named = matrix and choice("matrix", matrix, YUV_MATRICES), yuv_range and choice("range", yuv_range, YUV_RANGES)
    fitting = [pair for pair in seen if all(name in (None, own) for name, own in zip(named, pair))]
    return fitting[0] if len(fitting) == 1 else yuv_conversion(matrix, yuv_range)


@functools.lru_cache(maxsize=None)
def yuv_rule(matrix: str, yuv_range: str) -> YuvRule:
    if (matrix, yuv_range) == ("bt601", "limited"):
        return YuvRule(16, 1220542, 1673527, -409993, -852492, 2116026)  # OpenCV's, from three decimals
    red, blue = (0.299, 0.114) if matrix == "bt601" else (0.2126, 0.0722)
    green = 1 - red - blue
    black, luma, chroma = (16, 255 / 219, 255 / 224) if yuv_range == "limited" else (0, 1.0, 1.0)
    red_v, blue_u = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma
    factors = luma, red_v, -blue_u * blue / green, -red_v * red / green, blue_u
    return YuvRule(black, *(round(factor * 2**YUV_BITS) for factor in factors))


YUV_NAMES = {yuv_rule(matrix, kind): (matrix, kind) for matrix in YUV_MATRICES for kind in YUV_RANGES}
