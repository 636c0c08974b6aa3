"""Mistakes in reading a camera's frame from memory."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

import numpy as np

from ..inputs import Frame
from ..results.report import Difference
from .base import Mistake, Runner
from .probes import ROW_PADDING


def in_frames(pipeline: Runner) -> Iterator[Mistake]:
    def mistake(code: str, message: str, fix: str, misread: Callable[[Frame], Frame]) -> Mistake:
        return Mistake(
            Difference(code, "color", message, fix), lambda source: pipeline.run_frame(misread(source.frame))
        )

    fix = "NV12 and I420 have U first, and NV21 and YV12 have V first."
    yield mistake("chroma-order", "it swaps the chroma planes U and V", fix, _with_swapped_chroma)
    fix = "NV12 has U and V side by side in one plane, and I420 has a plane for each."
    yield mistake("chroma-layout", "it takes NV12 for I420, or the other way round", fix, _with_the_other_chroma_layout)
    fix = "Step from row to row by the pitch, in the chroma plane too. It starts at pitch * height."
    pitches: dict[str, Callable[[int, int], int]] = {
        "the width": lambda width, pitch: width,
        "half the width": lambda width, pitch: width // 2,
        "half the pitch": lambda width, pitch: pitch // 2,
        "twice the pitch": lambda width, pitch: 2 * pitch,
    }
    for words, step in pitches.items():
        message = f"it reads the chroma plane with the wrong pitch: its rows are {words} apart"
        yield mistake("chroma-pitch", message, fix, functools.partial(_with_chroma_pitch, step))
    yield mistake(
        "chroma-offset",
        "it looks for the chroma plane at width * height, and not pitch * height",
        fix,
        _with_early_chroma,
    )
    yield mistake("pitch-ignored", "it ignores the pitch, and reads the rows' padding as pixels", fix, _without_pitch)


def _with_swapped_chroma(frame: Frame) -> Frame:
    first, *chroma = frame.planes
    if frame.format in ("yuyv", "uyvy"):
        pairs, place = first.copy(), int(frame.format == "yuyv")
        pairs[:, 0::2, place], pairs[:, 1::2, place] = first[:, 1::2, place], first[:, 0::2, place]
        return frame._replace(planes=(pairs,))
    return frame._replace(planes=(first, *([chroma[0][..., ::-1]] if len(chroma) == 1 else chroma[::-1])))


def _with_the_other_chroma_layout(frame: Frame) -> Frame:
    if frame.format not in ("nv12", "i420"):
        return frame
    luma, *chroma = frame.planes
    samples, half = np.concatenate([plane.ravel() for plane in chroma]), chroma[0].shape[:2]
    if frame.format == "nv12":
        return frame._replace(format="i420", planes=(luma, *samples.reshape(2, *half)))
    return frame._replace(format="nv12", planes=(luma, samples.reshape(*half, 2)))


def _read_again(frame: Frame, *places: tuple[int, int]) -> Frame:
    """Each plane from this offset, and with this pitch, in the frame's own memory."""
    memory = np.concatenate([_whole_rows(plane).ravel() for plane in frame.planes])
    planes = []
    for plane, (offset, pitch) in zip(frame.planes, places):
        wrapped = np.resize(memory, offset + pitch * len(plane) + plane[0].size)[offset:]
        rows = np.lib.stride_tricks.as_strided(wrapped, (len(plane), plane[0].size), (pitch, 1))
        planes.append(rows.copy().reshape(plane.shape))
    return frame._replace(planes=tuple(planes))


def _with_chroma_pitch(step: Callable[[int, int], int], frame: Frame) -> Frame:
    (height, width), pitch = frame.planes[0].shape[:2], frame.planes[0].strides[0]
    return _read_again(frame, (0, pitch), (pitch * height, step(width, pitch))) if len(frame.planes) == 2 else frame


def _with_early_chroma(frame: Frame) -> Frame:
    (height, width), pitch = frame.planes[0].shape[:2], frame.planes[0].strides[0]
    return _read_again(frame, (0, pitch), (width * height, pitch)) if len(frame.planes) == 2 else frame


def _without_pitch(frame: Frame) -> Frame:
    first = frame.planes[0]
    return frame if frame.format == "i420" else _read_again(frame, (0, first[0].size), (first.size, first[0].size))


def _whole_rows(plane: np.ndarray) -> np.ndarray:
    """A plane of one of our frames as it lies in memory, padding included."""
    rows = plane.reshape(len(plane), -1)
    return np.pad(rows, ((0, 0), (0, max(plane.strides[0] - rows.shape[1], 0))), constant_values=ROW_PADDING)
