"""The command that writes tensors."""

import collections
from pathlib import Path
from typing import Dict, List, Optional

import typer

from .._support.files import check_new_file, write_bytes
from .._support.tensorfiles import npy_bytes
from ..bundle.loading import load
from ..errors import InputError, LimitError
from ..inputs.folders import is_video
from ..inputs.samples import FRAMES_FOR_A_DATA_SET, Sample, Sampler
from ..report.terminal import say
from ..spec.wording import by
from . import options
from .common import show_error


def apply(
    spec: Path = options.SPEC,
    images: List[Path] = typer.Argument(..., metavar="IMAGE...", help="Images, videos, .npy arrays, or folders."),
    output: Path = typer.Option(..., "--output", "-o", metavar="DIR", help="Where the tensors go."),
    raw: bool = typer.Option(False, "--raw", help="Write bare little-endian values (.raw) in place of .npy."),
    backend: Optional[str] = typer.Option(None, metavar="NAME", help="The default is the fastest one built."),
    frames: Optional[int] = options.frames(FRAMES_FOR_A_DATA_SET),
    format: Optional[str] = options.ARRAY_FORMAT,
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    rotation: Optional[str] = options.ROTATION,
    overwrite: bool = options.OVERWRITE,
) -> None:
    """Write each image's tensor, under the image's own name, and each frame's with its number.

    An image that can't be read is reported, the others are still written, and the exit status is 2.

    \b
    Example:
      consistent-preproc apply preproc.json photos -o tensors
    """
    pipeline = load(spec, backend=backend)
    files = Sampler(FRAMES_FOR_A_DATA_SET, frames, format, matrix, yuv_range, rotation).samples(images)
    stems = _tensor_names(files)
    suffix = ".raw" if raw else ".npy"
    targets = [output / f"{stem}{suffix}" for stem in stems]
    if {target.resolve() for target in targets} & {_path_of(file).resolve() for file in files}:
        raise InputError(
            f"{output}: the tensors would replace the arrays that they are made of", "choose another folder"
        )
    for target in targets:
        check_new_file(target, overwrite)
    shapes: List[str] = []
    for file, stem in zip(files, stems):
        try:
            tensor = pipeline(file.read())
        except (InputError, LimitError) as error:
            show_error(error.at(file.where))
            continue
        write_bytes(output / f"{stem}{suffix}", tensor.tobytes() if raw else npy_bytes(tensor))
        shapes.append(by(tensor.shape))
        if raw and pipeline.output_shape is None:
            say(f"{stem}.raw: {shapes[-1]}")
    if shapes:
        shape = shapes[0] if len(set(shapes)) == 1 else "of several shapes"
        say(
            (str(output), "bold"),
            f": {len(shapes)} of {len(files)} tensors written, {pipeline.spec.output.dtype} {shape}",
        )
    if any(file.index is not None and is_video(_path_of(file)) for file in files):
        taken = frames or FRAMES_FOR_A_DATA_SET
        say(f"  Of each video, up to {taken} evenly spaced frames were taken. --frames sets that.")
    raise typer.Exit(2 if len(shapes) < len(files) else 0)


def _path_of(sample: Sample) -> Path:
    assert sample.path, "a command is given only files"
    return sample.path


def _tensor_names(files: List[Sample]) -> List[str]:
    """The shortest names that stay apart, even on a file system that ignores case."""
    names = [file.stem for file in files]
    for longer in (lambda file: file.source, lambda file: f"{_path_of(file).resolve().parent.name}/{file.source}"):
        counts = collections.Counter(name.lower() for name in names)
        names = [name if counts[name.lower()] == 1 else file.numbered(longer(file)) for name, file in zip(names, files)]
    owners: Dict[str, Path] = {}
    for name, path in zip(names, map(_path_of, files)):
        other = owners.setdefault(name.lower(), path)
        if not other.samefile(path):
            raise InputError(f"{other} and {path} would be written to the same file", "rename one")
    return names
