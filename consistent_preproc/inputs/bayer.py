"""A sensor's mosaic to RGB, as OpenCV's bilinear demosaicing does it. For NumPy's arrays and for torch's."""

from __future__ import annotations

import itertools

from typing_extensions import Literal

from .memory import Array

BayerFormat = Literal["bayer_rggb", "bayer_bggr", "bayer_grbg", "bayer_gbrg"]
"""Each is named after the colours of its upper left 2 x 2 pixels, in reading order."""

SMALLEST_SIDE = 3


def demosaic(samples: Array, format: str, rgb: Array) -> None:
    """Fills `rgb`, of shape (..., H, W, 3), from samples of shape (..., H, W) in a type that holds the sum of four."""
    colors, (height, width) = format[-4:], samples.shape[-2:]
    for top, left in itertools.product((1, 2), repeat=2):  # each of the four kinds of pixel, inside the edge
        rows, columns = slice(top, height - 1, 2), slice(left, width - 1, 2)
        for channel, color in enumerate("rgb"):
            around = [
                (down, across)
                for down, across in itertools.product((-1, 0, 1), repeat=2)
                if colors[(top + down) % 2 * 2 + (left + across) % 2] == color
            ]
            nearest = [(0, 0)] if (0, 0) in around else around
            total = sum(
                samples[..., top + down : height - 1 + down : 2, left + across : width - 1 + across : 2]
                for down, across in nearest
            )
            rgb[..., rows, columns, channel] = (total + len(nearest) // 2) // len(nearest)
    rgb[..., 0, :, :], rgb[..., -1, :, :] = rgb[..., 1, :, :], rgb[..., -2, :, :]
    rgb[..., 0, :], rgb[..., -1, :] = rgb[..., 1, :], rgb[..., -2, :]
