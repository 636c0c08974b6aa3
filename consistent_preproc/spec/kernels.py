"""Kernel names. A name's bytes never change, so a library's new arithmetic gets a new name."""

import re
from typing import Any, Optional, Tuple

from pydantic import BeforeValidator, WithJsonSchema
from typing_extensions import Annotated

from ..errors import InputError, UnknownNameError, choice

PILLOW_FILTERS = ("box", "bilinear", "hamming", "bicubic", "lanczos")
PILLOW_REVISIONS = ("", "@12.2", "@13")

KERNELS = (
    "pillow.nearest",
    *(f"pillow.{name}{revision}" for name in PILLOW_FILTERS for revision in PILLOW_REVISIONS),
    "opencv.nearest",
    "opencv.nearest_exact@4.8",
    "opencv.nearest_exact@5",
    "opencv.linear",
    "opencv.linear_exact",
    "opencv.area",
    "opencv.cubic",
    "opencv.lanczos4",
    "torch.nearest",
    "torch.nearest_exact",
    "torch.bilinear",
    "torch.bicubic",
    "torch.lanczos",
)


def _known(name: Any) -> str:
    try:
        return choice("kernel", name, KERNELS)
    except InputError as error:
        raise UnknownNameError(str(error)) from None


Kernel = Annotated[str, BeforeValidator(_known), WithJsonSchema({"enum": list(KERNELS)})]


def split_kernel(kernel: str) -> Tuple[str, str, str]:
    """Library, filter and revision: "pillow.bicubic@13" gives ("pillow", "bicubic", "13")."""
    name, _, revision = kernel.partition("@")
    library, _, filter_name = name.partition(".")
    return library, filter_name, revision


def for_pillow_version(kernel: str, version: Optional[str]) -> str:
    """`kernel` as that version of Pillow computes it. Other libraries' kernels are returned as they are."""
    if version is None:
        return kernel
    numbers = re.match(r"(\d{1,4})(?:\.(\d{1,4}))?(?:\.|$)", str(version))
    if not numbers:
        raise InputError(f"pillow={version!r} is not a version; write one such as '11.3' or '13'")
    library, filter_name, _ = split_kernel(kernel)
    if library != "pillow" or filter_name == "nearest":
        return kernel
    release = (int(numbers[1]), int(numbers[2] or 0))
    return f"pillow.{filter_name}{'@13' if release >= (13, 0) else '@12.2' if release >= (12, 2) else ''}"
