"""The command that writes tensors."""

import collections
from pathlib import Path, PurePosixPath
from typing import Dict, List, Optional

import typer

from .._support.files import write_bytes
from .._support.tensorfiles import npy_bytes
from ..bundle.loading import load
from ..errors import Error, InputError, LimitError
from ..inputs.folders import ImageFile, find_images
from ..spec.wording import by
from ..views.terminal import say
from .common import SPEC_ARGUMENT, finish, show_error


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
