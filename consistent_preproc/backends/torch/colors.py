"""Frames of any format as one N x H x W x 3 RGB tensor, on their own device."""

from __future__ import annotations

from typing import Sequence

import torch
from typing_extensions import assert_never

from ...inputs import Frame
from ...plan.color import YUV_BITS, YuvRule
from .stages import round_to_bytes


def stacked_rgb(frames: Sequence[Frame]) -> torch.Tensor:
    """The frames have one size and format."""
    if all(frame.is_whole for frame in frames):
        each_plane = zip(*(frame.planes for frame in frames))
        return _to_rgb(frames[0], [torch.stack(planes) for planes in each_plane])
    return torch.stack([_window(frame) for frame in frames])


def _window(frame: Frame) -> torch.Tensor:
    """Converts only what the window shows, widened to even edges, which chroma needs."""
    canvas: torch.Tensor = frame.planes[0].new_zeros((*frame.size, 3))
    rows, columns = frame.covered()
    if rows and columns:
        top, bottom = rows.start - rows.start % 2, rows.stop + rows.stop % 2
        left, right = columns.start - columns.start % 2, columns.stop + columns.stop % 2
        first, *chroma = frame.planes
        planes = [first[None, top:bottom, left:right]]
        planes += [plane[None, top // 2 : bottom // 2, left // 2 : right // 2] for plane in chroma]
        widened = _to_rgb(frame, planes)[0]
        shown = widened[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
        canvas[frame.place_of(rows, columns)] = shown
    return canvas


def _to_rgb(frame: Frame, planes: Sequence[torch.Tensor]) -> torch.Tensor:
    """`planes` are like the frame's, with a batch axis."""
    format, first = frame.format, planes[0]
    if format == "gray":
        return first.expand(-1, -1, -1, 3)
    if format == "rgb" or format == "rgba":
        return first[..., :3]
    if format == "bgr" or format == "bgra":
        return first[..., :3].flip(3)
    if format == "yuyv" or format == "uyvy":
        place = int(format == "uyvy")
        luma, chroma = first[..., place], first[..., 1 - place].reshape(*first.shape[:2], -1, 2)
    elif format == "nv12":
        luma, chroma = first, planes[1].repeat_interleave(2, dim=1)
    elif format == "i420":
        luma, chroma = first, torch.stack(list(planes[1:]), dim=3).repeat_interleave(2, dim=1)
    else:
        assert_never(format)
    assert frame.yuv
    return _from_yuv(luma, chroma.repeat_interleave(2, dim=2), frame.yuv)


def _from_yuv(y: torch.Tensor, chroma: torch.Tensor, rule: YuvRule) -> torch.Tensor:
    u, v = (chroma.int() - 128).unbind(3)
    luma = (y.int() - rule.black).clamp(min=0) * rule.luma
    colors = torch.stack([rule.red_v * v, rule.green_u * u + rule.green_v * v, rule.blue_u * u], dim=3)
    return round_to_bytes(luma[..., None] + colors, YUV_BITS)
