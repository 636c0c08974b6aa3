"""The search for sizes that tell a spec from its mistakes, against brute force."""

import hashlib
import math
import random

import pytest
from helpers import assert_identical, image, random_cases

import consistent_preproc as cp
from consistent_preproc.bundle.rawframes import camera_layout, generated_array, raw_bytes
from consistent_preproc.mistakes import mistakes_in, search_sizes, steps_for
from consistent_preproc.mistakes.moves import outcome


def test_a_mistake_can_be_run_as_ordinary_steps():
    for pipeline, size, _ in random_cases(150, seed=11):
        spec, pixels = pipeline.spec.geometry_only(), image(*size)
        concrete = cp.Pipeline(spec.replace(steps=steps_for(spec.steps, size)))
        assert_identical(concrete(pixels, format="rgb"), pipeline.with_spec(spec)(pixels, format="rgb"), spec)


@pytest.mark.parametrize(
    ("rule", "target"),
    [
        ({"rule": "short_side", "length": 232}, 232),
        ({"rule": "short_side", "length": 96, "max_long_side": 160}, 96),
        ({"rule": "fit", "size": (320, 320)}, 320),
        ({"rule": "fit", "size": (320, 533), "rounding": "round_half_up", "either_orientation": True}, 533),
    ],
)
def test_a_mistake_that_the_search_cannot_catch_shows_on_no_ordinary_size(rule, target):
    steps = cp.Spec(steps=[{"op": "resize", "kernel": "opencv.linear", "to": rule}]).steps
    found, rng = search_sizes(steps, mistakes_in(steps)), random.Random(0)
    assert len(found.sizes) < 40 and len(found.caught) > 8 * len(found.indistinguishable) > 0
    for _ in range(4000):
        # Every second size scales to a whole number or a half, where float error can tip a rounding.
        base = rng.randint(100, 3000)
        stride = rng.choice([1, base // math.gcd(base, 2 * target)])
        size = rng.sample([base, stride * max(rng.randint(base // 3, 3 * base) // stride, 1)], 2)
        own = outcome(steps, tuple(size))
        assert [mistake for mistake in found.indistinguishable if outcome(mistake.steps, tuple(size)) != own] == [], (
            size
        )


def test_a_mistake_counts_as_caught_only_if_its_pixels_differ():
    steps = cp.preset("yolov5", size=32).spec.steps
    found = search_sizes(steps, mistakes_in(steps)[:20], confirm=lambda mistake, size: False)
    assert not found.caught and not found.sizes and len(found.indistinguishable) == 20


@pytest.mark.parametrize("seed", ["frames", "flat"])
def test_generated_frames_are_as_the_docs_define_them(seed):
    cells, tile = (hashlib.shake_128(f"{seed} {name}".encode()).digest(1024) for name in ("cells", "tile"))

    def sample(y, x, rows, columns, channel):
        row, column = y * 16 // rows, x * 16 // columns
        if seed == "flat":
            return cells[(row // 4 * 64 + column // 4 * 4) * 4 + channel] // 4 + 96
        return (cells[(row * 16 + column) * 4 + channel] + tile[(y % 13 * 17 + x % 17) * 4 + channel] // 4) % 256

    luma = [[sample(y, x, 20, 36, 0) for x in range(36)] for y in range(20)]
    chroma = [[sample(y, x // 2, 10, 18, 1 + x % 2) for x in range(36)] for y in range(10)]
    layout = camera_layout("nv12", (20, 36))
    assert raw_bytes(generated_array(layout, seed), layout) == b"".join(
        bytes(row).ljust(64, b"\xa5") for row in luma + chroma
    )
