"""A warp's matrix, down to its last bit: pose crops land on rounding ties, where that bit changes pixels."""

from __future__ import annotations

import math
from typing import Any, Sequence, Tuple

import numpy as np
from typing_extensions import assert_never

from .._support.host import as_host_array
from ..errors import InputError, first_line
from ..spec import AroundBox

Matrix = Tuple[Tuple[float, ...], ...]
"""From the source to the result, as OpenCV takes it: 2 x 3 for an affine warp, and 3 x 3 for a perspective one."""

f32 = np.float32
_LARGEST_EDGE = 2**24


def as_array(values: Any, what: str, dtype: Any = None) -> np.ndarray:
    """From lists, arrays or tensors on any device."""
    try:
        return as_host_array(values, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {first_line(error)}") from error


def as_matrix(values: Any, what: str) -> Matrix:
    array = as_array(values, what, np.float64)
    if array.shape not in ((2, 3), (3, 3)):
        raise InputError(f"{what} must be 2 x 3 or 3 x 3, not of shape {array.shape}")
    matrix = tuple(map(tuple, array.tolist()))
    inverted(matrix, what)
    return matrix


def inverted(matrix: Matrix, what: str = "the matrix") -> Matrix:
    """In OpenCV's order of operations. OpenCV goes on with zeros where there is no inverse, and we refuse."""
    if len(matrix) == 2:
        (a, b, c), (d, e, f) = matrix
        reciprocal = _reciprocal(a * e - b * d)
        a, b, d, e = e * reciprocal, -b * reciprocal, -d * reciprocal, a * reciprocal
        inverse: Matrix = (a, b, -a * c - b * f), (d, e, -d * c - e * f)
    else:
        (a, b, c), (d, e, f), (g, h, i) = matrix
        reciprocal = _reciprocal(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))
        adjugate = (
            (e * i - f * h, c * h - b * i, b * f - c * e),
            (f * g - d * i, a * i - c * g, c * d - a * f),
            (d * h - e * g, b * g - a * h, a * e - b * d),
        )
        inverse = tuple(tuple(entry * reciprocal for entry in row) for row in adjugate)
    if not (reciprocal and all(math.isfinite(entry) for row in inverse for entry in row)):
        raise InputError(f"{what} {[list(row) for row in matrix]} has no inverse", "check the points that it came from")
    return inverse


def _reciprocal(value: float) -> float:
    return 1 / value if value else math.nan


def box_matrix(rule: AroundBox, size: tuple[int, int], box: Sequence[float], name: str = "the box") -> Matrix:
    """mmpose's GetBBoxCenterScale and TopdownAffine, for a float32 box."""
    if not all(abs(edge) <= _LARGEST_EDGE for edge in box):
        raise InputError(f"{name} {list(box)} has an edge that is not a usable number")
    left, top, right, bottom = map(f32, box)
    if right <= left or bottom <= top:
        raise InputError(f"{name} {list(box)} is empty", "boxes are x1, y1, x2, y2")
    x, y = (right + left) * f32(0.5), (bottom + top) * f32(0.5)
    width, height, aspect = (
        (right - left) * f32(rule.padding),
        (bottom - top) * f32(rule.padding),
        f32(size[1] / size[0]),
    )
    width, height = (width, width / aspect) if width > height * aspect else (height * aspect, height)
    if rule.method == "three_points":
        matrix = centered_matrix(float(x), float(y), float(width), size)
    elif rule.method == "udp" or rule.method == "udp_numpy1":
        real = f32 if rule.method == "udp" else np.float64  # NumPy 1 widens a float32 scalar beside a Python number
        (x_scale, x_offset), (y_scale, y_offset) = _udp(real, x, width, size[1]), _udp(real, y, height, size[0])
        matrix = (x_scale, 0.0, x_offset), (0.0, y_scale, y_offset)
    else:
        assert_never(rule.method)
    inverted(matrix, f"the matrix of {name}")
    return matrix


def _udp(real: Any, center: np.float32, extent: np.float32, length: int) -> tuple[float, float]:
    scale = real(length - 1) / real(extent)
    return float(f32(scale)), float(f32(scale * (real(0.5) * real(extent) - real(center))))


def centered_matrix(x: float, y: float, width: float, size: tuple[int, int]) -> Matrix:
    """Shows `width` source pixels around (x, y). mmpose solves for it from three float32 points."""
    left = f32(x) - f32(width) * f32(0.5)
    points = (f32(x), f32(y)), (left, f32(y)), (left, f32(y) + (f32(x) - left))
    middle, half = size[0] / 2, size[1] / 2
    equations = []
    for (from_x, from_y), (to_x, to_y) in zip(points, ((half, middle), (0.0, middle), (0.0, middle + half))):
        known = [float(from_x), float(from_y), 1.0]
        equations += [[*known, 0.0, 0.0, 0.0, to_x], [0.0, 0.0, 0.0, *known, to_y]]
    entries = _solved(equations)
    return tuple(entries[:3]), tuple(entries[3:])


def _solved(rows: list[list[float]]) -> list[float]:
    """Gaussian elimination, in the order of cv2.getAffineTransform."""
    count = len(rows)
    for i in range(count):
        pivot = max(range(i, count), key=lambda row: abs(rows[row][i]))
        rows[i], rows[pivot] = rows[pivot], rows[i]
        for row in rows[i + 1 :]:
            factor = row[i] * -_reciprocal(rows[i][i])
            row[:] = [entry + factor * above for entry, above in zip(row, rows[i])]
    solution = [0.0] * count
    for i in reversed(range(count)):
        rest = rows[i][count]
        for k in range(i + 1, count):
            rest -= rows[i][k] * solution[k]
        solution[i] = rest / rows[i][i] if rows[i][i] else math.nan
    return solution


def similarity_matrix(points: Any, template: Any) -> np.ndarray:
    """The 2 x 3 matrix that best lays (x, y) points, such as a face's landmarks, on a template's.

    It turns, scales and shifts, and never mirrors. It is the least-squares fit in closed form, so it is the same on
    every machine.
    """
    given, wanted = as_array(points, "points", np.float64), as_array(template, "template", np.float64)
    if given.shape != wanted.shape or given.ndim != 2 or given.shape[1] != 2 or len(given) < 2:
        raise InputError(f"points and template must both have shape (N, 2), not {given.shape} and {wanted.shape}")
    if not (np.isfinite(given).all() and np.isfinite(wanted).all()):
        raise InputError("a point is NaN or infinite")
    means = [_sum(column) / len(given) for column in (*given.T, *wanted.T)]
    x, y, u, v = (column - mean for column, mean in zip((*given.T, *wanted.T), means))
    spread = _sum(x * x + y * y)
    if not spread:
        raise InputError("the points all lie in one place")
    cosine, sine = _sum(x * u + y * v) / spread, _sum(x * v - y * u) / spread
    from_x, from_y, to_x, to_y = means
    return np.array(
        [
            [cosine, -sine, to_x - (cosine * from_x - sine * from_y)],
            [sine, cosine, to_y - (sine * from_x + cosine * from_y)],
        ]
    )


def _sum(values: np.ndarray) -> float:
    return float(np.cumsum(values)[-1])  # in order; np.sum adds pairwise
