"""Finding the images in a folder as people keep them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterable, NamedTuple

from .._support.files import PathLike, as_path
from ..errors import InputError, first_line
from .readers import KNOWN_FORMATS, SIGNATURE_BYTES, reader_for

_EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".avif"),
    *(".jp2", ".jxl"),  # can't be decoded, which is better said than passed over
}
_LITTER = ("__MACOSX", "@eaDir")


class ImageFile(NamedTuple):
    path: Path
    name: str  # relative to the folder that was given, with forward slashes


def find_images(sources: PathLike | Iterable[PathLike]) -> list[ImageFile]:
    """Files as they are given, and the images in and below folders, in the same order on every machine."""
    if isinstance(sources, (str, os.PathLike)) or not isinstance(sources, Iterable):
        sources = [sources]
    found = []
    for source in map(as_path, sources):
        if source.is_dir():
            found += _images_below(source)
        elif source.exists():
            found.append(ImageFile(source, source.name))
        else:
            raise InputError(f"{source}: no such file or folder; check the path")
    return found


def _images_below(folder: Path) -> list[ImageFile]:
    found = [ImageFile(path, path.relative_to(folder).as_posix()) for path in _walk(folder, set())]
    if not found:
        raise InputError(f"{folder}: holds no images ({KNOWN_FORMATS}); check the path")
    return sorted(found, key=lambda image: image.name)


def _walk(folder: Path, ancestors: set[Path]) -> Iterable[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: can't be listed ({first_line(error)})") from error
    for path in entries:
        if path.name.startswith(".") or path.name in _LITTER:
            continue
        if path.is_dir():
            yield from _walk(path, ancestors | {real})
        elif path.suffix.lower() in _EXTENSIONS or _starts_like_an_image(path):
            yield path


def _starts_like_an_image(path: Path) -> bool:
    try:
        if not path.is_file() or path.suffix.lower() in (".txt", ".csv", ".md", ".npy", ".raw", ".bin"):
            return False
        with path.open("rb") as stream:
            return reader_for(stream.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return False
