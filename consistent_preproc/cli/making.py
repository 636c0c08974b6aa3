"""Commands that write specs, tensors and bundles."""

import collections
import json
import re
from pathlib import Path, PurePosixPath
from typing import Any, Dict, List, Optional

import typer

from .. import jsontext
from ..errors import Error, InputError, LimitError, choice, first_line
from ..extras import require
from ..files import decode_text, read_bytes, write_bytes
from ..inputs.folders import ImageFile, find_images
from ..loading import load
from ..models.onnxfile import read_model_info
from ..models.tensorrt import jetpack_5_notes
from ..pipeline import Pipeline
from ..presets import PRESETS, preset
from ..spec.wording import by, describe
from ..tensorfiles import npy_bytes
from ..views.terminal import say
from .common import MATRIX_OPTION, OVERWRITE_OPTION, RANGE_OPTION, SPEC_ARGUMENT, finish, parse_size, show_error


def init(
    output: Path = typer.Option(Path("preproc.json"), "--output", "-o", metavar="SPEC", help="The file to write."),
    preset_name: Optional[str] = typer.Option(None, "--preset", metavar="NAME", help=", ".join(PRESETS) + "."),
    timm: Optional[str] = typer.Option(None, "--from-timm", "--timm", metavar="NAME", help="A timm model."),
    weights: Optional[str] = typer.Option(
        None, "--from-torchvision", "--torchvision", metavar="WEIGHTS", help="Such as ResNet50_Weights.IMAGENET1K_V2."
    ),
    huggingface: Optional[str] = typer.Option(
        None, "--from-huggingface", "--huggingface", metavar="NAME", help="A hub name or a folder."
    ),
    mmengine: Optional[Path] = typer.Option(
        None, "--from-mmengine", "--mmengine", metavar="CONFIG", help="A config, as .py or .json."
    ),
    settings: Optional[List[str]] = typer.Option(
        None, "--set", metavar="KEY=VALUE", help="An option of the preset or importer. May be repeated."
    ),
    size: Optional[str] = typer.Option(None, metavar="N|HxW", help="Short for --set size=..."),
    pillow: Optional[str] = typer.Option(None, metavar="VERSION", help="The Pillow that the model was trained with."),
    exif: Optional[str] = typer.Option(None, metavar="ignore|apply", help="In place of the loader's own policy."),
    approximate: bool = typer.Option(False, "--approximate", help="Take the closest kernel if none is exact."),
    overwrite: bool = OVERWRITE_OPTION,
) -> None:
    """Write a spec, from a preset or from a framework's own configuration.

    \b
    Example:
      consistent-preproc init --preset yolov5 --size 320 -o yolo.json
    """
    sources = {
        "preset": preset_name,
        "timm": timm,
        "torchvision": weights,
        "huggingface": huggingface,
        "mmengine": mmengine,
    }
    given = {kind: value for kind, value in sources.items() if value is not None}
    if len(given) != 1:
        raise InputError("give one source for the spec: --preset, or one of the --from-... options")
    options = _parse_settings([*(settings or []), *([f"size={size}"] if size else [])])
    flags = {"pillow": pillow, "exif": exif, "approximate": approximate}
    options.update({key: value for key, value in flags.items() if value})
    pipeline = _build(*given.popitem(), options)
    if output.is_file() and not overwrite and not _holds(output, pipeline):
        raise InputError(f"{output} exists and holds something else; replace it with --overwrite")
    pipeline.save(output)
    say((str(output), "bold"), f": spec {pipeline.fingerprint[:12]}: {describe(pipeline.spec)}")


def _holds(path: Path, pipeline: Pipeline) -> bool:
    try:
        return not path.stat().st_size or load(path) == pipeline
    except Error:
        return False


def _parse_settings(settings: List[str]) -> Dict[str, Any]:
    options: Dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        try:
            value = json.loads(f"[{text}]" if "," in text and "[" not in text else text.lower())
        except ValueError:
            value = parse_size(text, key) if re.fullmatch(r"\d+[xX]\d+", text) else text
        options[key.replace("-", "_")] = text if key == "pillow" else value
    return options


