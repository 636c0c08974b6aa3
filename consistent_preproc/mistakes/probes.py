"""Generated images on which the usual preprocessing mistakes show. Their sizes follow from the spec."""

from __future__ import annotations

import functools
import hashlib
import itertools
import struct
import zlib
from typing import Any, Iterator, NamedTuple

import numpy as np
from PIL import Image

from ..errors import Error
from ..inputs.encoding import encoded
from ..inputs.memory import through_window
from ..inputs.orientation import EXIF_TAG
from ..plan import Plan, Size, make_plan
from ..plan.extent import natural_size
from ..plan.matrices import Matrix
from ..spec import Resize, Spec
from . import Steps, search_sizes
from .steps import other_specs

PURE_COLORS = ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255), (0, 0, 0), (255, 255, 0), (0, 255, 255))
# Its pattern has large plain areas of dull colours. They show a wrong conversion, and a stretch to the full range.
FLAT_SEED = "flat"
ROW_PADDING = 0xA5  # between the rows of a generated frame


class Probe(NamedTuple):
    name: str
    pixels: np.ndarray
    jpeg_subsampling: str | None = None
    orientation: int = 1

    @property
    def file_name(self) -> str:
        return self.name + (".jpg" if self.jpeg_subsampling else ".png")

    def encoded(self, compress: bool = True) -> bytes:
        if not self.jpeg_subsampling:
            return plain_png(self.pixels, 6 if compress else 0)
        exif = Image.Exif()
        exif[EXIF_TAG] = self.orientation
        tags = b"" if self.orientation == 1 else exif.tobytes()
        return encoded(self.pixels, "JPEG", quality=90, subsampling=self.jpeg_subsampling, exif=tags)


def plain_png(samples: np.ndarray, compression: int = 0) -> bytes:
    """Gray or RGB. Pillow can't write 16-bit colour, and spends long on trying every filter for each row."""

    def chunk(name: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(body, zlib.crc32(name)))

    height, width, channels = np.atleast_3d(samples).shape
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, 2 if channels == 3 else 0, 0, 0, 0)
    rows = samples.astype(samples.dtype.newbyteorder(">"), order="C").reshape(height, -1).view(np.uint8)
    lines = np.pad(rows, ((0, 0), (1, 0)))
    if compression:  # the filter Up
        lines[1:, 1:] -= rows[:-1]
        lines[:, 0] = 2
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(lines.data, compression)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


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


def pattern_tables(seed: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells and the tile of `pattern`."""
    cells, tile = noise((16, 16, 4), f"{seed} cells"), noise((13, 17, 4), f"{seed} tile") // 4
    if seed == FLAT_SEED:
        return cells[::4, ::4].repeat(4, axis=0).repeat(4, axis=1) // 4 + 96, tile * 0
    return cells, tile


def pattern(size: Size, channels: int | slice, seed: str) -> np.ndarray:
    """Cells that outlast any shrinking, plus fine noise, modulo 256. Part of the bundle format, so it never changes."""
    picked = slice(channels) if isinstance(channels, int) else channels
    cells, tile = (table[..., picked] for table in pattern_tables(seed))
    rows, columns = np.arange(size[0]), np.arange(size[1])
    samples = cells.take(columns * 16 // size[1], axis=1).take(rows * 16 // size[0], axis=0)
    samples += tile.take(columns % 17, axis=1).take(rows % 13, axis=0)
    return np.asarray(samples)


def at_window_edges(levels: np.ndarray, window: tuple[int, int]) -> np.ndarray:
    """16-bit samples, in turn the lowest and the highest of each level, which any other window or rounding moves."""
    of_sample = through_window(np.arange(2**16, dtype=np.int32), *window)
    lowest, beyond = (np.searchsorted(of_sample, np.arange(256), side) for side in ("left", "right"))
    place: Any = np.indices(levels.shape, sparse=True)
    is_lowest = (place[0] // 3 % 2 == 1) ^ (place[1] // 3 % 2 == 1)
    return np.asarray(np.where(is_lowest, lowest.astype(np.uint16)[levels], (beyond - 1).astype(np.uint16)[levels]))


def scaled_size(spec: Spec, height_factor: float, width_factor: float) -> Size:
    height, width = natural_size(spec.steps)
    return max(round(height * height_factor), 2), max(round(width * width_factor), 2)


def lossless_probes(spec: Spec) -> Iterator[Probe]:
    detail, wide = scaled_size(spec, 1.46, 1.95), scaled_size(spec, 1.2, 3.3)
    tall_height, tall_width = scaled_size(spec, 3.1, 1.3)
    sizes = {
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


def size_probe(size: Size, seed: str) -> Probe:
    return Probe(f"size-{size[0]}x{size[1]}", pattern(size, 3, seed))


def proof_probes(spec: Spec) -> Iterator[Probe]:
    """For code that is meant to be this spec, and could at worst be another: an importer's source, or a graph."""
    yield from lossless_probes(spec)
    steps = spec.geometry_only().steps
    sizes = list(_exposing_other_specs(steps))
    if any(isinstance(step, Resize) and step.to.rule == "exact" for step in steps):
        sizes += [scaled_size(spec, 0.7, 1.6), scaled_size(spec, 1.6, 0.7)]  # one side shrinks, and the other grows
    yield from (size_probe(size, "proof") for size in dict.fromkeys(sizes) if plan_if_possible(spec, size))


@functools.lru_cache(maxsize=64)
def _exposing_other_specs(steps: Steps) -> tuple[Size, ...]:
    return tuple(search_sizes(steps, other_specs(steps)).sizes)


def photo_probe(size: Size) -> Probe:
    """Flat but for a band of noise through the middle, so that a JPEG of this size stays small."""
    pixels = blocks(size, noise((15, 15, 3), "photo"))
    band = pixels[size[0] // 2 : size[0] // 2 + 32]
    band[...] = tiled_noise(band.shape[:2], "photo")
    return Probe("jpeg-photo", pixels, "4:2:0")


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
    height = min(8 * min(natural_size(spec.steps)), 1080)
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


def plan_if_possible(spec: Spec, size: Size, matrix: Matrix | None = None) -> Plan | None:
    """None where a step would cut everything away, or pass a limit."""
    try:
        return make_plan(spec, size, matrix)
    except Error:
        return None
