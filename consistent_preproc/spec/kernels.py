"""Kernel names. A name's bytes never change, so a library's new arithmetic gets a new name."""

import re
from typing import Any, Optional, Tuple

from pydantic import BeforeValidator, WithJsonSchema
from typing_extensions import Annotated

from ..errors import InputError, UnknownNameError, choice

PILLOW_FILTERS = ("box", "bilinear", "hamming", "bicubic", "lanczos")
PILLOW_REVISIONS = ("", "@12.2", "@13")

FORMAT_1_KERNELS = (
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
BYTE_KERNELS = (*FORMAT_1_KERNELS, "torch.bilinear_no_antialias", "torch.bicubic_no_antialias", "tensorflow.nearest")

# Which multiply-adds torch fuses is its compiler's choice, so each of its float filters has several answers.
TORCH_BUILDS = {
    "": "torch 2.14 on x86-64 with AVX2",
    "one_thread": "torch on one thread, as in a DataLoader's worker",
    "generic": "torch's build for CPUs without AVX2",
    "generic_one_thread": "torch's build for CPUs without AVX2, on one thread",
    "2.5": "torch 2.5 on x86-64, or torch on ARM",
}
FLOAT_KERNELS = (
    *(f"torch.float_bilinear@{build}".rstrip("@") for build in TORCH_BUILDS),
    *(
        f"torch.float_{name}@{build}".rstrip("@")
        for name in ("bicubic", "bilinear_antialias", "bicubic_antialias")
        for build in TORCH_BUILDS
        if "one_thread" not in build
    ),
    "tensorflow.bilinear",
)
KERNELS = (*BYTE_KERNELS, *FLOAT_KERNELS)
WARP_KERNELS = ("opencv.linear@4", "opencv.linear@5", "opencv.nearest@4", "opencv.nearest@5")


def _one_of(names: Tuple[str, ...]) -> BeforeValidator:
    def known(name: Any) -> str:
        try:
            return choice("kernel", name, names)
        except InputError as error:
            raise UnknownNameError(error.problem, advice=error.advice) from None

    return BeforeValidator(known)


Kernel = Annotated[str, _one_of(KERNELS), WithJsonSchema({"enum": list(KERNELS)})]
WarpKernel = Annotated[str, _one_of(WARP_KERNELS), WithJsonSchema({"enum": list(WARP_KERNELS)})]


def split_kernel(kernel: str) -> Tuple[str, str, str]:
    """Library, filter and revision: "pillow.bicubic@13" gives ("pillow", "bicubic", "13")."""
    name, _, revision = kernel.partition("@")
    library, _, filter_name = name.partition(".")
    return library, filter_name, revision


def builds_of(kernel: str) -> Tuple[str, ...]:
    """The kernels that are this one's filter, as each build of its library computes it."""
    return tuple(name for name in KERNELS if split_kernel(name)[:2] == split_kernel(kernel)[:2])


NEAREST_KERNELS = tuple(kernel for kernel in KERNELS if split_kernel(kernel)[1] in ("nearest", "nearest_exact"))
ANTIALIASING_KERNELS = (
    *(kernel for name in PILLOW_FILTERS for kernel in builds_of(f"pillow.{name}")),
    *("opencv.area", "torch.bilinear", "torch.bicubic", "torch.lanczos"),
    *(kernel for name in ("bilinear", "bicubic") for kernel in builds_of(f"torch.float_{name}_antialias")),
)


def for_pillow_version(kernel: str, version: Optional[str]) -> str:
    """`kernel` as that version of Pillow computes it. Other libraries' kernels are returned as they are."""
    if version is None:
        return kernel
    numbers = re.match(r"(\d{1,4})(?:\.(\d{1,4}))?(?:\.|$)", str(version))
    if not numbers:
        raise InputError(f"pillow={version!r} is not a version", "write one such as '11.3' or '13'")
    library, filter_name, _ = split_kernel(kernel)
    if library != "pillow" or filter_name == "nearest":
        return kernel
    release = (int(numbers[1]), int(numbers[2] or 0))
    return f"pillow.{filter_name}{'@13' if release >= (13, 0) else '@12.2' if release >= (12, 2) else ''}"
