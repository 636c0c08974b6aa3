"""Tensors on disk: .npy without pickles, or raw little-endian values."""

from __future__ import annotations

import contextlib
import io
import math
import warnings
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ..errors import InputError, first_line
from .files import read_bytes

SUFFIXES = (".npy", ".raw", ".bin")


def npy_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, np.ascontiguousarray(array), allow_pickle=False)
    return stream.getvalue()


def read_npy(path: Path) -> np.ndarray:
    return NpyFile(path).read()


class NpyFile:
    """An array of numbers that is read whole or row by row. In between, the file is neither open nor mapped."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explaining(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the spelling of the header
            self._version = self._version_now()
            # Mapping reads the header alone, and fails if that claims more than the file holds.
            mapped = np.lib.format.open_memmap(str(path), mode="r")
            if mapped.dtype.kind not in "biuf":
                raise ValueError(f"its dtype is {mapped.dtype}")
        self.shape: tuple[int, ...] = mapped.shape
        self._dtype, self._offset, self._is_fortran = mapped.dtype, mapped.offset, np.isfortran(mapped)

    def read(self) -> np.ndarray:
        if self._is_fortran:
            return np.ascontiguousarray(self._values(0, self.shape[::-1]).T)
        return self._values(0, self.shape)

    def read_row(self, index: int) -> np.ndarray:
        if self._is_fortran:
            return np.array(self.read()[index])
        return self._values(index * math.prod(self.shape[1:]), self.shape[1:])

    def _values(self, start: int, shape: tuple[int, ...]) -> np.ndarray:
        with self._explaining():
            offset = self._offset + start * self._dtype.itemsize
            values = np.fromfile(self._path, self._dtype, math.prod(shape), offset=offset)
            if self._version_now() != self._version:
                raise ValueError("it changed while it was read")
            return values.reshape(shape).astype(self._dtype.newbyteorder("="), copy=False)

    def _version_now(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # the header is a Python literal, which can fail in many ways
            problem = f"is not a .npy file of numbers ({first_line(error)})"
            raise InputError(problem, "write it again", self._path) from error


def read_tensor(path: Path, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A raw file takes the given dtype and shape. If its size is another, it comes back as plain bytes."""
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    content = np.frombuffer(read_bytes(path), np.uint8)
    if content.size != np.dtype(dtype).itemsize * int(np.prod(shape)):
        return content
    return np.asarray(content.view(np.dtype(dtype).newbyteorder("<")), dtype).reshape(shape)
