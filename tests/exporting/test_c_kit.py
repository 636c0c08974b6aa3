"""export-c: the kit builds without a warning, and passes its own check here and on emulated aarch64."""

import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import BEST_ISA, GOLDEN, INSTRUCTION_SETS, ROOT, random_spec, run, source_sizes
from marks import marked, runs_host_programs

import consistent_preproc as cp
from consistent_preproc._support.files import new_folder
from consistent_preproc.bundle import Bundle
from consistent_preproc.bundle.recording import Recorder
from consistent_preproc.exporting.kit_spec import spec_header, spec_source, step_source
from consistent_preproc.mistakes.probes import proof_probes
from consistent_preproc.plan.moves import Scale
from consistent_preproc.plan.ops import op_of

STRICT = "-Wall -Wextra -Werror -pedantic"
CORE = ROOT / "consistent_preproc/csrc/core"
HOST_HAS_FMA = "fma" in Path("/proc/cpuinfo").read_text().split()  # x86's flag: aarch64 needs none
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"]


def build(kit, *options):
    run("cmake", "-S", kit, "-B", kit / "build", f"-DCMAKE_C_FLAGS={STRICT}", f"-DCMAKE_CXX_FLAGS={STRICT}", *options)
    run("cmake", "--build", kit / "build")
    return kit / "build"


@pytest.fixture(scope="module")
def core_objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    for source in CORE.glob("*.c"):  # one at a time, which ccache can keep
        run("gcc", "-std=c99", "-O1", "-ffp-contract=off", "-c", source, cwd=folder)
    return list(folder.glob("*.o"))


@runs_host_programs
def test_the_kit_on_this_machine(cli, bundle, tmp_path):
    cli("export-c", bundle, "kit")
    assert "--overwrite" in cli("export-c", bundle, "kit", status=2)
    programs, count = build(tmp_path / "kit"), len(Bundle(bundle).cases)
    printed = run(programs / "verify_golden", "--no-model", cwd="/")
    assert re.findall(rf"(\S+) +{count} of {count} cases identical", printed) == INSTRUCTION_SETS
    assert run(programs / "example").count(f"on {BEST_ISA}: box (") == 3
    undefined = run("nm", "--undefined-only", programs / "libconsistent_preproc.a")
    assert "memset" in undefined and "alloc" not in undefined

    source = tmp_path / "kit/preproc_spec.c"
    source.write_text(source.read_text().replace("rint(", "floor(").replace("{0, 1, 2}", "{2, 1, 0}"))
    printed = run(build(tmp_path / "kit") / "verify_golden", status=1)
    assert "values differ" in printed and "the geometry differs" in printed
    case = tmp_path / "kit/cases/wide.tensor"
    case.write_bytes(case.read_bytes()[::-1])
    assert "wide.tensor is damaged" in run(programs / "verify_golden", status=3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torchvision-imagenet", "yolov5"])
def test_the_kit_on_emulated_aarch64(name, tmp_path):
    kit = cp.export_c(GOLDEN / name, tmp_path / "kit")
    programs = build(kit, "-DCMAKE_TOOLCHAIN_FILE=aarch64-linux-gnu.cmake")
    assert "100% tests passed" in run("ctest", cwd=programs)
    for core, best in (("cortex-a57", "neon"), ("cortex-a76", "neon-dot")):
        assert re.search(rf"{best} +(\d+) of \1 cases identical\nPASSED", run(*QEMU, core, programs / "verify_golden"))
    assert "on neon" in run(*QEMU, "cortex-a57", programs / "example")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu"])
def test_no_compiler_fuses_a_multiply_and_an_add_even_without_our_flag(compiler, tmp_path):
    def fused_in(source):
        return len(re.findall(r"\bfn?m(?:add|sub|la|ls)\b", run(*compiler.split(), "-O2", "-S", "-o", "-", source)))

    (tmp_path / "plain.c").write_text("float f(float a, float b, float c) { return a * b + c; }")
    assert fused_in(tmp_path / "plain.c") == 1
    assert [fused_in(CORE / name) for name in ("taps.c", "mapping.c", "source.c", "predict.c")] == [0, 0, 0, 0]


@pytest.mark.slow
@runs_host_programs
def test_an_installed_kit_serves_cmake_and_pkg_config_wherever_it_is_moved(tmp_path):
    kit = cp.export_c(GOLDEN / "yolov5", tmp_path / "kit", name="cars")
    programs = build(kit, f"-DCMAKE_INSTALL_PREFIX={tmp_path}/staged")
    run("cmake", "--install", programs)
    assert not list((tmp_path / "staged").rglob("cases"))
    run("cmake", "--install", programs, "--component", "check")
    root, application = (tmp_path / "staged").rename(tmp_path / "root"), tmp_path / "application"
    application.mkdir()
    (kit / "example.cpp").rename(application / "main.cpp")
    shutil.rmtree(kit)

    assert "PASSED" in run(root / "libexec/cars/verify_golden")
    (application / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.10)\nproject(application CXX)\nfind_package(cars REQUIRED)\n"
        "add_executable(main main.cpp)\ntarget_link_libraries(main PRIVATE cars::cars)\n"
    )
    by_cmake = run(build(application, f"-DCMAKE_PREFIX_PATH={root}") / "main")
    flags = run("pkg-config", "--cflags", "--libs", "cars", env={"PKG_CONFIG_PATH": str(root / "lib/pkgconfig")})
    run("g++", "main.cpp", *flags.split(), "-o", "main", cwd=application)
    assert run(application / "main") == by_cmake and by_cmake.count(f"on {BEST_ISA}: box (") == 3


