"""The user's own images, one by one, from files, folders, videos and arrays."""

from __future__ import annotations

import collections
import copy
import functools
import math
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Callable, Iterable, Iterator, NoReturn, Sequence

from PIL import Image

from .._support.bounds import limits
from .._support.files import as_path
from .._support.tensorfiles import NpyFile
from ..errors import InputError, LimitError
from ..plan.color import yuv_conversion
from ..spec import Decode
from . import is_array, to_frame
from .arrays import BAYER_FORMATS, FORMATS, YUV_FORMATS, known_format
from .folders import ImageFile, find_files, is_array_file, is_video
from .frames import Frame
from .video import Video, VideoFrame, VideoOptions, check_frame_count, evenly_spaced

Images = Any
"""A folder, an image or video file, a .npy file, an array, a stack of arrays or a PIL image, or a list of those."""

FRAMES_FOR_A_BUNDLE, FRAMES_FOR_A_DATA_SET = 16, 100  # of each video


@dataclass(frozen=True)
class Sample:
    """One image. `source` names what it came from, and `index` counts within a video or a stack of arrays."""

    source: str
    read: Callable[[], Any]  # gives what a pipeline takes
    path: Path | None = None
    index: int | None = None
    is_image_file: bool = False

    @property
    def name(self) -> str:
        return self.source if self.index is None else f"{self.source}#{self.index}"

    @property
    def stem(self) -> str:
        """For the name of a file that is made of it."""
        return self.numbered(str(PurePosixPath(self.source).with_suffix("")))

    def numbered(self, name: str) -> str:
        return name if self.index is None else f"{name}-{self.index:06}"

    @property
    def file(self) -> Path:
        assert self.path, "an array has no file"
        return self.path

    @property
    def where(self) -> str:
        """For an error."""
        return f"{self.path or self.source}{self.name[len(self.source) :]}"

    def frame(self, policy: Decode) -> Frame:
        return to_frame(self.read(), policy)


class Sampler:
    """Takes `frames` of each video, or else `usual_frames`. `format` is that of arrays.

    `matrix` and `range` are those of YUV arrays, and take the place of a video's own.
    """

    def __init__(
        self,
        usual_frames: int,
        frames: int | None = None,
        format: str | None = None,
        matrix: str | None = None,
        range: str | None = None,
        rotation: str | None = None,
    ) -> None:
        if frames is not None:
            check_frame_count(frames)
        self._frames, self._usual_frames = frames, usual_frames
        self._format = None if format is None else known_format(format)
        self._options = VideoOptions(matrix, range, rotation).checked()
        self._open_video: Video | None = None

    def samples(self, images: Images) -> list[Sample]:
        is_one = isinstance(images, (str, bytes, os.PathLike)) or hasattr(images, "__array__")
        sources = [images] if is_one or not isinstance(images, Iterable) else images
        numbered = enumerate(sources) if isinstance(sources, Sequence) else _taken_from(sources, self._frames)
        return [sample for number, source in numbered for sample in self._samples_in(source, number)]

    def _samples_in(self, source: Any, number: int) -> Iterator[Sample]:
        if isinstance(source, (VideoFrame, Image.Image)):
            yield Sample(f"{'frame' if isinstance(source, VideoFrame) else 'image'}-{number}", lambda: source)
        elif is_array(source):
            shape = tuple(getattr(source, "shape", ()))
            yield from self._of_array(shape, lambda: source, lambda index: source[index], f"array-{number}")
        else:
            for file in find_files(as_path(source)):
                try:
                    yield from self._of_file(file)
                except (InputError, LimitError) as error:  # raised when it is read, as a damaged image's is
                    yield Sample(file.name, functools.partial(_raise, error), file.path)

    def _of_file(self, file: ImageFile) -> list[Sample]:
        if is_array_file(file.path):
            stored = NpyFile(file.path)
            return self._of_array(stored.shape, stored.read, stored.read_row, file.name, file.path)
        if not is_video(file.path):
            return [Sample(file.name, lambda: file.path, file.path, is_image_file=True)]
        video = Video(file.path, self._options)
        return [
            Sample(file.name, functools.partial(self._frame_of, video, index), file.path, index)
            for index in video.evenly_spaced(self._frames or self._usual_frames)
        ]

    def _frame_of(self, video: Video, index: int) -> VideoFrame:
        """One decoder at a time is kept open, however many videos there are."""
        if self._open_video not in (None, video):
            self._open_video.close()
        self._open_video = video
        return video.frame(index)

    def _of_array(
        self,
        shape: tuple[int, ...],
        read: Callable[[], Any],
        read_row: Callable[[int], Any],
        name: str,
        path: Path | None = None,
    ) -> list[Sample]:
        format = self._format
        if format is None:
            raise InputError(
                f"an array must name its pixel format. Add --format bgr (format='bgr') for OpenCV's "
                f"frames, --format rgb for Pillow's, or one of {', '.join(FORMATS[2:])}",
                source=path or name,
            )
        conversion = yuv_conversion(self._options.matrix, self._options.range) if format in YUV_FORMATS else ()

        def frame_at(index: int | None) -> VideoFrame:
            return VideoFrame(read() if index is None else read_row(index), format, *conversion)

        has_planes_only = format in ("gray", "nv12", "nv21", "i420", *BAYER_FORMATS)
        is_stack = len(shape) == 4 or (len(shape) == 3 and has_planes_only and shape[2] > 4)
        if is_stack and not shape[0]:
            raise InputError("the stack of arrays is empty", source=name)
        indices = range(shape[0]) if is_stack else [None]
        return [Sample(name, functools.partial(frame_at, index), path, index) for index in indices]


