"""Every kernel against the library that it is named after, byte for byte."""

import zlib

import cv2
import numpy as np
import pytest
import torch
from helpers import GOLDEN, ROOT, assert_identical, environment, image, run, size_pairs
from pillow_oracle import compare_with_installed_pillow

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.spec.kernels import FLOAT_KERNELS, PILLOW_FILTERS


@pytest.mark.parametrize("name", ["nearest", *PILLOW_FILTERS])
def test_pillow(name):
    assert compare_with_installed_pillow(name).startswith(f"pillow.{name}")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "revision"), [("pillow-11", ""), ("pillow-12.3", "@12.2"), ("pillow-13", "@13")])
def test_each_pillow_revision(name, revision):
    printed = run(environment(name) / "python", ROOT / "tests/support/pillow_oracle.py", env={"PYTHONPATH": str(ROOT)})
    assert printed.split() == ["pillow.nearest", *(f"pillow.{filter}{revision}" for filter in PILLOW_FILTERS)]


@pytest.mark.parametrize("name", ["nearest", "nearest_exact@5", "linear", "linear_exact", "area", "lanczos4"])
def test_opencv(name):
    flag = getattr(cv2, "INTER_" + name.partition("@")[0].upper())
    for index, (source, target) in enumerate(size_pairs(500)):
        pixels = image(*source, (1, 3, 4)[index % 3])
        theirs = np.atleast_3d(cv2.resize(pixels, target[::-1], interpolation=flag))
        ours = cp.resize(pixels, target, kernel=f"opencv.{name}", backend="reference")
        assert_identical(ours, theirs, (source, target))


@pytest.mark.slow
def test_opencv_4_nearest_exact():
    script = """
import cv2, numpy as np, consistent_preproc as cp
from helpers import *
for index, (source, target) in enumerate(size_pairs(500)):
    pixels = image(*source, (1, 3, 4)[index % 3])
    theirs = np.atleast_3d(cv2.resize(pixels, target[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
    assert_identical(cp.resize(pixels, target, kernel="opencv.nearest_exact@4.8", backend="reference"), theirs)
print(cv2.__version__)
"""
    printed = run(environment("pillow-11") / "python", "-c", script, env={"PYTHONPATH": str(ROOT / "tests/support")})
    assert printed.startswith("4.8.")


