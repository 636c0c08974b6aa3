"""The Pillow kernels against whichever Pillow is installed. Also run as a script, in other Pillows' environments."""

import numpy as np
import PIL
from helpers import assert_identical, image, size_pairs
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.spec.kernels import PILLOW_FILTERS, for_pillow_version


def pillow_resize(pixels, size, name):
    height, width, channels = pixels.shape
    source = Image.frombytes({1: "L", 3: "RGB", 4: "CMYK"}[channels], (width, height), pixels.tobytes())
    return np.atleast_3d(source.resize(size[::-1], getattr(Image, name.upper())))


def compare_with_installed_pillow(name):
    kernel = for_pillow_version(f"pillow.{name}", PIL.__version__)
    for index, (source, target) in enumerate(size_pairs(500)):
        pixels = image(*source, (1, 3, 4)[index % 3])
        ours = cp.resize(pixels, target, kernel=kernel, backend="reference")
        assert_identical(ours, pillow_resize(pixels, target, name), (kernel, source, target))
    return kernel


if __name__ == "__main__":
    print(*map(compare_with_installed_pillow, ("nearest", *PILLOW_FILTERS)))
