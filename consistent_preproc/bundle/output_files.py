"""A model's recorded outputs on disk: .npy, or for large ones .npz with the bytes of each significance apart."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

import numpy as np

from .._support.bounds import limits
from .._support.tensorfiles import npy_bytes, read_npy
from ..errors import Error, InputError, first_line

_LARGEST_PLAIN = 1_000_000  # bytes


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
            limits.check("output_bytes", member.file_size, f"{path}: size in bytes")
            planes = np.load(io.BytesIO(archive.read(member)), allow_pickle=False)
        dtype = np.dtype(Path(member.filename).stem)
        if dtype.kind not in "biuf" or planes.dtype != np.uint8 or len(planes) != dtype.itemsize:
            raise ValueError(f"it does not hold the bytes of {dtype}")
        return np.asarray(np.stack(list(planes), axis=-1).view(dtype.newbyteorder("<"))[..., 0], dtype)
    except Error:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise InputError(f"{path}: is not a recorded output ({first_line(error)}); write it again") from error
