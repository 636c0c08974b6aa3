"""The ImageNet transform as someone might rewrite it with Pillow and OpenCV, right or with one mistake."""

import cv2
import numpy as np
from helpers import MEAN, STD
from PIL import Image, ImageOps


def horizontal_first(picture, size, resample):
    """What every Pillow before 12.2 did."""
    return picture.resize((size[0], picture.height), resample).resize(size, resample)


def imagenet(path, mistake=None, crop=224, short=256):
    with Image.open(path) as opened:
        picture = (ImageOps.exif_transpose(opened) if mistake == "exif" else opened).convert("RGB")
    rounded = round if mistake == "rounded" else int
    size = tuple(
        short if side == min(picture.size) else rounded(short * side / min(picture.size)) for side in picture.size
    )
    if mistake == "cv2":
        pixels = cv2.resize(np.asarray(picture), size)
    elif mistake == "pillow13":
        pixels = np.asarray(picture.resize(size, Image.BILINEAR))
    else:
        pixels = np.asarray(horizontal_first(picture, size, Image.BICUBIC if mistake == "filter" else Image.BILINEAR))
    top, left = ((side - crop) // 2 if mistake == "floored" else round((side - crop) / 2) for side in pixels.shape[:2])
    pixels = pixels[top : top + crop, left : left + crop, :: -1 if mistake == "bgr" else 1]
    mean, std = np.float32([STD, MEAN] if mistake == "swapped" else [MEAN, STD])
    return ((pixels.astype(np.float32) / 255 - mean) / std).transpose(2, 0, 1)


MISTAKES = {
    "cv2": "resize",
    "filter": "resize",
    "pillow13": "resize",
    "bgr": "color",
    "floored": "geometry",
    "rounded": "geometry",
    "exif": "decode",
    "swapped": "normalize",
}
