"""The other libraries' side of the device's rows, each written as its own manual would have it."""

from __future__ import annotations

import functools
import importlib.util
import io
from typing import Any, Callable

import cv2
import numpy as np
from PIL import Image

from consistent_preproc.presets import IMAGENET_MEAN as MEAN
from consistent_preproc.presets import IMAGENET_STD as STD

from .device import Work
from .rows import Contender

OPENCV, PILLOW = "OpenCV", "Pillow with NumPy"
_TO_BGR = {
    "nv12": cv2.COLOR_YUV2BGR_NV12,
    "i420": cv2.COLOR_YUV2BGR_I420,
    "yuyv": cv2.COLOR_YUV2BGR_YUYV,
    "bayer_rggb": cv2.COLOR_BayerRGGB2BGR,
}

cv2.setNumThreads(1)


def peers_of(work: Work, source: Any) -> dict[str, Contender]:
    """The first gives the training tensor. The two in Rust take part where they are installed."""
    if work.recipe == "imagenet":
        return _imagenet_peers(work, source)
    peers = _letterbox_peers(work, source) if work.recipe == "letterbox" else _resize_peers(work, source)
    if importlib.util.find_spec("kornia_rs") and work.format == "bgr":
        import kornia_rs

        if work.recipe == "letterbox" and work.dtype == "float32":
            fused = kornia_rs.Preprocessor(mode="letterbox", format="bgr")
            peers["kornia-rs"] = Contender(
                lambda bgr: fused.run(bgr.ravel(), *work.size[::-1], 640, 640).numpy()[0], source
            )
        elif name := {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}.get(work.recipe):
            peers["kornia-rs"] = Contender(lambda bgr: kornia_rs.imgproc.resize(bgr, work.target, name, False), source)
    return peers


def _resize_peers(work: Work, source: np.ndarray) -> dict[str, Contender]:
    flag = getattr(cv2, f"INTER_{work.recipe.upper()}")

    def resize(bgr: np.ndarray) -> np.ndarray:
        cv2.ipp.setUseIPP(False)  # whose cubic has other bytes
        return cv2.resize(bgr, work.target[::-1], interpolation=flag)

    return {OPENCV: Contender(resize, source)}


def _letterbox_peers(work: Work, source: np.ndarray) -> dict[str, Contender]:
    """Every step but the last writes to memory that is there already."""
    height = round(work.size[0] * 640 / work.size[1])
    converted, small, boxed = (np.empty((*size, 3), np.uint8) for size in (work.size, (height, 640), (640, 640)))
    margin = (640 - height) // 2

    def letterbox(frame: np.ndarray, out: np.ndarray | None = boxed) -> np.ndarray:
        bgr = cv2.cvtColor(frame, _TO_BGR[work.format], converted) if work.format in _TO_BGR else frame
        fitted = bgr if bgr.shape == small.shape else cv2.resize(bgr, (640, height), small)
        return cv2.copyMakeBorder(fitted, margin, margin, 0, 0, cv2.BORDER_CONSTANT, out, (114, 114, 114))

    def as_trained(frame: np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(letterbox(frame)[..., ::-1].transpose(2, 0, 1))
        return (planes / np.float32(255)).astype(work.dtype, copy=False)

    def as_blob(frame: np.ndarray) -> np.ndarray:
        return cv2.dnn.blobFromImage(letterbox(frame), 1 / 255, swapRB=True)[0].astype(work.dtype, copy=False)

    def as_int8(frame: np.ndarray) -> np.ndarray:
        rgb = cv2.cvtColor(letterbox(frame), cv2.COLOR_BGR2RGB)
        return np.bitwise_xor(rgb, 0x80, out=rgb).view(np.int8)

    functions: dict[str, Callable[[np.ndarray], np.ndarray]] = {"OpenCV with NumPy": as_trained, OPENCV: as_blob}
    if work.dtype in ("uint8", "int8"):
        functions = {OPENCV: as_int8 if work.dtype == "int8" else functools.partial(letterbox, out=None)}
    return {name: Contender(function, source) for name, function in functions.items()}


def _resized_and_corner(height: int, width: int) -> tuple[tuple[int, int], tuple[int, int]]:
    new_height, new_width = (side * 256 // min(height, width) for side in (height, width))
    return (new_width, new_height), (round((new_width - 224) / 2), round((new_height - 224) / 2))


def imagenet_on_pillow(picture: Image.Image) -> np.ndarray:
    size, (left, top) = _resized_and_corner(picture.height, picture.width)
    crop = np.asarray(picture.resize(size, Image.BILINEAR).crop((left, top, left + 224, top + 224)))
    planes = np.ascontiguousarray(crop.transpose(2, 0, 1)) / np.float32(255)
    return (planes - np.float32(MEAN)[:, None, None]) / np.float32(STD)[:, None, None]


def imagenet_on_opencv(rgb: np.ndarray) -> np.ndarray:
    size, (left, top) = _resized_and_corner(*rgb.shape[:2])
    return _normalized(cv2.resize(rgb, size)[top : top + 224, left : left + 224])


def _normalized(crop: np.ndarray) -> np.ndarray:
    return cv2.dnn.blobFromImageWithParams(crop, _blob_parameters())[0]


@functools.lru_cache(maxsize=1)
def _blob_parameters() -> Any:
    parameters = cv2.dnn.Image2BlobParams()
    parameters.scalefactor, parameters.mean = [1 / (255 * std) for std in STD], [255 * mean for mean in MEAN]
    return parameters


def _imagenet_peers(work: Work, source: Any) -> dict[str, Contender]:
    if work.format == "jpeg":
        return {
            PILLOW: Contender(
                lambda content: imagenet_on_pillow(Image.open(io.BytesIO(content)).convert("RGB")), source
            ),
            OPENCV: Contender(
                lambda content: imagenet_on_opencv(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)),
                np.frombuffer(source, np.uint8),
            ),
        }
    peers = {
        PILLOW: Contender(imagenet_on_pillow, Image.fromarray(source)),
        OPENCV: Contender(imagenet_on_opencv, source),
    }
    size, (left, top) = _resized_and_corner(*work.size)
    if importlib.util.find_spec("kornia_rs"):
        from kornia_rs.imgproc import resize

        peers["kornia-rs"] = Contender(
            lambda rgb: _normalized(resize(rgb, size[::-1], "bilinear")[top : top + 224, left : left + 224]), source
        )
    if importlib.util.find_spec("cykooz_resizer"):
        across, down = work.size[1] / size[0], work.size[0] / size[1]
        peers["fast_image_resize"] = _fast_image_resize(source, (left * across, top * down, 224 * across, 224 * down))
    return peers


def _fast_image_resize(rgb: np.ndarray, box: tuple[float, ...]) -> Contender:
    import cykooz_resizer as fir

    resizer, crop = fir.Resizer(), fir.ImageData(224, 224, fir.PixelType.U8x3)
    options = fir.ResizeOptions(fir.ResizeAlg.convolution(fir.FilterType.bilinear), crop_box=fir.CropBox(*box))

    def run(image: Any) -> np.ndarray:
        resizer.resize(image, crop, options)
        return _normalized(np.frombuffer(crop.get_buffer(), np.uint8).reshape(224, 224, 3))

    return Contender(run, fir.ImageData(*rgb.shape[1::-1], fir.PixelType.U8x3, rgb.tobytes()))
