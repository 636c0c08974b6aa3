"""export-c: the kit builds without a warning, and passes its own check here and on emulated aarch64."""

import random
import re

import pytest
from support import BEST_ISA, GOLDEN, INSTRUCTION_SETS, ROOT, random_spec, run

import consistent_preproc as cp
from consistent_preproc._support.files import new_folder
from consistent_preproc.bundle import Bundle
from consistent_preproc.bundle.recording import Recorder
from consistent_preproc.inputs.probes import proof_probes

STRICT = "-Wall -Wextra -Werror -pedantic"
CORE = ROOT / "consistent_preproc/csrc/core"
QEMU = ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu", "-cpu"]


def build(kit, *options):
    run("cmake", "-S", kit, "-B", kit / "build", f"-DCMAKE_C_FLAGS={STRICT}", f"-DCMAKE_CXX_FLAGS={STRICT}", *options)
    run("cmake", "--build", kit / "build")
    return kit / "build"


def test_the_kit_on_this_machine(cli, bundle, tmp_path):
    cli("export-c", bundle, "kit")
    assert "--overwrite" in cli("export-c", bundle, "kit", status=2)
    programs, count = build(tmp_path / "kit"), len(Bundle(bundle).cases)
    printed = run(programs / "verify_golden", cwd="/")
    assert re.findall(rf"(\w+) +{count} of {count} cases identical", printed) == INSTRUCTION_SETS
    assert run(programs / "example").count(f"on {BEST_ISA}: box (") == 3
    undefined = run("nm", "--undefined-only", programs / "libconsistent_preproc.a")
    assert "memset" in undefined and "alloc" not in undefined

    source = tmp_path / "kit/preproc_spec.c"
    source.write_text(
        source.read_text().replace("CP_ROUNDING_ROUND_HALF_EVEN", "CP_ROUNDING_FLOOR").replace("{0, 1, 2}", "{2, 1, 0}")
    )
    printed = run(build(tmp_path / "kit") / "verify_golden", status=1)
    assert "values differ" in printed and "the geometry differs" in printed
    case = tmp_path / "kit/cases/wide.tensor"
    case.write_bytes(case.read_bytes()[::-1])
    assert "wide.tensor is damaged" in run(programs / "verify_golden", status=3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torchvision-imagenet", "yolov5"])
def test_the_kit_on_emulated_aarch64(name, tmp_path):
    cross = [
        f"-DCMAKE_{language}_COMPILER=aarch64-linux-gnu-{tool}" for language, tool in (("C", "gcc"), ("CXX", "g++"))
    ]
    programs = build(cp.export_c(GOLDEN / name, tmp_path / "kit"), "-DCMAKE_SYSTEM_NAME=Linux", *cross)
    for core in ("cortex-a57", "cortex-a76"):
        assert re.search(r"neon +(\d+) of \1 cases identical\nPASSED", run(*QEMU, core, programs / "verify_golden"))
    assert "on neon" in run(*QEMU, "cortex-a57", programs / "example")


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
        ("ROUND_HALF_EVEN", "ROUND_HALF_UP"),
        ("TARGET_OVER_SOURCE", "SOURCE_OVER_TARGET"),
        (".enlarge = 1", ".enlarge = 0"),
        (".kernel = {CP_FILTER_OPENCV_LINEAR", ".kernel = {CP_FILTER_OPENCV_LINEAR_EXACT"),
    ]:
        assert right in constants
        (kit / "preproc_spec.c").write_text(constants.replace(right, wrong))
        assert re.search(r"frame-nv12\S*\d+x\d+", run(build(kit) / "verify_golden", status=1)), wrong


@pytest.mark.slow
def test_any_spec_becomes_the_right_constants(tmp_path):
    run("gcc", "-std=c99", "-O1", "-ffp-contract=off", "-c", *CORE.glob("*.c"), cwd=tmp_path)
    rng = random.Random(5)
    for index in range(25):
        spec, bundle = random_spec(rng), tmp_path / f"bundle-{index}"
        with new_folder(bundle) as scratch:  # the constants are in question, for which a few cases do
            recorder = Recorder(scratch, spec)
            recorder.add_probes(proof_probes(spec))
            recorder.finish()
        kit = cp.export_c(bundle, tmp_path / f"kit-{index}")
        sources = ["verify_golden.c", "preproc_spec.c", *tmp_path.glob("*.o")]
        run("gcc", "-std=c99", *STRICT.split(), "-Icore", *sources, "-lm", "-o", "verify_golden", cwd=kit)
        assert "PASSED" in run("./verify_golden", cwd=kit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "emulator", "rounds", "isa"),
    [("gcc", [], 20_000, BEST_ISA), ("aarch64-linux-gnu-gcc", [*QEMU, "cortex-a57"], 1500, "neon")],
)
def test_fuzzing_the_entry_points_under_sanitizers(compiler, emulator, rounds, isa, tmp_path):
    flags = (
        "-std=c99 -O1 -g -ffp-contract=off -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    )
    run(
        compiler,
        *flags.split(),
        f"-I{CORE}",
        ROOT / "tests/fuzz_core.c",
        *CORE.glob("*.c"),
        "-lm",
        "-o",
        tmp_path / "fuzz",
    )
    printed = run(*emulator, tmp_path / "fuzz", rounds, 1, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert int(printed.split()[0]) > rounds // 3 and printed.split()[-1] == isa
