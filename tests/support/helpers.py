"""Seeded inputs and exact comparisons, shared by all tests."""

import io
import json
import os
import platform
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.bundle.manifest import file_digest, seal_of
from consistent_preproc.mistakes.probes import noise
from consistent_preproc.spec.kernels import FLOAT_KERNELS
from consistent_preproc.spec.sections import StatisticsFormula

ROOT = Path(__file__).resolve().parents[2]
SUPPORT = ROOT / "tests/support"
GOLDEN = ROOT / "golden"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BT601_LIMITED = {"matrix": "bt601", "range": "limited"}  # as cv2.cvtColor converts
BT709_LIMITED = {"matrix": "bt709", "range": "limited"}
CAMERA = 486, 650  # the frame size that the `recorded` bundle was asked for


def as_opencv(format):
    """The matrix and range with which cv2.cvtColor reads this format, if it is YUV."""
    return BT601_LIMITED if format in ("nv12", "nv21", "i420", "yuyv", "uyvy") else {}


def _instruction_sets():
    """Asks the operating system, since the C core's own answer is under test."""
    if IS_ARM:
        capabilities = dict(np.fromfile("/proc/self/auxv", np.uint64).reshape(-1, 2).tolist())[16]  # qemu's own, too
        return ["scalar", "neon", "neon-dot"][: 2 + (capabilities >> 20 & 1)]
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return ["scalar", "avx2", "avx512"][: 1 + ("avx2" in flags) + ({"avx512vbmi", "avx512_vnni"} <= flags)]


IS_ARM = platform.machine() in ("aarch64", "arm64")
INSTRUCTION_SETS = _instruction_sets()
BEST_ISA = INSTRUCTION_SETS[-1]


def image(height, width, channels=3, seed=0):
    return noise((height, width, channels), f"{height} {width} {seed}")


def copy_of_photos(folder, count):
    """Photos that scikit-image's wheel ships."""
    import skimage.data

    names = ["chelsea.png", "coffee.png", "rocket.jpg", "astronaut.png", "motorcycle_left.png", "camera.png"]
    names += ["coins.png", "clock_motion.png", "brick.png", "hubble_deep_field.jpg"]
    for name in names[:count]:
        shutil.copy(os.path.join(skimage.data.data_dir, name), folder)
    return folder