def _taken_from(generator: Iterable[Any], count: int | None) -> list[tuple[int, Any]]:
    """Its paths, and copies of its frames, since a camera may fill one buffer again and again. Each has its number.

    With `count`, only so many frames are kept. Their total is not known until the end, so whenever twice as many have
    gathered, every other one is dropped.
    """
    paths: list[tuple[int, Any]] = []
    frames: list[tuple[int, Any]] = []
    stride, held_bytes = 1, 0
    for number, item in enumerate(generator):
        if isinstance(item, (str, os.PathLike)):
            paths.append((number, item))
            continue
        position = number - len(paths)
        limits.check("video_frames", position + 1, "the number of frames from the generator", "end it sooner")
        if position % stride:
            continue
        held_bytes += _bytes_of(item)
        advice = "say how many to take with frames="
        limits.check("generator_bytes", held_bytes, "the generator's frames, in bytes", advice)
        frames.append((number, _copy_of(item)))
        if count and len(frames) > 2 * count:
            frames, stride = frames[::2], 2 * stride
            held_bytes = sum(_bytes_of(frame) for _, frame in frames)
    chosen = [frames[index] for index in evenly_spaced(count or len(frames), len(frames))]
    return sorted([*paths, *chosen], key=lambda numbered: numbered[0])


def _copy_of(image: Any) -> Any:
    is_tiff = isinstance(image, Image.Image) and image.format == "TIFF"
    return image.copy() if is_tiff else copy.deepcopy(image)  # a deep copy of a TIFF can't be read


def _bytes_of(image: Any) -> int:
    if isinstance(image, VideoFrame):
        return _bytes_of(image.pixels)
    if isinstance(image, (tuple, list)):
        return sum(map(_bytes_of, image))
    if isinstance(image, Image.Image):
        return image.height * image.width * len(image.getbands())
    return math.prod(getattr(image, "shape", ()))


def _raise(error: Exception) -> NoReturn:
    raise error


def distinct_stems(samples: Sequence[Sample]) -> list[str]:
    """For samples of files, the shortest names that stay apart, even on a file system that ignores case."""
    names = [sample.stem for sample in samples]
    for longer in (lambda sample: sample.source, lambda sample: f"{sample.file.resolve().parent.name}/{sample.source}"):
        counts = collections.Counter(name.lower() for name in names)
        names = [
            name if counts[name.lower()] == 1 else sample.numbered(longer(sample))
            for name, sample in zip(names, samples)
        ]
    owners: dict[str, Path] = {}
    for name, path in zip(names, (sample.file for sample in samples)):
        other = owners.setdefault(name.lower(), path)
        if not other.samefile(path):
            raise InputError(f"{other} and {path} would be written to the same file", "rename one")
    return names