def _build(kind: str, source: Any, options: Dict[str, Any]) -> Pipeline:
    if kind == "preset":
        return preset(source, **options)
    from .. import importers

    importer = getattr(importers, f"from_{kind}")
    for option in options:
        choice("option", option, importer.__kwdefaults__)
    if kind == "torchvision":
        try:
            source = require("torchvision.models", "--from-torchvision").get_weight(source).transforms()
        except (ValueError, KeyError) as error:
            raise InputError(
                f"torchvision has no weights {source!r}; write them as ResNet50_Weights.DEFAULT"
            ) from error
    arguments = _read_mmengine_config(source) if kind == "mmengine" else [source]
    pipeline: Pipeline = importer(*arguments, **options)
    return pipeline


def _read_mmengine_config(path: Path) -> List[Any]:
    text = decode_text(read_bytes(path), path)
    if path.suffix.lower() == ".json":
        config = jsontext.parse(text, path)
    else:
        reader = require("mmengine", "a config that is not JSON").Config
        try:
            config = reader.fromfile(str(path)).to_dict()
        except Exception as error:  # a config is a program
            raise InputError(f"{path}: can't be read as a config ({first_line(error)})") from error
    if not isinstance(config, dict) or "test_pipeline" not in config:
        raise InputError(f"{path}: test_pipeline: this key is required; add it")
    # As MMEngine's runner does, the model's own preprocessor wins over the top-level one.
    model = config.get("model") if isinstance(config.get("model"), dict) else {}
    return [config["test_pipeline"], (model or {}).get("data_preprocessor") or config.get("data_preprocessor")]


def apply(
    spec: Path = SPEC_ARGUMENT,
    images: List[Path] = typer.Argument(..., metavar="IMAGE...", help="Image files, or folders of them."),
    output: Path = typer.Option(..., "--output", "-o", metavar="DIR", help="Where the tensors go."),
    raw: bool = typer.Option(False, "--raw", help="Write bare little-endian values (.raw) in place of .npy."),
    backend: Optional[str] = typer.Option(None, metavar="NAME", help="The default is the fastest one built."),
) -> None:
    """Write each image's tensor, under the image's own name.

    An image that can't be read is reported, the others are still written, and the exit status is 2.

    \b
    Example:
      consistent-preproc apply preproc.json photos -o tensors
    """
    pipeline = load(spec, backend=backend)
    files = find_images(images)
    shapes: List[str] = []
    for file, stem in zip(files, _tensor_names(files)):
        try:
            tensor = pipeline(file.path)
        except (InputError, LimitError) as error:
            show_error(error if str(file.path) in str(error) else Error(f"{file.path}: {error}"))
            continue
        write_bytes(output / f"{stem}.{'raw' if raw else 'npy'}", tensor.tobytes() if raw else npy_bytes(tensor))
        shapes.append(by(tensor.shape))
        if raw and pipeline.output_shape is None:
            say(f"{stem}.raw: {shapes[-1]}")
    if shapes:
        shape = shapes[0] if len(set(shapes)) == 1 else "of several shapes"
        say(
            (str(output), "bold"),
            f": {len(shapes)} of {len(files)} tensors written, {pipeline.spec.output.dtype} {shape}",
        )
    finish(2 if len(shapes) < len(files) else 0)


def _tensor_names(files: List[ImageFile]) -> List[str]:
    """The shortest names that stay apart, even on a file system that ignores case."""
    names = [str(PurePosixPath(file.name).with_suffix("")) for file in files]
    for longer in (lambda file: file.name, lambda file: f"{file.path.resolve().parent.name}/{file.name}"):
        counts = collections.Counter(name.lower() for name in names)
        names = [name if counts[name.lower()] == 1 else longer(file) for name, file in zip(names, files)]
    owners: Dict[str, ImageFile] = {}
    for name, file in zip(names, files):
        other = owners.setdefault(name.lower(), file)
        if not other.path.samefile(file.path):
            raise InputError(f"{other.path} and {file.path} would be written to the same file; rename one")
    return names