def assert_identical(actual, expected, context=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    differing = np.count_nonzero(np.frombuffer(actual.tobytes(), "u1") != np.frombuffer(expected.tobytes(), "u1"))
    assert differing == 0, f"{differing} of {actual.nbytes} bytes differ {context}"


def source_sizes(count, seed=0, smallest=1):
    """Ordinary, tall, wide, tiny and square, in turn."""
    rng = random.Random(seed)
    kinds = [((20, 200), (20, 200)), ((100, 300), (8, 60)), ((8, 60), (100, 300)), ((smallest, 12), (smallest, 12))]
    sizes = [tuple(rng.randint(*span) for span in kinds[index % 4]) for index in range(count)]
    return [(size[0], size[0]) if index % 25 == 0 else size for index, size in enumerate(sizes)]


def size_pairs(count, seed=0):
    """Up, down and mixed; one axis unchanged; one pixel; whole ratios; needles; and a few photos."""
    rng = random.Random(seed)

    def any_size(top=90):
        return rng.randint(1, top), rng.randint(1, top)

    for index in range(count):
        source, target = any_size(), any_size()
        kind = index % 10
        if kind == 4:
            target = rng.choice([(source[0], target[1]), (target[0], source[1])])
        elif kind == 5:
            source, target = rng.choice([(any_size(3), target), (source, any_size(3))])
        elif kind == 6:
            target = any_size(20)
            source = target[0] * rng.choice([1, 2, 2, 3, 5, 49]), target[1] * rng.choice([1, 2, 2, 3, 4])
        elif kind == 7:
            source = any_size(30)
            target = source[0] * rng.choice([2, 3]), source[1] * rng.choice([2, 4])
        elif kind == 8:
            width = rng.randint(2, 6)
            source, target = (100 * width + rng.randint(-1, 40), width), any_size(12)
        elif index % 100 == 9:
            source, target = rng.choice([(375, 500), (500, 333), (480, 640)]), rng.choice([(224, 224), (256, 341)])
        yield source, target


def random_spec(rng, kernels=cp.KERNELS, most_steps=4, warps=True):
    """Any steps in any order, with every option of each."""

    def size():
        return [rng.randint(1, 70), rng.randint(1, 70)]

    def fill():
        return rng.choice([0, 114, [rng.randrange(256) for _ in range(3)]])

    def rule():
        rounding = rng.choice(["floor", "round_half_even", "round_half_up", "ceil"])
        by_side = {"length": rng.randint(1, 40), "max_long_side": rng.choice([None, rng.randint(41, 90)])}
        by_ratio = {
            "size": size(),
            "rounding": rounding,
            "ratio": rng.choice(["target_over_source", "source_over_target", "aspect"]),
            "enlarge": rng.random() < 0.7,
            "either_orientation": rng.random() < 0.3,
        }
        text_line = {"max_width": rng.choice([None, 60]), "floor_above": rng.choice([None, 25]), "rounding": rounding}
        plain = rng.choice(
            [
                {"rule": "mmseg_short_side", **by_side},
                {"rule": "fixed_height", "height": rng.randint(1, 20), **text_line},
                {"rule": "least_change", "size": size(), "multiple": rng.choice([1, 7])},
                {"rule": "exact", "size": size()},
                {"rule": "short_side", "rounding": rounding, **by_side},
                {"rule": "detr_short_side", **by_side},
                {"rule": "detectron2_short_side", **by_side},
                {"rule": "fit", "clamp": rng.random() < 0.5, **by_ratio},
                {"rule": "cover", **by_ratio},
            ]
        )
        snap = {
            "rule": "snap",
            "multiple": rng.choice([1, 4, 9]),
            "rounding": rounding,
            "min_side": rng.choice([None, 5]),
        }
        return plain if rng.random() < 0.85 else {**snap, "first": rng.choice([plain, None])}

    def padding():
        return rng.choice(
            [{"fill": fill()}, {"fill": fill()}, {"border": rng.choice(["replicate", "reflect", "symmetric"])}]
        )

    def warp():
        rows = [
            [rng.uniform(0.5, 2), rng.uniform(-0.4, 0.4), rng.uniform(-9, 9)],
            [rng.uniform(-0.4, 0.4), rng.uniform(0.5, 2), 3],
        ]
        by = [
            {"rule": "given"},
            {"rule": "matrix", "matrix": rows},
            {"rule": "matrix", "matrix": [*rows, [rng.uniform(-0.03, 0.03), 0.004, 1]]},
            {
                "rule": "box",
                "padding": rng.choice([1.25, 0.8]),
                "method": rng.choice(["three_points", "udp", "udp_numpy1"]),
            },
            {"rule": "whole_image", "covers": rng.random() < 0.5, "multiple": rng.choice([1, 8])},
        ]
        outside = rng.choice([{"fill": fill()}, {"border": "replicate"}])
        sides = [side + 1 for side in size()]
        return {"op": "warp", "kernel": rng.choice(cp.WARP_KERNELS), "size": sides, "by": rng.choice(by), **outside}

    def resize():
        enlarge_kernel = rng.choice([None, None, None, rng.choice(kernels)])
        return {"op": "resize", "kernel": rng.choice(kernels), "to": rule(), "enlarge_kernel": enlarge_kernel}

    def other():
        position = rng.choice(["center", "top_left"])
        offset = rng.choice(["round_half_even", "floor", "ceil"])
        if_smaller = rng.choice(["pad_odd_after", "pad_odd_before", "pad_after", "keep"])
        margins = {side: rng.randint(-1, 5) for side in ("top", "bottom", "left", "right")}
        gray = rng.choice(["pillow", "opencv", "torchvision_tensor", "torchvision_v2_tensor"])
        return rng.choice(
            [
                {"op": "center_crop", "size": size(), "offset": offset, "if_smaller": if_smaller, "fill": fill()},
                {"op": "crop", "size": size(), "top": rng.randint(-2, 1), "left": rng.randint(-2, 1), "fill": fill()},
                {"op": "pad", **margins, **padding()},
                {"op": "pad_to_square", "position": position, **padding()},
                {
                    "op": "relative_crop",
                    "share": rng.choice([0.875, 224 / 260, 1]),
                    "rounded_first": rng.choice(["offset", "side"]),
                },
                {
                    "op": "pad_to_size",
                    "size": size(),
                    "position": position,
                    "stride": rng.choice([None, 8]),
                    **padding(),
                },
                {
                    "op": "pad_to_multiple",
                    "multiple": rng.randint(1, 16),
                    "position": position,
                    "at_least": rng.choice([None, 1]),
                    **padding(),
                },
                {"op": "grayscale", "formula": gray},
            ]
        )

    steps = [resize() if rng.random() < 0.45 else other() for _ in range(rng.randint(0, most_steps))]
    if warps and rng.random() < 0.15:
        steps.insert(0, warp())
    dtype, channels = rng.choice(["float32", "float32", "float16", "uint8"]), rng.choice(["rgb", "rgb", "bgr", "gray"])
    if channels == "gray":
        steps.append({"op": "grayscale", "formula": "pillow"})
    output = {"channels": channels, "layout": rng.choice(["chw", "chw", "hwc", "hwc_as_chw"]), "dtype": dtype}
    if rng.random() < 0.15:
        zero_point = rng.choice([0, 100])
        output.update(dtype=rng.choice(["int8", "uint8"]), quantization={"scale": 1 / 64, "zero_point": zero_point})
    is_bytes = output["dtype"] == "uint8" and "quantization" not in output
    normalize = {"formula": "none"} if is_bytes else random_normalize(rng, 1 if channels == "gray" else 3)

    last = (
        None
        if is_bytes or rng.random() < 0.8
        else {"op": "pad_to_multiple", "multiple": 8, "tensor_fill": rng.choice([0, -1.3])}
    )
    float_kernels = [kernel for kernel in kernels if kernel in FLOAT_KERNELS]
    if float_kernels and not is_bytes and rng.random() < 0.3:
        floats = ["normalized"]
        if normalize["formula"] != "table" and "float64" not in normalize["formula"]:
            floats += ["unscaled", *["scaled"] * (normalize["formula"].startswith(("divide", "multiply", "scale_and")))]
        steps.append({"op": "resize", "kernel": rng.choice(float_kernels), "to": rule(), "floats": rng.choice(floats)})
        window = other()
        if window["op"] != "grayscale" and (channels != "gray" or np.ndim(window.get("fill")) == 0):
            last = last or window
    return cp.Spec(steps=[*steps, *filter(None, [last])], normalize=normalize, output=output)


def random_normalize(rng, count):
    def each(scale=1):
        return [rng.uniform(0.2, 0.6) * scale for _ in range(count)]

    formula = rng.choice(["none", "table", "scale_and_offset", *StatisticsFormula.__args__])
    if formula == "none":
        return {"formula": formula}
    if formula == "table":
        return {"formula": formula, "table": [(np.linspace(0, 2, 256) ** power - 1).tolist() for power in each(3)]}
    if formula == "scale_and_offset":
        return {"formula": formula, "scale": each(0.03), "offset": each(-3)}
    scale = 255 if "bytes" in formula else 1
    return {"formula": formula, "mean": each(scale), "std": each(scale)}


def random_cases(count, seed, **options):
    """Random specs, each with a source size that it can take and the reference backend's pipeline."""
    rng = random.Random(seed)
    while count:
        pipeline = cp.Pipeline(random_spec(rng, **options), backend="reference")
        size = rng.choice(source_sizes(4, rng.random()))
        try:
            if max(pipeline.geometry(size).model_size) > 600:
                continue
        except cp.InputError:
            continue
        count -= 1
        yield pipeline, size, rng


def run(*command, cwd=ROOT, status=0, env=None, timeout=900):
    """A real process. Returns all that it printed."""
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )
    assert done.returncode == status, done.stdout[-6000:]
    return done.stdout


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)


