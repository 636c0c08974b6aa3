"""The compiled code against the reference backend. Also run as a script: under sanitizers, and on aarch64."""

import contextlib
import ctypes
import random
import sys

import numpy as np
from float_oracles import random_matrix
from helpers import assert_identical, image, random_cases, random_normalize, size_pairs

import consistent_preproc as cp
from consistent_preproc.inputs import FORMATS

UNIT = {"formula": "divide_then_standardize", "mean": 0, "std": 1}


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
    if format.startswith("bayer"):
        return strided(image(*(max(side, 3) for side in size), 1)[..., 0], rng), {"format": format}
    half_height, half_width = ((side + 1) // 2 for side in size)
    shapes = {
        **dict.fromkeys(["nv12", "nv21"], (size, (half_height, 2 * half_width))),
        "i420": [size, (half_height, half_width), (half_height, half_width)],
    }.get(format, [(size[0], half_width * 4)])
    planes = tuple(strided(image(*shape, 1, seed)[..., 0], rng) for seed, shape in enumerate(shapes))
    return planes, {
        "format": format,
        "matrix": rng.choice(["bt601", "bt709"]),
        "range": rng.choice(["limited", "full"]),
    }


def on_native(isa):
    return {"backend": "native", "isa": isa}


def compare_kernels(backend, count, kernels=cp.KERNELS):
    rng = random.Random(0)
    for kernel in kernels:
        for source, target in size_pairs(count, seed=kernel):
            resize = {"op": "resize", "kernel": kernel, "to": {"rule": "exact", "size": target}}
            reference = cp.Pipeline(cp.Spec(steps=[resize], output={"dtype": "uint8"}), backend="reference")
            frame, options = random_frame(source, rng)
            if rng.random() < 0.2 and not isinstance(frame, tuple):
                frame[...] = (frame > 127) * 255  # the extremes, where sums overshoot
            ours = reference.with_backend(**backend)
            assert_identical(ours(frame, **options), reference(frame, **options), (kernel, source, target, options))


def compare_specs(backend, count):
    for reference, size, rng in random_cases(count, seed=2):
        ours = reference.with_backend(**backend)
        frame, options = random_frame(size, rng)
        expected = reference(frame, **options)
        poisoned = (~expected.view(np.uint8)).view(expected.dtype)
        assert_identical(ours(frame, out=poisoned, **options), expected, (reference, size, options))
        left, top = rng.uniform(-20, size[1] + 5), rng.uniform(-20, size[0] + 5)
        boxes = [(left, top, left + size[1], top + size[0] + 0.01)]
        if reference.spec.warp:
            matrices = [random_matrix(rng, size, reference.spec.warp.size, perspective) for perspective in (0, 1)]
            with contextlib.suppress(cp.InputError):  # a later step leaves nothing of the warp's own size
                assert_identical(
                    ours.warps(frame, matrices, **options),
                    reference.warps(frame, matrices, **options),
                    (reference, matrices),
                )
        assert_identical(
            ours.crops(frame, boxes, **options), reference.crops(frame, boxes, **options), (reference, boxes)
        )


def camera_spec(rng):
    """With the size of its source."""
    kernels = [kernel for kernel in cp.KERNELS if "float" not in kernel and "tensorflow" not in kernel]
    kernel = rng.choice([*kernels, *["opencv.linear"] * 12, *["opencv.area", "pillow.bilinear"] * 4])
    target, ratio = (rng.randint(1, 7), rng.randint(14, 130)), rng.choice([1, 2, 2, 3, 3, 4, 5, 9, None, None, None])
    source = tuple(max(round(side * (ratio or rng.uniform(0.3, 3) ** 2)), 1) for side in target)
    steps = [{"op": "resize", "kernel": kernel, "to": {"rule": "exact", "size": target}}]
    if rng.random() < 0.4:
        steps.append({"op": "center_crop", "size": (target[0], target[1] - rng.randint(0, 9))})
    if rng.random() < 0.5:
        margins = {side: rng.choice([0, 1, 5, 40 if side == "left" else 2]) for side in ("top", "left", "right")}
        steps.append({"op": "pad", **margins, "fill": rng.choice([114, (1, 2, 250)])})
    output = {"layout": rng.choice(["chw", "hwc"]), "channels": rng.choice(["rgb", "rgb", "bgr", "bgr", "gray"])}
    if output["channels"] == "gray":
        steps = [{"op": "grayscale", "formula": "opencv"}, *steps[:1]]
    normalize = rng.choice([random_normalize(rng, 1 if output["channels"] == "gray" else 3), UNIT])
    output["dtype"] = rng.choice(["float32", "float16", "uint8", "int8"])
    if output["dtype"] == "uint8" and rng.random() < 0.7:
        normalize = {"formula": "none"}
    elif "int" in output["dtype"]:
        scale, zero = rng.choice([(1 / 255, 0), (1 / 255, 0), (1 / 64, 100), (rng.uniform(0.005, 0.03), 114)])
        output["quantization"] = {"scale": scale, "zero_point": np.iinfo(output["dtype"]).min + zero}
    return cp.Spec(steps=steps, normalize=normalize, output=output), source


def compare_camera_specs(backends, count):
    """Rows that are long enough for the vector loops, at the whole ratios and with the tensors that have shortcuts."""
    rng = random.Random(3)
    for _ in range(count):
        spec, source = camera_spec(rng)
        margin = rng.choice([0, 0, 3])
        frame, options = random_frame((source[0] + margin, source[1] + margin), rng)
        if rng.random() < 0.2 and not isinstance(frame, tuple):
            frame[...] = (frame > 127) * 255
        left, top = rng.randint(-1, margin) if margin else 0, rng.randint(0, margin)
        boxes = [(left, top, left + source[1], top + source[0])]
        expected = cp.Pipeline(spec, backend="reference").crops(frame, boxes, **options)
        for backend in backends:
            poisoned = (~expected.view(np.uint8)).view(expected.dtype)
            ours = cp.Pipeline(spec, **backend).crops(frame, boxes, out=poisoned, **options)
            assert_identical(ours, expected, (backend, spec, source, boxes, options))


def compare_wild_warps(backend, count):
    """Positions that are far outside, and perspectives whose horizon is in the picture, take other ways in C."""
    rng = random.Random(1)
    for index, (source, target) in enumerate(size_pairs(count, seed="wild")):
        matrix = random_matrix(rng, source, target, index % 2)
        matrix[rng.randrange(len(matrix))] *= rng.choice([1, 30, 1e-5, 1e-9, 1e-40, 1e20])
        step = {"op": "warp", "kernel": rng.choice(cp.WARP_KERNELS), "size": target, "by": {"rule": "given"}}
        spec = cp.Spec(
            steps=[{**step, "border": rng.choice([None, "replicate"])}],
            output={"dtype": "uint8", "layout": "hwc", "channels": rng.choice(["rgb", "bgr"])},
        )
        frame, options = random_frame(source, rng)
        reference, ours = cp.Pipeline(spec, backend="reference"), cp.Pipeline(spec, **backend)
        assert_identical(
            ours.warps(frame, [matrix], **options), reference.warps(frame, [matrix], **options), (spec, matrix)
        )


if __name__ == "__main__":  # COUNT ISA...: over ten times that many specs on each
    compare_camera_specs([on_native(name) for name in sys.argv[2:]], 4 * int(sys.argv[1]))
    for name in sys.argv[2:]:
        compare_kernels(on_native(name), int(sys.argv[1]) // 10)
        compare_specs(on_native(name), int(sys.argv[1]))
        compare_wild_warps(on_native(name), int(sys.argv[1]))
        print(cp.preset("yolov5").with_backend("native", isa=name).backend_description, cp.__file__)
