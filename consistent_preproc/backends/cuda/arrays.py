"""Arrays in GPU memory, as views that Python never reads."""

from __future__ import annotations

import math
import operator
import sys
from typing import TYPE_CHECKING, Any, Iterator, Sequence, SupportsInt

import numpy as np

from ..._support.host import DEFAULT_STREAM
from ...errors import InputError, first_line

if TYPE_CHECKING:
    from ..._support.gpu import Gpu

# DLPack's numbers: for CUDA, for a consumer that needs no wait, and for each of NumPy's kinds.
_DLPACK_CUDA, _DLPACK_NO_STREAM, _DLPACK_KINDS = 2, -1, {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class DeviceArray:
    """An array in GPU memory. Through DLPack or `__cuda_array_interface__`, torch, CuPy and Numba take it as it is.

    The cuda backend returns one. Make one to hand over a bare address, such as a TensorRT engine's input buffer.
    `strides` are in bytes. `stream` is the handle of the CUDA stream that the array is used on. With none, the backend
    reads the array after the default stream's work, and has written it when it returns.

    The stream must outlive the array. Keep a result until other streams have read it, since the next call may use the
    memory of a dropped one. `torch.from_dlpack` waits for `stream`, and `torch.as_tensor` does not.
    """

    owner: object = None  # what keeps the memory alive
    gpu: Gpu | None = None
    # Work that the kernel does as it reads, in place of a copy that has it done.
    background: Sequence[int] | None = None
    window: tuple[int, int] | None = None

    def __init__(
        self,
        pointer: SupportsInt,
        shape: Sequence[int],
        dtype: Any = "uint8",
        *,
        strides: Sequence[int] | None = None,
        stream: SupportsInt | None = None,
    ) -> None:
        try:
            self.pointer, self.dtype = _handle(pointer), np.dtype(dtype)
            self.shape = tuple(map(operator.index, shape))
            self.strides = self._packed_strides() if strides is None else tuple(map(operator.index, strides))
            self.stream = None if stream is None else _handle(stream) or DEFAULT_STREAM
        except TypeError as error:
            raise InputError(
                f"a DeviceArray takes whole numbers as its pointer, shape, strides and stream, and a dtype: {error}"
            ) from error
        if len(self.strides) != len(self.shape) or min((self.pointer, self.stream or 0, *self.shape)) < 0:
            raise InputError(f"{self!r} has a negative number, or strides {self.strides} that don't fit its shape")
        if max(map(abs, (self.pointer, self.stream or 0, *self.shape, *self.strides))) >= 2**63:
            raise InputError(f"{self!r} has a number that is too large for an address")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.pointer, False),
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": None if self.is_contiguous else self.strides,
            "stream": self.stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._opened_gpu().ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Has the consumer's `stream` wait for the array's own. The capsule is the one that every version reads."""
        from ..native.extension import core

        device, size = self.__dlpack_device__(), self.dtype.itemsize
        if copy or dl_device not in (None, device):
            raise BufferError("a DeviceArray is only shared where it lies; .numpy() copies it to the host")
        if self.dtype.kind not in _DLPACK_KINDS or not self.dtype.isnative:
            raise BufferError(f"DLPack has no dtype {self.dtype.str}")
        if any(stride < 0 or stride % size for stride in self.strides):
            raise BufferError(f"strides must be whole elements, and not negative, to be shared; it has {self.strides}")
        if stream != _DLPACK_NO_STREAM:
            self._opened_gpu().order(self.stream or DEFAULT_STREAM, stream or DEFAULT_STREAM)
        axes = tuple((length, stride // size) for length, stride in zip(self.shape, self.strides))
        return core.dlpack_capsule(self, self.pointer, device, (_DLPACK_KINDS[self.dtype.kind], 8 * size), axes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, self._packed_strides())
        return all(stride == packed for length, stride, packed in axes if length > 1) or not self.nbytes

    def numpy(self) -> np.ndarray:
        """A copy on the host, once the array's stream has written it."""
        if not self.is_contiguous:
            raise InputError(f"only a C-contiguous DeviceArray can be copied, and this has strides {self.strides}")
        array = np.empty(self.shape, self.dtype)
        self._opened_gpu().download(self.pointer, self.stream or DEFAULT_STREAM, array)
        return array

    def __getitem__(self, key: Any) -> DeviceArray:
        """A view, by whole numbers, slices, None and `...`."""
        parts = list(key) if isinstance(key, tuple) else [key]
        named = sum(part is not None and part is not Ellipsis for part in parts)
        if named > self.ndim:
            raise IndexError(f"too many indices for {self!r}")
        rest = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
        parts[rest : rest + 1] = [slice(None)] * (self.ndim - named)
        pointer, shape, strides, axes = self.pointer, [], [], zip(self.shape, self.strides)
        for part in parts:
            length, stride = (1, 0) if part is None else next(axes)
            kept = range(length) if part is None else range(length)[part]
            if isinstance(kept, range):
                shape.append(len(kept))
                strides.append(stride * kept.step)
            pointer += stride * (kept.start if isinstance(kept, range) else kept)
        return self.view(pointer=pointer, shape=tuple(shape), strides=tuple(strides))

    def reshape(self, *shape: int) -> DeviceArray:
        """A view. Unless the array is contiguous, only its last axis can be split."""
        known = -math.prod(shape)
        shape = tuple(math.prod(self.shape) // known if length == -1 else length for length in shape)
        kept = self.ndim - 1
        if math.prod(shape) != math.prod(self.shape):
            raise InputError(f"{self!r} can't take the shape {shape}")
        if self.is_contiguous:
            return self.view(shape=shape, strides=_packed(shape, self.dtype.itemsize))
        if shape[:kept] == self.shape[:kept]:
            return self.view(shape=shape, strides=self.strides[:kept] + _packed(shape[kept:], self.strides[kept]))
        raise InputError(f"{self!r} has padded rows, so it can't be split into planes", "pass a tuple of them")

    def view(self, **changes: Any) -> DeviceArray:
        other = object.__new__(DeviceArray)
        other.__dict__.update(self.__dict__, **changes)
        return other

    def span(self) -> tuple[int, int]:
        """Its lowest address, and the one after its highest."""
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides)]
        lowest = self.pointer + sum(reach for reach in reaches if reach < 0)
        return lowest, lowest + sum(map(abs, reaches)) + self.dtype.itemsize

    def _opened_gpu(self) -> Gpu:
        """Its own. That of a bare address is asked of the driver, since each GPU has its own default stream."""
        from ..._support.gpu import open_gpu  # which needs the compiled extension, as this class does not

        return self.gpu or open_gpu(open_gpu(0).device_of(self.pointer) if self.nbytes else 0)

    def _packed_strides(self) -> tuple[int, ...]:
        return _packed(self.shape, self.dtype.itemsize)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise TypeError("a DeviceArray lies in GPU memory; .numpy() copies it to the host")

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray can't be pickled, since its address means nothing elsewhere; use .numpy()")

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype} and shape {self.shape} at {self.pointer:#x}>"


def new_device_array(
    shape: tuple[int, ...], dtype: Any, stream: int | None = DEFAULT_STREAM, gpu: Gpu | None = None
) -> DeviceArray:
    """In memory of our own, on the first GPU unless another is given."""
    array = DeviceArray(0, shape, dtype, stream=stream)
    if gpu is None:
        from ..._support.gpu import open_gpu

        gpu = open_gpu(0)
    if array.nbytes:
        block = gpu.block(array.nbytes, stream or DEFAULT_STREAM)
        array.pointer, array.owner = block.address, block
    array.gpu = gpu
    return array


def _handle(value: Any) -> int:
    """cuda-python's CUdeviceptr and CUstream have only `__int__`. A float has that too, and is no address."""
    is_wrapper = hasattr(value, "__int__") and not hasattr(value, "__float__")
    return int(value) if is_wrapper else operator.index(value)


def _packed(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    strides = []
    for length in reversed(shape):
        strides.append(step)
        step *= length
    return tuple(reversed(strides))


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def as_device_array(array: Any, *, is_written: bool = False) -> DeviceArray | None:
    """None unless it has `__cuda_array_interface__`."""
    if isinstance(array, DeviceArray):
        return array
    try:
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None:
            return None
        (pointer, is_read_only), shape, dtype = interface["data"], interface["shape"], interface["typestr"]
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"can't read this {type(array).__name__} as a GPU array: {first_line(error)}") from error
    if interface.get("mask") is not None or (is_written and is_read_only):
        raise InputError(f"this {type(array).__name__} is masked, or is to be written but read-only")
    stream = interface.get("stream")
    if is_tensor(array):  # which names no stream, and is used on torch's current one
        stream = sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
    view = DeviceArray(pointer, shape, dtype, strides=interface.get("strides"), stream=stream)
    view.owner = array
    return view
