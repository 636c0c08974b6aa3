"""export-c: the C core with one bundle's spec and cases, for devices without Python."""

from __future__ import annotations

from pathlib import Path

from .._support.files import PathLike, as_path, check_replaceable, new_folder
from ..bundle import Bundle
from ..spec.storage import spec_text
from .kit_cases import write_cases
from .kit_spec import HEADER, banner, spec_header, spec_source

SOURCES = Path(__file__).parents[1] / "csrc"


def export_c(bundle: PathLike, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Writes a CMake project with the library, a C++ example, and `verify_golden` with the bundle's cases."""
    opened = Bundle(bundle)
    copied = {path.name: path for path in (SOURCES / "kit").iterdir()}
    copied.update({f"core/{path.name}": path for path in (SOURCES / "core").glob("*.[ch]")})
    written = {
        "spec.json": spec_text(opened.spec),
        HEADER: spec_header(opened.spec),
        "preproc_spec.c": spec_source(opened.spec),
    }

    def is_ours(name: str) -> bool:
        return name in (*copied, *written, "golden_cases.h") or name.startswith(("core/", "cases/", "build/"))

    check_replaceable(folder, overwrite=overwrite, marker=HEADER, what="a C kit", is_ours=is_ours)
    with new_folder(folder, overwrite=overwrite) as kit:
        for name in ("core", "cases"):
            (kit / name).mkdir()
        for name, path in copied.items():
            (kit / name).write_bytes(path.read_bytes())
        written["golden_cases.h"] = banner(opened.spec) + write_cases(opened, kit / "cases")
        for name, text in written.items():
            (kit / name).write_bytes(text.encode())
    return as_path(folder)
