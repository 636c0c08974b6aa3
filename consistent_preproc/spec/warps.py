"""The rules by which a warp finds its matrix. `plan/ops/warp.py` holds their arithmetic."""

from typing import Any, Literal, Tuple, Union

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import Annotated

from ..errors import SpecError
from .base import Length, Model, Positive, Real

BoxMethod = Literal["three_points", "udp", "udp_numpy1"]


def _rows(matrix: Any) -> Any:
    rows = matrix.tolist() if hasattr(matrix, "tolist") else matrix
    is_nested = isinstance(rows, (list, tuple)) and all(isinstance(row, (list, tuple)) for row in rows)
    if not is_nested or len(rows) not in (2, 3) or any(len(row) != 3 for row in rows):
        raise ValueError(f"expected 2 or 3 rows of 3 numbers, not {rows!r:.60}")
    return rows


Rows = Annotated[Tuple[Tuple[Real, Real, Real], ...], BeforeValidator(_rows)]


class GivenMatrix(Model):
    """Each call of `warps` brings its own. An image that comes without one is not warped."""

    rule: Literal["given"] = "given"


class FixedMatrix(Model):
    """From the source to the result, as OpenCV takes it: 2 x 3 for an affine warp, 3 x 3 for a perspective one."""

    rule: Literal["matrix"] = "matrix"
    matrix: Rows

    @model_validator(mode="after")
    def _has_an_inverse(self) -> "FixedMatrix":
        (a, b, c), (d, e, f), (g, h, i) = (*self.matrix, (0, 0, 1))[:3]
        if not a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g):
            raise SpecError("has no inverse", ["matrix"], advice="check the points that it came from")
        return self


class AroundBox(Model):
    """mmpose's top-down rule: the box, times `padding` and widened to the result's aspect ratio, fills the result."""

    rule: Literal["box"] = "box"
    padding: Positive = 1.25
    method: BoxMethod = "three_points"


class WholeImage(Model):
    """mmpose's bottom-up rule. The image fits inside the size, or covers it, and the result grows to a multiple."""

    rule: Literal["whole_image"] = "whole_image"
    covers: bool = False
    multiple: Length = 32


WarpRule = Annotated[Union[GivenMatrix, FixedMatrix, AroundBox, WholeImage], Field(discriminator="rule")]
