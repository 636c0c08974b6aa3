"""The float kernels and the warps against their libraries. Also run as a script, with other builds of those."""

import io
import itertools
import math
import random
import sys

import numpy as np
from helpers import assert_identical, image, size_pairs, source_sizes
from PIL import Image

import consistent_preproc as cp

CASES = 300


def floats_by(kernel, pixels, size):
    """Normalised first, so that values have both signs and full mantissas."""
    spec = cp.Spec(
        steps=[{"op": "resize", "kernel": kernel, "to": {"rule": "exact", "size": size}, "floats": "normalized"}],
        normalize={"formula": "divide_then_standardize", "mean": 0.45, "std": 0.23},
        output={"layout": "hwc"},
    )
    return cp.Pipeline(spec, backend="reference")(pixels, format="rgb")


def normalized(pixels):
    return (pixels / np.float32(255) - np.float32(0.45)) / np.float32(0.23)


def compare_with_torch(kernel):
    import torch

    name, _, build = kernel[len("torch.float_") :].partition("@")
    before = torch.get_num_threads()
    torch.set_num_threads(1 if "one_thread" in build else 2)
    try:
        # At a width of 1 torch's antialiased resize returns wrong rows.
        pairs = [pair for pair in size_pairs(CASES + 40, seed=kernel) if pair[1][1] > 1]
        assert len(pairs) >= CASES
        for source, target in pairs:
            pixels = image(*source)
            batch = torch.from_numpy(normalized(pixels)).permute(2, 0, 1)[None].contiguous()
            options = {"mode": name.partition("_")[0], "antialias": name.endswith("antialias")}
            theirs = torch.nn.functional.interpolate(batch, target, **options)[0].permute(1, 2, 0)
            assert_identical(floats_by(kernel, pixels, target), theirs, (kernel, source, target))
    finally:
        torch.set_num_threads(before)
    return torch.__version__


def compare_with_tensorflow(kernel):
    import tensorflow as tf

    for source, target in size_pairs(CASES, seed=kernel):
        pixels = image(*source)
        if kernel.endswith("nearest"):
            ours, theirs = cp.resize(pixels, target, kernel=kernel), tf.image.resize(pixels, target, "nearest")
        else:
            ours, theirs = floats_by(kernel, pixels, target), tf.image.resize(normalized(pixels), target)
        assert_identical(ours, theirs, (kernel, source, target))
    return tf.__version__


def compare_keras_presets(name):
    import keras

    applications = {"tf": "mobilenet_v2", "caffe": "resnet50", "torch": "densenet", "none": "efficientnet"}
    for (mode, application), loader in itertools.product(applications.items(), ("load_img", "tensorflow")):
        pipeline = cp.preset(name, size=(40, 56), mode=mode, loader=loader)
        for size in source_sizes(CASES // 4):
            file = io.BytesIO()
            Image.fromarray(image(*size)).save(file, "PNG")
            if loader == "load_img":
                resized = keras.utils.img_to_array(keras.utils.load_img(file, target_size=(40, 56)))
            else:
                resized = keras.layers.Resizing(40, 56)(image(*size).astype(np.float32))
            assert_identical(
                pipeline(file), getattr(keras.applications, application).preprocess_input(resized), (mode, loader)
            )
    return keras.__version__


def random_matrix(rng, source, target, perspective=False):
    """Turned, sheared and scaled about the middles, or scaled by simple fractions, which land on ties."""
    if rng.random() < 0.3:
        x, y = (rng.choice([0.25, 0.5, 0.75, 1, 1.5, 2, 3]) for _ in range(2))
        matrix = np.array([[x, 0, rng.randint(-8, 8) / 4], [0, y, rng.randint(-8, 8) / 4]])
    else:
        angle, scale = rng.uniform(-math.pi, math.pi), 2 ** rng.uniform(-1.5, 1.5)
        linear = scale * np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear[0] += linear[1] * rng.uniform(-0.3, 0.3)
        matrix = np.column_stack([linear, np.array(target[::-1]) / 2 - linear @ source[::-1] / 2])
    return np.vstack([matrix, [rng.uniform(-0.005, 0.005), rng.uniform(-0.005, 0.005), 1]]) if perspective else matrix


def compare_warps(kernel):
    import cv2

    rng, flag = random.Random(kernel), cv2.INTER_LINEAR if "linear" in kernel else cv2.INTER_NEAREST
    cv2.ipp.setUseIPP(False)
    try:
        for index, (source, target) in enumerate(size_pairs(2 * CASES, seed=kernel)):
            pixels, is_perspective = image(*source, (1, 3, 4)[index % 3]), index % 2
            matrix, fill = random_matrix(rng, source, target, is_perspective), rng.choice([0, 114, None])
            border = {"borderMode": cv2.BORDER_REPLICATE} if fill is None else {"borderValue": (fill,) * 4}
            theirs = (cv2.warpPerspective if is_perspective else cv2.warpAffine)(
                pixels, matrix, target[::-1], flags=flag, **border
            )
            options = {"border": "replicate"} if fill is None else {"fill": fill}
            ours = cp.warp(pixels, matrix, target, kernel=kernel, backend="reference", **options)
            assert_identical(ours, np.atleast_3d(theirs), (kernel, source, target, matrix, fill))
    finally:
        cv2.ipp.setUseIPP(True)
    return cv2.__version__


if __name__ == "__main__":
    for kernel in sys.argv[1:]:
        compare = {
            "torch": compare_with_torch,
            "tensorflow": compare_with_tensorflow,
            "opencv": compare_warps,
            "keras": compare_keras_presets,
        }
        print(kernel, "equals", compare[kernel.partition(".")[0]](kernel), flush=True)
