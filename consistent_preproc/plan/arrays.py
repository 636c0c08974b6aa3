"""The few array operations that float resizes and warps need, so that their arithmetic is written once."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

Array = Any
"""NumPy's, torch's or a graph's. It has + - * / < > & ~ and abs, and each of those rounds by itself."""


class Arrays(abc.ABC):
    @abc.abstractmethod
    def constant(self, values: np.ndarray) -> Array: ...

    @abc.abstractmethod
    def indices(self, values: np.ndarray) -> Array:
        """A constant for `take`."""

    @abc.abstractmethod
    def take(self, images: Array, indices: Array, axis: int) -> Array:
        """Axis -3 is the rows, and -2 the columns."""

    @abc.abstractmethod
    def reshape(self, images: Array, shape: tuple[int, int, int]) -> Array:
        """Each image of a batch."""

    @abc.abstractmethod
    def cast(self, values: Array, dtype: str) -> Array: ...

    @abc.abstractmethod
    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array: ...

    @abc.abstractmethod
    def floor(self, values: Array) -> Array: ...

    @abc.abstractmethod
    def round(self, values: Array) -> Array:
        """Half to even."""

    @abc.abstractmethod
    def clip(self, values: Array, low: int, high: int) -> Array: ...

    def fma(self, a: Array, b: Array, c: Array) -> Array:
        """a * b + c, rounded once to float32, as the CPU's instruction does.

        The product is exact in float64, but the sum is not. Rounding it again goes wrong where it has landed halfway
        between two float32s, and there its own rounding error says which way the true value lies.
        """
        product, addend = self.cast(a, "float64") * self.cast(b, "float64"), self.cast(c, "float64")
        total = product + addend
        added = total - product
        error = (product - (total - added)) + (addend - added)
        nearest = self.cast(total, "float32")
        rest = total - self.cast(nearest, "float64")
        beyond = total + rest  # the other neighbour, if the total is halfway
        other = self.cast(beyond, "float32")
        is_halfway = ~(abs(self.cast(other, "float64") - beyond) > 0)
        return self.where((error * rest > 0) & is_halfway, other, nearest)


class NumpyArrays(Arrays):
    def constant(self, values: np.ndarray) -> Array:
        return values

    def indices(self, values: np.ndarray) -> Array:
        return values

    def take(self, images: Array, indices: Array, axis: int) -> Array:
        return images.take(indices, axis)

    def reshape(self, images: Array, shape: tuple[int, int, int]) -> Array:
        return images.reshape(shape)

    def cast(self, values: Array, dtype: str) -> Array:
        return np.asarray(values, dtype)

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return np.where(condition, if_true, if_false)

    def floor(self, values: Array) -> Array:
        return np.floor(values)

    def round(self, values: Array) -> Array:
        return np.rint(values)

    def clip(self, values: Array, low: int, high: int) -> Array:
        return np.clip(values, low, high)

    def fma(self, a: Array, b: Array, c: Array) -> Array:
        """The long way is taken only for the few sums whose 29 surplus bits are exactly a half."""
        total = np.multiply(a, b, dtype=np.float64) + c
        result = total.astype(np.float32)
        halfway = np.nonzero(total.view(np.int64) & (2**29 - 1) == 2**28)
        result[halfway] = super().fma(*(np.broadcast_to(each, total.shape)[halfway] for each in (a, b, c)))
        return result


NUMPY = NumpyArrays()