def test_opencv_cubic_equals_opencvs_scalar_rule():
    """Without IPP, OpenCV takes its integer rule for the last (width * channels) % 8 bytes of each row."""
    cv2.ipp.setUseIPP(False)
    try:
        for source, target in size_pairs(500):
            pixels = image(*source)
            tail = slice(target[1] * 3 // 8 * 8, None)
            theirs = cv2.resize(pixels, target[::-1], interpolation=cv2.INTER_CUBIC)
            ours = cp.resize(pixels, target, kernel="opencv.cubic", backend="reference")
            assert_identical(ours.reshape(target[0], -1)[:, tail], theirs.reshape(target[0], -1)[:, tail])
    finally:
        cv2.ipp.setUseIPP(True)


def torch_has_a_known_fault(name, source, target):
    if name != "nearest_exact":
        return target[1] == 1 and name != "nearest"  # it returns wrong rows, or asserts

    # Its SIMD builds fuse a multiply-add, which now and then picks another pixel than its generic build.
    def fusing_matters(n, m):
        centers, scale = np.arange(m, dtype="f4") + np.float32(0.5), np.float32(n) / np.float32(m)
        fused = (centers.astype("f8") * float(scale) - 0.5).astype("f4").astype("f8") + 0.5
        return (np.floor(fused) != np.floor(centers * scale)).any()

    return sum(target) > 128 and any(map(fusing_matters, source, target))


@pytest.mark.parametrize(
    "name",
    ["nearest", "nearest_exact", "bilinear", "bicubic", "lanczos", "bilinear_no_antialias", "bicubic_no_antialias"],
)
def test_torch(name):
    pairs = [pair for pair in size_pairs(560) if not torch_has_a_known_fault(name, *pair)]
    assert len(pairs) >= 500
    for index, (source, target) in enumerate(pairs):
        pixels = image(*source, (1, 3, 4)[index % 3])
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous()
        mode, antialias = (
            name.replace("_no_antialias", "").replace("_", "-"),
            name in ("bilinear", "bicubic", "lanczos"),
        )
        theirs = torch.nn.functional.interpolate(batch, target, mode=mode, antialias=antialias)
        ours = cp.resize(pixels, target, kernel=f"torch.{name}", backend="reference")
        assert_identical(ours, theirs[0].permute(1, 2, 0), (source, target))


@pytest.mark.parametrize(
    ("kernel", "shrunk", "enlarged"),
    [
        ("pillow.nearest", "ac030995", "4d6cd2a3"),
        ("pillow.bilinear", "3a7203a8", "81335a46"),
        ("pillow.bilinear@13", "7755c0cd", "81335a46"),
        ("pillow.bicubic", "27fdfd5d", "7b47d7a2"),
        ("pillow.bicubic@13", "09437763", "7b47d7a2"),
        ("opencv.linear", "c7910b66", "cd54a796"),
        ("opencv.area", "7a61bae9", "561a1083"),
        ("opencv.lanczos4", "55fa9046", "f8ae9d3c"),
        ("torch.bicubic", "6c1f5177", "e88731b7"),
    ],
)
def test_checksums_taken_from_the_libraries(kernel, shrunk, enlarged):
    y, x, c = np.mgrid[:61, :47, :3]
    pixels = ((37 * y * y + 101 * x * x + 17 * x * y + 59 * c) % 256).astype(np.uint8)
    found = [f"{zlib.crc32(cp.resize(pixels, size, kernel=kernel).tobytes()):08x}" for size in ((23, 31), (80, 64))]
    assert found == [shrunk, enlarged]


@pytest.mark.parametrize("kernel", cp.KERNELS)
def test_each_kernel_has_a_bundle_that_no_other_arithmetic_passes(kernel):
    bundle = Bundle(GOLDEN / kernel)
    assert bundle.spec.steps[0].kernel == kernel
    assert cp.verify(bundle.folder).ok

    def passes(other):
        floats = bundle.spec.floats if other in FLOAT_KERNELS else None
        pipeline = cp.Pipeline(
            bundle.spec.replace(steps=[bundle.spec.steps[0].replace(kernel=other, floats=floats), bundle.spec.steps[1]])
        )
        return all(bundle.is_recorded_tensor(case, pipeline(bundle.folder / case.input)) for case in bundle.cases)

    # These pick the pixel under the centre, and part only where rounding decides a tie.
    centered = {"pillow.nearest", "opencv.nearest_exact@4.8", "opencv.nearest_exact@5", "torch.nearest_exact"}
    centered.add("tensorflow.nearest")
    floored = {"opencv.nearest", "torch.nearest"}
    assert set(filter(passes, cp.KERNELS)) <= next((kin for kin in (centered, floored) if kernel in kin), {kernel})


def test_resize_keeps_the_number_of_axes_and_never_returns_its_input():
    gray = image(5, 7, 1)[..., 0]
    assert cp.resize(gray, (3, 4), kernel="Pillow.Box").shape == (3, 4)
    same = cp.resize(gray, (5, 7), kernel="pillow.box")
    assert_identical(same, gray)
    assert not np.shares_memory(same, gray)


@pytest.mark.parametrize(
    ("array", "size", "kernel", "message"),
    [
        (image(8, 8), (4, 4), "pillow.bicubc", "did you mean 'pillow.bicubic'"),
        (image(8, 8), (0, 4), "pillow.box", "at least 1x1"),
        (image(8, 8), 4, "pillow.box", r"\(height, width\)"),
        (image(8, 8, 2), (4, 4), "pillow.box", "1, 3 or 4 channels"),
        (image(3, 8, 8), (4, 4), "pillow.box", "channels-first"),
        (image(8, 8) / 255, (4, 4), "pillow.box", "uint8, not float64"),
    ],
)
def test_resize_refuses(array, size, kernel, message):
    with pytest.raises(cp.InputError, match=message):
        cp.resize(array, size, kernel=kernel)
