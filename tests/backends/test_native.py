"""The C core: equal to the reference on every instruction set, and safe with memory, threads and forks."""

import concurrent.futures
import json
import multiprocessing
import shutil
import sys
import sysconfig
import threading

import numpy as np
import pytest
from helpers import BEST_ISA, INSTRUCTION_SETS, IS_ARM, ROOT, assert_identical, image, python, run
from marks import each_instruction_set, marked
from native_properties import compare_camera_specs, compare_kernels, compare_specs, compare_wild_warps, on_native

import consistent_preproc as cp

ARM64_PYTHON = ROOT / "scripts" / "arm64-python"
PROPERTIES = ROOT / "tests/support/native_properties.py"
ON_X86 = "scalar", "avx2", "avx512"
ARM_CORES = {"cortex-a57": "neon", "cortex-a76": "neon-dot"}


def test_native_is_the_default_and_says_what_runs(pre, cli, bundle):
    assert pre.backend == "native"
    assert f"on native ({BEST_ISA})" in cli("verify-golden", bundle)
    assert "on native (scalar)" in cli("verify-golden", bundle, "--isa", "scalar")
    for missing in {"avx2", "avx512", "neon", "neon-dot"} - {*INSTRUCTION_SETS}:
        assert f"has no {missing}" in cli("verify-golden", bundle, "--isa", missing, status=4)


@each_instruction_set
def test_every_kernel(isa):
    compare_kernels(on_native(isa), 100)


@each_instruction_set
def test_any_spec_format_stride_and_crop(isa):
    compare_specs(on_native(isa), 1000)
    compare_wild_warps(on_native(isa), 500)


def test_long_rows_whole_ratios_and_every_tensor_type():
    compare_camera_specs([on_native(isa) for isa in INSTRUCTION_SETS], 2000)


def test_a_table_that_differs_from_its_formula_in_one_entry_is_still_looked_up():
    """The operations suggest that a level stays as it is, which holds for all but one."""
    for channel, level in ((0, 0), (1, 131), (2, 255)):
        table = np.tile(np.arange(256, dtype=np.float32), (3, 1))
        table[channel, level] = np.nextafter(table[channel, level], np.float32(300))
        pipeline = cp.Pipeline(cp.Spec(steps=[], normalize={"formula": "table", "table": table.tolist()}))
        ramp = np.arange(256, dtype=np.uint8)[None]
        assert_identical(pipeline(ramp, format="gray"), table[:, None])


def test_new_boxes_are_planned_without_pythons_planner(monkeypatch):
    boxes, frame = [(index, 3, 40 + 3 * index, 90 - index) for index in range(20)], image(100, 120)
    pipelines = [cp.preset("torchvision-imagenet"), cp.preset("yolov5")]
    expected = [each.with_backend("reference").crops(frame, boxes, format="rgb") for each in pipelines]
    monkeypatch.setattr("consistent_preproc.backends.native.backend.fixed_spec", lambda plan: pytest.fail("planned"))
    for pipeline, tensors in zip(pipelines, expected):
        assert_identical(pipeline.crops(frame, boxes, format="rgb"), tensors)
    monkeypatch.setattr(cp.limits, "step_pixels", 500_000)
    with pytest.raises(cp.LimitError, match=r"box 0.*steps\[0\]"):
        pipelines[0].crops(frame, [(0, 0, 100, 2)], format="rgb")


@pytest.mark.parametrize("kernel", [kernel for kernel in cp.KERNELS if "12.2" not in kernel])
@pytest.mark.slow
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


def package_built_with(flags, folder):
    """A copy that has AVX-512 in any case: SIMDe stands in for it on a CPU that lacks it."""
    package = shutil.copytree(
        ROOT / "consistent_preproc", folder / "consistent_preproc", ignore=shutil.ignore_patterns("*.so")
    )
    options = [*flags.split(), "-std=c99", "-ffp-contract=off", "-fPIC", f"-I{sysconfig.get_paths()['include']}"]
    if "avx512" not in INSTRUCTION_SETS:
        options += ['-DCP_EMULATES_AVX512="emulated_avx512.h"', f"-I{ROOT}/tests/support"]
    sources = [each for each in package.glob("csrc/*/*.c") if each.name not in ("open.c", "verify_golden.c")]
    for source in sources:  # one at a time, which ccache can keep
        run("gcc", *options, "-c", source.name, cwd=source.parent)
    run("gcc", *options, "-shared", *package.glob("csrc/*/*.o"), "-lm", "-ldl", "-o", package / "_native.so")
    return package


def assert_each_equals_the_reference(printed, instruction_sets, package):
    assert printed.splitlines() == [f"native ({isa}) {package}/__init__.py" for isa in instruction_sets]


@pytest.mark.slow
@pytest.mark.skipif(IS_ARM, reason="the fuzzer runs NEON under sanitizers")
@pytest.mark.parametrize("count", marked([50, 300], default=1))
def test_under_address_and_undefined_behaviour_sanitizers(count, tmp_path):
    package = package_built_with(
        "-O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all", tmp_path
    )
    env = {
        "LD_PRELOAD": run("gcc", "-print-file-name=libasan.so").strip(),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(tmp_path),
    }
    assert_each_equals_the_reference(python(PROPERTIES, count, *ON_X86, env=env), ON_X86, package)


@pytest.mark.thorough
@pytest.mark.skipif(IS_ARM, reason="these are the instruction sets of x86-64")
def test_ten_thousand_specs_on_x86(tmp_path):
    package = package_built_with("-O3", tmp_path)
    assert_each_equals_the_reference(
        python(PROPERTIES, 1000, *ON_X86, env={"PYTHONPATH": str(tmp_path)}), ON_X86, package
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "ran"),
    [("native", "native (neon-dot)"), pytest.param("reference", "reference", marks=pytest.mark.thorough)],
)
def test_emulated_aarch64_passes_the_bundles_recorded_on_x86(backend, ran):
    printed = run(ARM64_PYTHON, "-m", "consistent_preproc", "verify-golden", "--backend", backend)
    assert printed.count(f", on {ran}\n") == 2
    assert "machine x86_64 -> aarch64" in printed and "top-1 predictions changed" in printed


@pytest.mark.slow
@pytest.mark.parametrize("core", ARM_CORES)
@pytest.mark.parametrize("count", marked([30, 1000], default=1))
def test_emulated_aarch64_equals_the_reference(core, count):
    printed = run(ARM64_PYTHON, PROPERTIES, count, "best", env={"QEMU_CPU": core}, timeout=3000)
    assert f"native ({ARM_CORES[core]})" in printed


@pytest.mark.slow
@pytest.mark.parametrize("core", ARM_CORES)
def test_aarch64_takes_no_more_instructions_than_it_did(core, tmp_path, monkeypatch):
    """Each ceiling is in millions, and 5% over what `scripts/benchmark --arm` counted."""
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from benchmarks.arm import record

    ceilings = json.loads((ROOT / "tests/backends/arm_instructions.json").read_text())[core]
    recordings = record(tmp_path, core, list(ceilings), with_peers=False)
    shares = {name: recordings[name, "ours"].instructions / 1e6 / most for name, most in ceilings.items()}
    assert {name: share for name, share in shares.items() if not 0.5 < share <= 1} == {}
