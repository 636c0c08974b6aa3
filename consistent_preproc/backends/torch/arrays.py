"""The array operations of float resizes and warps, on N x H x W x C tensors."""

from __future__ import annotations

import numpy as np
import torch

from ...plan.arrays import Arrays
from .memory import TorchMemory


class TorchArrays(Arrays):
    def __init__(self, memory: TorchMemory) -> None:
        self._memory = memory

    def constant(self, values: np.ndarray) -> torch.Tensor:
        return self._memory.upload(values)

    def indices(self, values: np.ndarray) -> torch.Tensor:
        return self._memory.upload(values, np.int64)

    def take(self, images: torch.Tensor, indices: torch.Tensor, axis: int) -> torch.Tensor:
        return images.index_select(axis, indices)

    def reshape(self, images: torch.Tensor, shape: tuple[int, int, int]) -> torch.Tensor:
        return images.reshape(len(images), *shape)

    def cast(self, values: torch.Tensor, dtype: str) -> torch.Tensor:
        return values.to(getattr(torch, dtype))

    def where(self, condition: torch.Tensor, if_true: torch.Tensor, if_false: torch.Tensor) -> torch.Tensor:
        return torch.where(condition, if_true, if_false)

    def floor(self, values: torch.Tensor) -> torch.Tensor:
        return values.floor()

    def round(self, values: torch.Tensor) -> torch.Tensor:
        return values.round()

    def clip(self, values: torch.Tensor, low: int, high: int) -> torch.Tensor:
        return values.clamp(low, high)
