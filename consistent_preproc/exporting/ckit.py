"""export-c: the C core with one bundle's spec and cases, for devices without Python."""

from __future__ import annotations

import textwrap
from pathlib import Path

import numpy as np

from .._support.files import PathLike, as_path, check_replaceable, new_folder
from ..backends.native.cspec import pack, step_fields
from ..bundle import Bundle
from ..plan.extent import fixed_size
from ..spec import Spec
from ..spec.storage import spec_text
from ..spec.wording import describe
from .kit_cases import braced, write_cases

SOURCES = Path(__file__).parents[1] / "csrc"
_HEADER = "preproc_spec.h"
_ELEMENTS = {"float32": "float", "float16": "uint16_t /* the bits of an IEEE half */", "uint8": "uint8_t"}


def export_c(bundle: PathLike, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Writes a CMake project with the library, a C++ example, and `verify_golden` with the bundle's cases."""
    opened = Bundle(bundle)
    copied = {path.name: path for path in (SOURCES / "kit").iterdir()}
    copied.update({f"core/{path.name}": path for path in (SOURCES / "core").glob("*.[ch]")})
    written = {
        "spec.json": spec_text(opened.spec),
        _HEADER: spec_header(opened.spec),
        "preproc_spec.c": spec_source(opened.spec),
    }

    def is_ours(name: str) -> bool:
        return name in (*copied, *written, "golden_cases.h") or name.startswith(("core/", "cases/", "build/"))

    check_replaceable(folder, overwrite=overwrite, marker=_HEADER, what="a C kit", is_ours=is_ours)
    with new_folder(folder, overwrite=overwrite) as kit:
        for name in ("core", "cases"):
            (kit / name).mkdir()
        for name, path in copied.items():
            (kit / name).write_bytes(path.read_bytes())
        written["golden_cases.h"] = _banner(opened.spec) + write_cases(opened, kit / "cases")
        for name, text in written.items():
            (kit / name).write_bytes(text.encode())
    return as_path(folder)


def _banner(spec: Spec) -> str:
    words = textwrap.fill(describe(spec), 110, initial_indent=" * ", subsequent_indent=" * ")
    return f"/* Written by consistent-preproc export-c. Don't edit.\n{words}\n */\n"


def spec_header(spec: Spec) -> str:
    size = fixed_size(spec)
    sides = "/* Height and width depend on the image: see cp_measure. */"
    if size:
        sides = f"#define PREPROC_HEIGHT {size[0]}\n#define PREPROC_WIDTH {size[1]}"
    return f"""{_banner(spec)}#ifndef PREPROC_SPEC_H
#define PREPROC_SPEC_H

#include "consistent_preproc.h"

#define PREPROC_FINGERPRINT "{spec.fingerprint}"
#define PREPROC_APPLY_EXIF {int(spec.decode.exif != "ignore")} /* whether your decoder must turn a file upright */
#define PREPROC_CHANNELS {spec.output.channel_count}
{sides}

typedef {_ELEMENTS[spec.output.dtype]} preproc_element;

#ifdef __cplusplus
extern "C" {{
#endif
extern const cp_spec preproc_spec;
#ifdef __cplusplus
}}
#endif

#endif
"""


def spec_source(spec: Spec) -> str:
    packed = pack(spec)
    size = len(packed.tensor_fill)
    table, fill = (
        [f"0x{bits:0{2 * size}x}" for bits in np.frombuffer(content, f"u{size}").tolist()]
        for content in (packed.table, packed.tensor_fill)
    )
    steps = ""
    for step in spec.steps:
        fields = {name: [constant.source for constant in values] for name, values in step_fields(step).items()}
        lines = [
            f"        .{name} = {braced(values) if values[1:] else values[0]},\n" for name, values in fields.items()
        ]
        steps += f"    {{\n{''.join(lines)}    }},\n"
    return f"""{_banner(spec)}#include "{_HEADER}"

static const cp_step steps[] = {{
{steps or "    {0}, /* unused: C has no empty arrays */"}}};

/* The bits of each channel's 256 values, so that no compiler can round them. */
static const uint{8 * size}_t table[] = {{
{textwrap.fill(", ".join(table), 110, initial_indent="    ", subsequent_indent="    ")}
}};
static const uint{8 * size}_t tensor_fill = {fill[0]};

const cp_spec preproc_spec = {{
    .steps = steps,
    .step_count = {len(spec.steps)},
    .channels = {packed.channels},
    .source_channel = {braced(packed.source_channels)},
    .planar = {int(packed.planar)},
    .element_bytes = {size},
    .table = table,
    .tensor_fill = &tensor_fill,
}};
"""
