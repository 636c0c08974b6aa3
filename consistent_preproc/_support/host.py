"""The user's tensors as NumPy arrays, without importing torch."""

from __future__ import annotations

from typing import Any

import numpy as np

DEFAULT_STREAM = 1  # the handle that stands for the process's default CUDA stream


def as_host_array(values: Any, dtype: Any = None) -> np.ndarray:
    """From a list, an array, or a tensor on any device. It may share their memory."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, dtype)


def contiguous(array: np.ndarray) -> np.ndarray:
    return np.asarray(array) if array.flags.c_contiguous else packed_copy(array)


def packed_copy(array: np.ndarray) -> np.ndarray:
    """NumPy copies a view of pixels several times faster channel by channel."""
    if array.ndim == 3 and array.shape[2] == 3 and array.strides[1:] != (3 * array.itemsize, array.itemsize):
        return np.stack([array[..., channel] for channel in range(3)], axis=2, out=np.empty(array.shape, array.dtype))
    return np.array(array, order="C")
