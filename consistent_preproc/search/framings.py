"""The sizes, boxes and matrices of generated cases: those of real cameras and detectors, and the odd ones."""

from __future__ import annotations

import itertools
import math
import random
from typing import Iterator

from ..bundle.choosing import Box
from ..plan import Size
from ..plan.matrices import Matrix

CAMERAS: tuple[Size, ...] = (
    *((120, 160), (240, 320), (288, 352), (360, 640), (400, 640), (480, 640), (512, 640), (480, 720), (576, 720)),
    *((480, 848), (540, 960), (600, 800), (768, 1024), (720, 1280), (800, 1280), (960, 1280), (1024, 1280)),
    *((768, 1366), (1080, 1440), (1088, 1456), (1200, 1600), (1232, 1640), (1080, 1920), (1088, 1920), (1200, 1920)),
    *((640, 480), (1280, 720), (1920, 1080)),
)
LARGE_CAMERAS: tuple[Size, ...] = (
    *((1296, 2304), (1536, 2048), (1440, 2560), (1520, 2688), (1944, 2592), (2048, 2448), (2160, 3840), (2464, 3280)),
    *((3040, 4056), (4032, 3024), (4320, 7680), (600, 8200), (4200, 400)),
)
# A side of 1, 3 or 4 is also what code takes for the channels.
_TINY: tuple[Size, ...] = (
    *((1, 1), (2, 2), (3, 3), (4, 4), (1, 9), (9, 1), (2, 12), (3, 24), (24, 3), (4, 30), (30, 4), (7, 5), (8, 8)),
    *((12, 16), (15, 17), (16, 16), (31, 33), (32, 48), (63, 50)),
)


