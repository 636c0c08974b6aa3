"""Seeded wrong ports against verify-golden, over random specs and every route.

python tests/support/wrong_ports.py 0 20     measures the specs of those seeds, as the tests do
"""

import collections
import csv
import functools
import random
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import as_opencv, read_once
from PIL import Image
from ports import BY_SHAPE, YUV, Port, mistakes_for, random_recipe, saved

import consistent_preproc as cp
from consistent_preproc.checks.verify import checking

Route = collections.namedtuple("Route", "format crops through_files", defaults=(False, False))
Verdict = collections.namedtuple("Verdict", "port route truth report")

SEEDS = range(20)
FORMATS = ("bgr", "nv12", "rgb", "i420", "rgba", "yuyv", "bgra", "uyvy", "gray")
MISTAKES_FOR_EACH_ROUTE = 5
USUAL_SIZES = [(375, 500), (500, 333), (480, 640), (853, 1280), (720, 1280), (1080, 1920), (60, 80), (2160, 3840)]
OTHER_SIZES = [
    size for size in np.random.default_rng(0).integers(100, 2000, (20_000, 2)).tolist() if max(size) < 3 * min(size)
]


def routes_for(seed):
    format = FORMATS[seed % len(FORMATS)]
    third = [
        Route("bgr", crops=True),
        Route(None, through_files=True),
        Route("nv12", crops=True),
        Route("nv12", through_files=True),
        Route("bgr", crops=True, through_files=True),
    ]
    return Route(None), Route(format), third[seed % len(third)]


@functools.lru_cache(maxsize=None)
def noise():
    return np.random.default_rng(0).integers(40, 200, (2200, 3900, 4), np.uint8)


