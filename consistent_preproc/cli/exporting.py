"""Commands that write what goes to the device."""

from pathlib import Path
from typing import List, Optional

import typer

from .._support.files import check_new_file, check_spares_inputs, write_bytes
from ..bundle.loading import load
from ..checks.verify.scope import caught_mistakes, own_images_note
from ..errors import InputError, choice
from ..inputs.kinds import left_out_note
from ..inputs.samples import FRAMES_FOR_A_BUNDLE
from ..report.terminal import say
from ..runtimes.onnx_file import read_model_info
from . import options
from .options import crops_from, other_inputs_from, parse_size, tiles_from


def make_golden(
    spec: Path = options.SPEC,
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="The folder to write."),
    images: Optional[List[Path]] = typer.Option(
        None, metavar="PATH", help="Record your own images: a folder, file, video or .npy. May be repeated."
    ),
    frames: Optional[int] = options.frames(FRAMES_FOR_A_BUNDLE),
    format: Optional[str] = options.ARRAY_FORMAT,
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    rotation: Optional[str] = options.ROTATION,
    crops_of: Optional[Path] = options.CROPS_OF,
    crop_class: Optional[List[int]] = options.CROP_CLASS,
    crop_margin: Optional[float] = options.CROP_MARGIN,
    model: Optional[Path] = options.model("Put this model into the bundle, with its outputs."),
    model_input: Optional[str] = options.MODEL_INPUT,
    model_boxes: Optional[str] = options.MODEL_BOXES,
    other_input: Optional[List[str]] = options.OTHER_INPUT,
    task: Optional[str] = options.TASK,
    precision: str = typer.Option(
        "fp32", metavar="NAME", help="Judge a model of unknown precision at fp32, tf32, fp16, bf16 or int8."
    ),
    classes: Optional[Path] = typer.Option(
        None, metavar="FILE", help="Read the class names from this file, in the model's order."
    ),
    score_threshold: Optional[float] = options.THRESHOLD,
    iou_threshold: Optional[float] = options.IOU_THRESHOLD,
    max_detections: Optional[int] = options.MAX_DETECTIONS,
    tiles: Optional[str] = options.TILES,
    overlap: Optional[float] = options.OVERLAP,
    variations: Optional[int] = options.VARIATIONS,
    frame_size: Optional[List[str]] = typer.Option(
        None, metavar="HxW", help="Add cases of your camera's frame size. May be repeated."
    ),
    file_kinds: Optional[str] = options.FILE_KINDS,
    all_file_kinds: bool = options.ALL_FILE_KINDS,
    overwrite: bool = options.OVERWRITE,
) -> None:
    """Record a bundle: generated test images and your own, with the results that they must give.

    \b
    Example:
      consistent-preproc make-golden preproc.json my-bundle --images photos
    """
    from ..bundle import Bundle
    from ..exporting.golden import make_golden as record

    pipeline = load(spec)
    check_spares_inputs(bundle, [spec, classes])
    record(
        pipeline,
        bundle,
        images=images or None,
        frames=frames,
        format=format,
        matrix=matrix,
        range=yuv_range,
        rotation=rotation,
        crops=crops_from(crops_of, crop_class, crop_margin),
        model=model,
        model_input=model_input,
        model_boxes=model_boxes,
        inputs=other_inputs_from(other_input),
        task=task,
        precision=precision,
        classes=classes,
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        max_detections=max_detections,
        tiles=tiles_from(tiles),
        overlap=overlap,
        variations=variations,
        frame_sizes=[parse_size(text, "--frame-size") for text in frame_size or ()],
        file_kinds=file_kinds,
        all_file_kinds=all_file_kinds,
        overwrite=overwrite,
    )
    opened = Bundle(bundle)
    cases = opened.all_cases
    probes = sum(case.is_probe for case in cases)
    say(
        (str(bundle), "bold"),
        f": spec {pipeline.fingerprint[:12]}, {probes} probes and {len(cases) - probes} of your images",
    )
    if note := own_images_note(opened):
        say(f"  {note}")
    if caught := caught_mistakes(opened):
        say(f"  {caught}")
    if left_out := opened.kind_rules.left_out:
        say(f"  {left_out_note(left_out)}")