def special_sizes(ordinary: Size, named: list[Size]) -> Iterator[Size]:
    """`named` has the sizes that the spec names, for which code often has a branch of its own."""
    height, width = ordinary
    yield from _TINY
    for down, across in ((1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (4, 0), (0, 4), (8, 8)):
        yield height + down, width + across
    yield from ((width, height), (height, height), (width, width), (width, width + 2), (width + 2, width))
    yield from ((height, height * 21 // 20), (height * 21 // 20, height))
    for ratio in (2, 3, 5, 12):
        yield from ((width // ratio, width), (width, width // ratio))
    yield from ((columns * ratio, rows * ratio) for rows, columns in named for ratio in (1, 2))
    for rows, columns in named:
        yield from ((round(rows * ratio), round(columns * ratio)) for ratio in (0.25, 0.5, 1, 1.5, 2, 3, 4, 8))
        yield from ((rows * down, columns * across) for down, across in ((1, 2), (2, 1), (2, 4), (3, 4)))
        yield from (
            (rows, columns * 3 // 4),
            (rows * 3 // 4, columns),
            (rows - 2, columns - 2),
            (rows + 2, columns + 2),
        )


def any_size(draw: random.Random, ordinary: Size) -> Size:
    """From an eighth of the ordinary size to twice as large, and up to about 3:1."""
    side, shape = math.sqrt(ordinary[0] * ordinary[1]) * 2 ** draw.uniform(-3, 1), 2 ** draw.uniform(-0.8, 0.8)
    return max(round(side / shape), 2), max(round(side * shape), 2)


def ordinary_box(size: Size) -> Box:
    """Inside the frame, on even pixels."""
    height, width = size
    left, top, right, bottom = (2.0 * (side // 16) for side in (width, height, 7 * width, 7 * height))
    return left, top, right, bottom


def far_box(size: Size, shown: Size) -> Box:
    """In the far corner, where coordinates are largest."""
    bottom, right = (side - 2.75 for side in size)
    return max(right - shown[1], 0.0), max(bottom - shown[0], 0.0), right, bottom


def special_boxes(size: Size) -> Iterator[Box]:
    height, width = size
    inside = left, top, right, bottom = ordinary_box(size)
    for edges in ((0.0, 0.0, width, height), (-7.3, -5.6, width + 6.2, height + 9.4)):  # on the frame's, and beyond
        for is_moved in itertools.product((False, True), repeat=4):
            x1, y1, x2, y2 = (float(edge if moved else own) for own, edge, moved in zip(inside, edges, is_moved))
            yield x1, y1, x2, y2
    yield -width * 0.6, -height * 0.6, width * 0.2, height * 0.2
    yield width * 0.8, height * 0.8, width * 1.6, height * 1.6
    yield -width * 0.5, -height * 0.5, width * 1.5, height * 1.5
    for x, y in ((1, 0), (0, 1), (1, 1), (0.25, 0.25), (0.5, 0.5), (0.75, 0.75), (1.5, 1.5)):
        yield left + x, top + y, right + x, bottom + y
    for side in range(1, 8):
        yield from ((left, top, left + side, top + 4 * side), (left + 1, top + 1, left + 1 + 4 * side, top + 1 + side))
    for edge in (1.0, 2.0, 9.0):  # in the corners, where a box could be taken for shares, or for no box
        yield from ((0.0, 0.0, edge, edge), (width - edge, height - edge, float(width), float(height)))
    yield from (
        (1.0, 1.0, width - 1.0, height - 1.0),
        (0.0, top, float(width), top + 1),
        (left, 0.0, left + 1, float(height)),
    )
    yield -0.4, -0.4, width + 0.4, height + 0.4


def any_box(draw: random.Random, size: Size) -> Box:
    (top, bottom), (left, right) = (_any_span(draw, side) for side in size)
    digits = draw.choice((0, 2))
    return round(left, digits), round(top, digits), round(right, digits), round(bottom, digits)


def _any_span(draw: random.Random, side: int) -> tuple[float, float]:
    middle, half = side * draw.uniform(0.1, 0.9), max(side * 2 ** draw.uniform(-5, -1), 1)
    return middle - half, middle + half


def matrix_of(
    size: Size,
    target: Size,
    *,
    degrees: float = 10,
    zoom: float = 1.4,
    stretch: tuple[float, float] = (1, 1),
    shear: float = 0,
    center: tuple[float, float] = (0.5, 0.5),
) -> Matrix:
    """It puts `center`, in shares of the frame, in the result's middle. At a zoom of 1 the frame just covers it."""
    scale = zoom * max(target) / min(size)
    cos, sin = (scale * round(part(math.radians(degrees)), 9) for part in (math.cos, math.sin))  # alike everywhere
    a, b, d, e = cos * stretch[0], -sin * stretch[0] + shear * scale, sin * stretch[1], cos * stretch[1]
    y, x = (share * side for share, side in zip(center, size))
    return (a, b, target[1] / 2 - a * x - b * y), (d, e, target[0] / 2 - d * x - e * y)


def special_matrices(size: Size, target: Size) -> Iterator[Matrix]:
    for degrees in (0, 0.05, -0.4, 2, -10, 30, 45, -60, 90, -90, 120, 175, 180):
        yield matrix_of(size, target, degrees=degrees)
    for zoom in (0.1, 0.3, 0.7, 3, 8, 20):
        yield matrix_of(size, target, zoom=zoom)
    for stretch, degrees in itertools.product(((-1, 1), (1, -1), (1, 1.5)), (0, 10)):
        yield matrix_of(size, target, degrees=degrees, stretch=stretch)
    yield from (matrix_of(size, target, degrees=degrees, shear=0.3) for degrees in (0, 10))
    yield from (matrix_of(size, target, center=center) for center in ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 1.2)))
    for scale, shift in itertools.product((1.0, 0.5, 2.0), (0.0, -8.0, -8.5, 5.25)):
        yield (scale, 0.0, shift), (0.0, scale, shift)


def any_matrix(draw: random.Random, size: Size, target: Size) -> Matrix:
    return matrix_of(
        size,
        target,
        degrees=draw.uniform(-1, 1) * draw.choice((1, 30, 180)),
        zoom=round(2 ** draw.uniform(-2, 3), 6),
        stretch=(draw.choice((1, 1, 1, -1)), draw.choice((1, draw.uniform(0.7, 1.4)))),
        center=(draw.random(), draw.random()),
    )


def in_perspective(matrix: Matrix, size: Size, tilt: float) -> Matrix:
    """With a third row, by which the frame's middle stays where it is."""
    g, h = tilt / size[1], -tilt / 2 / size[0]
    return (*matrix, (g, h, 1 - g * size[1] / 2 - h * size[0] / 2))
