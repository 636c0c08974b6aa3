"""The cuda backend with no GPU: the real kernel and host code under scripts/emulate-gpu, and NVIDIA's assembler."""

import re
import runpy
import shutil
import sys
import sysconfig
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gpu_properties import ON_ANY_GPU, ONLY_EMULATED
from helpers import GOLDEN, ROOT, python, run
from marks import runs_host_programs

import consistent_preproc as cp
from consistent_preproc._support.gpu import PTX
from consistent_preproc.backends.native.extension import core

EMULATE, PROPERTIES = ROOT / "scripts/emulate-gpu", ROOT / "tests/support/gpu_properties.py"
NVIDIA = Path(sysconfig.get_paths()["purelib"]) / "nvidia"
VERIFY = [sys.executable, "-m", "consistent_preproc", "verify-golden", "--backend", "cuda"]
pytestmark = runs_host_programs


def emulated(code, **options):
    return run(EMULATE, sys.executable, "-c", code, env={"PYTHONPATH": str(ROOT / "tests/support")}, **options)


def test_the_ptx_is_of_todays_sources(tmp_path):
    python(ROOT / "scripts/build-ptx", "--check")
    for part in ("scripts", "consistent_preproc/csrc"):
        shutil.copytree(ROOT / part, tmp_path / part)
    shared = tmp_path / "consistent_preproc/csrc/core/cp_pixels.h"
    shared.write_text(shared.read_text().replace("255", "254", 2))
    assert "older than its sources" in python(tmp_path / "scripts/build-ptx", "--check", status=1)


def test_the_declarations_equal_nvidias_header(tmp_path):
    (tmp_path / "held.c").write_text("""
        #include <cuda.h>
        #include "cp_driver.h"
        #define CONSTANT(name, value) _Static_assert(name == value, #name);
        CP_DRIVER_CONSTANTS(CONSTANT)
        #define FUNCTION(name, ...) name,
        const cp_driver driver = {CP_DRIVER_FUNCTIONS(FUNCTION)};
        _Static_assert(sizeof(CUresult) == sizeof(int) && sizeof(CUpointer_attribute) == sizeof(int), "enums");
        _Static_assert(sizeof(CUstreamCaptureStatus) == sizeof(int), "enums");
        _Static_assert(_Generic((CUdeviceptr)0, unsigned long long: 1) && _Generic((CUdevice)0, int: 1), "numbers");
    """)
    run("gcc", "-Werror", "-fsyntax-only", f"-I{NVIDIA}/cu13/include", f"-I{PTX.parent}", tmp_path / "held.c")


def test_cuda_pythons_handles_are_addresses():
    driver = pytest.importorskip("cuda.bindings.driver", reason="it comes with torch's CUDA build")
    array = cp.DeviceArray(driver.CUdeviceptr(4096), (2, 3), stream=driver.CUstream(512))
    assert (array.pointer, array.stream) == (4096, 512)
    for wrong in (4096.0, np.float32(4096), "4096"):
        with pytest.raises(cp.InputError, match="whole numbers"):
            cp.DeviceArray(wrong, (2, 3))


def test_torch_reads_a_dlpack_capsule_and_frees_its_owner():
    """In host memory, since torch can't use the emulated GPU."""
    import torch

    def capsule():
        return core.dlpack_capsule(owner, owner.ctypes.data, (1, 0), (2, 32), ((2, 12), (3, 2)))

    owner = np.arange(24, dtype=np.float32)
    tensor, unused, alive = torch.from_dlpack(capsule()), capsule(), weakref.ref(owner)
    owner = None
    assert tensor.tolist() == [[0, 2, 4], [12, 14, 16]]
    del unused
    assert alive() is not None
    del tensor
    assert alive() is None


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a driver")
def test_with_no_driver_nothing_passes(cli, pre):
    with pytest.raises(cp.UnavailableError, match="no NVIDIA driver"):
        pre.with_backend("cuda")
    printed = cli("verify-golden", "--backend", "cuda", status=4)
    assert printed.count("no NVIDIA driver") == 1 and "PASSED" not in printed


@pytest.mark.parametrize(("error", "cause"), [(100, "sees no GPU"), (221, "ptxjitcompiler")])
def test_a_driver_that_fails_is_explained(error, cause):
    assert cause in run(EMULATE, *VERIFY, GOLDEN / "yolov5", env={"EMULATED_INIT_ERROR": str(error)}, status=4)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [53, 62, 72, 87, 110])
