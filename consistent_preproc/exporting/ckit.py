"""export-c: the C core with one bundle's spec and cases, for devices without Python."""

from __future__ import annotations

from pathlib import Path

from .._support.files import PathLike, as_path, check_replaceable, new_folder
from ..bundle import Bundle
from ..spec.storage import spec_text
from .kit_cases import write_cases
from .kit_spec import HEADER, banner, spec_header, spec_source

SOURCES = Path(__file__).parents[1] / "csrc"


def export_c(bundle: PathLike, folder: PathLike, *, overwrite: bool = False, cuda: bool = False) -> Path:
    """Writes a CMake project with the library, a C++ example, and `verify_golden` with the bundle's cases.

    With `cuda`, the library also runs on NVIDIA GPUs, and `verify_golden` checks that too.
    """
    opened = Bundle(bundle)
    files = {
        **{path.name: path.read_bytes() for path in (SOURCES / "kit").iterdir()},
        **_sources_in("core"),
        "spec.json": spec_text(opened.spec).encode(),
        HEADER: spec_header(opened.spec).encode(),
        "preproc_spec.c": spec_source(opened.spec).encode(),
    }
    ours = {*files, "golden_cases.h"}

    def is_ours(name: str) -> bool:
        return name in ours or name.startswith(("core/", "cuda/", "cases/", "build/"))

    if cuda:
        files.update({**_sources_in("cuda"), "cuda/kernel_ptx.c": _kernel_as_c().encode()})
    else:
        del files["example_cuda.cpp"]
    check_replaceable(folder, overwrite=overwrite, marker=HEADER, what="a C kit", is_ours=is_ours)
    with new_folder(folder, overwrite=overwrite) as kit:
        (kit / "cases").mkdir()
        on_cuda = "#define GOLDEN_ON_CUDA\n" if cuda else ""
        files["golden_cases.h"] = (banner(opened.spec) + on_cuda + write_cases(opened, kit / "cases")).encode()
        for name, content in files.items():
            (kit / name).parent.mkdir(exist_ok=True)
            (kit / name).write_bytes(content)
    return as_path(folder)


def _sources_in(folder: str) -> dict[str, bytes]:
    return {f"{folder}/{path.name}": path.read_bytes() for path in (SOURCES / folder).glob("*.[ch]")}


def _kernel_as_c() -> str:
    """As numbers, since ISO C promises no string literal of this length."""
    lines = (SOURCES / "cuda/kernel.ptx").read_bytes().splitlines(keepends=True)
    numbers = "".join(f"{','.join(map(str, line))},\n" for line in lines)
    return f"/* The kernel's PTX, which the driver compiles. */\nconst char cp_kernel_ptx[] = {{\n{numbers}0}};\n"
