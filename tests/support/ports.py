"""Deployments as people write them, with Pillow and OpenCV alone: right, or with one mistake.

Nothing here knows the package's list of rivals. Only `Recipe.pipeline` touches the package at all.
"""

import dataclasses
import io
import math

import cv2
import numpy as np
import PIL
from PIL import Image, ImageOps

import consistent_preproc as cp

f32 = np.float32
PILLOW = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4, "hamming": 5}
OPENCV = {"nearest": 0, "linear": 1, "area": 3, "lanczos4": 4, "linear_exact": 5}
YUV = ("nv12", "i420", "yuyv", "uyvy")


def half_up(value):
    return math.floor(value + 0.5)


@dataclasses.dataclass(frozen=True)
class Recipe:
    shape: str  # crop, letterbox, rectangle, stretch, capped or detector
    size: tuple
    short: int
    kernel: str
    fill: int = 114
    exif: bool = False
    bgr: bool = False

    def pipeline(self):
        fit = {"rule": "fit", "size": self.size}
        rule, *windows = {
            "crop": [{"rule": "short_side", "length": self.short}, {"op": "center_crop", "size": self.size}],
            "letterbox": [fit, {"op": "pad_to_size", "size": self.size, "fill": self.fill}],
            "rectangle": [fit, {"op": "pad_to_size", "size": self.size, "stride": 16, "fill": self.fill}],
            "stretch": [{"rule": "exact", "size": self.size}],
            "capped": [{"rule": "short_side", "length": self.short, "max_long_side": self.cap}],
            "detector": [
                {**fit, "size": (self.short, self.cap), "rounding": "round_half_up", "either_orientation": True},
                {"op": "pad_to_multiple", "multiple": 16, "fill": self.fill},
            ],
        }[self.shape]
        spec = cp.Spec(
            decode={"exif": "apply" if self.exif else "ignore"},
            steps=[{"op": "resize", "kernel": self.kernel, "to": rule}, *windows],
            normalize={
                "formula": "divide_then_standardize",
                "mean": (0.485, 0.456, 0.406),
                "std": (0.229, 0.224, 0.225),
            },
            output={"channels": "bgr" if self.bgr else "rgb"},
        )
        return cp.Pipeline(spec.for_pillow(PIL.__version__))

    @property
    def cap(self):
        return self.short * 5 // 3


