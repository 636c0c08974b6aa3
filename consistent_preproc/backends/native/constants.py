"""Python's names as the C core's enums (csrc/core/cp_spec.h): for the extension, and for the C kit's source."""

from __future__ import annotations

from typing import NamedTuple

from typing_extensions import get_args

from ...inputs import FORMATS
from ...plan.matrices import Matrix
from ...plan.stages import OperatorName
from ...spec import KERNELS, WARP_KERNELS, Output
from ...spec.kernels import split_kernel
from ...spec.steps import BorderMode, GrayFormula
from ...spec.warps import BoxMethod, WarpRule


def filter_and_revision(kernel: str) -> tuple[str, str]:
    library, name, revision = split_kernel(kernel)
    return f"{library}.{name}", revision or "none"


_FILTERS, _REVISIONS = zip(*map(filter_and_revision, KERNELS))

# Each in the order of its C enum.
ENUMS: dict[str, tuple[str, ...]] = {
    "op": ("resize", "window", "grayscale", "warp"),
    "filter": ("none", *dict.fromkeys(_FILTERS)),
    "revision": tuple(dict.fromkeys(_REVISIONS)),
    "formula": ("none", *get_args(GrayFormula)),
    "format": FORMATS,
    "yuv": ("none", "bt601_full", "bt709_limited", "bt709_full", "bt601_limited"),
    "border": ("none", *get_args(BorderMode)),
    "warp": ("none", *WARP_KERNELS),
    "by": tuple(rule.model_fields["rule"].default for rule in get_args(get_args(WarpRule)[0])),
    "method": get_args(BoxMethod),
    "operator": get_args(OperatorName),
    "dtype": get_args(Output.model_fields["dtype"].annotation),
}


def code_of(enum: str, name: str) -> int:
    return ENUMS[enum].index(name)


def constant_of(enum: str, name: str) -> str:
    return f"CP_{enum}_{name}".replace(".", "_").replace("@", "_").upper()


class FixedWarp(NamedTuple):
    """A cp_warp with a matrix of its own, which has three rows in any case."""

    kernel: int
    size: tuple[int, int]
    matrix: Matrix
    is_perspective: bool


class FixedFloats(NamedTuple):
    """A cp_floats. Its table is empty unless there is a float resize."""

    table: bytes
    operations: list[tuple[int, list[float]]]
    dtype: int
    scale: float
    zero_point: int


class FixedStep(NamedTuple):
    """A cp_step for an input of one size."""

    op: int
    edges: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, left, bottom and right
    kernel: tuple[int, int] = (0, 0)
    formula: int = 0
    fill: tuple[float, ...] = (0, 0, 0)
    tensor_fill: bool = False
    border: int = 0
    keeps_floats: bool = False
    warp: FixedWarp | None = None
    enlarge_kernel: tuple[int, int] = (0, 0)


class FixedForm(NamedTuple):
    """The fields of a cp_spec that say what the tensor is like."""

    channels: int
    source_channels: tuple[int, ...]
    is_planar: bool
    table: bytes
    tensor_fill: bytes
    floats: FixedFloats


class FixedSpec(NamedTuple):
    """A cp_spec for an input of one size."""

    source_size: tuple[int, int]
    steps: list[FixedStep]
    form: FixedForm