def environment(name):
    """The bin folder of one of the virtual environments that scripts/environment builds."""
    return Path(run(ROOT / "scripts" / "environment", name).splitlines()[-1]) / "bin"


def onnxruntime_root():
    return run(ROOT / "scripts/find-onnxruntime").splitlines()[-1]


def copy_of_sources(folder):
    """The working tree, without what git ignores."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def reseal(bundle, manifest):
    """Writes a manifest, as bytes or as fields whose checksums are then made to fit, as a forger would."""
    if isinstance(manifest, dict):
        files = {
            name: file_digest(bundle, name) if (bundle / name).is_file() else digest
            for name, digest in manifest["files"].items()
        }
        manifest = json.dumps({**manifest, "files": files}).encode()
    (bundle / "manifest.json").write_bytes(manifest)
    (bundle / "manifest.sha256").write_bytes(seal_of(manifest))


def contents(path):
    """A file's bytes, or those of every file in a folder."""
    if path.is_file():
        return path.read_bytes()
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def encoded(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def read_once(bundle, monkeypatch, module):
    """For hundreds of checks of one bundle, in which opening it and decoding its cases would be half of the time."""
    opened = Bundle(bundle)
    for name in ("tensor", "pixels", "outputs", "recorded_frame", "recomputed"):
        setattr(opened, name, _by_case(getattr(opened, name)))
    monkeypatch.setattr(module, "Bundle", lambda folder: opened)


def _by_case(read):
    results = {}

    def read_or_recall(case):
        if case.name not in results:
            results[case.name] = read(case)
        return results[case.name]

    return read_or_recall


def torchrun(ranks, *arguments, forked=True, **options):
    """Ranks that are forked share the launcher's import of torch, which takes longer than their work."""
    env = {"PYTHONPATH": os.pathsep.join(map(str, (ROOT / "scripts", SUPPORT))), "PYTHONHASHSEED": "0"}
    launcher = ["-m", "torch.distributed.run"]
    if forked:
        main = "import torchvision, torch._inductor.config, torch.distributed.run as run; run.main()"
        launcher = ["-c", main, "--run-path", "--start-method=fork"]
    return python(*launcher, "--standalone", f"--nproc-per-node={ranks}", *arguments, env=env, **options)
