"""export-c: the C core with one bundle's spec and cases, for devices without Python."""

from __future__ import annotations

import fnmatch
import re
import zlib
from pathlib import Path

from .._support.files import PathLike, as_path, check_replaceable, new_folder, read_bytes
from .._support.version import __version__
from ..adapters import ModelInputs, OtherInput, Reading
from ..bundle import Bundle
from ..bundle.models import ModelChoice, as_taken_by, inputs_of, is_own, other_inputs_of
from ..errors import InputError
from ..runtimes import Port, Runtime, model_file
from ..spec.storage import spec_text
from .kit_cases import c_string, write_cases
from .kit_head import KitHead
from .kit_inputs import inputs_source
from .kit_model import CHECK_ELSEWHERE, KitModel, runs_in_a_kit
from .kit_spec import BANNER_START, HEADER, banner, spec_header, spec_source

SOURCES = Path(__file__).parents[1] / "csrc"
_CASES, _MODEL = "golden_cases.h", "golden_model.h"
_NO_ONNXRUNTIME = (
    "this build has no onnxruntime. Configure it with -DONNXRUNTIME_ROOT=FOLDER, "
    "or pass --no-model to check the tensors alone."
)
_UNNAMED = "consistent_preproc"  # the CMake target of a kit without a name
_TAKEN = {
    *("all", "clean", "help", "install", "preinstall", "package", "test", "depend", "edit_cache", "rebuild_cache"),
    *("debug", "optimized", "general", "public", "private", "interface"),
    *("c", "m", "dl", "pthread", "onnxruntime"),
    *("cp", "preproc", "golden", "verify_golden", "example", "example_cuda"),
}


def export_c(
    bundle: PathLike,
    folder: PathLike,
    *,
    name: str | None = None,
    overwrite: bool = False,
    cuda: bool = False,
    with_images: bool = False,
    model: PathLike | None = None,
    model_input: str | None = None,
) -> Path:
    """Writes a CMake project with the library, a C++ example, and `verify_golden` with the bundle's cases and model.

    With a `name`, it has NAME_spec.h, the symbol NAME_spec and the CMake target NAME, so that one program can link any
    number of kits. With `cuda`, the library also runs on NVIDIA GPUs, and `verify_golden` checks that too.

    The kit holds none of your images. `with_images` adds the model's input and outputs for each, which its check needs
    for a detector or at a reduced precision. Those inputs are your pictures, at the model's size.
    With a `model`, the kit's tensor is that file's input, as with `load`.
    """
    _check_name(name)
    opened, checksum = Bundle(bundle), _core_checksum()
    if with_images and all(case.is_probe for case in opened.model_cases):
        problem = "has no model's outputs on your images, and only those need --with-images (with_images=True)"
        raise InputError(problem, "leave it out, or record the bundle with a model and --images", bundle)
    if model is None and model_input is not None:
        raise InputError("model_input says how to read a file", "name that with --model (model=)")
    choice = ModelChoice(model, reading=Reading.of(model_input))
    inputs = inputs_of(opened, choice) if model or (opened.model and runs_in_a_kit(opened.model.file)) else None
    if model and inputs:
        opened, inputs = as_taken_by(opened, inputs.image), inputs.taking_its_own_tensors()
    others = inputs.others if inputs else _as_recorded(opened)
    head = _head_of(opened, model)
    files = {**_sources_in("core"), "spec.json": spec_text(opened.spec).encode()}
    if cuda:
        files.update({**_sources_in("cuda"), "cuda/kernel_ptx.c": _kernel_as_c().encode()})
    settings = {"library": name or _UNNAMED, "spec_source": "preproc_spec.c", "core_checksum": f"0x{checksum}"}
    settings["version"] = __version__
    for part in ("core", "cuda"):  # CMake's file(GLOB) would read brackets in the kit's path as a pattern
        settings[f"{part}_sources"] = " ".join(sorted(fnmatch.filter(files, f"{part}/*.c")))
    own = {
        **{path.name: path.read_text("utf-8") for path in (SOURCES / "kit").iterdir()},
        HEADER: spec_header(opened.spec, checksum, len(others), head is not None),
        "preproc_spec.c": spec_source(opened.spec) + inputs_source(others),
        "kit.cmake": "".join(f"set({key} {value})\n" for key, value in settings.items()),
    }
    ours = {*own, "spec.json", _CASES, _MODEL}

    def is_ours(file: str) -> bool:
        is_spec = file.endswith(("_spec.h", "_spec.c")) and BANNER_START.encode() in read_bytes(as_path(folder) / file)
        return is_spec or file in ours or file.startswith(("core/", "cuda/", "cases/", "build/"))

    if not cuda:
        del own["example_cuda.cpp"]
    files.update({_renamed(file, name): _renamed(text, name).encode() for file, text in own.items()})
    if head:  # after the renaming, which must leave the class names alone
        files[_renamed("preproc_spec.c", name)] += head.source(_renamed("preproc_spec_head", name)).encode()
    check_replaceable(folder, overwrite=overwrite, marker=_CASES, what="a C kit", is_ours=is_ours)
    with new_folder(folder, overwrite=overwrite) as kit:
        headers = _golden_headers(opened, model, inputs, kit / "cases", cuda, with_images)
        shown = [case for case in opened.model_cases if with_images or case.is_probe]
        if head and shown:
            headers[_CASES] += head.write_cases(shown, kit / "cases")
        files.update({file: text.encode() for file, text in headers.items()})
        for file, content in files.items():
            (kit / file).parent.mkdir(exist_ok=True)
            (kit / file).write_bytes(content)
    return as_path(folder)


