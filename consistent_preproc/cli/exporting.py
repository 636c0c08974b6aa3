"""Commands that write what goes to the device."""

from pathlib import Path
from typing import List, Optional

import typer

from .._support.files import check_new_file, check_spares_inputs, write_bytes
from ..bundle.loading import load
from ..inputs.kinds import left_out_note
from ..inputs.samples import FRAMES_FOR_A_BUNDLE
from ..models.onnxfile import read_model_info
from ..models.tensorrt import jetpack_5_notes
from ..verification.scope import own_images_note, rivals_told
from ..views.terminal import say
from ..views.words import scope_line
from .common import (
    ALL_FILE_KINDS_OPTION,
    ARRAY_FORMAT_OPTION,
    CROP_CLASS_OPTION,
    CROP_MARGIN_OPTION,
    CROPS_OF_OPTION,
    FILE_KINDS_OPTION,
    MATRIX_OPTION,
    OVERWRITE_OPTION,
    RANGE_OPTION,
    ROTATION_OPTION,
    SPEC_ARGUMENT,
    TASK_OPTION,
    THRESHOLD_OPTION,
    crops_from,
    frames_option,
    parse_size,
)


def make_golden(
    spec: Path = SPEC_ARGUMENT,
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="The folder to write."),
    images: Optional[List[Path]] = typer.Option(None, metavar="PATH", help="Images, video or .npy. May be repeated."),
    frames: Optional[int] = frames_option(FRAMES_FOR_A_BUNDLE),
    format: Optional[str] = ARRAY_FORMAT_OPTION,
    matrix: Optional[str] = MATRIX_OPTION,
    yuv_range: Optional[str] = RANGE_OPTION,
    rotation: Optional[str] = ROTATION_OPTION,
    crops_of: Optional[Path] = CROPS_OF_OPTION,
    crop_class: Optional[List[int]] = CROP_CLASS_OPTION,
    crop_margin: Optional[float] = CROP_MARGIN_OPTION,
    model: Optional[Path] = typer.Option(None, metavar="M.onnx", help="A model to take along, with its outputs."),
    task: Optional[str] = TASK_OPTION,
    precision: str = typer.Option("fp32", metavar="NAME", help="The checks' default: fp32, tf32, fp16 or int8."),
    score_threshold: Optional[float] = THRESHOLD_OPTION,
    frame_size: Optional[List[str]] = typer.Option(None, metavar="HxW", help="Your camera's. May be repeated."),
    file_kinds: Optional[str] = FILE_KINDS_OPTION,
    all_file_kinds: bool = ALL_FILE_KINDS_OPTION,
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
    check_spares_inputs(bundle, [spec])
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
        task=task,
        precision=precision,
        score_threshold=score_threshold,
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
    if rivals := rivals_told(opened):
        say(f"  {scope_line(rivals)}")
    if left_out := opened.kind_rules.left_out:
        say(f"  {left_out_note(left_out)}")


def export_c(
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="The bundle whose spec and cases go into the kit."),
    folder: Path = typer.Argument(..., metavar="DIR", help="The folder to write."),
    name: Optional[str] = typer.Option(None, metavar="NAME", help="Gives NAME_spec.h, and the CMake target NAME."),
    overwrite: bool = OVERWRITE_OPTION,
    cuda: bool = typer.Option(False, "--cuda", help="Add the code for NVIDIA GPUs, which needs only their driver."),
    with_images: bool = typer.Option(
        False, "--with-images", help="Add your images as the model takes them. A detector's or INT8 check needs them."
    ),
) -> None:
    """Write the C kit: a CMake project for devices without Python, with its own verify_golden.

    \b
    Example:
      consistent-preproc export-c bundle kit
    """
    from ..exporting.ckit import export_c as write_kit

    write_kit(bundle, folder, name=name, overwrite=overwrite, cuda=cuda, with_images=with_images)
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
    overwrite: bool = OVERWRITE_OPTION,
) -> None:
    """Write the preprocessing as an ONNX graph, alone or in front of a model. It is run on probes first.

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
    for note in jetpack_5_notes(info) if size else ["For any size it needs float64, so onnxruntime and not TensorRT."]:
        say(f"  {note}")
