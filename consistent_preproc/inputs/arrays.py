"""Checks that an array is what its `format` says. Nothing is guessed."""

from __future__ import annotations

from typing import Any, get_args

from .._support.dispatch import exhaustive
from .._support.plurals import counted
from ..errors import InputError, choice
from ..plan import Size
from ..plan.color import yuv_conversion, yuv_rule
from ..spec import Decode
from .bayer import SMALLEST_SIDE, BayerFormat
from .frames import Format, Frame, YuvFormat
from .memory import HOST, Array, Memory

PACKED = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "gray": 1}
YUV_FORMATS: tuple[str, ...] = get_args(YuvFormat)
BAYER_FORMATS: tuple[str, ...] = get_args(BayerFormat)
FORMATS: tuple[Format, ...] = get_args(Format)


def frame_from_array(
    image: Any, policy: Decode, name: str | None, matrix: str | None, yuv_range: str | None, memory: Memory
) -> Frame:
    is_planes = isinstance(image, (tuple, list))
    if hasattr(matrix, "shape") or isinstance(matrix, (tuple, list)):
        raise InputError(
            "matrix= names a YUV frame's conversion, such as 'bt709'", "to warp, call warps(frame, [matrix])"
        )
    dtype = getattr(image, "dtype", "")
    if policy.window and str(getattr(dtype, "name", dtype)).endswith("uint16"):
        if str(name).lower() != "gray":
            raise InputError("decode.window is for 16-bit gray, so a uint16 array needs format='gray'")
        image = memory.windowed(image, *policy.window)
    format = _obvious_format(None if is_planes else as_bytes(image, memory)) if name is None else known_format(name)
    if format not in YUV_FORMATS:
        if matrix or yuv_range:
            raise InputError(f"matrix= and range= apply to YUV formats, not to {format}")
        if is_planes:
            raise InputError(f"a {format} image is one array, not a {type(image).__name__}", "for many, use batch()")
        array = as_bytes(image, memory)
        return _mosaic(array, format, memory) if format in BAYER_FORMATS else _packed(array, format, policy, memory)
    arrays = [as_bytes(plane, memory) for plane in (image if is_planes else [image])]
    planes = _YUV_PLANES[format](arrays, format)
    return Frame(format, planes, _size_of(planes[0]), yuv_rule(*yuv_conversion(matrix, yuv_range)), memory=memory)


def known_format(format: object) -> Format:
    if isinstance(format, str) and format in FORMATS:
        return format
    if str(format).lower() == "yv12":  # the nearest known name would be the wrong advice, since it has V before U
        raise InputError(f"there is no format {format!r}", "pass its planes as (y, u, v) with format='i420'")
    return choice("format", format, FORMATS)


def as_bytes(image: Any, memory: Memory = HOST) -> Array:
    """A non-empty uint8 array."""
    array = memory.as_bytes(image)
    if 0 in array.shape:
        raise InputError(f"the array is empty: its shape is {tuple(array.shape)}")
    return array


def shape_error(array: Array, wanted: str) -> InputError:
    hint = ""
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        hint = "; it looks channels-first, so transpose it with (1, 2, 0)"
    elif array.ndim == 4:
        hint = "; for a stack of images, use batch()"
    return InputError(f"expected {wanted}, not shape {tuple(array.shape)}{hint}")


def _size_of(array: Array) -> Size:
    return int(array.shape[0]), int(array.shape[1])  # under torch.jit.trace, a shape holds tensors


def _obvious_format(array: Array | None) -> Format:
    if array is not None and array.ndim == 3 and array.shape[2] == 1:
        return "gray"
    if array is not None and array.ndim != 2 and not (array.ndim == 3 and array.shape[2] <= 4):
        raise shape_error(array, "an H x W x C image")
    # A 2-D array is not obviously gray: that is also how NV12 comes.
    raise InputError(
        "an array must name its format: format='bgr' for OpenCV's frames, format='rgb' for Pillow's, "
        f"or one of {', '.join(FORMATS[2:])}"
    )


def _packed(array: Array, format: Format, policy: Decode, memory: Memory) -> Frame:
    channels = PACKED[format]
    if array.ndim == 2 and channels == 1:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] != channels:
        raise shape_error(array, f"H x W x {channels} for format {format!r}")
    if channels == 4 and policy.alpha == "composite":
        format = "rgb" if format == "rgba" else "bgr"
        array = memory.composite(array, policy.background if format == "rgb" else policy.background[::-1])
    return Frame(format, (array,), _size_of(array), memory=memory)


def _mosaic(array: Array, format: Format, memory: Memory) -> Frame:
    samples = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    if samples.ndim != 2 or min(samples.shape) < SMALLEST_SIDE:
        raise shape_error(array, f"H x W with both sides at least {SMALLEST_SIDE} for format {format!r}")
    return Frame(format, (samples,), _size_of(samples), memory=memory)


def _interleaved(arrays: list[Array], format: str) -> tuple[Array, ...]:
    wanted = f"one H x W x 2 or H x 2W array with an even W for format {format!r}"
    if len(arrays) != 1:
        raise InputError(f"expected {wanted}, not {counted(len(arrays), 'planes')}")
    pixels = _as_pairs(arrays[0])
    if pixels.ndim != 3 or pixels.shape[2] != 2 or pixels.shape[1] % 2:
        raise shape_error(arrays[0], wanted)
    return (pixels,)


def _subsampled(arrays: list[Array], format: str) -> tuple[Array, ...]:
    if len(arrays) == 1:
        arrays = _split(arrays[0], format)
    names = _PLANE_NAMES[format]
    if len(arrays) != len(names):
        raise InputError(f"format {format!r} has the planes {', '.join(names)}, but {len(arrays)} were given")
    luma, *chroma = arrays
    if luma.ndim != 2:
        raise shape_error(luma, f"a 2-D Y plane for format {format!r}")
    half, has_pairs = ((luma.shape[0] + 1) // 2, (luma.shape[1] + 1) // 2), len(chroma) == 1
    wanted = (*half, 2) if has_pairs else half
    planes = [_as_pairs(plane) if has_pairs else plane for plane in chroma]
    for name, given, plane in zip(names[1:], chroma, planes):
        if plane.shape != wanted:
            width = half[1] * (2 if has_pairs else 1)
            raise shape_error(given, f"a {half[0]} x {width} {name} plane (slice off any row padding)")
    return (luma, *planes)


def _split(array: Array, format: str) -> list[Array]:
    """The planes of OpenCV's (3H/2, W) array."""
    stacked = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    if stacked.ndim != 2 or stacked.shape[0] % 3 or stacked.shape[1] % 2:
        raise shape_error(array, f"a (3H/2, W) array with even H and W, or a tuple of planes, for format {format!r}")
    height, width = stacked.shape[0] // 3 * 2, stacked.shape[1]
    if len(_PLANE_NAMES[format]) == 2:
        return [stacked[:height], stacked[height:]]
    return [stacked[:height], *stacked[height:].reshape(2, height // 2, width // 2)]


def _as_pairs(plane: Array) -> Array:
    return plane.reshape(plane.shape[0], -1, 2) if plane.ndim == 2 and plane.shape[1] % 2 == 0 else plane


_PLANE_NAMES = {"nv12": ("Y", "UV"), "nv21": ("Y", "VU"), "i420": ("Y", "U", "V")}
_YUV_PLANES = exhaustive(
    [format for format in FORMATS if format not in (*PACKED, *BAYER_FORMATS)],
    {**dict.fromkeys(_PLANE_NAMES, _subsampled), "yuyv": _interleaved, "uyvy": _interleaved},
)
