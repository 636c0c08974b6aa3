"""The C core: equal to the reference on every instruction set, and safe with memory, threads and forks."""

import concurrent.futures
import multiprocessing
import shutil
import sys
import sysconfig
import threading

import numpy as np
import pytest
from helpers import BEST_ISA, INSTRUCTION_SETS, ROOT, assert_identical, image, python, run
from marks import each_instruction_set, marked
from native_properties import compare_kernels, compare_specs, compare_wild_warps, on_native

import consistent_preproc as cp

ARM64_PYTHON = ROOT / "scripts" / "arm64-python"


def test_native_is_the_default_and_says_what_runs(pre, cli, bundle):
    assert pre.backend == "native"
    assert f"on native ({BEST_ISA})" in cli("verify-golden", bundle)
    assert "on native (scalar)" in cli("verify-golden", bundle, "--isa", "scalar")
    for missing in {"avx2", "neon"} - {BEST_ISA}:
        assert f"has no {missing}" in cli("verify-golden", bundle, "--isa", missing, status=4)


@each_instruction_set
def test_every_kernel(isa):
    compare_kernels(on_native(isa), 100)


@each_instruction_set
def test_any_spec_format_stride_and_crop(isa):
    compare_specs(on_native(isa), 1000)
    compare_wild_warps(on_native(isa), 500)


@pytest.mark.parametrize("kernel", [kernel for kernel in cp.KERNELS if "12.2" not in kernel])
def test_large_and_extreme_sizes(kernel):
    for source, target in [
        ((1080, 1920), (224, 300)),
        ((3, 9000), (40, 7)),
        ((9000, 3), (7, 40)),
        ((2, 3), (700, 900)),
    ]:
        pixels = image(*source, 4)
        assert_identical(
            cp.resize(pixels, target, kernel=kernel), cp.resize(pixels, target, kernel=kernel, backend="reference")
        )


def test_threads_share_a_pipeline(pre):
    images = [image(50 + index, 300 - index) for index in range(200)]
    expected = pre.with_backend("reference").batch(images, format="rgb", threads=1)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for result in pool.map(lambda threads: pre.batch(images, format="rgb", threads=threads), range(1, 9)):
            assert_identical(result, expected)


def test_the_gil_is_released():
    """With forced switches off, another thread can only run while this one has let go."""
    slow, pixels = cp.preset("torchvision-imagenet", interpolation="lanczos"), np.zeros((3000, 3000, 3), np.uint8)
    out = slow(pixels, format="rgb")
    go, seen, interval = threading.Event(), [], sys.getswitchinterval()
    other = threading.Thread(target=lambda: go.wait() and seen.append(True))
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(slow(pixels, format="rgb", out=out) is out and seen for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python is not free-threaded")
def test_the_extension_leaves_the_gil_off():
    assert python("-c", "import sys, consistent_preproc._native; print(sys._is_gil_enabled())") == "False\n"


@pytest.mark.filterwarnings("ignore:This process")
def test_a_fork_while_other_threads_are_at_work(pre):
    images = [image(200, 300)] * 8
    expected, stop = pre.batch(images, format="rgb"), threading.Event()

    def keep_busy():
        while not stop.is_set():
            pre.batch(images, format="rgb", threads=2)

    def child():
        assert_identical(pre.batch(images, format="rgb", threads=2), expected)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(5):
            process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
            process.start()
            process.join(60)
            assert process.exitcode == 0
    finally:
        stop.set()
        busy.join()


def test_memory_is_small_and_flat():
    script = """
import tracemalloc, numpy as np, consistent_preproc as cp
pre, large = cp.preset("torchvision-imagenet"), np.zeros((4000, 6000, 3), np.uint8)
tracemalloc.start()
pre(large, format="bgr"), pre(large[..., 0].copy()[:3000], format="nv12", matrix="bt601", range="limited")
print(tracemalloc.get_traced_memory()[1] - large[..., 0].size)
for _ in range(2):  # far more sizes than plans are kept, and the same ones last
    for index in range(1000):
        pre(large[: 50 + index % 97, : 50 + index % 89], format="rgb")
    print(tracemalloc.get_traced_memory()[0])
"""
    peak, early, late = map(int, python("-c", script).split())
    assert peak < 8_000_000 and late - early < 20_000


@pytest.mark.slow
@pytest.mark.parametrize("count", marked([100, 300], default=1))
def test_under_address_and_undefined_behaviour_sanitizers(count, tmp_path):
    package = shutil.copytree(
        ROOT / "consistent_preproc", tmp_path / "consistent_preproc", ignore=shutil.ignore_patterns("*.so")
    )
    flags = (
        "-std=c99 -O1 -g -ffp-contract=off -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    )
    include = f"-I{sysconfig.get_paths()['include']}"
    run(
        "gcc",
        *flags.split(),
        "-shared",
        "-fPIC",
        include,
        *(source for source in package.glob("csrc/*/*.c") if source.name not in ("open.c", "verify_golden.c")),
        "-lm",
        "-ldl",
        "-o",
        package / "_native.so",
    )
    env = {
        "LD_PRELOAD": run("gcc", "-print-file-name=libasan.so").strip(),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(tmp_path),
    }
    printed = python(ROOT / "tests/support/native_properties.py", count, *INSTRUCTION_SETS, env=env)
    assert printed.splitlines() == [f"native ({isa}) {package}/__init__.py" for isa in INSTRUCTION_SETS]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "ran"),
    [("native", "native (neon)"), pytest.param("reference", "reference", marks=pytest.mark.thorough)],
)
def test_emulated_aarch64_passes_the_bundles_recorded_on_x86(backend, ran):
    printed = run(ARM64_PYTHON, "-m", "consistent_preproc", "verify-golden", "--backend", backend)
    assert printed.count(f", on {ran}\n") == 2
    assert "machine x86_64 -> aarch64" in printed and "top-1 predictions changed" in printed


@pytest.mark.slow
def test_emulated_aarch64_equals_the_reference():
    printed = run(
        ARM64_PYTHON, ROOT / "tests/support/native_properties.py", 100, "neon", env={"QEMU_CPU": "cortex-a57"}
    )
    assert "native (neon)" in printed