@dataclasses.dataclass(frozen=True)
class Port:
    """Takes a path if `format` is None, else a frame, and then perhaps a box."""

    recipe: Recipe
    format: str = None
    mistake: str = ""

    def __call__(self, source, box=None):
        pixels = self.read_file(source) if self.format is None else self.read_frame(source)
        pixels = pixels if box is None else self.cut(pixels, box)
        if self.mistake == "autocontrast":
            pixels = cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX)
        for operation, *arguments in self.operations(*pixels.shape[:2]):
            pixels = getattr(self, operation)(pixels, *arguments)
        if self.recipe.bgr != (self.mistake == "channels swapped"):
            pixels = pixels[..., ::-1]
        mean, std = f32([0.485, 0.456, 0.406]), f32([0.229, 0.224, 0.225])
        if self.mistake == "times 1/255":
            return ((pixels * f32(1 / 255) - mean) / std).transpose(2, 0, 1)
        return ((pixels / f32(255) - mean) / (f32(0.226) if self.mistake == "one std" else std)).transpose(2, 0, 1)

    # Reading

    @property
    def uses_imread(self):
        return self.recipe.kernel.startswith("opencv") and not self.mistake.startswith(("Pillow", "EXIF only"))

    @property
    def file_kinds(self):
        """All but the one that would fail it with no mistake: OpenCV has its own CMYK, and Pillow clips 16-bit gray."""
        return ["exif", "gray", "palette", "alpha", "icc", "xmp", "16-bit" if self.uses_imread else "cmyk"]

    def read_file(self, path):
        mistake, exif = self.mistake, self.recipe.exif != (self.mistake == "EXIF the other way")
        if self.uses_imread:
            flags = cv2.IMREAD_COLOR | (0 if exif else cv2.IMREAD_IGNORE_ORIENTATION)
            if mistake == "imread at half size" and min(Image.open(path).size) > 4 * max(self.recipe.size):
                flags |= cv2.IMREAD_REDUCED_COLOR_2
            return cv2.cvtColor(cv2.imread(path, flags), cv2.COLOR_BGR2RGB)
        with Image.open(path) as picture:
            orientation = picture.getexif().get(274) if "exif" in picture.info else None
            if mistake == "Pillow draft":
                picture.draft("RGB", (2 * self.recipe.short,) * 2)
            handled = {"EXIF only quarter turns": (6, 8), "EXIF only rotations": (3, 6, 8)}.get(mistake, range(9))
            if exif and orientation in handled:
                picture = ImageOps.exif_transpose(picture)
            if mistake == "Pillow alpha on white" and picture.has_transparency_data:
                picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
            if mistake == "Pillow palette indices" and picture.mode == "P":
                return np.dstack([np.asarray(picture)] * 3)
            if mistake == "Pillow gray into red" and picture.mode == "L":
                return np.pad(np.asarray(picture)[..., None], ((0, 0), (0, 0), (0, 2)))
            return np.asarray(picture.convert("RGB"))

    def read_frame(self, frame):
        mistake, format = self.mistake, self.format
        if mistake == "pitch ignored":
            frame = np.lib.stride_tricks.as_strided(frame, strides=np.empty_like(frame, order="C").strides)
        if mistake == "chroma pitch is the width":
            chroma = frame[len(frame) // 3 * 2 :]
            frame = np.vstack(
                [frame[: -len(chroma)], np.lib.stride_tricks.as_strided(chroma, strides=(len(chroma.T), 1))]
            )
        if mistake == "chroma of every second row":
            frame, place = frame.copy(), int(format == "yuyv")
            frame[1::2, :, place] = frame[0::2, :, place]
        if mistake == "alpha multiplied in":
            frame = cv2.cvtColor(frame, cv2.COLOR_RGBA2mRGBA)
        if mistake == "U and V swapped":
            format = {"nv12": "nv21", "i420": "yv12", "yuyv": "yvyu"}[format]
        if format == "rgb":
            return frame
        code = f"YUV2RGB_{format}" if self.format in YUV else f"{format}2RGB"
        return cv2.cvtColor(frame, getattr(cv2, f"COLOR_{code.upper()}"))

    def cut(self, pixels, box):
        x1, y1, x2, y2 = box
        box = {
            "box truncated": lambda: [int(edge) for edge in box],
            "box by std::round": lambda: [half_up(edge) for edge in box],
            "box as corner and size": lambda: (
                round(x1),
                round(y1),
                round(x1) + round(x2 - x1),
                round(y1) + round(y2 - y1),
            ),
            "box clipped": lambda: (max(x1, 0), max(y1, 0), min(x2, pixels.shape[1]), min(y2, len(pixels))),
            "box one too large": lambda: (x1, y1, round(x2) + 1, round(y2) + 1),
        }.get(self.mistake, lambda: box)()
        return np.asarray(Image.fromarray(pixels).crop(box))

    # Geometry

    def operations(self, height, width):
        """A list of methods with their arguments. It is cheap, and so is used to look for an image that differs."""
        mistake, recipe, first = self.mistake, self.recipe, []
        if mistake == "skipped at the model's size" and (height, width) == recipe.size:
            return []
        if mistake == "capped at 1600 first" and max(height, width) > 1600:
            height, width = (side * 1600 // max(height, width) for side in (height, width))
            first = [("resize", recipe.kernel, (height, width))]
        new = self.new_size(height, width)
        if mistake == "skipped if the width is right" and width == new[1]:
            new = height, width
        if mistake == "never enlarges" and new[0] > height:
            new = height, width
        if mistake == "pyrDown first" and min(height / new[0], width / new[1]) > 5:
            first = [("pyr_down",)]
        window = self.window_of(*new)
        if mistake == "cropped first":
            side = int(min(height, width) * recipe.size[0] / recipe.short)
            return [
                ("window", (height - side) // 2, (width - side) // 2, side, side),
                ("resize", recipe.kernel, recipe.size),
            ]
        if mistake == "padded to a square first":
            side = max(height, width)
            square = "window", -((side - height) // 2), -((side - width) // 2), side, side
            return [square, ("resize", recipe.kernel, recipe.size)]
        return [
            *first,
            ("resize", self.kernel_for((height, width), new), new),
            *([("window", *window)] if window else []),
        ]

    def new_size(self, height, width):
        mistake, recipe, sides = self.mistake, self.recipe, (height, width)
        if recipe.shape == "stretch":
            return recipe.size[::-1] if mistake == "height and width swapped" else recipe.size
        if recipe.shape in ("crop", "capped"):
            base, target, rounded = min(sides), recipe.short, int
            base = height if mistake == "landscape assumed" else base
        else:
            box, rounded = recipe.size, round
            if recipe.shape == "detector":
                box, rounded = sorted((recipe.short, recipe.cap), reverse=height >= width), half_up
            axis = int(mistake == "landscape assumed" or box[1] / width < box[0] / height)
            base, target = sides[axis], box[axis]
        rounded = {"std::round": half_up, "truncated": int, "ceil": math.ceil, "round()": round}.get(mistake, rounded)
        if mistake == "std::round if tall" and height > width:
            rounded = half_up
        formula = {
            "by a scale": lambda side: side * (target / base),
            "by a float scale": lambda side: float(f32(side) * (f32(target) / f32(base))),
            "by a divisor": lambda side: side / (base / target),
            "by a float divisor": lambda side: float(f32(side) / (f32(base) / f32(target))),
            "by the aspect ratio": lambda side: target * (side / base),
            "by a scale with four decimals": lambda side: side * round(target / base, 4),
        }.get(mistake, lambda side: side * target / base if rounded is int and base == min(sides) else None)
        if recipe.shape in ("crop", "capped"):
            new = [rounded(formula(side) or side * target / base) for side in sides]
        else:
            new = [rounded((mistake.startswith("by ") and formula(side)) or side * (target / base)) for side in sides]
        if recipe.shape == "capped" and max(new) > recipe.cap and mistake != "no cap":
            new = [rounded(recipe.cap * side / max(new)) for side in new]
        if mistake == "even sides":
            new = [side - side % 2 for side in new]
        return max(new[0], 1), max(new[1], 1)

    def kernel_for(self, size, new):
        shrinks, kernel = new[0] <= size[0] and new[1] <= size[1], self.recipe.kernel
        return {
            "cv2 linear": "opencv.linear",
            "cv2 exact linear": "opencv.linear_exact",
            "Pillow bicubic": "pillow.bicubic",
            "area when shrinking": "opencv.area" if shrinks else kernel,
            "lanczos when enlarging": kernel if shrinks else "opencv.lanczos4",
            "nearest on 4K": "opencv.nearest" if max(size) > 3000 else kernel,
            "reducing_gap": f"{kernel}.gap" if size[0] >= 6 * new[0] else kernel,
            "two resizes": f"{kernel}.twice" if new[0] != size[0] and new[1] != size[1] else kernel,
        }.get(self.mistake, kernel)

    def window_of(self, height, width):
        """Top, left, height and width."""
        mistake, recipe, sides = self.mistake, self.recipe, (height, width)
        if recipe.shape == "crop":
            start = {
                "offset floored": lambda side, crop: (side - crop) // 2,
                "offset by std::round": lambda side, crop: half_up((side - crop) / 2),
                "offset from the centre": lambda side, crop: side // 2 - crop // 2,
            }.get(mistake, lambda side, crop: round((side - crop) / 2))
            top, left = map(start, sides, recipe.size)
            return (height - recipe.size[0]) // 2 if mistake == "top offset floored" else top, left, *recipe.size
        if recipe.shape == "detector":
            extra = 16 if mistake == "a whole stride more" else 15
            return 0, 0, *((side + extra) // 16 * 16 for side in sides)
        if recipe.shape in ("letterbox", "rectangle"):
            padding = [full - side for full, side in zip(recipe.size, sides)]
            padding = [amount % 16 for amount in padding] if recipe.shape == "rectangle" else padding
            before = {
                "odd padding first": lambda amount: (amount + 1) // 2,
                "padding by round()": lambda amount: round(amount / 2),
                "padded below and right": lambda amount: 0,
            }.get(mistake, lambda amount: amount // 2)
            return -before(padding[0]), -before(padding[1]), height + padding[0], width + padding[1]
        return None

    def resize(self, pixels, kernel, size):
        library, name, *way = kernel.split(".")
        if way == ["twice"]:
            return self.resize(
                self.resize(pixels, f"{library}.{name}", (size[0], pixels.shape[1])), f"{library}.{name}", size
            )
        if library == "opencv":
            return cv2.resize(pixels, size[::-1], interpolation=OPENCV[name])
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], PILLOW[name], reducing_gap=3 if way else None))

    def pyr_down(self, pixels):
        return cv2.pyrDown(pixels)

    def window(self, pixels, top, left, height, width):
        margins = [
            max(margin, 0) for margin in (-top, top + height - len(pixels), -left, left + width - pixels.shape[1])
        ]
        border = {"mirrored padding": cv2.BORDER_REFLECT_101, "repeated edge": cv2.BORDER_REPLICATE}.get(
            self.mistake, 0
        )
        fill = 0 if self.recipe.shape == "crop" or self.mistake == "black padding" else self.recipe.fill
        padded = cv2.copyMakeBorder(np.ascontiguousarray(pixels), *margins, border, value=(fill,) * 3)
        return padded[max(top, 0) :, max(left, 0) :][:height, :width]


SIZE = r"geometry: .*(size|side|scale|ratio|round)"
PLACE = r"geometry: .*(offset|starts|one pixel off|pads)"
KERNEL = r"resize: "

# Each mistake with what a cause that is given as certain must say, to be true of it.
ANYWHERE = {
    **dict.fromkeys(("cv2 linear", "cv2 exact linear", "Pillow bicubic", "two resizes", "nearest on 4K"), KERNEL),
    **dict.fromkeys(("area when shrinking", "lanczos when enlarging", "pyrDown first", "capped at 1600 first"), KERNEL),
    "skipped if the width is right": "geometry: it does not resize",
    "never enlarges": "geometry: it never enlarges",
    "times 1/255": "normalize: it rounds differently",
    "one std": "normalize: it uses one std",
    "autocontrast": "normalize: it stretches",
}
KEEPING_THE_RATIO = {
    **dict.fromkeys(("std::round", "truncated", "ceil", "round()", "std::round if tall", "even sides"), SIZE),
    **dict.fromkeys(("by a scale", "by a float scale", "by a divisor", "by a float divisor"), SIZE),
    **dict.fromkeys(("by the aspect ratio", "by a scale with four decimals"), SIZE),
    "landscape assumed": "geometry: .*(landscape|size)",
}
PADDING = {
    "black padding": "geometry: it pads with 0",
    "mirrored padding": "geometry: it pads with the image mirrored",
    "repeated edge": "geometry: it pads with the edge pixels repeated",
}
CENTRED_PADDING = dict.fromkeys(("odd padding first", "padding by round()", "padded below and right"), "geometry: ")
BY_SHAPE = {
    "crop": {
        **KEEPING_THE_RATIO,
        **dict.fromkeys(("offset floored", "offset by std::round", "offset from the centre"), PLACE),
        "top offset floored": PLACE,
        "cropped first": "geometry: it crops the source",
        "skipped at the model's size": "geometry: it does not resize",
    },
    "letterbox": {
        **KEEPING_THE_RATIO,
        **PADDING,
        **CENTRED_PADDING,
        "padded to a square first": "geometry: it (pads the|does pad to a square)",
    },
    "rectangle": {**KEEPING_THE_RATIO, **PADDING, **CENTRED_PADDING},
    "stretch": {"height and width swapped": "geometry: it swaps height and width"},
    "capped": {**KEEPING_THE_RATIO, "no cap": "geometry: .*max_long_side"},
    "detector": {**KEEPING_THE_RATIO, **PADDING, "a whole stride more": "geometry: .*multiple"},
}
ON_FILES = {
    "EXIF the other way": "decode: it (applies|ignores) the EXIF",
    "Pillow draft": "decode|resize",
    "Pillow alpha on white": "decode: it composites alpha on 255",
    "Pillow palette indices": "decode: it reads palette",
    "Pillow gray into red": "decode: it reads gray",
}
ON_BOXES = {
    "box truncated": "geometry: it (truncates|rounds) a box",
    "box by std::round": "geometry: it rounds a box's edges half up",
    "box as corner and size": "geometry: it rounds a box's corner and size",
    "box clipped": "geometry: it clips a box",
    "box one too large": "geometry: .*box",
}
BY_FORMAT = {
    "pitch ignored": (("rgb", "bgr", "bgra", "gray", "nv12", "uyvy"), "color: it ignores the pitch"),
    "chroma pitch is the width": (("nv12",), "color: it reads the chroma plane with the wrong pitch"),
    "chroma of every second row": (("yuyv", "uyvy"), "color: .*chroma"),
    "alpha multiplied in": (("rgba", "bgra"), "alpha"),
    "U and V swapped": (("nv12", "i420", "yuyv"), "color: it swaps the chroma"),
}


def mistakes_for(recipe, format, takes_boxes):
    """Two dicts: the mistakes in the steps, and those that belong to this way of getting the pixels."""
    in_steps = {**ANYWHERE, **BY_SHAPE[recipe.shape]}
    if format != "gray":
        in_steps["channels swapped"] = "color: its channels are"
    if recipe.kernel.startswith("pillow"):
        in_steps["reducing_gap"] = KERNEL
    if format is not None:
        of_format = {mistake: truth for mistake, (formats, truth) in BY_FORMAT.items() if format in formats}
        return in_steps, ON_BOXES if takes_boxes else of_format
    of_files = dict(ON_FILES)
    if recipe.exif:
        of_files.update(dict.fromkeys(("EXIF only quarter turns", "EXIF only rotations"), "decode: it reads EXIF"))
    if recipe.kernel.startswith("opencv"):
        of_files["imread at half size"] = "decode|resize"
    return in_steps, of_files


def random_recipe(rng, shape):
    side = rng.choice([32, 48, 56, 64, 96, 112, 128, 160, 224, 320, rng.randint(33, 150), rng.randint(33, 150)])
    side = -(-side // 16) * 16 if shape == "rectangle" else side
    is_square = shape in ("crop", "rectangle") or (shape != "stretch" and rng.random() < 0.7)
    kernels = ["pillow.bilinear", "pillow.bicubic", "pillow.lanczos", "pillow.nearest", "opencv.area", "opencv.nearest"]
    return Recipe(
        shape=shape,
        size=(side, side) if is_square else (side, rng.randint(side * 2 // 3, side * 3 // 2)),
        short=side + rng.choice([side // 7, rng.randint(0, 20)]),
        kernel=rng.choice([*kernels, "pillow.bilinear", "opencv.linear", "opencv.linear"]),
        fill=rng.choice([114, 128, rng.randint(1, 255)]),
        exif=rng.random() < 0.5,
        bgr=rng.random() < 0.2,
    )


def saved(pixels, kind="PNG", mode=None, **options):
    stream, picture = io.BytesIO(), Image.fromarray(pixels)
    (picture.convert(mode) if mode else picture).save(stream, kind, **options)
    return stream.getvalue()
