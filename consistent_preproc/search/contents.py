"""What a generated frame shows. Code with a branch on brightness, contrast, colour or borders takes it on one."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np

from ..mistakes.probes import blocks, noise, pattern, tiled_noise
from ..plan import Size

Painter = Callable[[Size, str], np.ndarray]

DETAILED = "detailed"
OPACITIES = {"opaque": 255, "half transparent": 128, "wholly transparent": 0}  # of a frame with alpha


class Content(NamedTuple):
    paint: Painter
    is_plain: bool = False  # one colour, which no resize or crop changes
    needs_color: bool = False


def _detailed(size: Size, seed: str) -> np.ndarray:
    return pattern(size, 3, seed)


def _plain(red: int, green: int, blue: int) -> Content:
    return Content(lambda size, seed: np.full((*size, 3), (red, green, blue), np.uint8), True, red != green)


def _between(low: int | tuple[int, ...], high: int | tuple[int, ...]) -> Painter:
    """Detail within these levels, which may differ from channel to channel."""

    def paint(size: Size, seed: str) -> np.ndarray:
        table = np.linspace(np.resize(low, 3), np.resize(high, 3), 256).round().astype(np.uint8)
        pixels = _detailed(size, seed)
        return np.dstack([table[:, channel].take(pixels[..., channel]) for channel in range(3)])

    return paint


def _barred(level: int, *axes: int) -> Painter:
    def paint(size: Size, seed: str) -> np.ndarray:
        pixels = _between(40, 215)(size, seed)
        for axis in axes:
            lines, width = pixels.swapaxes(0, axis), -(-size[axis] // 6)
            lines[:width] = lines[-width:] = level
        return pixels

    return paint


def _with_marks(ground: Painter, level: int, share: float) -> Painter:
    def paint(size: Size, seed: str) -> np.ndarray:
        is_marked = noise((24, 24, 1), seed) < 256 * share
        is_marked[12, 12] = True
        return np.where(blocks(size, is_marked), np.uint8(level), ground(size, seed))

    return paint


def _in_two_parts(is_second: Callable[[np.ndarray, np.ndarray, Size], np.ndarray]) -> Painter:
    """Dark detail, and bright detail where a test of the row and the column holds."""

    def paint(size: Size, seed: str) -> np.ndarray:
        y, x, _ = np.ogrid[: size[0], : size[1], :1]
        return np.where(is_second(y, x, size), _between(200, 255)(size, seed), _between(0, 55)(size, seed))

    return paint


def _plain_in(thirds: Any, color: tuple[int, int, int]) -> Painter:
    """`thirds` is an index into a grid of three by three."""

    def paint(size: Size, seed: str) -> np.ndarray:
        is_plain = np.zeros((3, 3, 1), bool)
        is_plain[thirds] = True
        return np.where(blocks(size, is_plain), np.array(color, np.uint8), _detailed(size, seed))

    return paint


def _nearly_gray(size: Size, seed: str) -> np.ndarray:
    return np.asarray(_between(0, 251)(size, seed)[..., [0, 0, 0]] + np.array([4, 2, 0], np.uint8))


def _with_specks(size: Size, seed: str) -> np.ndarray:
    specks = tiled_noise(size, seed, (61, 67))[..., :1]
    return np.where(specks < 2, np.uint8(0), np.where(specks > 253, np.uint8(255), _smooth(size, seed)))


def _smooth(size: Size, seed: str) -> np.ndarray:
    y, x, channel = np.ogrid[: size[0], : size[1], :3]
    return np.asarray(30 + y * (40 + 30 * channel) // size[0] + x * (100 - 30 * channel) // size[1], np.uint8)


# Each key completes the sentence "the frame is ...".
CONTENTS: dict[str, Content] = {
    DETAILED: Content(_detailed),
    "black": _plain(0, 0, 0),
    "nearly black (levels 0 and 1)": Content(_between(0, 1)),
    "very dark (levels up to 15)": Content(_between(0, 15)),
    "dark (levels up to 60)": Content(_between(0, 60)),
    "dim (levels up to 127)": Content(_between(0, 127)),
    "dark with a bright spot": Content(_with_marks(_between(0, 24), 255, 0.005)),
    "dark with light marks": Content(_with_marks(_between(5, 25), 240, 0.1)),
    "white": _plain(255, 255, 255),
    "nearly white (levels from 245)": Content(_between(245, 255)),
    "bright (levels from 180)": Content(_between(180, 255)),
    "a light page with dark marks": Content(_with_marks(_between(235, 250), 10, 0.1)),
    "half overexposed": Content(_with_marks(_detailed, 255, 0.5)),
    "half black": Content(_with_marks(_detailed, 0, 0.5)),
    "plain dark gray": _plain(64, 64, 64),
    "plain gray": _plain(128, 128, 128),
    "plain light gray": _plain(192, 192, 192),
    "of one colour": _plain(200, 120, 60),
    "nearly flat (levels 126 to 130)": Content(_between(126, 130)),
    "low in contrast (levels 100 to 150)": Content(_between(100, 150)),
    "without black or white (levels 24 to 228)": Content(_between(24, 228)),
    "without colour": Content(lambda size, seed: _detailed(size, seed)[..., [0, 0, 0]], needs_color=True),
    "nearly without colour": Content(_nearly_gray, needs_color=True),
    "without blue": Content(_between(0, (255, 255, 0)), needs_color=True),
    "mostly red": Content(_between((160, 0, 0), (255, 70, 70)), needs_color=True),
    "mostly green": Content(_between((0, 160, 0), (70, 255, 70)), needs_color=True),
    "mostly blue": Content(_between((0, 0, 160), (70, 70, 255)), needs_color=True),
    "saturated (levels 0 and 255 only)": Content(lambda size, seed: _between(0, 1)(size, seed) * np.uint8(255)),
    "smooth": Content(_smooth),
    "noisy": Content(lambda size, seed: tiled_noise(size, seed, (61, 67))),
    "smooth with dead and hot pixels": Content(_with_specks),
    "striped row by row": Content(_in_two_parts(lambda y, x, size: y % 2 == 1)),
    "striped column by column": Content(_in_two_parts(lambda y, x, size: x % 2 == 1)),
    "bright above and dark below": Content(_in_two_parts(lambda y, x, size: 2 * y < size[0])),
    "dark above and bright below": Content(_in_two_parts(lambda y, x, size: 2 * y >= size[0])),
    "dark on the left and bright on the right": Content(_in_two_parts(lambda y, x, size: 2 * x >= size[1])),
    "dark in its corners": Content(
        _in_two_parts(lambda y, x, size: np.hypot(y / size[0] - 0.5, x / size[1] - 0.5) < 0.45)
    ),
    "between black bars at the top and bottom": Content(_barred(0, 0)),
    "between black bars on the left and right": Content(_barred(0, 1)),
    "inside a black border": Content(_barred(0, 0, 1)),
    "inside a white border": Content(_barred(255, 0, 1)),
    "inside a gray border": Content(_barred(114, 0, 1)),
    "plain green in its lowest third": Content(_plain_in(np.s_[2:], (0, 135, 0))),
    "plain gray in its lowest third": Content(_plain_in(np.s_[2:], (128, 128, 128))),
    "black in its lowest third": Content(_plain_in(np.s_[2:], (0, 0, 0))),
    "plain blue in its top third": Content(_plain_in(np.s_[:1], (110, 160, 235))),
    "white in its top third": Content(_plain_in(np.s_[:1], (255, 255, 255))),
    "black in its left third": Content(_plain_in(np.s_[:, :1], (0, 0, 0))),
    "white in its right third": Content(_plain_in(np.s_[:, 2:], (255, 255, 255))),
    **dict.fromkeys(OPACITIES, Content(_detailed)),
}


class Touch(NamedTuple):
    """A small change to a frame: the `part` of an array of some height and width gets these `bits` flipped."""

    part: Callable[[int, int], tuple[slice, ...]]
    bits: int = 0x80


def _patch(height: int, width: int) -> tuple[slice, ...]:
    """Off every grid that code might sample a frame on."""
    return tuple(slice(side // 32 * 16 + 1, side // 32 * 16 + 8) for side in (height, width))


# Each key completes the sentence "the frame differs from the last one ...".
TOUCHES: dict[str, Touch] = {
    "in a small patch": Touch(_patch),
    "by one level": Touch(lambda height, width: (slice(None),), bits=1),
    "in its first rows": Touch(lambda height, width: (slice(height // 4),)),
    "in its last rows, or a YUV frame's chroma": Touch(lambda height, width: (slice(height * 3 // 4, None),)),
    "in its odd rows and columns": Touch(lambda height, width: (slice(1, None, 2), slice(1, None, 2))),
    "in its last channel": Touch(lambda height, width: (slice(None), slice(None), slice(-1, None))),
}
