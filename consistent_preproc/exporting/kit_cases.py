"""A bundle's cases as the C kit's verify_golden takes them: golden_cases.h, and the files that it names.

None of them holds the user's pixels. A generated frame of the same size and format takes the place of each image.
"""

from __future__ import annotations

import textwrap
import zlib
from pathlib import Path
from typing import Iterable, Iterator

import numpy as np

from .._support.files import read_bytes
from .._support.version import __version__
from ..bundle import Bundle, Case
from ..bundle.manifest import MANIFEST, SEED, array_digest, file_digest
from ..bundle.rawframes import as_frame, camera_layout, generated_array, layout_words
from ..checks.verify.scope import FIXED_CASES
from ..errors import UnavailableError
from ..inputs import HOST
from ..mistakes.probes import pattern_tables
from ..pipeline import Pipeline
from ..plan import make_plan
from ..plan.color import YUV_NAMES
from ..plan.geometry import Geometry
from ..plan.matrices import Matrix
from ..spec.wording import by

_LARGEST_STORED_TENSOR = 1_000_000  # bytes. A YOLO input has five million, for each of thirty cases


def braced(values: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, values))}}}"


def wrapped(text: str, indent: str = "    ") -> str:
    return textwrap.fill(text, 110, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def c_string(text: str) -> str:
    """With all but plain ASCII in octal, since names in a model may hold anything."""
    plain = set(range(32, 127)) - set(b'"?\\')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


def c_matrix(matrix: Matrix) -> str:
    """A cp_matrix. Hexadecimal floats are exact."""
    return braced([braced(braced(float(entry).hex() for entry in row) for row in matrix), int(len(matrix) == 3)])


def c_array(type: str, name: str, entries: Iterable[str]) -> str:
    lines = "".join(f"    {entry},\n" for entry in entries)
    return f"\nstatic const {type} {name}[] = {{\n{lines}}};\n"


def write_cases(bundle: Bundle, folder: Path) -> str:
    """Writes the files into `folder`, and returns the header's text."""
    like_the_users = list(_like_the_users(bundle))
    cases = [*kit_probes(bundle), *like_the_users]
    timed = {case.name for case in like_the_users or cases}
    seeds = list(dict.fromkeys(case.seed for case in cases if case.seed))
    coverage = bundle.manifest.coverage
    scope = f"{FIXED_CASES} Record a new one, and export that."
    if coverage:
        scope = (
            f"The cases tell the spec from {coverage.told} wrong ports of it, and not from {len(coverage.untold)} more."
        )
    tables = "".join(_seed_tables(number, seed) for number, seed in enumerate(seeds))
    entries = "".join(_write_case(bundle, case, seeds, folder, case.name in timed) for case in cases)
    defined = f'#define GOLDEN_SCOPE "{scope}"\n'
    defined += f'#define GOLDEN_VERSION "{__version__}"\n'
    defined += f'#define GOLDEN_BUNDLE_SHA256 "{file_digest(bundle.folder, MANIFEST)}"\n'
    if window := bundle.spec.decode.window:
        levels = HOST.windowed(np.arange(2**16), *window)
        defined += f"#define GOLDEN_WINDOW_CRC32 0x{zlib.crc32(levels.tobytes()):08x}u /* of every sample's level */\n"
    return f"{defined}\n{tables}static const golden_case golden_cases[] = {{\n{entries}}};\n"


def kit_probes(bundle: Bundle) -> list[Case]:
    """The first of the kit's cases, in their order."""
    return [case for case in bundle.all_cases if case.is_probe and _is_for_the_kit(bundle, case)]


def _like_the_users(bundle: Bundle) -> Iterator[Case]:
    """A generated case for each size, format and box that the user's images have."""
    reference = Pipeline(bundle.spec, backend="reference")
    own = (case for case in bundle.all_cases if not case.is_probe and _is_for_the_kit(bundle, case))
    by_form = {(case.raw or camera_layout("rgb", case.decoded_size), case.box): case for case in own}
    for number, ((layout, box), case) in enumerate(by_form.items(), 1):
        frame = as_frame(generated_array(layout, SEED), layout, bundle.spec.decode)
        yield Case(
            name=f"like-yours-{number}-{layout_words(layout)}-{by(layout.size)}",
            seed=SEED,
            origin="probe",
            raw=layout,
            box=box,
            decoded_size=layout.size,
            tensor_shape=case.tensor_shape,
            tensor_sha256=array_digest(reference.run_frame(bundle.cropped(case, frame))),
        )


def _is_for_the_kit(bundle: Bundle, case: Case) -> bool:
    """The kit starts at pixels, so it has no use for what tests a decoder, or alpha compositing."""
    if case.raw is None:
        return case.pixels is not None
    return not (case.raw.format in ("rgba", "bgra") and bundle.spec.decode.alpha == "composite")


def _seed_tables(number: int, seed: str) -> str:
    tables = ", ".join(braced(table.ravel().tolist()) for table in pattern_tables(seed))
    return f"static const golden_seed seed_{number} = {{\n{wrapped(tables)}\n}};\n\n"


def file_entry(content: bytes, folder: Path, name: str | None) -> str:
    """A golden_file. Without a name, only its checksum is kept."""
    if name:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return braced([c_string(name) if name else "NULL", len(content), f"0x{zlib.crc32(content):08x}u"])


def _write_case(bundle: Bundle, case: Case, seeds: list[str], folder: Path, is_timed: bool) -> str:
    """Writes the case's pixels and tensor, unless it is generated, and returns its golden_case."""
    frame, raw = bundle.recorded_frame(case), case.raw
    if frame is None:
        problem = "decodes differently here, so its recorded pixels can't go into the kit"
        raise UnavailableError(problem, "run export-c on the machine that recorded the bundle", bundle.path(case))
    if case.seed:
        pixels = f"&seed_{seeds.index(case.seed)}, {{NULL, 0, 0}}"
    elif raw:
        name = f"{raw.format}-{zlib.crc32(str(case.input).encode()):08x}.frame"
        pixels = "NULL, " + file_entry(read_bytes(bundle.path(case)), folder, name)
    else:
        pixels = "NULL, " + file_entry(frame.rgb().tobytes(), folder, f"{case.name}.rgb")
    content = bundle.tensor(case).tobytes()
    is_stored = not case.seed and len(content) <= _LARGEST_STORED_TENSOR
    tensor = file_entry(content, folder, f"{case.name}.tensor" if is_stored else None)

    in_model = [1.5, 2.25, 17.0, 11.75]
    source = bundle.cropped(case, frame)
    geometry = Geometry(make_plan(bundle.spec, source.size, source.matrix))
    in_source = geometry.points_to_source(np.reshape(in_model, (2, 2))).ravel()
    if source.matrix is None:
        in_source = geometry.boxes_to_source(in_model, clip=False)
    layout = [
        f"CP_FORMAT_{raw.format if raw else 'rgb'}".upper(),
        f"CP_YUV_{'_'.join(YUV_NAMES[frame.yuv]) if frame.yuv else 'none'}".upper(),
        braced(frame.size),
        str(raw.pitch if raw else frame.size[1] * 3),
        str(int(case.box is not None)),
        braced(case.box or (0, 0, 0, 0)),
    ]
    lines = [
        f'"{case.name}"',
        f"{pixels}, {tensor}",
        ", ".join(layout),
        f"{int(bool(case.warp))}, {c_matrix(case.warp or ((0, 0, 0), (0, 0, 0)))}",
        f"{braced(in_model)}, {braced(in_source.tolist())}, {int(is_timed)}",
    ]
    return "    {" + ",\n     ".join(lines) + "},\n"