def test_the_kernel_assembles_for_every_jetson_with_no_spills(architecture, tmp_path):
    ptxas = NVIDIA / ("cu13" if architecture > 100 else "cuda_nvcc") / "bin/ptxas"
    gate = "-v", "--warn-on-spills", "--warn-on-local-memory-usage", "-Werror"
    printed = run(ptxas, *gate, f"-arch=sm_{architecture}", PTX, "-o", tmp_path / "kernel.cubin")
    assert printed.count("0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads") == 2
    # A block has 256 threads, and may use 32,768 registers on the Nano and the TX2.
    assert max(map(int, re.findall(r"Used (\d+) registers", printed))) <= 128


@pytest.mark.slow
def test_the_shipped_bundles():
    printed = run(EMULATE, *VERIFY)
    assert "cuda (an emulated GPU)" in printed and "PASSED" in printed


@pytest.mark.slow
@pytest.mark.parametrize("check", [check.__name__ for check in ON_ANY_GPU + ONLY_EMULATED])
def test_against_the_reference(check):
    assert f"{check} passed on an emulated GPU" in run(EMULATE, sys.executable, PROPERTIES, check)


@pytest.mark.slow
def test_the_kit(tmp_path, cli, pre, without_4k_probes):
    bundle = tmp_path / "bundle"
    cp.make_golden(pre, bundle)
    cli("export-c", bundle, "kit", "--cuda")
    kit, strict = tmp_path / "kit", "-Wall -Wextra -Werror -pedantic"
    run(
        "cmake",
        "-S",
        kit,
        "-B",
        kit / "build",
        f"-DCMAKE_C_FLAGS={strict}",
        f"-DCMAKE_CXX_FLAGS={strict}",
        "-DCMAKE_BUILD_TYPE=Debug",
    )
    run("cmake", "--build", kit / "build")
    assert re.search(r"cuda +(\d+) of \1 cases identical\nPASSED", run(EMULATE, kit / "build/verify_golden"))
    assert run(EMULATE, kit / "build/example_cuda").count("on an emulated GPU") == 3
    printed = run(EMULATE, kit / "build/verify_golden", env={"EMULATED_INIT_ERROR": "100"}, status=4)
    assert "sees no GPU" in printed and "INCOMPLETE" in printed and "PASSED" not in printed

    # A slip that only the GPU makes, and that its check of itself does not see.
    source = kit / "cuda/requests.c"
    source.write_text(source.read_text().replace("rint(box.x1)", "ceil(box.x1)"))
    run("cmake", "--build", kit / "build")
    printed = run(EMULATE, kit / "build/verify_golden", status=1)
    assert re.search(r"crop\S* on cuda", printed) and re.search(r"scalar +(\d+) of \1", printed)

    # One that it does see.
    source = kit / "cuda/launch.c"
    source.write_text(source.read_text().replace(": request->left;", ": request->left - 1;"))
    run("cmake", "--build", kit / "build")
    assert "MISMATCH: the GPU gives other bytes" in run(EMULATE, kit / "build/verify_golden", status=1)
    cli("export-c", bundle, "kit", "--overwrite")
    assert not list(kit.glob("*cuda*"))


def without_barrier(ptx, index):
    barrier = list(re.finditer(r"bar\.sync\s+0;", ptx))[index]
    return ptx[: barrier.start()] + ptx[barrier.end() :]


def fused(ptx):
    """Each product that the next line adds to something."""
    pair = r"(mul\.rn\.f32\s+(%f\d+), (\S+), (\S+);)\s+add\.rn\.f32\s+(%f\d+), (\S+), \2;"
    return re.sub(pair, r"\1\nfma.rn.f32 \5, \3, \4, \6;", ptx)


