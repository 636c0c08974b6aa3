"""Start-up, memory, and how whole commands grow with their input."""

from __future__ import annotations

import collections
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

import numpy as np
from PIL import Image

from .device import IMAGENET
from .rows import photo


def in_new_process(code: str) -> float:
    return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)


def import_seconds(then: str = "pass") -> float:
    code = f"import numpy, time; t = time.perf_counter(); import consistent_preproc as cp; {then}\n"
    code += "print(time.perf_counter() - t)"
    return statistics.median(in_new_process(code) for _ in range(7))


def extra_megabytes(warm_up: str, work: str) -> float:
    """How far `work` raises the peak of resident memory. Linux only."""
    return in_new_process(f"""
import numpy as np, consistent_preproc as cp
pre = cp.preset("torchvision-imagenet")
def changing(first, last, image=np.ones((700, 700, 3), np.uint8)):
    for i in range(first, last): pre(image[: 100 + i % 599, : 100 + i % 587], format="rgb")
def peak(): return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1000
{warm_up}
before = peak()
{work}
print(peak() - before)""")


def resources(folder: Path) -> Iterator[tuple[str, bool]]:
    for name, size in (("first.jpg", (375, 500)), ("second.jpg", (3000, 4000))):
        Image.fromarray(photo(*size)).save(folder / name, quality=90)
    files = f"pre('{folder}/first.jpg')", f"pre('{folder}/second.jpg')"
    large = "image = np.ones((6000, 8000, 3), np.uint8)", "pre(image, format='rgb')"
    yield f"""| Seconds to import and build a first pipeline | {import_seconds("cp.preset('yolov5')"):.2f} | |""", True
    for what, value, limit in (
        ("Seconds that the import adds to NumPy's", import_seconds(), 0.2),
        ("MB beyond the input, for a 144 MB image", extra_megabytes(*large), 144 + 8),
        ("Bytes a pixel, for a 12-megapixel JPEG", extra_megabytes(*files) / 12, 5),
        (
            "MB gained over 100,000 calls with changing sizes",
            extra_megabytes("changing(0, 2000)", "changing(0, 100000)"),
            1,
        ),
    ):
        yield f"| {what} | {value:.2f} | under {limit}{'' if value < limit else ' MISSED'} |", value < limit


def scaling(folder: Path) -> Iterator[tuple[str, bool]]:
    """Whole commands, at a usual size and at ten times that."""

    def cost(*arguments: object) -> np.ndarray:
        code = "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
        code += "runpy.run_module('consistent_preproc', run_name='__main__')"
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return np.array([time.perf_counter() - start, int(done.stdout.split("VmHWM:")[1].split()[0]) / 1000])

    costs, spec = collections.defaultdict(list), folder / "spec.json"
    IMAGENET.save(spec)
    for times, size in ((1, (3000, 4000)), (10, (9487, 12649))):
        Image.fromarray(photo(*size)).save(folder / "large.jpg")
        for backend in ("native", "reference"):
            command = "apply", spec, folder / "large.jpg", "-o", folder / "out", "--backend", backend, "--overwrite"
            costs[f"apply on {backend}, a 12-megapixel JPEG"].append(cost(*command))
        (folder / f"{times}").mkdir()
        Image.fromarray(photo(375, 500)).save(folder / "small.jpg")
        for number in range(50 * times):
            shutil.copy(folder / "small.jpg", folder / f"{times}/{number}.jpg")
        bundle = folder / f"bundle-{times}"
        costs["make-golden, 50 images"].append(cost("make-golden", spec, bundle, "--images", folder / f"{times}"))
        costs["verify-golden, 50 images"].append(cost("verify-golden", bundle))
    for what, (usual, large) in costs.items():
        is_met = (large / usual).max() < 11
        cells = [f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (usual, large)]
        yield f"| {what} | {' | '.join(cells)}{'' if is_met else ' MISSED'} |", is_met
