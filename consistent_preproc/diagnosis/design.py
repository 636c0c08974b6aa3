"""The images that a candidate is shown."""

from __future__ import annotations

import math
from typing import Iterable, Iterator, NamedTuple

import numpy as np

from ..bundle.choosing import exposing_sizes
from ..bundle.manifest import SEED
from ..inputs.kinds import KINDS, Kind
from ..mistakes import Steps
from ..mistakes.kind_probes import size_for_kinds
from ..mistakes.probes import FLAT_SEED, Probe, blocks, noise, pattern, size_probe, tiled_noise
from ..plan import Size
from ..plan.extent import natural_size
from ..spec import Spec
from .observations import UPRIGHT_JPEG, Role

# As multiples of the tensor's side: both orientations, shrunk and enlarged, and with no ratio in common.
_MARKER_SHAPES = (
    *((1.31, 1.77), (1.83, 1.23), (1.13, 1.13), (0.83, 2.61), (2.57, 0.91)),
    *((0.47, 0.63), (0.71, 0.41), (1.09, 1.43), (1.49, 1.07), (0.93, 1.21)),
)
_TEXTURE_SHAPES = ((1.46, 1.95), (2.9, 1.25), (0.29, 0.37), (2, 2), (1, 1.33))
_CAMERA_SIZES = ((427, 640), (640, 427), (375, 500), (480, 640), (720, 1280))
_PHOTO_SIZE = 1944, 2592  # large enough for draft, reducing_gap or a first thumbnail to set in
_SMALLEST_SIDE, _USUAL_SIDE, LARGEST_SIDE = 48, 224, 900


class DesignedProbe(NamedTuple):
    role: Role
    probe: Probe
    role_once_learnt: Role = Role.TEXTURE  # of one that was held out, if the inference has to take it in


def _designed(role: Role, label: object, pixels: np.ndarray, jpeg_subsampling: str | None = None) -> DesignedProbe:
    return DesignedProbe(role, Probe(f"{role.value}-{label}", pixels, jpeg_subsampling))


def side_of(expected: Spec | None) -> int:
    """About how many pixels across the tensors are, where the candidate can't be asked."""
    return min(round(math.sqrt(math.prod(natural_size(expected.steps)))), LARGEST_SIDE) if expected else _USUAL_SIDE


def markers(size: Size, seed: str) -> np.ndarray:
    """A random curve along each axis, added up, under noise. A row's or column's mean then says where it is."""

    def curve(length: int, axis: str) -> np.ndarray:
        total = np.zeros((length, 3))
        for knots, weight in ((9, 0.5), (29, 0.3), (83, 0.2)):
            heights = noise((knots, 4), f"{seed} {axis} {knots}") / 255
            for channel in range(3):
                mixed = 0.7 * heights[:, 3] + 0.3 * heights[:, channel]
                total[:, channel] += weight * np.interp(np.linspace(0, knots - 1, length), range(knots), mixed)
        return np.asarray(96 * total, np.uint8)

    return np.asarray(curve(size[0], "y")[:, None] + curve(size[1], "x") + tiled_noise(size, seed, (61, 67)) // 4)


def _scaled(side: int, shape: tuple[float, float]) -> Size:
    return round(max(side, _SMALLEST_SIDE) * shape[0]), round(max(side, _SMALLEST_SIDE) * shape[1])


def to_infer_from(side: int) -> Iterator[DesignedProbe]:
    """For a candidate whose tensors are about `side` pixels across."""
    for number, shape in enumerate(_MARKER_SHAPES):
        yield _designed(Role.MARKERS, number, markers(_scaled(side, shape), str(number)))
    size = _scaled(side, (1.05, 1.1))
    for cells in (2, 6):
        squares = 255 * (np.indices((cells, cells, 3))[:2].sum(axis=0) % 2).astype(np.uint8)
        yield _designed(Role.LEVELS, cells, blocks(size, squares))
    y, x, channel = np.ogrid[: size[0], : size[1], :3]
    ramp = abs((x * 600 // size[1] + y * 100 // size[0] + 50 * channel) % 510 - 255).astype(np.uint8)
    yield _designed(Role.TEXTURE, "ramp", ramp)
    yield _designed(Role.TEXTURE, "flat", pattern(size, 3, FLAT_SEED))
    yield _designed(Role.TEXTURE, "impulses", 255 * (tiled_noise(size, "impulses", (61, 67)) < 8).astype(np.uint8))
    yield from textures([_scaled(side, shape) for shape in _TEXTURE_SHAPES])


def textures(sizes: Iterable[Size]) -> Iterator[DesignedProbe]:
    for height, width in sizes:
        yield _designed(Role.TEXTURE, f"{height}x{width}", tiled_noise((height, width), "texture", (61, 67)))


def flat_colors(colors: np.ndarray) -> Iterator[DesignedProbe]:
    for color in colors:
        yield _designed(Role.TEXTURE, f"flat-{bytes(color).hex()}", np.full((_SMALLEST_SIDE, _SMALLEST_SIDE, 3), color))


def exposing_mistakes(steps: Steps) -> Iterator[DesignedProbe]:
    """The sizes that a bundle would have."""
    return (DesignedProbe(Role.SIZE, size_probe(size, SEED)) for size in exposing_sizes(steps).sizes)


def jpeg_probes(side: int) -> Iterator[DesignedProbe]:
    yield _designed(Role.JPEG, "420", markers(_scaled(side, (1.05, 1.35)), "decoding"), "4:2:0")
    yield _designed(Role.JPEG, "photo", tiled_noise(_PHOTO_SIZE, "photo", (61, 67)), "4:2:0")


def size_of_kinds(expected: Spec | None, side: int) -> Size | None:
    return size_for_kinds(expected) if expected else _scaled(side, (1.05, 1.35))


def to_check_on(side: int, attempt: int = 0) -> Iterator[DesignedProbe]:
    """Other sizes and other content for every attempt."""
    shapes = [*(0.25 + noise((8, 2), f"shapes {attempt}") / 140).tolist(), (0.3, 2.4), (2.4, 0.3)]
    sizes = [*(_scaled(side, shape) for shape in shapes), *_CAMERA_SIZES]
    for number, size in enumerate(sizes):
        seed = f"check-{attempt}-{number}"
        if number % 3 == 2:
            yield DesignedProbe(Role.CHECK, Probe(f"{seed}-noise", tiled_noise(size, seed, (61, 67))))
        else:
            yield DesignedProbe(Role.CHECK, Probe(f"{seed}-markers", markers(size, seed)), Role.MARKERS)
    yield _designed(Role.CHECK, f"{attempt}-photo", tiled_noise(_PHOTO_SIZE, f"photo {attempt}", (61, 67)))
    yield _designed(Role.CHECK, f"{attempt}-dim", markers(sizes[0], f"dim {attempt}") // 3 + 20)
    yield _designed(Role.CHECK, f"{attempt}-colors", blocks(sizes[1], noise((9, 9, 3), f"colors {attempt}")))


def role_of(name: str) -> tuple[Role | None, Kind | None]:
    """Reads a name that `write_probes` gave, since its folder has no index. A file that is no probe has no role."""
    if name == UPRIGHT_JPEG:
        return Role.JPEG, None
    kind = next((kind for kind in KINDS if name.startswith(f"kind-{kind}")), None)
    roles = (role for role in Role if name.startswith(f"{role.value}-") and role is not Role.KIND)
    return (Role.KIND, kind) if kind else (next(roles, None), None)
