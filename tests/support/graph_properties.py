"""Graphs against the reference backend. Also run as a script, to try saved graphs on other runtimes' builds."""

import platform
import random
import sys
from pathlib import Path

import numpy as np
from helpers import assert_identical, image, random_cases, size_pairs

import consistent_preproc as cp
from consistent_preproc.runtimes import open_session


def frames_for(pixels, count=2):
    height, width = pixels.size
    shape = (height * 3 // 2, width, 1) if pixels.format == "nv12" else (height, width, 3)
    frames = np.stack([image(*shape, seed=seed) for seed in range(count)])
    frames[-1] = (frames[-1] > 127) * 255  # the extremes, where sums are largest
    return frames[..., 0] if pixels.format == "nv12" else frames


def expected_for(spec, pixels, frames):
    reference = cp.Pipeline(spec, backend="reference")
    return reference.batch(frames, format=pixels.format, matrix=pixels.matrix, range=pixels.range)


def random_input(size, rng):
    from consistent_preproc.backends.onnx.graph import PixelInput

    format, dtype = rng.choice(["rgb", "bgr", "nv12"]), rng.choice(["uint8", "uint8", "float32"])
    if format != "nv12":
        return PixelInput(size, format, dtype=dtype)
    even = tuple(side + side % 2 for side in size)
    return PixelInput(even, format, rng.choice(["bt601", "bt709"]), rng.choice(["limited", "full"]), dtype)


def fixed_graphs(sizes_per_kernel, specs):
    """Each with two frames and their tensors: every kernel, the presets at camera sizes, and random specs."""
    from consistent_preproc.backends.onnx.graph import PixelInput, build_model

    rng = random.Random(0)
    cases = [
        (cp.preset("torchvision-imagenet").spec, PixelInput((480, 640))),
        (cp.preset("yolov5").spec, PixelInput((720, 1280), "nv12", "bt601", "limited")),
    ]
    for kernel in cp.KERNELS:
        for source, target in size_pairs(sizes_per_kernel, seed=kernel):
            resize = {"op": "resize", "kernel": kernel, "to": {"rule": "exact", "size": target}}
            cases.append((cp.Spec(steps=[resize]), PixelInput(source)))
    cases += [(pipeline.spec, random_input(size, rng)) for pipeline, size, _ in random_cases(specs, seed=3)]
    for spec, pixels in cases:
        frames = frames_for(pixels)
        yield build_model(spec, pixels), frames.astype(pixels.dtype), expected_for(spec, pixels, frames), (spec, pixels)


def save_graphs(folder, graphs):
    for index, (model, frames, expected, _) in enumerate(graphs):
        (folder / f"{index}.onnx").write_bytes(model.SerializeToString())
        np.savez(folder / f"{index}.npz", frames=frames, expected=expected)


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*.onnx"))
    for path in paths:
        session, saved = open_session(path), np.load(path.with_suffix(".npz"))
        assert_identical(session.run_batch(saved["frames"])["tensor"], saved["expected"], path)
    print(f"{len(paths)} graphs on {platform.machine()}, {session.description}")