@pytest.mark.slow
def test_the_kit_fails_each_slip_in_its_constants(tmp_path):
    pre = cp.preset("yolov5", size=96)
    composited = pre.with_spec(pre.spec.replace(decode={"alpha": "composite"}))
    kit = cp.export_c(cp.make_golden(composited, tmp_path / "bundle"), tmp_path / "kit")
    printed = run(build(kit) / "verify_golden")
    assert "wrong ports" in printed and int(re.search(r"scalar +(\d+)", printed)[1]) > 70
    assert sum(path.stat().st_size for path in (kit / "cases").iterdir()) < 8_000_000  # one 4K frame would be 25 MB
    constants = (kit / "preproc_spec.c").read_text()
    for right, wrong in [
        ("rint(", "round("),
        ("(height * v0)", "(height / fmax(height / 96, width / 96))"),
        ("fmin((96.0 / height), (96.0 / width))", "fmin(1, fmin((96.0 / height), (96.0 / width)))"),
        (".kernel = {CP_FILTER_OPENCV_LINEAR", ".kernel = {CP_FILTER_OPENCV_LINEAR_EXACT"),
    ]:
        assert right in constants
        (kit / "preproc_spec.c").write_text(constants.replace(right, wrong))
        assert re.search(r"frame-nv12\S*\d+x\d+", run(build(kit) / "verify_golden", status=1)), wrong


@runs_host_programs
def test_a_yuv_frame_must_name_its_conversion(core_objects, tmp_path):
    """The numbers 1 to 3 are also in programs' own settings, so each keeps its meaning."""
    spec = cp.Spec(steps=[], output={"dtype": "uint8", "layout": "hwc"})
    (tmp_path / "preproc_spec.h").write_text(spec_header(spec, "0", 0))
    (tmp_path / "yuv.c").write_text(
        spec_source(spec)
        + """
        #include <stdio.h>
        static uint8_t memory[1 << 16], rgb[12];
        static void show(cp_format format, int yuv) {
            const uint8_t samples[] = {90, 90, 90, 90, 70, 200, 0, 0, 0, 0, 0, 0}, *chroma = samples + 4;
            const cp_image image = {format, {2, 2}, {samples, chroma, chroma}, {6, 2, 2}, (cp_yuv)yuv};
            const cp_workspace workspace = {memory, sizeof memory, CP_ISA_BEST};
            const cp_status status = cp_preprocess(&preproc_spec, &image, &workspace, rgb, sizeof rgb);
            if (status) puts(cp_status_message(status));
            else printf("%d %d %d\\n", rgb[0], rgb[1], rgb[2]);
        }
        int main(void) {
            for (int format = CP_FORMAT_NV12; format <= CP_FORMAT_NV21; format++) show((cp_format)format, 0);
            const int conversions[] = {-1, 5, CP_YUV_BT601_LIMITED, 1, 2, 3};
            for (int i = 0; i < 6; i++) show(CP_FORMAT_NV12, conversions[i]);
            show(CP_FORMAT_RGB, 0);
        }"""
    )
    run("gcc", f"-I{CORE}", "yuv.c", *core_objects, "-lm", "-o", "yuv", cwd=tmp_path)
    printed, nv12 = run(tmp_path / "yuv").splitlines(), np.uint8([[90, 90], [90, 90], [70, 200]])
    assert all("names no matrix and range; set its field yuv" in line for line in printed[:7])
    colors = [
        cp.Pipeline(spec, backend="reference")(nv12, format="nv12", matrix=matrix, range=range)[0, 0]
        for matrix in ("bt601", "bt709")
        for range in ("limited", "full")
    ]
    assert printed[7:] == [*(" ".join(map(str, color)) for color in colors), "90 90 90"]


