"""The array operations of float resizes and warps, as nodes on N x H x W x C values."""

from __future__ import annotations

import numpy as np

from ....plan.arrays import Arrays
from .builder import Graph, Value


class GraphArrays(Arrays):
    """ONNX has no fused multiply-add, so a kernel that has one takes float64 nodes."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def constant(self, values: np.ndarray) -> Value:
        return self._graph.constant(values, values.dtype)

    def indices(self, values: np.ndarray) -> Value:
        return self._graph.constant(values, np.int32)

    def take(self, images: Value, indices: Value, axis: int) -> Value:
        return images.gather(indices, axis + 4)

    def reshape(self, images: Value, shape: tuple[int, int, int]) -> Value:
        return images.reshape(0, *shape)

    def cast(self, values: Value, dtype: str) -> Value:
        return values.cast(dtype)

    def where(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return condition.choose(if_true, if_false)

    def floor(self, values: Value) -> Value:
        return values.floor()

    def round(self, values: Value) -> Value:
        return values.round()

    def clip(self, values: Value, low: int, high: int) -> Value:
        return values.apply("Clip", low, high)