KERNEL_FAULTS = {
    "shared overrun": (lambda ptx: re.sub(r"(shared_pixels)\[6144\]", r"\1[6140]", ptx), "out of bounds"),
    "global overrun": (
        lambda ptx: re.sub(r"(st\.global\.u32\s+\[%rd\d+)", r"\1+1048576", ptx),
        "a write of 4 bytes at",
    ),
    "missing barrier": (lambda ptx: without_barrier(ptx, 2), "a race in shared memory"),
    "fused multiply-add": (fused, "gives other bytes than the CPU"),
    "product that may be fused": (lambda ptx: ptx.replace("mul.rn.f32", "mul.f32", 1), "may fuse"),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", KERNEL_FAULTS)
def test_a_fault_in_the_kernel_is_caught(fault, tmp_path):
    plant, symptom = KERNEL_FAULTS[fault]
    (tmp_path / "kernel.ptx").write_text(plant(PTX.read_text()))
    code = f"""
import pathlib, runpy, sys, consistent_preproc._support.gpu as gpu
gpu.PTX = pathlib.Path({str(tmp_path / "kernel.ptx")!r})
sys.argv[1:] = "verify-golden", {str(GOLDEN / "yolov5")!r}, "--backend", "cuda"
runpy.run_module("consistent_preproc", run_name="__main__")"""
    # A GPU that gives other bytes has failed. One that stops has given none.
    status, verdict = (1, "MISMATCH") if plant is fused else (4, "INCOMPLETE")
    printed = emulated(code, status=status)
    assert symptom in printed and verdict in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("core.cuda_order = lambda *arguments: next(turns) % 2 == 1 and order(*arguments)", "after a late frame"),
        ("core.cuda_order = lambda *arguments: next(turns) % 2 == 0 and order(*arguments)", "before the next frame"),
        ("core.cuda_wait = lambda *arguments: None", "with no stream"),
    ],
    ids=["before the launch", "after the launch", "on the host"],
)
def test_a_missing_wait_on_a_stream_is_caught(fault, symptom):
    code = f"""
import itertools, gpu_properties, consistent_preproc._native as core
order, turns = core.cuda_order, itertools.count()
{fault}
gpu_properties.streams()"""
    assert f"bytes differ {symptom}" in emulated(code, status=1)


@pytest.mark.slow
def test_the_script_for_real_gpus_does_not_pass_on_an_emulated_one():
    printed = run(EMULATE, ROOT / "scripts/test-gpu", "bundles", "timings", env={"PYTHON": sys.executable}, status=4)
    assert re.search(r"bundles +passed.*\ntimings +not run.*\nINCOMPLETE on cuda \(an emulated GPU\)", printed)


@pytest.mark.slow
def test_the_script_for_real_gpus_names_a_missing_package(tmp_path):
    with zipfile.ZipFile(tmp_path / "pydantic-2-py3-none-any.whl", "w") as wheel:  # which hides the installed one
        wheel.writestr("pydantic.py", "raise ModuleNotFoundError(\"No module named 'pydantic'\")")
        wheel.writestr("pydantic-2.dist-info/METADATA", "Metadata-Version: 2.1\nName: pydantic\nVersion: 2\n")
        wheel.writestr("pydantic-2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("pydantic-2.dist-info/RECORD", "")
    printed = run(ROOT / "scripts/test-gpu", env={"PYTHON": sys.executable, "WHEELS": str(tmp_path)}, status=4)
    assert "No module named 'pydantic'); bring it in WHEELS" in printed and "FAILED" not in printed


def test_no_contender_of_the_benchmark_uploads_in_its_call(monkeypatch):
    """Such a copy waits for the stream, and the GPU's own time can then not be taken. Meta tensors stand in."""
    import torch

    class Uploads(torch.overrides.TorchFunctionMode):
        count = 0

        def __torch_function__(self, function, types, arguments=(), options=None):
            self.count += function in (torch.as_tensor, torch.tensor) and "device" in (options or {})
            return function(*arguments, **options or {})

    def count_uploads(name, preset, theirs, *frame_and_boxes):
        with Uploads() as uploads:
            theirs()
        counts[name] = uploads.count

    main, counts = runpy.run_path(f"{ROOT}/scripts/benchmark_gpu.py")["main"], {}
    main.__globals__["compare"] = count_uploads
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor.to("meta"))
    monkeypatch.setattr(torch.cuda, "get_device_name", str)
    main()
    normalize = main.__globals__["v2"].Normalize([0.5], [0.5])
    count_uploads("planted", "", lambda: normalize(torch.zeros(1, 2, 2).cuda()))
    assert counts == {"imagenet": 0, "letterbox": 0, "32 crops": 0, "planted": 2}