def test_generated_sizes_and_windows_equal_the_planners(tmp_path):
    """With the flags that would fuse multiply-adds, if the source let them."""
    rng, sizes = random.Random(6), [*source_sizes(60), (1080, 1920), (1050, 700), (4000, 3000), (333, 1333)]
    ops = [op_of(step) for _ in range(250) for step in random_spec(rng, warps=False).steps if step.op != "grayscale"]
    functions = [step_source(op, f"step_{index}")[0] for index, op in enumerate(ops)]
    (tmp_path / "edges.c").write_text(f"""
        #include <math.h>
        #include <stdio.h>
        #include "cp_spec.h"
        {"".join(functions)}
        static cp_edges (*const steps[])(double, double) = {{{", ".join(f"step_{i}" for i in range(len(ops)))}}};
        static const double sizes[][2] = {{{", ".join(f"{{{height}, {width}}}" for height, width in sizes)}}};
        int main(void) {{
            for (int step = 0; step < {len(ops)}; step++)
                for (int size = 0; size < {len(sizes)}; size++) {{
                    const cp_edges e = steps[step](sizes[size][0], sizes[size][1]);
                    printf("%.17g %.17g %.17g %.17g\\n", e.top, e.left, e.bottom, e.right);
                }}
        }}""")
    fusing = ["-O2", "-ffp-contract=fast", *(["-mfma"] if HOST_HAS_FMA else [])]
    run("gcc", "-std=c99", *STRICT.split(), *fusing, f"-I{CORE}", "edges.c", "-lm", "-o", "edges", cwd=tmp_path)

    def edges_of(move):
        if isinstance(move, Scale):
            return 0, 0, *move.size
        return move.rows.start, move.columns.start, move.rows.stop, move.columns.stop

    printed = [tuple(map(float, line.split())) for line in run(tmp_path / "edges").splitlines()]
    assert printed == [edges_of(op.move(size)) for op in ops for size in sizes]


@pytest.mark.slow
@pytest.mark.parametrize("indices", marked([range(8), range(8, 25)], default=1))
def test_any_spec_becomes_the_right_constants(indices, core_objects, tmp_path):
    rng = random.Random(5)
    for index in indices:
        spec, bundle = random_spec(rng), tmp_path / f"bundle-{index}"
        with new_folder(bundle) as scratch:  # the constants are in question, for which a few cases do
            recorder = Recorder(scratch, spec)
            recorder.add_probes(proof_probes(spec))
            recorder.finish()
        kit = cp.export_c(bundle, tmp_path / f"kit-{index}")
        sources = ["verify_golden.c", "preproc_spec.c", *core_objects]
        run("gcc", "-std=c99", *STRICT.split(), "-Icore", *sources, "-lm", "-o", "verify_golden", cwd=kit)
        assert "PASSED" in run("./verify_golden", cwd=kit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "emulator", "rounds", "isa"),
    [("gcc", [], 10_000, BEST_ISA), ("aarch64-linux-gnu-gcc", [*QEMU, "cortex-a76"], 1500, "neon-dot")],
)
def test_fuzzing_the_entry_points_under_sanitizers(compiler, emulator, rounds, isa, tmp_path):
    flags = (
        "-std=c99 -O1 -g -ffp-contract=off -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    )
    run(
        compiler,
        *flags.split(),
        f"-I{CORE}",
        ROOT / "tests/support/fuzz_core.c",
        *CORE.glob("*.c"),
        "-lm",
        "-o",
        tmp_path / "fuzz",
    )
    printed = run(*emulator, tmp_path / "fuzz", rounds, 1, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert int(printed.split()[0]) > rounds // 3 and printed.split()[-1] == isa
