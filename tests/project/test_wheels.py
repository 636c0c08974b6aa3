"""The wheels of scripts/build-wheels, installed with no compiler on the path."""

import pytest
from helpers import BEST_ISA, ROOT, python, run

pytestmark = pytest.mark.slow


def built(folder, platform, *pythons):
    run(ROOT / "scripts/build-wheels", folder, "--platform", platform, "--python", *pythons)
    return folder


def conda_python(prefix, *arguments):
    run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "-c", "conda-forge", *arguments)
    return prefix


def unpack_for(platform, wheel_folder, target, *more):
    (wheel,) = wheel_folder.glob("*.whl")
    options = "--only-binary=:all:", "--python-version", "3.11", "--platform", platform, "--no-compile"
    python("-m", "pip", "install", "--quiet", "--no-warn-conflicts", "--target", target, *options, wheel, *more)


def assert_passed_on(isa, printed):
    assert "54 of 54 bundles passed" in printed and f"on native ({isa})" in printed


def test_x86_64_on_the_oldest_the_newest_and_a_free_threaded_python(tmp_path):
    wheels = built(tmp_path / "wheels", "x86_64", "3.8", "abi3", "3.14t")
    for name, package in (("oldest", "python=3.8"), ("newest", "python=3.15"), ("free", "python=3.14.*=*_cp314t")):
        programs = conda_python(tmp_path / name, package, "pip") / "bin"
        alone = {"cwd": tmp_path, "env": {"PATH": str(programs)}}
        options = "--only-binary=:all:", "--no-compile", "--find-links", wheels
        run(programs / "pip", "install", *options, "consistent-preproc", **alone)
        assert_passed_on(BEST_ISA, run(programs / "verify-golden", "--backend", "native", **alone))
    script = "import sys, consistent_preproc._native; print(sys._is_gil_enabled())"
    assert run(programs / "python", "-c", script, **alone) == "False\n"
    # Zig has a sine of its own, and Pillow's weights come from the system's.
    (extension,) = (tmp_path / "newest").glob("lib/python3.15/site-packages/consistent_preproc/_native*.so")
    assert " sin@" in run("nm", "--dynamic", "--undefined-only", extension)


def test_aarch64_under_qemu(tmp_path):
    unpack_for("manylinux2014_aarch64", built(tmp_path / "wheels", "aarch64", "abi3"), tmp_path / "site", "--no-deps")
    run(ROOT / "scripts/arm64-python", "-c", "pass")
    home = ROOT / ".venvs/arm64"
    env = {"PYTHONPATH": f"{tmp_path}/site:{home}/wheels", "QEMU_CPU": "cortex-a76"}
    command = home / "python", "-m", "consistent_preproc", "verify-golden", "--backend", "native", "--no-model"
    assert_passed_on("neon-dot", run(*command, cwd=tmp_path, env=env))


@pytest.mark.thorough
def test_windows_under_wine(tmp_path):
    """With the newest NumPy and pydantic that Debian 12's Wine can load."""
    prefix = conda_python(tmp_path / "python", "--platform", "win-64", "python=3.11")
    packages = "numpy<2", "pydantic==2.5.3", "colorama"
    unpack_for("win_amd64", built(tmp_path / "wheels", "windows", "abi3"), prefix / "Lib/site-packages", *packages)
    in_wine = {"cwd": tmp_path, "env": {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all"}}
    command = "wine", prefix / "python.exe", "-m", "consistent_preproc"
    assert_passed_on(BEST_ISA, run(*command, "verify-golden", "--backend", "native", **in_wine))
    assert "not built on Windows" in run(*command, "verify-golden", "--backend", "cuda", status=4, **in_wine)
    run(*command, "init", "--preset", "yolov5", "--size", "96", **in_wine)
    run(*command, "make-golden", "preproc.json", "from-windows", **in_wine)
    assert "system Windows -> Linux" in python("-m", "consistent_preproc", "verify-golden", tmp_path / "from-windows")
