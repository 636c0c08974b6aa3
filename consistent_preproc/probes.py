"""Generated images on which the usual preprocessing mistakes show. Their sizes follow from the spec."""

from __future__ import annotations

import hashlib
import io
import itertools
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from .errors import Error
from .plan import Border, Plan, Resample, Size, make_plan
from .plan.extent import fixed_size
from .plan.kernels.pillow import is_vertical_first
from .spec import CenterCrop, Cover, Crop, Exact, Fit, Resize, ShortSide, Spec, Step

PURE_COLORS = ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255), (0, 0, 0), (255, 255, 0), (0, 255, 255))


class Probe(NamedTuple):
    name: str
    pixels: np.ndarray
    jpeg_subsampling: str | None = None
    orientation: int = 1
    has_palette: bool = False

    @property
    def file_name(self) -> str:
        return self.name + (".jpg" if self.jpeg_subsampling else ".png")

    def encoded(self, compress: bool = True) -> bytes:
        from PIL import Image

        options: dict[str, Any] = {"format": "PNG"} if compress else {"format": "PNG", "compress_level": 0}
        if self.jpeg_subsampling:
            options = {"format": "JPEG", "quality": 90, "subsampling": self.jpeg_subsampling}
        if self.orientation != 1:
            exif = Image.Exif()
            exif[0x0112] = self.orientation
            options["exif"] = exif.tobytes()
        stream = io.BytesIO()
        picture = Image.fromarray(self.pixels)
        (picture.convert("P") if self.has_palette else picture).save(stream, **options)
        return stream.getvalue()


def noise(shape: tuple[int, ...], seed: str) -> np.ndarray:
    """Random bytes that no version of NumPy can change."""
    content = hashlib.shake_128(seed.encode()).digest(int(np.prod(shape)))
    return np.frombuffer(content, np.uint8).reshape(shape).copy()