def export_c(
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="The bundle whose spec and cases go into the kit."),
    folder: Path = typer.Argument(..., metavar="DIR", help="The folder to write."),
    name: Optional[str] = typer.Option(
        None, metavar="NAME", help="Name the kit's header NAME_spec.h, and its CMake target NAME."
    ),
    overwrite: bool = options.OVERWRITE,
    cuda: bool = typer.Option(False, "--cuda", help="Add the code for NVIDIA GPUs, which needs only their driver."),
    with_images: bool = typer.Option(
        False, "--with-images", help="Add your images as the model takes them. A detector's or INT8 check needs them."
    ),
    model: Optional[Path] = typer.Option(
        None, metavar="FILE", help="Make the kit's tensor the input of this converted model."
    ),
    model_input: Optional[str] = options.MODEL_INPUT,
) -> None:
    """Write the C kit: a CMake project for devices without Python, with its own verify_golden.

    \b
    Example:
      consistent-preproc export-c bundle kit
    """
    from ..exporting.ckit import export_c as write_kit

    write_kit(
        bundle,
        folder,
        name=name,
        overwrite=overwrite,
        cuda=cuda,
        with_images=with_images,
        model=model,
        model_input=model_input,
    )
    say(
        (str(folder), "bold"),
        f": cmake -S {folder} -B {folder}/build && cmake --build {folder}/build && {folder}/build/verify_golden",
    )


def export_onnx(
    spec: Path = options.SPEC,
    output: Path = typer.Option(..., "--output", "-o", metavar="OUT.onnx", help="Write the graph to this file."),
    input_size: Optional[str] = typer.Option(
        None, metavar="HxW", help="Take only frames of this size, as TensorRT needs. Default: any size."
    ),
    model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="Join the graph to the front of this model."),
    format: str = typer.Option("rgb", "--format", metavar="rgb|bgr|nv12", help="Take frames in this pixel format."),
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    input_dtype: str = typer.Option(
        "uint8", metavar="uint8|float32", help="Take frames in this dtype. TensorRT 8.2 needs float32."
    ),
    overwrite: bool = options.OVERWRITE,
) -> None:
    """Write the preprocessing as an ONNX graph, alone or in front of a model.

    The graph is run on test images before it is written.

    \b
    Example:
      consistent-preproc export-onnx bundle -o camera.onnx --input-size 480x640 --model bundle/model.onnx
    """
    check_spares_inputs(output, [spec, model])
    check_new_file(output, overwrite)
    size = None if input_size is None else parse_size(input_size, "--input-size")
    graph = load(spec).to_onnx(
        size, format=format, matrix=matrix, range=yuv_range, input_dtype=input_dtype, model=model
    )
    from ..backends.onnx.checking import CHECKED_KEY, serialized

    write_bytes(output, serialized(graph))
    info = read_model_info(output)
    say((str(output), "bold"), f": takes {format} as {info.input}, opset {info.opset}; {info.metadata[CHECKED_KEY]}")
    for note in info.portability_notes if size else ["For any size it needs float64, so onnxruntime and not TensorRT."]:
        say(f"  {note}")


_EXAMPLES = Path(__file__).parents[1] / "examples"


def example(
    name: str = typer.Argument(
        ..., metavar="two-stage", help="The example: a detector and a classifier on video, in Python and C++."
    ),
    folder: Path = typer.Argument(..., metavar="DIR", help="The folder to write."),
) -> None:
    """Copy a complete example application into a folder.

    \b
    Example:
      consistent-preproc example two-stage my-application
    """
    source = _EXAMPLES / choice("example", name, (path.name for path in _EXAMPLES.iterdir()))
    files = sorted(path for path in source.iterdir() if path.is_file())
    for file in files:
        if (folder / file.name).exists():
            raise InputError(f"{folder / file.name} exists already", "choose another folder")
    for file in files:
        write_bytes(folder / file.name, file.read_bytes())
    say((str(folder), "bold"), f": {', '.join(file.name for file in files)}")