def make_golden(
    spec: Path = SPEC_ARGUMENT,
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="The folder to write."),
    images: Optional[List[Path]] = typer.Option(None, metavar="DIR", help="Your own images. May be repeated."),
    model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="A model to take along, with its outputs."),
    task: Optional[str] = typer.Option(None, metavar="NAME", help="How predictions are compared; see check-parity."),
    precision: str = typer.Option("fp32", metavar="NAME", help="The tolerance to record: fp32, tf32, fp16 or int8."),
    overwrite: bool = OVERWRITE_OPTION,
) -> None:
    """Record a golden bundle: generated probes and your images, with the results that they must give.

    \b
    Example:
      consistent-preproc make-golden preproc.json my-bundle --images photos
    """
    from ..bundle import Bundle
    from ..exporting.golden import make_golden as record

    pipeline = load(spec)
    record(pipeline, bundle, images=images or None, model=model, task=task, precision=precision, overwrite=overwrite)
    cases = Bundle(bundle).cases
    probes = sum(case.origin == "probe" for case in cases)
    say(
        (str(bundle), "bold"),
        f": spec {pipeline.fingerprint[:12]}, {probes} probes and {len(cases) - probes} of your images",
    )


def export_c(
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="The bundle whose spec and cases go into the kit."),
    folder: Path = typer.Argument(..., metavar="DIR", help="The folder to write."),
    overwrite: bool = OVERWRITE_OPTION,
) -> None:
    """Write the C kit: a CMake project for devices without Python, with its own verify_golden.

    \b
    Example:
      consistent-preproc export-c bundle kit
    """
    from ..exporting.ckit import export_c as write_kit

    write_kit(bundle, folder, overwrite=overwrite)
    say(
        (str(folder), "bold"),
        f": cmake -S {folder} -B {folder}/build && cmake --build {folder}/build && {folder}/build/verify_golden",
    )


def export_onnx(
    spec: Path = SPEC_ARGUMENT,
    output: Path = typer.Option(..., "--output", "-o", metavar="OUT.onnx", help="The file to write."),
    input_size: Optional[str] = typer.Option(None, metavar="HxW", help="Needed for TensorRT. The default is any size."),
    model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="A model to join the graph to."),
    format: str = typer.Option(
        "rgb", "--format", "--input-format", metavar="rgb|bgr|nv12", help="What the graph takes."
    ),
    matrix: Optional[str] = MATRIX_OPTION,
    yuv_range: Optional[str] = RANGE_OPTION,
    input_dtype: str = typer.Option("uint8", metavar="uint8|float32", help="TensorRT 8.2 needs float32."),
) -> None:
    """Write the preprocessing as an ONNX graph, alone or in front of a model. It is run on probes first.

    \b
    Example:
      consistent-preproc export-onnx bundle -o camera.onnx --input-size 480x640 --model bundle/model.onnx
    """
    for source in filter(None, (spec, model)):
        if output.exists() and source.exists() and output.samefile(source):
            raise InputError(f"{output} is an input of this command; choose another name for the output")
    size = None if input_size is None else parse_size(input_size, "--input-size")
    graph = load(spec).to_onnx(
        size, format=format, matrix=matrix, range=yuv_range, input_dtype=input_dtype, model=model
    )
    from ..exporting.graphs import CHECKED_KEY, serialized

    write_bytes(output, serialized(graph))
    info = read_model_info(output)
    say((str(output), "bold"), f": takes {format} as {info.input}, opset {info.opset}; {info.metadata[CHECKED_KEY]}")
    for note in jetpack_5_notes(info) if size else ["For any size it needs float64, so onnxruntime and not TensorRT."]:
        say(f"  {note}")
