"""Our side of the rows that a device runs, with their targets. These need no torch, and no peer."""

from __future__ import annotations

import functools
import io
from typing import Any, NamedTuple

import PIL
from PIL import Image

import consistent_preproc as cp

from .rows import Contender, photo

IMAGENET = cp.preset("torchvision-imagenet", pillow=PIL.__version__)
FULL_HD, HD, VGA, SMALL = (1080, 1920), (720, 1280), (480, 640), (375, 500)
# An NPU's tensor is a full-range quantization of the values from 0 to 1.
_OUTPUTS = {
    "float32": {},
    "float16": {"dtype": "float16"},
    "int8": {"dtype": "int8", "layout": "hwc", "quantization": {"scale": 1 / 255, "zero_point": -128}},
}


class Work(NamedTuple):
    """`recipe` is imagenet, letterbox, or one of OpenCV's kernels, which resizes to `target`."""

    recipe: str
    size: tuple[int, int]
    format: str = "bgr"
    dtype: str = "float32"
    target: tuple[int, int] = (224, 224)
    faster: float | None = None  # the least that the main peer's time / ours may be, on x86-64
    instructions: float | None = None  # the most, in millions, on aarch64 with dot products

    @property
    def name(self) -> str:
        to = self.dtype if self.recipe in ("imagenet", "letterbox") else "{}x{} uint8".format(*self.target)
        return f"{self.recipe}, {self.size[0]}x{self.size[1]} {self.format} to {to}"

    def source(self) -> Any:
        pixels = photo(*self.size)
        if self.format == "jpeg":
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "JPEG", quality=90)
            return file.getvalue()
        if self.format in ("nv12", "i420"):
            return photo(self.size[0] * 3 // 2, self.size[1])[..., 0].copy()
        return {"yuyv": pixels[..., :2], "bayer_rggb": pixels[..., 0]}.get(self.format, pixels).copy()

    def pipeline(self) -> cp.Pipeline:
        if self.recipe == "imagenet":
            return IMAGENET
        spec = cp.preset("yolov5").spec
        if self.dtype != "uint8":
            return cp.Pipeline(spec.replace(output=_OUTPUTS[self.dtype]))
        resize = (
            cp.spec.Resize(kernel=f"opencv.{self.recipe}", to=cp.spec.Exact(size=self.target))
            if self.recipe != "letterbox"
            else None
        )
        output = {"dtype": "uint8", "layout": "hwc", "channels": "bgr"}
        return cp.Pipeline(cp.Spec(steps=[resize] if resize else spec.steps, output=output))

    def ours(self, source: Any) -> Contender:
        options = {} if self.format == "jpeg" else {"format": self.format}
        if self.format in ("nv12", "i420", "yuyv"):
            options.update(matrix="bt601", range="limited")  # as OpenCV converts
        return Contender(functools.partial(self.pipeline(), **options), source)


WORKS = [
    Work("imagenet", SMALL, "rgb", faster=14, instructions=2.1),
    Work("imagenet", FULL_HD, "rgb", faster=17, instructions=7.7),
    Work("imagenet", SMALL, "jpeg", faster=2.9),
    Work("imagenet", (3000, 4000), "jpeg", faster=3),
    Work("letterbox", FULL_HD, faster=5, instructions=2.6),
    Work("letterbox", HD, faster=4, instructions=2.6),
    Work("letterbox", (960, 1706)),
    Work("letterbox", VGA),
    Work("letterbox", FULL_HD, "nv12", faster=5.5, instructions=3.4),
    Work("letterbox", HD, "nv12"),
    Work("letterbox", FULL_HD, "i420", faster=2),
    Work("letterbox", FULL_HD, "yuyv", faster=2, instructions=8),
    Work("letterbox", HD, "yuyv", faster=2),
    Work("letterbox", FULL_HD, "bayer_rggb"),
    Work("letterbox", FULL_HD, dtype="float16"),
    Work("letterbox", FULL_HD, dtype="int8"),
    Work("letterbox", FULL_HD, dtype="uint8", faster=1, instructions=1.5),
    Work("letterbox", HD, dtype="uint8", faster=1, instructions=1.5),
    Work("letterbox", (960, 1706), dtype="uint8", faster=1),
    Work("letterbox", VGA, dtype="uint8", faster=1),
    Work("letterbox", FULL_HD, "nv12", "uint8", faster=1),
    Work("area", HD, dtype="uint8", target=(360, 640), faster=1),
    *(Work(kernel, HD, dtype="uint8", faster=1) for kernel in ("nearest", "linear", "area", "cubic")),
]
