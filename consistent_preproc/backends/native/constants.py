"""Python's names as the C core's enums (csrc/core/cp_spec.h): for the extension, and for the C kit's source."""

from __future__ import annotations

from typing import NamedTuple, get_args

from ...inputs import FORMATS
from ...spec import KERNELS
from ...spec.kernels import split_kernel
from ...spec.steps import GrayFormula


def filter_and_revision(kernel: str) -> tuple[str, str]:
    library, name, revision = split_kernel(kernel)
    return f"{library}.{name}", revision or "none"


_FILTERS, _REVISIONS = zip(*map(filter_and_revision, KERNELS))

# Each in the order of its C enum.
ENUMS: dict[str, tuple[str, ...]] = {
    "op": ("resize", "window", "grayscale"),
    "filter": ("none", *dict.fromkeys(_FILTERS)),
    "revision": tuple(dict.fromkeys(_REVISIONS)),
    "formula": ("none", *get_args(GrayFormula)),
    "format": FORMATS,
}


def code_of(enum: str, name: str) -> int:
    return ENUMS[enum].index(name)


def constant_of(enum: str, name: str) -> str:
    return f"CP_{enum}_{name}".replace(".", "_").upper()


class FixedStep(NamedTuple):
    """A cp_step for an input of one size."""

    op: int
    edges: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, left, bottom and right
    kernel: tuple[int, int] = (0, 0)
    formula: int = 0
    fill: tuple[float, ...] = (0, 0, 0)
    tensor_fill: bool = False
