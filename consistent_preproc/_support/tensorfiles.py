"""Tensors on disk: .npy without pickles, or raw little-endian values."""

from __future__ import annotations

import io
import warnings
from pathlib import Path
from typing import Any, Iterable

import numpy as np

from ..errors import InputError, first_line
from .files import read_bytes

SUFFIXES = (".npy", ".raw", ".bin")


def npy_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, np.ascontiguousarray(array), allow_pickle=False)
    return stream.getvalue()


def read_npy(path: Path) -> np.ndarray:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the spelling of the header
            # Mapped first, so that a header that claims terabytes allocates nothing.
            mapped = np.lib.format.open_memmap(str(path), mode="r")
            if mapped.dtype.kind not in "biuf":
                raise ValueError(f"its dtype is {mapped.dtype}")
            return np.array(mapped, mapped.dtype.newbyteorder("="), order="C")
    except Exception as error:  # the header is a Python literal, which can fail in many ways
        raise InputError(f"{path}: is not a .npy file of numbers ({first_line(error)}); write it again") from error


def read_tensor(path: Path, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A raw file takes the given dtype and shape. If its size is another, it comes back as plain bytes."""
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    content = np.frombuffer(read_bytes(path), np.uint8)
    if content.size != np.dtype(dtype).itemsize * int(np.prod(shape)):
        return content
    return np.asarray(content.view(np.dtype(dtype).newbyteorder("<")), dtype).reshape(shape)


def find_tensor(folder: Path, stems: Iterable[str], suffixes: Iterable[str] = SUFFIXES) -> Path | None:
    """The one file that is named after any of `stems`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check the path")
    names = dict.fromkeys(stem + suffix for stem in stems for suffix in suffixes)
    found = [folder / name for name in names if (folder / name).is_file()]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1].name} are both there; remove the stale one")
    return found[0] if found else None
