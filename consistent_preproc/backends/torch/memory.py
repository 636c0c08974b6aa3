"""Tensors on one torch device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np
import torch

from ...errors import InputError
from ...inputs import Memory
from ...inputs.memory import through_window


@dataclass(frozen=True)
class TorchMemory(Memory):
    device: torch.device
    # A CUDA stream gets constants of its own: torch would reuse freed ones without waiting for another stream.
    stream: object = None

    @classmethod
    def of(cls, tensor: torch.Tensor) -> TorchMemory:
        return cls(tensor.device, torch.cuda.current_stream(tensor.device) if tensor.is_cuda else None)

    def upload(self, values: Any, dtype: Any = None) -> torch.Tensor:
        return torch.from_numpy(np.array(values, dtype, order="C")).to(self.device)

    def as_bytes(self, image: torch.Tensor) -> torch.Tensor:
        if image.dtype != torch.uint8:
            raise InputError(f"pixels must be uint8, not {image.dtype}", "pass the original 8-bit pixels")
        return image

    def composite(self, pixels: torch.Tensor, background: Sequence[int]) -> torch.Tensor:
        alpha = pixels[..., 3:].int()
        blended = pixels[..., :3] * alpha + self.upload(background, np.int32) * (255 - alpha)
        return ((blended + 127) // 255).to(torch.uint8)

    def windowed(self, samples: torch.Tensor, low: int, high: int) -> torch.Tensor:
        levels: torch.Tensor = through_window(samples.int(), low, high)
        return levels.to(torch.uint8)

    def output(self, out: Any, shape: tuple[int, ...], dtype: str, like: torch.Tensor) -> torch.Tensor:
        wanted = getattr(torch, dtype)
        if out is None:
            return like.new_empty(shape, dtype=wanted)  # which is batched too, under vmap
        if not isinstance(out, torch.Tensor) or (out.shape, out.dtype) != (shape, wanted):
            raise InputError(f"out must be a {wanted} tensor of shape {shape}")
        return out

    def check_apart(self, out: torch.Tensor, planes: Sequence[torch.Tensor]) -> None:
        """Nothing to refuse: on a device `out` is written only once every frame has been read."""