def tiled_noise(size: Size, seed: str, tile: Size = (13, 17)) -> np.ndarray:
    """As hard on a kernel as plain noise, but it compresses."""
    repeats = -(-size[0] // tile[0]), -(-size[1] // tile[1]), 1
    return np.ascontiguousarray(np.tile(noise((*tile, 3), seed), repeats)[: size[0], : size[1]])


def blocks(size: Size, colors: np.ndarray) -> np.ndarray:
    """A grid of flat cells, stretched to `size`."""
    rows, columns = (np.arange(length) * cells // length for length, cells in zip(size, colors.shape))
    return np.asarray(colors.take(rows, axis=0).take(columns, axis=1))


def patchwork(size: Size, seed: str, tile: Size = (13, 17)) -> np.ndarray:
    """Flat cells, which stay small once resized, with noise in one cell of every row and column."""
    row, column = np.mgrid[:10, :10]
    noisy = blocks(size, (row + 3 * column) % 10 == 0)
    return np.where(noisy[..., None], tiled_noise(size, seed, tile), blocks(size, noise((10, 10, 3), seed)))


def natural_size(spec: Spec) -> Size:
    """The source size that the spec has least to do with."""
    for step in spec.steps:
        if isinstance(step, Resize):
            return step.to.size if isinstance(step.to, (Exact, Fit, Cover)) else (step.to.length,) * 2
        if isinstance(step, (CenterCrop, Crop)):
            return step.size
    return 96, 96


def scaled_size(spec: Spec, height_factor: float, width_factor: float) -> Size:
    height, width = natural_size(spec)
    return max(round(height * height_factor), 2), max(round(width * width_factor), 2)


def lossless_probes(spec: Spec) -> Iterator[Probe]:
    detail, wide = scaled_size(spec, 1.46, 1.95), scaled_size(spec, 1.2, 3.3)
    tall_height, tall_width = scaled_size(spec, 3.1, 1.3)
    sizes = {
        **dict(_telling_sizes(spec)),
        "wide": wide,
        "tall": (max(tall_height, round(2.4 * tall_width)), tall_width),
        "small": scaled_size(spec, 0.6, 0.45),
        "whole-ratio": scaled_size(spec, 2, 3),
    }
    colors = np.resize(np.array(PURE_COLORS, np.uint8), (4, 4, 3))
    candidates = itertools.chain(
        [Probe("fine-detail", tiled_noise(detail, "fine-detail"))],
        [Probe("pure-colors", blocks(scaled_size(spec, 1.1, 1.1), colors))],
        [Probe("gray", patchwork(scaled_size(spec, 1.3, 1.15), "gray")[..., [0, 0, 0]])],
        (Probe(name, patchwork(size, name)) for name, size in sizes.items()),
    )
    return (probe for probe in candidates if plan_if_possible(spec, probe.pixels.shape[:2]))


def jpeg_probes(spec: Spec) -> Iterator[Probe]:
    size = scaled_size(spec, 1.05, 1.35)
    if plan_if_possible(spec, size) and plan_if_possible(spec, size[::-1]):
        # A tile of one JPEG block decodes to a pattern that still repeats, and so stays small.
        pixels = patchwork(size, "jpeg", tile=(16, 16))
        for subsampling in ("4:4:4", "4:2:2", "4:2:0"):
            yield Probe(f"jpeg-{subsampling.replace(':', '')}", pixels, subsampling)
        yield Probe("exif-rotated", pixels, "4:2:0", orientation=6)


def camera_probe(spec: Spec) -> Iterator[Probe]:
    """Shrunk far enough for a shortcut on large images to show, such as Pillow's draft or reducing_gap."""
    height = min(8 * min(natural_size(spec)), 1080)
    size = height, height * 16 // 9
    if any(isinstance(step, Resize) for step in spec.steps) and plan_if_possible(spec, size):
        yield Probe("jpeg-camera", patchwork(size, "camera", tile=(16, 16)), "4:2:0")


def as_nv12(pixels: np.ndarray) -> np.ndarray:
    """Any samples will do for a probe, so red serves as Y and green as UV. The sides are cut to even."""
    height, width = (side // 2 * 2 for side in pixels.shape[:2])
    return np.concatenate([pixels[:height, :width, 0], pixels[:height:2, :width, 1]])


def sized_probes(size: Size) -> Iterator[Probe]:
    """For a graph that takes only this size."""
    yield Probe("input-size-detail", tiled_noise(size, "input-size"))
    yield Probe("input-size-extremes", (patchwork(size, "input-size") > 127).astype(np.uint8) * 255)


def plan_if_possible(spec: Spec, size: Size) -> Plan | None:
    """None where a step would cut everything away, or pass a limit."""
    try:
        return make_plan(spec, size)
    except Error:
        return None


def _telling_sizes(spec: Spec) -> Iterator[tuple[str, Size]]:
    """Few sizes that between them tell the spec from each of its near misses, on both axes."""
    tests = [_has_odd_padding, *(_differs_from(rival) for rival in _near_misses(spec))]
    short, long = sorted(scaled_size(spec, 1.25, 1.25))
    near = [(short + i, long * 4 // 3 + j) for i in range(3) for j in range(24)]
    for name, sizes in (("odd-wide", near), ("odd-tall", [size[::-1] for size in near])):
        plans = filter(None, (plan_if_possible(spec, size) for size in sizes))
        tells = {plan.source_size: {test for test in tests if test(plan)} for plan in plans}
        untold = set().union(*tells.values())
        for number in itertools.count(1):
            if not untold:
                break
            best = max(tells, key=lambda size: len(tells[size] & untold))
            untold -= tells[best]
            yield f"{name}-{number}", best
    # Pillow 12.2 changed the pass order only for images over 100 times as tall as wide.
    width = scaled_size(spec, 1, 1.3)[1]
    height = 101 * width if width < 60 else max(2 * natural_size(spec)[0], 707)
    needle = plan_if_possible(spec, (height, height // 101)) if fixed_size(spec) else None
    resamples = [stage for stage in needle.stages if isinstance(stage, Resample)] if needle else []
    if needle and any(
        s.kernel.startswith("pillow") and is_vertical_first("12.2", s.rows, s.columns) for s in resamples
    ):
        yield "needle", needle.source_size


def _near_misses(spec: Spec) -> Iterator[Spec]:
    for index, step in enumerate(spec.steps):
        rivals: list[Step] = []
        if isinstance(step, CenterCrop):
            rivals = [step.replace(offset=offset) for offset in ("floor", "ceil", "round_half_even")]
        elif isinstance(step, Resize) and isinstance(step.to, (ShortSide, Fit, Cover)):
            rivals = [step.replace(to=step.to.replace(rounding=way)) for way in ("floor", "round_half_up", "ceil")]
        for rival in rivals:
            yield spec.replace(steps=[*spec.steps[:index], rival, *spec.steps[index + 1 :]])


def _differs_from(rival: Spec) -> Callable[[Plan], bool]:
    def differs(plan: Plan) -> bool:
        other = plan_if_possible(rival, plan.source_size)
        return other is not None and other.stages != plan.stages

    return differs


def _has_odd_padding(plan: Plan) -> bool:
    borders = [stage for stage in (*plan.stages, plan.tensor_border) if isinstance(stage, Border)]
    return any((border.top + border.bottom) % 2 or (border.left + border.right) % 2 for border in borders)
