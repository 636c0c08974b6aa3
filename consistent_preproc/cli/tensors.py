"""The command that writes tensors."""

from pathlib import Path
from typing import List, Optional

import typer

from .._support.files import check_new_file, write_bytes
from .._support.plurals import counted
from .._support.tensorfiles import npy_bytes
from ..bundle.loading import load
from ..errors import InputError, LimitError
from ..inputs.folders import is_video
from ..inputs.samples import FRAMES_FOR_A_DATA_SET, Sampler, distinct_stems
from ..report.terminal import say
from ..spec.wording import by
from . import options
from .common import show_error


def apply(
    spec: Path = options.SPEC,
    images: List[Path] = typer.Argument(..., metavar="IMAGE...", help="Images, videos, .npy arrays, or folders."),
    output: Path = typer.Option(..., "--output", "-o", metavar="DIR", help="Write the tensors into this folder."),
    raw: bool = typer.Option(False, "--raw", help="Write bare little-endian values (.raw) in place of .npy."),
    backend: Optional[str] = options.BACKEND,
    frames: Optional[int] = options.frames(FRAMES_FOR_A_DATA_SET),
    format: Optional[str] = options.ARRAY_FORMAT,
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    rotation: Optional[str] = options.ROTATION,
    overwrite: bool = options.OVERWRITE,
) -> None:
    """Write the tensor of each image or video frame to a file.

    A file gets its image's name, and a frame's number. An image that can't be read is reported, the others are
    still written, and the exit status is 2.

    \b
    Example:
      consistent-preproc apply preproc.json photos -o tensors
    """
    pipeline = load(spec, backend=backend)
    samples = Sampler(FRAMES_FOR_A_DATA_SET, frames, format, matrix, yuv_range, rotation).samples(images)
    stems = distinct_stems(samples)
    suffix = ".raw" if raw else ".npy"
    targets = [output / f"{stem}{suffix}" for stem in stems]
    if {target.resolve() for target in targets} & {sample.file.resolve() for sample in samples}:
        raise InputError("the tensors would replace the arrays that they are made of", "choose another folder", output)
    for target in targets:
        check_new_file(target, overwrite)
    shapes: List[str] = []
    for sample, stem in zip(samples, stems):
        try:
            tensor = pipeline(sample.read())
        except (InputError, LimitError) as error:
            show_error(error.at(sample.where))
            continue
        write_bytes(output / f"{stem}{suffix}", tensor.tobytes() if raw else npy_bytes(tensor))
        shapes.append(by(tensor.shape))
        if raw and pipeline.output_shape is None:
            say(f"{stem}.raw: {shapes[-1]}")
    if shapes:
        shape = shapes[0] if len(set(shapes)) == 1 else "of several shapes"
        say(
            (str(output), "bold"),
            f": {len(shapes)} of {counted(len(samples), 'tensors')} written, {pipeline.spec.output.dtype} {shape}",
        )
    if any(sample.index is not None and is_video(sample.file) for sample in samples):
        taken = frames or FRAMES_FOR_A_DATA_SET
        say(f"  Of each video, up to {taken} evenly spaced frames were taken. --frames sets that.")
    raise typer.Exit(2 if len(shapes) < len(samples) else 0)
