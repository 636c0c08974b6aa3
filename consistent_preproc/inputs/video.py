"""Video files to frames, through PyAV. A frame stays as it was decoded: FFmpeg converts and scales nothing."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any, Iterator, NamedTuple

import numpy as np

from .._support.files import PathLike, as_path
from ..errors import InputError, choice
from ..plan import Size
from ..plan.color import YUV_MATRICES, YUV_RANGES
from ..spec import Decode
from .arrays import YUV_FORMATS, frame_from_array
from .frames import Frame
from .memory import HOST
from .video_decoding import count_frames, decoded_frames, display_matrix, samples_of

# FFmpeg's name for each pixel format, with ours and the bytes of a sample in each plane.
_FORMATS = {
    "yuv420p": ("i420", [1, 1, 1]),
    "yuv422p": ("yuyv", [1, 1, 1]),
    "nv12": ("nv12", [1, 2]),
    "nv21": ("nv21", [1, 2]),
    "yuyv422": ("yuyv", [2]),
    "uyvy422": ("uyvy", [2]),
    "gray": ("gray", [1]),
    "rgb24": ("rgb", [3]),
    "bgr24": ("bgr", [3]),
    "rgba": ("rgba", [4]),
    "bgra": ("bgra", [4]),
    "bgr0": ("bgr", [4]),
    "gbrp": ("rgb", [1, 1, 1]),
}
_MATRICES = {1: "bt709", 5: "bt601", 6: "bt601"}  # by their numbers in ITU-T H.273
_NO_MATRIX, _FULL_RANGE = 2, 2
_ROTATIONS = ("apply", "ignore")


@dataclasses.dataclass(frozen=True, eq=False)
class VideoFrame:
    """A frame with its pixel format, matrix and range. A pipeline takes it as it is.

    `pixels` is an array, or a tuple of planes. `index` counts a video's frames from 0.
    """

    pixels: Any = dataclasses.field(repr=False)
    format: str
    matrix: str | None = None
    range: str | None = None
    index: int = 0

    @property
    def size(self) -> Size:
        """(height, width)"""
        return self.as_frame(Decode()).size

    def rgb(self) -> np.ndarray:
        """H x W x 3, converted as a pipeline converts it."""
        return self.as_frame(Decode()).rgb()

    def as_frame(self, policy: Decode) -> Frame:
        return frame_from_array(self.pixels, policy, self.format, self.matrix, self.range, HOST)


class VideoOptions(NamedTuple):
    """What the user says of a video. `matrix` and `range` take the place of what the stream says."""

    matrix: str | None = None
    range: str | None = None
    rotation: str | None = None

    def checked(self) -> VideoOptions:
        return VideoOptions(
            None if self.matrix is None else choice("matrix", self.matrix, YUV_MATRICES),
            None if self.range is None else choice("range", self.range, YUV_RANGES),
            None if self.rotation is None else choice("rotation", self.rotation, _ROTATIONS),
        )


def video_frames(
    path: PathLike,
    *,
    frames: int | None = None,
    matrix: str | None = None,
    range: str | None = None,
    rotation: str | None = None,
) -> Iterator[VideoFrame]:
    """Every frame of a video file, or that many `frames`, evenly spaced from the first. It needs the `video` extra.

    `matrix` and `range` take the place of what the stream says. A video that names no matrix needs `matrix`.
    One that players turn needs `rotation`: "apply" turns its frames upright, and "ignore" takes them as stored.
    """
    video = Video(path, VideoOptions(matrix, range, rotation).checked())
    return video.frames() if frames is None else (video.frame(index) for index in video.evenly_spaced(frames))


def check_frame_count(frames: object) -> None:
    if not isinstance(frames, numbers.Integral) or frames < 1:
        raise InputError(f"frames must be a whole number from 1, not {frames!r}")


def evenly_spaced(count: int, total: int) -> list[int]:
    """Up to `count` of the indices below `total`, from the first."""
    count = min(count, total)
    return [step * total // count for step in range(count)]


class Video:
    def __init__(self, path: PathLike, options: VideoOptions) -> None:
        self._path, self._options = as_path(path), options
        self._ahead: Iterator[tuple[int, Any]] = iter(())
        self._last: VideoFrame | None = None

    def frames(self) -> Iterator[VideoFrame]:
        return (self._converted(decoded, index) for index, decoded in enumerate(decoded_frames(self._path)))

    def evenly_spaced(self, count: int) -> list[int]:
        check_frame_count(count)
        next(self.frames())  # a video that is refused says so before all of it has been counted
        return evenly_spaced(count, count_frames(self._path))

    def frame(self, index: int) -> VideoFrame:
        """Fast for frames that are asked for in order."""
        if self._last and self._last.index == index:
            return self._last
        if self._last is None or index < self._last.index:
            self._ahead = enumerate(decoded_frames(self._path))
        self._last = None
        for reached, decoded in self._ahead:
            if reached == index:
                self._last = self._converted(decoded, index)
                return self._last
        raise InputError(f"has no frame {index} any more; it changed while it was read", source=self._path)

    def close(self) -> None:
        self._ahead, self._last = iter(()), None

    def _converted(self, decoded: Any, index: int) -> VideoFrame:
        format, pixels = self._pixels_of(decoded)
        matrix, yuv_range = self._conversion_of(decoded) if format in YUV_FORMATS else (None, None)
        return _upright(VideoFrame(pixels, format, matrix, yuv_range, index), self._orientation_of(decoded))

    def _pixels_of(self, decoded: Any) -> tuple[str, Any]:
        name = decoded.format.name.replace("yuvj", "yuv")
        if name not in _FORMATS or (name == "yuv422p" and decoded.width % 2):
            problem = f"its frames are {decoded.format.name}, {decoded.height}x{decoded.width}, which no pipeline takes"
            raise InputError(problem, "convert it to 8-bit 4:2:0, as with ffmpeg -pix_fmt yuv420p", self._path)
        format, sample_bytes = _FORMATS[name]
        planes = tuple(map(samples_of, decoded.planes, sample_bytes))
        if name == "yuv422p":
            luma, *chroma = planes
            return format, np.dstack([luma, np.dstack(chroma).reshape(luma.shape)])
        if name == "gbrp":
            green, blue, red = planes
            return format, np.dstack([red, green, blue])
        if name == "bgr0":
            return format, planes[0][..., :3]
        return format, planes if len(planes) > 1 else planes[0]

    def _conversion_of(self, decoded: Any) -> tuple[str, str]:
        """The video standards make a stream limited unless it says otherwise. They have no such rule for the matrix."""
        is_full = decoded.color_range == _FULL_RANGE or "yuvj" in decoded.format.name
        matrix = self._options.matrix or _MATRICES.get(decoded.colorspace)
        if matrix:
            return matrix, self._options.range or ("full" if is_full else "limited")
        if decoded.colorspace == _NO_MATRIX:
            raise InputError(
                "names no YUV matrix. Add --matrix bt601 (matrix='bt601') if OpenCV or FFmpeg wrote it "
                "from RGB pictures, or --matrix bt709 if an HD camera did",
                source=self._path,
            )
        raise InputError(
            f"its YUV matrix is neither BT.601 nor BT.709, but number {decoded.colorspace} of H.273 (9 is BT.2020)",
            "convert it, or name the one that the device takes it for with --matrix (matrix=)",
            self._path,
        )

    def _orientation_of(self, decoded: Any) -> int:
        from .orientation import display_orientation  # which loads Pillow

        orientation = display_orientation(*display_matrix(decoded))
        if orientation == 1 or self._options.rotation == "ignore":
            return 1
        if orientation is None:
            raise InputError("players show it at a slant", "add --rotation ignore (rotation='ignore')", self._path)
        if self._options.rotation is None:
            raise InputError(
                "players turn or mirror it. Add --rotation apply (rotation='apply') for upright frames, "
                "as cv2.VideoCapture gives, or --rotation ignore for the frames as stored, as GStreamer gives",
                source=self._path,
            )
        return orientation


def _upright(frame: VideoFrame, orientation: int) -> VideoFrame:
    """The same colours in other places. Planes can be turned only where each chroma sample keeps its own pixels."""
    from .orientation import upright

    if orientation == 1:
        return frame
    if isinstance(frame.pixels, tuple) and not any(side % 2 for side in frame.size):
        planes = tuple(np.ascontiguousarray(upright(plane, orientation)) for plane in frame.pixels)
        return dataclasses.replace(frame, pixels=planes)
    pixels, format = (frame.rgb(), "rgb") if frame.matrix else (frame.pixels, frame.format)
    return VideoFrame(np.ascontiguousarray(upright(pixels, orientation)), format, index=frame.index)
