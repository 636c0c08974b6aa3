"""Ids, random numbers and digests that depend on no library's version, and on no process's hash seed."""

from __future__ import annotations

import hashlib
import json
import operator
import os
import struct
from pathlib import PurePath
from typing import Any, Iterable, Mapping

import numpy as np
import torch

from .._support.torch_modules import unwrapped
from ..errors import InputError


def plain_id(value: Any) -> Any:
    """An int, a str or a tuple of them, however NumPy, torch or pathlib has wrapped it."""
    if isinstance(value, (np.generic, np.ndarray, torch.Tensor)):
        value = value.tolist()
    if isinstance(value, (tuple, list)):
        return tuple(map(plain_id, value))
    if isinstance(value, (PurePath, bytes)):
        return value.as_posix() if isinstance(value, PurePath) else os.fsdecode(value)
    if not isinstance(value, (int, str)):
        raise InputError(f"a sample's id is an int, a string, a path or a tuple of them, not {type(value).__name__}")
    return value


def plain_ids(values: Iterable[Any]) -> list[Any]:
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise InputError(f"ids must be a list with one id per sample, not {type(values).__name__}", "range(n) will do")
    return [value if type(value) in (int, str) else plain_id(value) for value in values]


def sort_key(plain: Any) -> Any:
    return (2, tuple(map(sort_key, plain))) if isinstance(plain, tuple) else (isinstance(plain, str), plain)


def whole_number(value: Any, what: str, least: int = 0) -> int:
    try:
        if least <= operator.index(value) < 2**63 and not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise InputError(f"{what} must be a whole number from {least}, not {value!r:.60}")


def random_words(count: int, *key: Any) -> tuple[int, ...]:
    """64-bit numbers that are a function of the key alone."""
    return struct.unpack(f"<{count}Q", hashlib.shake_128(json.dumps(key).encode()).digest(8 * count))


def digest(value: Any) -> str:
    """Of tensors, arrays and plain values, nested in any way: their types, shapes and bytes."""
    hasher = hashlib.sha256()
    _feed(hasher, value)
    return hasher.hexdigest()[:32]


def _feed(hasher: Any, value: Any) -> None:
    if torch.nn.parameter.is_lazy(value):
        raise InputError("the model has lazy parameters", "run one batch through it first")
    if isinstance(value, torch.Tensor):
        hasher.update(f"{value.dtype} {tuple(value.shape)}".encode())
        dense = value.detach().cpu().to_dense().resolve_conj()
        flat = (dense.dequantize() if dense.is_quantized else dense).reshape(-1)
        hasher.update(flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy() if len(flat) else b"")
    elif isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind != "O":
        hasher.update(f"{value.dtype} {value.shape}".encode() + value.tobytes())
    elif isinstance(value, Mapping):
        _feed(hasher, sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, (tuple, list)):
        hasher.update(f"[{len(value)}".encode())
        for item in value:
            _feed(hasher, item)
    elif value is None or isinstance(value, (int, float, str, bytes, PurePath)):
        hasher.update(f"{value!a},".encode())
    else:
        raise InputError(f"can't hash a {type(value).__name__}", "give tensors or arrays, alone or in lists and dicts")


def weights_digest(model: Any) -> str:
    inner = unwrapped(model)
    return digest([*inner.parameters(), *inner.buffers()])
