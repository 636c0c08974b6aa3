"""Finding the images and videos in a folder as people keep them."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Iterable, NamedTuple

from .._support.files import PathLike, as_path
from .._support.plurals import counted
from ..errors import Caveat, InputError, first_line
from .readers import KNOWN_FORMATS, SIGNATURE_BYTES, reader_for

_EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".avif"),
    *(".jp2", ".jxl"),  # can't be decoded, which is better said than passed over
}
_VIDEO_EXTENSIONS = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".ivf", ".y4m"),
}
_LITTER = ("__MACOSX", "@eaDir")


class ImageFile(NamedTuple):
    path: Path
    name: str  # relative to the folder that was given, with forward slashes


def find_images(folder: PathLike) -> list[ImageFile]:
    """Only the image files of `find_files`."""
    return [file for file in find_files(as_path(folder)) if not (is_video(file.path) or is_array_file(file.path))]


def find_files(source: Path) -> list[ImageFile]:
    """A file as it is given, or those in and below a folder, in the same order on every machine.

    A folder stands for its images. Beside those, videos are often a phone's live photos, and arrays are results, so
    they count only where there is nothing else.
    """
    if not source.exists():
        raise InputError("no such file or folder", "check the path", source)
    if not source.is_dir():
        return [ImageFile(source, source.name)]
    files = [ImageFile(path, path.relative_to(source).as_posix()) for path in _walk(source, set())]
    images, videos, arrays = (
        sorted((file for file in files if is_wanted(file.path)), key=lambda file: file.name)
        for is_wanted in (_is_image, is_video, is_array_file)
    )
    if images and videos:
        left_out = f"this leaves out its {counted(len(videos), 'videos')}, such as {videos[0].name}"
        warnings.warn(f"{source}: holds images, so {left_out}; name a video to take it too", Caveat, stacklevel=2)
    if not (images or videos or arrays):
        raise InputError(f"holds no images ({KNOWN_FORMATS}), videos or .npy arrays", "check the path", source)
    return images or videos or arrays


def is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".mjpeg", ".mjpg") or (suffix in _VIDEO_EXTENSIONS and not _starts_like_an_image(path))


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _EXTENSIONS or (_starts_like_an_image(path) and not is_video(path))


def _walk(folder: Path, ancestors: set[Path]) -> Iterable[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise InputError(f"can't be listed ({first_line(error)})", source=folder) from error
    for path in entries:
        if path.name.startswith(".") or path.name in _LITTER:
            continue
        if path.is_dir():
            yield from _walk(path, ancestors | {real})
        else:
            yield path


def _starts_like_an_image(path: Path) -> bool:
    try:
        if not path.is_file() or path.suffix.lower() in (".txt", ".csv", ".md", ".npy", ".raw", ".bin"):
            return False
        with path.open("rb") as stream:
            return reader_for(stream.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return False