def _check_name(name: str | None) -> None:
    if name is None:
        return
    if not (isinstance(name, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)):
        raise InputError(f"a kit's name is a C identifier of letters, digits and _, such as car_detector, not {name!r}")
    if name.lower() in _TAKEN or name.lower().startswith(("cp_", _UNNAMED)):
        raise InputError(f"the name {name!r} is taken by CMake, a library or the kit itself", "choose another")


def _renamed(text: str, name: str | None) -> str:
    """The kit's sources are written for the name preproc."""
    if name is None:
        return text
    return re.sub(r"\bPREPROC_", f"{name.upper()}_", re.sub(r"\bpreproc_(?=spec|element)", f"{name}_", text))


def _head_of(bundle: Bundle, model: PathLike | None) -> KitHead | None:
    """A converter may transpose a detector's outputs, or turn its pixels into shares, and nothing would notice."""
    head = KitHead(bundle) if bundle.model else None
    if not (bundle.model and head and head.fields):
        return None
    file = model_file(model) if model else bundle.model.file
    if head.has_boxes and not is_own(bundle, model):
        recorded = [values.shape for values in bundle.outputs(bundle.model_cases[0]).values()]
        ports = Runtime().describe(file).outputs if file and runs_in_a_kit(file) else []
        return head if len(ports) == len(recorded) and all(map(Port.accepts, ports, recorded)) else None
    return None if head.has_boxes and bundle.model.reading.boxes == "shares" else head


def _as_recorded(bundle: Bundle) -> dict[OtherInput, Port]:
    return {other: Port(other.name, other.dtype, None) for other in other_inputs_of(bundle)}


def _golden_headers(
    bundle: Bundle, chosen: PathLike | None, inputs: ModelInputs | None, cases: Path, cuda: bool, with_images: bool
) -> dict[str, str]:
    """Writes the files that they name into `cases`."""
    cases.mkdir()
    (cases / "CONTENTS.txt").write_bytes(_contents(with_images).encode())  # verify_golden finds the folder by it
    (cases / ".gitattributes").write_bytes(b"* -text\n")
    headers = {_CASES: write_cases(bundle, cases)}
    if cuda:
        headers[_CASES] += "\n#define GOLDEN_ON_CUDA\n"
    if bundle.model:
        file = model_file(chosen) if chosen else bundle.model.file
        model = KitModel(bundle, file, inputs, with_images) if file and inputs and runs_in_a_kit(file) else None
        obstacle = model.obstacle() if model else f"the kit runs only ONNX files. {CHECK_ELSEWHERE}"
        headers[_CASES] += f"\n#define GOLDEN_MODEL_NOT_RUN {c_string(obstacle or _NO_ONNXRUNTIME)}\n"
        if model and not obstacle:
            headers[_CASES] += model.write_files(cases)
            headers[_MODEL] = model.write_runs(cases)
    return {name: banner(bundle.spec) + text for name, text in headers.items()}


def _contents(with_images: bool) -> str:
    if with_images:
        return (
            "Each your-image-N.tensor is one of your pictures, as the model takes it. All other images are generated.\n"
        )
    return "Every image here is generated. The kit holds none of yours.\n"


def _core_checksum() -> str:
    files = {**_sources_in("core"), **_sources_in("cuda"), "kernel": _source(SOURCES / "cuda/kernel.ptx")}
    return f"{zlib.crc32(b''.join(files[name] for name in sorted(files))):08x}"


def _sources_in(folder: str) -> dict[str, bytes]:
    return {f"{folder}/{path.name}": _source(path) for path in (SOURCES / folder).glob("*.[ch]")}


def _source(path: Path) -> bytes:
    """With LF, also from a checkout on Windows, so that one release has one checksum."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def _kernel_as_c() -> str:
    """As numbers, since ISO C promises no string literal of this length."""
    lines = _source(SOURCES / "cuda/kernel.ptx").splitlines(keepends=True)
    numbers = "".join(f"{','.join(map(str, line))},\n" for line in lines)
    return f"/* The kernel's PTX, which the driver compiles. */\nconst char cp_kernel_ptx[] = {{\n{numbers}0}};\n"