def ordinary_inputs(port, route, folder):
    """Arguments for the port. Sizes are tried only where its list of operations is not the right one."""
    right, step = Port(port.recipe, port.format), 2 if port.format in YUV and not route.crops else 1
    is_rare = port.mistake.startswith(("by ", "std::round", "round()", "skipped"))
    sizes = [*USUAL_SIZES, port.recipe.size, *OTHER_SIZES[: None if is_rare else 100]]
    sizes = (size for size in sizes if size[0] % step == size[1] % step == 0)
    telling = (size for size in sizes if port.operations(*size) != right.operations(*size))
    for height, width in [size for _, size in zip(range(4), telling)] or [(360, 480), (1080, 1920)]:
        pixels = noise()[: height + 12, : width + 12]
        if route.crops:
            frame = as_frame(pixels[: height // 2 * 2 + 8, : width // 2 * 2 + 8], port.format)
            yield from ((frame, (x, 2, x + width + extra, 2 + height)) for x, extra in ((2, 0), (2.5, 0), (-2.6, 0.2)))
        elif port.format:
            yield (as_frame(pixels[:height, :width], port.format),)
        else:
            for content in as_files(pixels[:height, :width]):
                (folder / "ordinary").write_bytes(content)
                yield (str(folder / "ordinary"),)


def as_frame(pixels, format):
    """Any samples will do. Rows are padded, as a camera's are."""
    if format in ("nv12", "i420"):
        frame = np.vstack([pixels[..., 0], pixels[::2, :, 1]])
    else:
        frame = pixels[..., 0] if format == "gray" else pixels[..., : 2 if format in YUV else len(format)]
    return frame if format == "i420" else np.hstack([frame, frame])[:, : frame.shape[1]]


def as_files(pixels):
    yield saved(pixels[..., :3], "JPEG")
    for orientation in (3, 5, 6):
        exif = Image.Exif()
        exif[274] = orientation
        yield saved(pixels[..., :3], "JPEG", exif=exif)
    if pixels.size < 2_000_000:
        yield from (
            saved(pixels, compress_level=0),
            saved(pixels[..., :3], mode="P", compress_level=0),
            saved(pixels[..., :3], "JPEG", mode="L"),
        )


def changes_an_ordinary_image(port, route, folder):
    right = Port(port.recipe, port.format)
    inputs = ordinary_inputs(port, route, folder)
    return any(not np.array_equal(port(*arguments), right(*arguments)) for arguments in inputs)


def read_input(folder, row):
    """As C++ code would, from what cases.csv says."""
    if row["format"] == "file":
        return [str(folder / row["file"])]
    width, format = int(row["width"]), row["format"]
    rows = np.fromfile(folder / row["file"], np.uint8).reshape(-1, int(row["pitch"]))
    frame = rows[:, :width] if format == "nv12" else rows[:, : 3 * width].reshape(len(rows), width, 3)
    return [frame, *([[float(row[edge]) for edge in ("x1", "y1", "x2", "y2")]] if row["x1"] else [])]


def verify(bundle, port, route):
    conversion = as_opencv(route.format)
    options = {"candidate_format": route.format, "crops": route.crops, **conversion}
    if route.format is None:
        options["file_kinds"] = port.file_kinds
    if not route.through_files:
        return cp.verify(bundle, candidate=port, **options)
    inputs = bundle.with_name("inputs")
    if not inputs.exists():
        cp.write_inputs(bundle, inputs, format=route.format, crops=route.crops, **conversion)
    with tempfile.TemporaryDirectory() as tensors:
        for row in csv.DictReader((inputs / "cases.csv").read_text().splitlines()):
            if row["format"] == (route.format or "file"):
                np.save(Path(tensors, row["name"]), port(*read_input(inputs, row)))
        return cp.verify(bundle, tensors=tensors, **options)


def verdicts(seed, folder, monkeypatch):
    """For each of three routes, the right port, which has no mistake, and then the wrong ones."""
    rng = random.Random(seed)
    recipe = random_recipe(rng, list(BY_SHAPE)[seed % len(BY_SHAPE)])
    bundle = cp.make_golden(recipe.pipeline(), folder / "bundle")
    read_once(bundle, monkeypatch, checking)
    for route in routes_for(seed):
        right = Port(recipe, route.format)
        yield Verdict(right, route, None, verify(bundle, right, route))
        in_steps, of_route = mistakes_for(recipe, route.format, route.crops)
        mistakes = [*rng.sample(sorted(of_route), min(len(of_route), 2)), *rng.sample(sorted(in_steps), len(in_steps))]
        ports = (Port(recipe, route.format, mistake) for mistake in mistakes)
        wrong = (port for port in ports if changes_an_ordinary_image(port, route, folder))
        for _, port in zip(range(MISTAKES_FOR_EACH_ROUTE), wrong):
            yield Verdict(port, route, {**in_steps, **of_route}[port.mistake], verify(bundle, port, route))


def false_causes(verdict):
    differences = (found for found in verdict.report.differences if found.certain)
    certain = [f"{found.stage}: {found.message.rpartition(f'{found.condition}: then ')[2]}" for found in differences]
    return [cause for cause in certain if not re.search(verdict.truth, cause)]


def measure(seeds):
    counts, start = collections.Counter(), time.perf_counter()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
            for verdict in verdicts(seed, Path(folder), monkeypatch):
                port, report = verdict.port, verdict.report
                if not port.mistake:
                    outcome = "right, passed" if report.ok else "RIGHT, NOT PASSED"
                elif report.exit_status != 1:
                    outcome = f"WRONG, EXIT {report.exit_status}"
                elif false_causes(verdict):
                    outcome = "WRONG, FALSE CAUSE"
                else:
                    outcome = "wrong, true cause" if report.stage else "wrong, no certain cause"
                counts[outcome] += 1
                if outcome.isupper():
                    print(
                        seed, outcome, port.recipe.shape, port.recipe.kernel, tuple(verdict.route), repr(port.mistake)
                    )
                    print("   ", *report.differences or report.check("tensor").findings[:2])
    print(dict(counts), f"in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    measure(range(*map(int, sys.argv[1:])))
