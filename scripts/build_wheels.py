"""Cross-compiles the extension, and puts it into the package's wheel. Start it through scripts/build-wheels."""

from __future__ import annotations

import argparse
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BUILD = runpy.run_path(str(ROOT / "setup.py"), run_name="settings")


class Platform(NamedTuple):
    target: str  # Zig's name for it. glibc 2.17 is older than any JetPack's
    tag: str
    headers_from: str  # conda's platform. Python's headers are the same for both kinds of 64-bit Linux


class Python(NamedTuple):
    package: str
    tag: str
    options: tuple[str, ...] = ()


PLATFORMS = {
    "x86_64": Platform("x86_64-linux-gnu.2.17", "manylinux_2_17_x86_64", "linux-64"),
    "aarch64": Platform("aarch64-linux-gnu.2.17", "manylinux_2_17_aarch64", "linux-64"),
    "windows": Platform("x86_64-windows-gnu", "win_amd64", "win-64"),
}
# The stable ABI has buffers from 3.11 on, and does not serve free-threaded Python.
PYTHONS = {
    **{f"3.{minor}": Python(f"python=3.{minor}.*=*_cpython", f"cp3{minor}-cp3{minor}") for minor in (8, 9, 10)},
    "abi3": Python("python=3.11.*=*_cpython", "cp311-abi3", ("-DPy_LIMITED_API=0x030B0000",)),
    **{
        f"3.{minor}t": Python(f"python=3.{minor}.*=*_cp3{minor}t", f"cp3{minor}-cp3{minor}t", ("-DPy_GIL_DISABLED=1",))
        for minor in (13, 14)
    },
}


def run(*command: object, **environment: str) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env={**os.environ, **environment})
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def module(name: str, *arguments: object, **environment: str) -> str:
    return run(sys.executable, "-m", name, *arguments, **environment)


def zig_cc(platform: Platform, *arguments: object) -> None:
    module("ziglang", "cc", "-target", platform.target, *arguments, ZIG_GLOBAL_CACHE_DIR=str(ROOT / ".venvs/zig-cache"))


def unpacked_package(scratch: Path) -> Path:
    """All but the extension. It is built from a copy, so that nothing stale in the checkout gets in."""
    stale = shutil.ignore_patterns(".venv*", ".git", "build", "dist", "tests", "*.egg-info", "*.so", "__pycache__")
    source = shutil.copytree(ROOT, scratch / "source", ignore=stale)
    module("build", "--wheel", "--no-isolation", "--outdir", scratch, source, CC="false")
    module("wheel", "unpack", "--dest", scratch / "package", *scratch.glob("*.whl"))
    return next((scratch / "package").iterdir())


def installed(python: Python, platform: Platform) -> Path:
    prefix = ROOT / ".venvs/headers" / f"{platform.headers_from}-{python.tag}"
    if not list(prefix.glob("conda-meta/python-*.json")):
        options = "--quiet --yes --no-deps --override-channels -c conda-forge --platform"
        run("micromamba", "create", *options.split(), platform.headers_from, "--prefix", prefix, python.package)
    return prefix


def compiled(sources: list[Path], platform: Platform, folder: Path, *options: str) -> list[Path]:
    folder.mkdir(parents=True)
    objects = [folder / f"{source.parent.name}-{source.stem}.o" for source in sources]
    flags = [*BUILD["FLAGS"], "-fPIC", "-Wall", "-Wextra", "-Werror", *options]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda source, made: zig_cc(platform, *flags, "-c", source, "-o", made), sources, objects))
    return objects


def extension(core: list[Path], binding: list[Path], python: Python, platform: Platform, folder: Path) -> Path:
    prefix, abi = installed(python, platform), python.tag.split("-")[1]
    include = next(prefix.glob("include/**/Python.h")).parent
    (include / "crypt.h").touch()  # Python 3.8 includes that, and we use nothing of it
    objects = [*core, *compiled(binding, platform, folder, f"-isystem{include}", *python.options)]
    if "windows" in platform.target:
        file, libraries = folder / "_native.pyd", [prefix / f"libs/python{'3' if abi == 'abi3' else abi[2:]}.lib"]
    else:
        file, libraries = folder / ("_native.abi3.so" if abi == "abi3" else "_native.so"), ["-lm", "-ldl"]
    zig_cc(platform, "-shared", "-s", *objects, *libraries, "-o", file)
    return file


def wheel(package: Path, native: Path, python: Python, platform: Platform, output: Path) -> Path:
    tree = shutil.copytree(package, native.parent / package.name)
    shutil.copy(native, tree / "consistent_preproc")
    description = next(tree.glob("*.dist-info/WHEEL"))
    description.write_text(re.sub(r"Tag: .*", f"Tag: {python.tag}-{platform.tag}", description.read_text()))
    module("wheel", "pack", "--dest-dir", native.parent, tree)
    (packed,) = native.parent.glob("*.whl")
    if "linux" in platform.tag:  # it fails if the extension needs more than the tag promises
        repaired, path = native.parent / "repaired", f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        module("auditwheel", "repair", "--plat", "auto", "--wheel-dir", repaired, packed, PATH=path)
        (packed,) = repaired.glob(f"*{platform.tag}*.whl")
    return Path(shutil.copy(packed, output))


def main() -> None:
    parser = argparse.ArgumentParser("scripts/build-wheels")
    parser.add_argument("output", nargs="?", type=Path, default=ROOT / "dist")
    parser.add_argument("--platform", nargs="+", choices=PLATFORMS, default=list(PLATFORMS))
    parser.add_argument("--python", nargs="+", choices=PYTHONS, default=list(PYTHONS))
    arguments = parser.parse_args()
    if not shutil.which("micromamba"):
        sys.exit("scripts/build-wheels: install micromamba, which brings each Python's headers")
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        package = unpacked_package(Path(scratch))
        for name in arguments.platform:
            platform, folder = PLATFORMS[name], Path(scratch, name)
            sources = [ROOT / source for source in BUILD["sources"](with_cuda=name != "windows")]
            binding = [source for source in sources if source.parent.name == "python"]
            core = compiled([source for source in sources if source not in binding], platform, folder / "core")
            for python in map(PYTHONS.get, arguments.python):
                native = extension(core, binding, python, platform, folder / python.tag)
                print(wheel(package, native, python, platform, arguments.output), flush=True)


if __name__ == "__main__":
    main()
