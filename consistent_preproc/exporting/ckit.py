"""export-c: the C core with one bundle's spec and cases, for devices without Python."""

from __future__ import annotations

import textwrap
import zlib
from pathlib import Path
from typing import Iterable

import numpy as np

from ..backends.cspec import YUV_NAMES, pack, step_fields
from ..bundle import Bundle, Case
from ..errors import UnavailableError
from ..files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from ..pipeline import Pipeline
from ..plan.extent import fixed_size
from ..spec import Spec
from ..spec.storage import spec_text
from ..spec.wording import describe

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
    with new_folder(folder) as kit:
        for name in ("core", "cases"):
            (kit / name).mkdir()
        for name, path in copied.items():
            (kit / name).write_bytes(path.read_bytes())
        cases = "".join(_write_case(opened, case, kit / "cases") for case in opened.cases)
        written["golden_cases.h"] = f"{_banner(opened.spec)}static const golden_case golden_cases[] = {{\n{cases}}};\n"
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
#define PREPROC_APPLY_EXIF {int(spec.decode.exif == "apply")} /* whether your decoder must turn a file upright */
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
            f"        .{name} = {_braced(values) if values[1:] else values[0]},\n" for name, values in fields.items()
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
    .source_channel = {_braced(packed.source_channels)},
    .planar = {int(packed.planar)},
    .element_bytes = {size},
    .table = table,
    .tensor_fill = &tensor_fill,
}};
"""


def _braced(values: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, values))}}}"


def _write_case(bundle: Bundle, case: Case, folder: Path) -> str:
    """Writes the case's pixels and tensor, and returns its golden_case."""
    frame = bundle.recorded_frame(case)
    if frame is None:
        raise UnavailableError(
            f"{bundle.folder / case.input}: decodes differently here, so its recorded pixels can't go into the kit; "
            "run export-c on the machine that recorded the bundle"
        )
    if case.raw:
        name, pixels = (
            f"{case.raw.format}-{zlib.crc32(case.input.encode()):08x}.frame",
            read_bytes(bundle.folder / case.input),
        )
    else:
        name, pixels = f"{case.name}.rgb", frame.rgb().tobytes()
    files = []
    for file_name, content in ((name, pixels), (f"{case.name}.tensor", bundle.tensor(case).tobytes())):
        (folder / file_name).write_bytes(content)
        files.append(_braced([f'"{file_name}"', len(content), f"0x{zlib.crc32(content):08x}u"]))
    in_model = [1.5, 2.25, 17.0, 11.75]
    in_source = Pipeline(bundle.spec).geometry(bundle.source_size(case)).boxes_to_source(in_model, clip=False)
    layout = [
        f"CP_FORMAT_{case.raw.format if case.raw else 'rgb'}".upper(),
        f"CP_YUV_{YUV_NAMES[frame.yuv] if frame.yuv else 'bt601_limited'}".upper(),
        _braced(frame.size),
        str(case.raw.pitch if case.raw else frame.size[1] * 3),
        str(int(case.box is not None)),
        _braced(case.box or (0, 0, 0, 0)),
    ]
    lines = [
        f'"{case.name}"',
        ", ".join(files),
        ", ".join(layout),
        f"{_braced(in_model)}, {_braced(in_source.tolist())}",
    ]
    return "    {" + ",\n     ".join(lines) + "},\n"
