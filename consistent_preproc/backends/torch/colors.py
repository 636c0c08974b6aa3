"""Frames of any format as one N x H x W x 3 RGB tensor, on their own device."""

from __future__ import annotations

from typing import Sequence

import torch
from typing_extensions import assert_never

from ...inputs import Frame
from ...inputs.bayer import demosaic
from ...plan.color import YUV_BITS, YuvRule
from .stages import round_to_bytes


def stacked_rgb(frames: Sequence[Frame]) -> torch.Tensor:
    """The frames have one size and format."""
    if all(frame.is_whole for frame in frames):
        each_plane = zip(*(frame.planes for frame in frames))
        return _to_rgb(frames[0], [torch.stack(planes) for planes in each_plane])
    return torch.stack([_window(frame) for frame in frames])


def _window(frame: Frame) -> torch.Tensor:
    """Converts only what the window shows, and the little around it that converting reads."""
    canvas: torch.Tensor = frame.planes[0].new_zeros((*frame.size, 3))
    rows, columns = frame.covered()
    if rows and columns:
        down, across = frame.with_context(rows, columns)
        first, *chroma = frame.planes
        halves = [slice(part.start // 2, (part.stop + 1) // 2) for part in (down, across)]
        planes = [first[None, down, across], *(plane[None, halves[0], halves[1]] for plane in chroma)]
        wider = _to_rgb(frame, planes)[0]
        shown = wider[rows.start - down.start :, columns.start - across.start :][: len(rows), : len(columns)]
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
    if format == "bayer_rggb" or format == "bayer_bggr" or format == "bayer_grbg" or format == "bayer_gbrg":
        rgb = first.new_empty((*first.shape, 3))
        demosaic(first.short(), format, rgb)
        return rgb
    if format == "yuyv" or format == "uyvy":
        place = int(format == "uyvy")
        luma, chroma = first[..., place], first[..., 1 - place].reshape(*first.shape[:2], -1, 2)
    elif format == "nv12":
        luma, chroma = first, planes[1].repeat_interleave(2, dim=1)
    elif format == "nv21":
        luma, chroma = first, planes[1].flip(3).repeat_interleave(2, dim=1)
    elif format == "i420":
        luma, chroma = first, torch.stack(list(planes[1:]), dim=3).repeat_interleave(2, dim=1)
    else:
        assert_never(format)
    assert frame.yuv
    return _from_yuv(luma, chroma.repeat_interleave(2, dim=2)[:, : luma.shape[1], : luma.shape[2]], frame.yuv)


def _from_yuv(y: torch.Tensor, chroma: torch.Tensor, rule: YuvRule) -> torch.Tensor:
    u, v = (chroma.int() - 128).unbind(3)
    luma = (y.int() - rule.black).clamp(min=0) * rule.luma
    colors = torch.stack([rule.red_v * v, rule.green_u * u + rule.green_v * v, rule.blue_u * u], dim=3)
    return round_to_bytes(luma[..., None] + colors, YUV_BITS)
