"""Seeded pipelines written with Pillow, OpenCV and torch, with faults from public bug reports.

python tests/support/black_boxes.py 200     measures diagnose on that many; the tests take 60 of them
"""

import dataclasses
import random
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import PIL
import torch
from helpers import assert_identical, image
from PIL import Image, ImageFilter, ImageOps

import consistent_preproc as cp

PILLOW = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4, "hamming": 5}
OPENCV = {"nearest": 0, "linear": 1, "cubic": 2, "area": 3, "lanczos4": 4, "linear_exact": 5}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Called with a path, it does what its fields say, using the libraries alone."""

    shape: str = "crop"
    size: tuple = (224, 224)
    short: int = 256
    kernel: str = "pillow.bilinear"
    mean: tuple = (0.485, 0.456, 0.406)
    std: tuple = (0.229, 0.224, 0.225)
    fill: tuple = (114, 114, 114)
    arithmetic: str = "torch"
    exif: bool = False
    bgr: bool = False
    floored: bool = False
    rounded: bool = False
    centered: bool = True
    scale: int = 255
    reshaped: bool = False
    effect: str = ""

    def __call__(self, path):
        with Image.open(path) as opened:
            picture = (ImageOps.exif_transpose(opened) if self.exif else opened).convert("RGB")
        if self.effect == "blur":
            picture = picture.filter(ImageFilter.GaussianBlur(1.2))
        pixels = self.place(self.resize(np.asarray(picture), self.target(picture.height, picture.width)))
        if self.effect == "gamma":
            pixels = cv2.LUT(pixels, np.uint8(255 * (np.arange(256) / 255) ** 0.8 + 0.5))
        tensor = self.normalize(np.ascontiguousarray(pixels[..., ::-1] if self.bgr else pixels))
        return tensor.reshape(3, *tensor.shape[:2]) if self.reshaped else tensor.transpose(2, 0, 1)

    def target(self, height, width):
        if self.shape == "stretch":
            return self.size
        if self.shape == "letterbox":
            ratio = min(self.size[0] / height, self.size[1] / width)
            return max(round(height * ratio), 1), max(round(width * ratio), 1)
        long = (round if self.rounded else int)(self.short * max(height, width) / min(height, width))
        return (self.short, long) if height < width else (long, self.short)

    def resize(self, pixels, size):
        library, name = self.kernel.split(".")
        if library == "pillow":
            return np.asarray(Image.fromarray(pixels).resize(size[::-1], PILLOW[name]))
        if library == "opencv":
            return cv2.resize(pixels, size[::-1], interpolation=OPENCV[name])
        batch = torch.tensor(pixels).permute(2, 0, 1)[None]
        mode, _, way = name.partition("_")
        options = {"antialias": library == "torch" or way == "antialias", "align_corners": way == "corners"}
        resized = torch.nn.functional.interpolate(
            batch.float() if library == "float" else batch, size, mode=mode, **options
        )
        return resized[0].permute(1, 2, 0).contiguous().numpy()

    def place(self, pixels):
        height, width = pixels.shape[:2]
        if self.shape == "crop":
            halves = (height - self.size[0]) / 2, (width - self.size[1]) / 2
            top, left = map(int if self.floored else round, halves)
            return pixels[top : top + self.size[0], left : left + self.size[1]]
        if self.shape == "letterbox":
            rows, columns = self.size[0] - height, self.size[1] - width
            top, left = (rows // 2, columns // 2) if self.centered else (0, 0)
            return cv2.copyMakeBorder(pixels, top, rows - top, left, columns - left, 0, value=self.fill)
        return pixels

    def normalize(self, pixels):
        if self.arithmetic == "torch":
            return ((torch.tensor(pixels) / self.scale - torch.tensor(self.mean)) / torch.tensor(self.std)).numpy()
        if self.arithmetic == "numpy":
            return ((pixels / self.scale - np.array(self.mean)) / np.array(self.std)).astype(np.float32)
        mean, std = (np.float32(np.array(values) * self.scale) for values in (self.mean, self.std))
        return (pixels.astype(np.float32) - mean) / std

    def pipeline(self):
        """Ours for a recipe that has no fault."""
        by_side = {"rule": "short_side", "length": self.short}
        rule, *windows = {
            "crop": [by_side, {"op": "center_crop", "size": self.size}],
            "short": [by_side],
            "stretch": [{"rule": "exact", "size": self.size}],
            "letterbox": [
                {"rule": "fit", "size": self.size},
                {"op": "pad_to_size", "size": self.size, "fill": self.fill},
            ],
        }[self.shape]
        formula, unit = {
            "torch": ("divide_then_standardize", 1),
            "numpy": ("divide_and_standardize_in_float64", 1),
            "bytes": ("standardize_bytes", 255),
        }[self.arithmetic]
        spec = cp.Spec(
            decode={"exif": "apply_with_xmp" if self.exif else "ignore", "sixteen_bit": "clip_gray"},
            steps=[{"op": "resize", "kernel": self.kernel, "to": rule}, *windows],
            normalize={"formula": formula, "mean": np.array(self.mean) * unit, "std": np.array(self.std) * unit},
        )
        return cp.Pipeline(spec.for_pillow(PIL.__version__))


def random_recipe(rng):
    shape = rng.choice(["crop", "crop", "crop", "letterbox", "letterbox", "stretch", "short"])
    side = rng.randint(32, 320)
    size = (side, side) if shape == "crop" or rng.random() < 0.6 else (side, rng.randint(side * 2 // 3, side * 3 // 2))
    digits = rng.choice([2, 3, 3, 4, 17])
    kernels = ["pillow.bilinear"] * 2 + ["pillow.bicubic", "pillow.nearest", "pillow.lanczos", "torch.bilinear"]
    return Recipe(
        shape=shape,
        size=size,
        short=side + rng.randint(1, side // 3),
        kernel=rng.choice([*kernels, "opencv.linear", "opencv.area"]),
        mean=tuple(round(rng.uniform(0.3, 0.6), digits) for _ in range(3)),
        std=tuple(round(rng.uniform(0.15, 0.2) + step, digits) for step in rng.sample([0, 0.06, 0.12], 3)),
        fill=rng.choice([(114, 114, 114), (rng.randint(1, 255),) * 3, tuple(rng.randint(1, 255) for _ in range(3))]),
        arithmetic=rng.choice(["torch", "torch", "numpy", "bytes"]),
        exif=rng.random() < 0.5,
    )


def faults_for(recipe, rng):
    """Those that can befall this recipe: name, then stage and changed fields."""
    faults = {
        "BGR": ("color", {"bgr": True}),
        "EXIF": ("decode", {"exif": not recipe.exif}),
        "one std": ("normalize", {"std": (recipe.std[0],) * 3}),
        "no /255": ("normalize", {"scale": 1}),
        "other mean": ("normalize", {"mean": tuple(rng.uniform(0.3, 0.6) for _ in range(3))}),
        "HWC as CHW": ("layout", {"reshaped": True}),
    }
    if recipe.kernel == "pillow.nearest":
        faults["OpenCV's nearest"] = "resize", {"kernel": "opencv.nearest"}
    elif recipe.kernel == "pillow.bicubic":
        faults["cv2 cubic"] = "resize", {"kernel": "opencv.cubic"}
    elif recipe.kernel != "opencv.linear":
        faults["no antialiasing"] = "resize", {"kernel": "opencv.linear"}
    others = ["pillow.box", "pillow.hamming", "torch.bicubic", "opencv.lanczos4", "opencv.linear_exact"]
    faults["other filter"] = "resize", {"kernel": rng.choice(others)}
    if recipe.shape in ("crop", "short"):
        faults["long side rounded"] = "geometry", {"rounded": True}
        faults["other short side"] = "geometry", {"short": recipe.short + rng.randint(1, 30)}
    if recipe.shape == "crop":
        faults["offset floored"] = "geometry", {"floored": True}
    if recipe.shape in ("crop", "letterbox"):
        faults["stretch"] = "geometry", {"shape": "stretch"}
    if recipe.shape == "letterbox":
        faults["padding at the bottom"] = "geometry", {"centered": False}
        faults["black padding"] = "geometry", {"fill": (0, 0, 0)}
    return faults


def faulty(seed):
    """The expected pipeline, the candidate, and its one to three faults with their stages."""
    rng = random.Random(seed)
    candidate = recipe = random_recipe(rng)
    faults = faults_for(recipe, rng)
    chosen = {name: faults[name][0] for name in rng.sample(sorted(faults), rng.randint(1, 3))}
    for name in chosen:
        candidate = dataclasses.replace(candidate, **faults[name][1])
    return recipe.pipeline(), candidate, chosen


def assert_equal_on_fresh_images(pipeline, candidate, tmp_path, seed=0):
    rng = random.Random(seed)
    for orientation in (1, 1, 1, 1, 1, 3, 8):
        exif, path = Image.Exif(), tmp_path / ("fresh.png" if orientation == 1 else "fresh.jpg")
        exif[0x0112] = orientation
        Image.fromarray(image(rng.randint(30, 500), rng.randint(30, 500))).save(path, exif=exif, compress_level=0)
        assert_identical(pipeline(path), np.asarray(candidate(str(path))).reshape(pipeline(path).shape), pipeline)


def measure(count):
    right = exact = 0
    seconds = []
    for seed in range(count):
        expected, candidate, faults = faulty(seed)
        start = time.perf_counter()
        found = cp.diagnose(candidate, expected)
        seconds.append(time.perf_counter() - start)
        right += {difference.stage for difference in found.differences} == set(faults.values())
        exact += found.exact
        with tempfile.TemporaryDirectory() as folder:
            if found.exact:
                assert_equal_on_fresh_images(found.pipeline, candidate, Path(folder), seed)
            else:
                print(f"{seed}: not exact, with {candidate.kernel}")
    print(f"of {count}: {right} with the right stages, and {exact} exact")
    print(f"{np.mean(seconds):.1f} s on average, and {max(seconds):.1f} s at most")


if __name__ == "__main__":
    measure(int(sys.argv[1]))
