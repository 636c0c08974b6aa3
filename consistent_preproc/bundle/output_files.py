"""A model's recorded outputs on disk: .npy, or for large ones .npz with the bytes of each significance apart."""

from __future__ import annotations

import io
import itertools
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._support.bounds import limits
from .._support.tensorfiles import npy_bytes, read_npy
from ..errors import Error, InputError, first_line

_LARGEST_PLAIN, _PIECE = 1_000_000, 2**20  # bytes


def output_file(values: np.ndarray) -> tuple[str, bytes]:
    """Its suffix and content. Floats hardly compress as they lie, but their exponents do once they are together."""
    if values.nbytes <= _LARGEST_PLAIN:
        return ".npy", npy_bytes(values)
    little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    planes = np.moveaxis(little_endian[..., None].view(np.uint8), -1, 0)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"{values.dtype.name}.npy"), npy_bytes(planes), zipfile.ZIP_DEFLATED)
    return ".npz", stream.getvalue()


def read_output(path: Path) -> np.ndarray:
    if path.suffix != ".npz":
        return read_npy(path)
    try:
        with zipfile.ZipFile(path) as archive:
            (member,) = archive.infolist()
            limits.check("output_bytes", member.file_size, "size in bytes", source=path)
            with archive.open(member) as stream:
                return _from_planes(stream, member.file_size, np.dtype(Path(member.filename).stem))
    except Error:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise InputError(f"is not a recorded output ({first_line(error)})", "write it again", path) from error


def _from_planes(stream: IO[bytes], file_size: int, dtype: np.dtype[Any]) -> np.ndarray:
    """A piece at a time, so that the output is in memory only once."""
    np.lib.format.read_magic(stream)
    (count, *shape), is_fortran, stored_dtype = np.lib.format.read_array_header_1_0(stream)
    size = math.prod(shape)
    if dtype.kind not in "biuf" or (count, is_fortran, stored_dtype) != (dtype.itemsize, False, np.dtype(np.uint8)):
        raise ValueError(f"it does not hold the bytes of {dtype}")
    if count * size > file_size:
        raise ValueError("it is cut short")
    values = np.empty((size, count), np.uint8)
    for plane, start in itertools.product(values.T, range(0, size, _PIECE)):
        piece = plane[start : start + _PIECE]
        piece[:] = np.frombuffer(stream.read(len(piece)), np.uint8).reshape(piece.shape)
    return np.asarray(values.view(dtype.newbyteorder("<")).reshape(shape), dtype)
