"""A video file's frames as PyAV decodes them. A damaged or truncated file is an error, as an image file is."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from .._support.bounds import limits
from .._support.extras import require
from .._support.plurals import counted
from ..errors import InputError

_MICROSECONDS = 1_000_000
_NEARLY_ALL = 0.9  # of the length that a header states, which is rarely exact
_STATE_A_LENGTH = ("matroska", "mov", "avi", "asf", "flv")  # FFmpeg only estimates that of other containers
_SALVAGE = "copy it again, or keep what can be decoded with: ffmpeg -i VIDEO -c:v ffv1 salvaged.mkv"


def decoded_frames(path: Path) -> Iterator[Any]:
    """Always from the start, since after a seek some codecs give other pixels, or another frame."""
    av, count = require("av", f"{path}: reading a video"), 0
    with _video_stream(path) as stream:
        played = _PlayedTime(stream)
        try:
            for packet in stream.container.demux():
                played.add(packet)
                if packet.stream.index != stream.index:
                    continue
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise InputError(f"is damaged or cut short at frame {count}", _SALVAGE, path)
                    yield frame
                    count += 1
        except av.FFmpegError as error:
            raise InputError(
                f"is damaged or cut short after {counted(count, 'frames')} ({error.strerror})", _SALVAGE, path
            ) from error
        stated = _stated_seconds(stream)
    if not count:
        raise InputError("has no frame that can be decoded", "check the file", path)
    if played.seconds + played.longest_pause < _NEARLY_ALL * stated:
        raise InputError(f"is cut short after {played.seconds:.1f} of its {stated:.1f} seconds", _SALVAGE, path)


def count_frames(path: Path) -> int:
    """By decoding, since a container's own count is often missing or wrong. That count only refuses a long one."""
    what, advice = "the number of frames", "cut it first"
    with _video_stream(path) as stream:
        stated = stream.frames or int(_stated_seconds(stream) * (stream.average_rate or 0))
    limits.check("video_frames", stated, what, advice, path)
    count = 0
    for count, _ in enumerate(decoded_frames(path), 1):
        limits.check("video_frames", count, what, advice, path)
    return count


@contextlib.contextmanager
def _video_stream(path: Path) -> Iterator[Any]:
    av = require("av", f"{path}: reading a video")
    try:
        # Only files, so that neither a name nor a playlist leads to the network.
        container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="replace")
    except av.FFmpegError as error:
        raise InputError(f"can't be read as a video ({error.strerror})", "check the file", path) from error
    with container:
        # Cover art is a video stream too, but has no frame rate.
        stream = max(container.streams.video, key=lambda stream: bool(stream.average_rate), default=None)
        if stream is None or stream.codec_context is None:
            raise InputError("has no video stream that can be decoded", "check the file", path)
        limits.check_image("source_pixels", (stream.height, stream.width), "each frame", path)
        yield stream


def _stated_seconds(stream: Any) -> float:
    """The length that the file's header states, or 0."""
    container_name = stream.container.format.name.partition(",")[0]
    if container_name == "avi":  # FFmpeg shortens the duration of one that is cut short, but not its count of frames
        return float(stream.frames * stream.time_base)
    return (stream.container.duration or 0) / _MICROSECONDS if container_name in _STATE_A_LENGTH else 0


class _PlayedTime:
    """How far the packets reach. Counting frames would not do: the rate may vary, and the sound may last longer."""

    def __init__(self, video: Any) -> None:
        self._video_index = video.index
        self._last_frame_time: float | None = None
        self.seconds = 0.0
        self.longest_pause = 1 / float(video.average_rate or 25)  # the last frame may be shown for as long as any other

    def add(self, packet: Any) -> None:
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is None or packet.time_base is None:
            return
        self.seconds = max(self.seconds, float((ticks + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == self._video_index:
            time = float(ticks * packet.time_base)
            if self._last_frame_time is not None:
                self.longest_pause = max(self.longest_pause, time - self._last_frame_time)
            self._last_frame_time = max(time, self._last_frame_time or 0)


def samples_of(plane: Any, sample_bytes: int) -> np.ndarray:
    """A view of a frame's plane, without the rows' padding.

    A frame that is stored bottom-up has a negative line size. Before PyAV 17.1 the plane's own buffer then starts at
    the top row, which is the last in memory, so the view is made from the address.
    """
    pitch, row_bytes = plane.line_size, plane.width * sample_bytes
    to_last_row = (plane.height - 1) * pitch
    memory = (ctypes.c_uint8 * (abs(to_last_row) + row_bytes)).from_address(plane.buffer_ptr + min(to_last_row, 0))
    vars(memory)["owner"] = plane  # so that the frame lives as long as the view
    shape, strides = (plane.height, plane.width, sample_bytes), (pitch, sample_bytes, 1)
    samples: np.ndarray = np.ndarray(shape, np.uint8, memoryview(memory), max(-to_last_row, 0), strides)
    return samples[..., 0] if sample_bytes == 1 else samples


def display_matrix(frame: Any) -> tuple[int, int, int, int]:
    """The four entries that say how players turn or mirror the frame."""
    # The frame's own side_data would tie it into a cycle, which only the garbage collector frees.
    found = require("av.sidedata.sidedata", "reading a video").SideDataContainer(frame).get("DISPLAYMATRIX")
    if found is None:
        return 1, 0, 0, 1
    a, b, _, c, d = struct.unpack_from("=5i", bytes(found))
    return a, b, c, d
