"""One instruction set against the reference backend. Also run as a script: under sanitizers, and on aarch64."""

import ctypes
import random
import sys

import numpy as np
from support import assert_identical, image, random_cases, size_pairs

import consistent_preproc as cp
from consistent_preproc.inputs import FORMATS


def strided(plane, rng):
    """The same values with padded or reversed rows, in a buffer that begins and ends exactly where they do."""
    rows = plane.reshape(len(plane), -1)
    pitch, is_flipped = rows.shape[1] + rng.choice([0, 0, 1, 13, 64]), rng.random() < 0.2
    # From ctypes, because NumPy recycles small blocks, which hides their ends from a sanitizer.
    memory = (ctypes.c_uint8 * (pitch * (len(rows) - 1) + rows.shape[1]))()
    view = np.ndarray(plane.shape, np.uint8, memory, strides=(pitch, *np.ascontiguousarray(plane).strides[1:]))
    view = view[::-1] if is_flipped else view
    view[...] = plane
    return view


def random_frame(size, rng):
    format = rng.choice(FORMATS)
    if format in ("rgb", "bgr", "rgba", "bgra", "gray"):
        return strided(image(*size, 1 if format == "gray" else len(format)), rng), {"format": format}
    height, width = (side + side % 2 for side in size)
    shapes = {
        "nv12": [(height, width), (height // 2, width)],
        "i420": [(height, width), (height // 2, width // 2), (height // 2, width // 2)],
    }.get(format, [(size[0], width * 2)])
    planes = tuple(strided(image(*shape, 1, seed)[..., 0], rng) for seed, shape in enumerate(shapes))
    return planes, {
        "format": format,
        "matrix": rng.choice(["bt601", "bt709"]),
        "range": rng.choice(["limited", "full"]),
    }


def compare_kernels(isa, count, kernels=cp.KERNELS):
    rng = random.Random(0)
    for kernel in kernels:
        for source, target in size_pairs(count, seed=kernel):
            resize = {"op": "resize", "kernel": kernel, "to": {"rule": "exact", "size": target}}
            reference = cp.Pipeline(cp.Spec(steps=[resize], output={"dtype": "uint8"}), backend="reference")
            frame, options = random_frame(source, rng)
            if rng.random() < 0.2 and not isinstance(frame, tuple):
                frame[...] = (frame > 127) * 255  # the extremes, where sums overshoot
            native = reference.with_backend("native", isa=isa)
            assert_identical(native(frame, **options), reference(frame, **options), (kernel, source, target, options))


def compare_specs(isa, count):
    for reference, size, rng in random_cases(count, seed=2):
        native = reference.with_backend("native", isa=isa)
        frame, options = random_frame(size, rng)
        expected = reference(frame, **options)
        poisoned = (~expected.view(np.uint8)).view(expected.dtype)
        assert_identical(native(frame, out=poisoned, **options), expected, (reference, size, options))
        left, top = rng.uniform(-20, size[1] + 5), rng.uniform(-20, size[0] + 5)
        boxes = [(left, top, left + size[1], top + size[0] + 0.01)]
        assert_identical(
            native.crops(frame, boxes, **options), reference.crops(frame, boxes, **options), (reference, boxes)
        )


if __name__ == "__main__":
    for name in sys.argv[2:]:
        compare_kernels(name, int(sys.argv[1]) // 10)
        compare_specs(name, int(sys.argv[1]))
        print(cp.preset("yolov5").with_backend("native", isa=name).backend_description, cp.__file__)
