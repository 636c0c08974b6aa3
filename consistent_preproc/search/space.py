"""All the inputs that one route allows, and the fixed order in which a search goes through some of them."""

from __future__ import annotations

import itertools
import math
import os
import random
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

from PIL import features

from ..bundle.choosing import crop_of_size
from ..bundle.routes import Route
from ..errors import InputError, UnavailableError, choice
from ..inputs import Frame
from ..inputs.arrays import BAYER_FORMATS, PACKED, YUV_FORMATS
from ..inputs.bayer import SMALLEST_SIDE
from ..inputs.kinds import KINDS, KindRules
from ..mistakes.pool import is_fair
from ..mistakes.probes import plan_if_possible, scaled_size
from ..plan import Plan, Size
from ..plan.extent import as_frame_sizes, fixed_size, natural_size
from ..spec import Spec
from . import framings
from .cases import Factor, Framing, GeneratedCase
from .contents import CONTENTS, DETAILED, OPACITIES
from .storage import CONTAINER_FORMATS, CONTAINERS, CONTIGUOUS, JPEG, NAMINGS, PLAIN_NAME, PNG, STRIDES

RANDOM_CASES = 60
LARGE = 2_400_000  # pixels. Larger frames are slow, so they are tried only with the ordinary content and storage
_LARGEST_TENSOR = 30_000_000  # values
_ARBITRARY_FRAMINGS = 24


class SearchOptions(NamedTuple):
    """The options of `verify` and `diagnose` that say how the user's code is searched."""

    seed: int = 0
    cases: int = RANDOM_CASES
    batches: bool = False
    threads: int = 1
    only_frame_sizes: tuple[Size, ...] = ()
    containers: tuple[str, ...] = CONTAINER_FORMATS

    @classmethod
    def of(
        cls,
        route: Route,
        seed: int = 0,
        cases: int | None = None,
        batches: bool = False,
        threads: int | None = None,
        only_frame_sizes: Iterable[Size] = (),
        containers: str | Iterable[str] | None = None,
    ) -> SearchOptions:
        """From a caller's options, checked."""
        cases, threads = RANDOM_CASES if cases is None else cases, 1 if threads is None else threads
        for name, value, least in (("seed", seed, 0), ("cases", cases, 0), ("threads", threads, 1)):
            if not isinstance(value, int) or value < least:
                raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
        sizes = as_frame_sizes(only_frame_sizes, "only_frame_sizes")
        if sizes and route.format is None:
            raise InputError("only_frame_sizes is for a camera's frames", "name their format too, such as bgr or nv12")
        if containers is not None and route.format:
            raise InputError(f"containers would have no effect on {route}")
        if not cases and (batches or threads > 1):
            raise InputError("batches and threads are checked on generated cases, so cases can't be 0")
        names = containers.split(",") if isinstance(containers, str) else containers or CONTAINER_FORMATS
        formats = tuple(choice("container", str(name).strip(), CONTAINER_FORMATS) for name in names)
        return cls(seed, cases, bool(batches), threads, tuple(sizes), formats)


class Space:
    """`recorded` has the framings of a bundle's own cases. A space `of_files` has only what a folder can hold."""

    def __init__(
        self,
        spec: Spec,
        route: Route,
        options: SearchOptions,
        kinds: KindRules = KindRules(KINDS),
        recorded: Sequence[Framing] = (),
        of_files: bool = False,
    ) -> None:
        self.spec, self.route, self.options, self.kinds = spec, route, options, kinds
        self.recorded, self.of_files = recorded, of_files
        self._steps = spec.geometry_only().steps
        storage = CONTIGUOUS if route.format else PNG
        self.ordinary = GeneratedCase(self._ordinary_framing(), DETAILED, storage, PLAIN_NAME, f"search {options.seed}")

    def draw(self, purpose: str) -> random.Random:
        return random.Random(f"{self.options.seed} {purpose}")

    def values(self, factor: Factor) -> list[Any]:
        """All that are tried of one factor, with the others held fixed."""
        if factor == "framing":
            return self.allowed(self._framings())
        if factor == "content":
            has_color, has_alpha = self.route.format != "gray", self.route.format in ("rgba", "bgra")
            names = (name for name, content in CONTENTS.items() if has_color or not content.needs_color)
            return [name for name in names if has_alpha or name not in OPACITIES]
        if factor == "storage":
            return list(self._strides() if self.route.format else CONTAINERS)
        return [PLAIN_NAME] if self.route.format else list(self._namings())

    def sweep(self, base: GeneratedCase, factor: Factor) -> list[GeneratedCase]:
        cases = [base.varied(factor, value) for value in self.values(factor)]
        is_ordinary = base.varied("framing", self.ordinary.framing) == self.ordinary
        return [case for case in cases if is_ordinary or self.is_small(case.framing)]

    def one_factor_at_a_time(self) -> list[GeneratedCase]:
        cases = [self.ordinary]
        factors: tuple[Factor, ...] = "content", "storage", "naming", "framing"
        for factor in factors:
            cases += self.sweep(self.ordinary, factor)
        if not self.route.format:  # a JPEG's suffix has more spellings
            cases += self.sweep(self.ordinary.varied("storage", JPEG), "naming")
        return list(dict.fromkeys(cases))

    def random_cases(self) -> Iterator[GeneratedCase]:
        draw = self.draw("cases")
        choices = self.values("content"), self.values("storage"), self.values("naming")
        for number, framing in zip(range(self.options.cases), self.any_framings(draw)):
            content, storage, naming = (draw.choice(values) if draw.random() < 0.6 else values[0] for values in choices)
            yield GeneratedCase(framing, content, storage, naming, f"{self.ordinary.seed} {number}")

    def any_framings(self, draw: random.Random, frame_size: Size | None = None) -> Iterator[Framing]:
        """Without end, unless the spec takes hardly any."""
        misses = 0
        while misses < 200:
            sizes = (frame_size,) if frame_size else self.options.only_frame_sizes
            size = draw.choice(sizes) if sizes else self._usable(framings.any_size(draw, self.ordinary.framing.size))
            framing = Framing(size, framings.any_box(draw, size) if self.route.crops else None)
            if self.route.warps:
                framing = self._warped(size, framings.any_matrix(draw, size, self._target), draw.uniform(-0.3, 0.3))
            misses = 0 if self.plan(framing) else misses + 1
            if not misses:
                yield framing

    def of_size(self, size: Size) -> Framing:
        """The ordinary box or matrix in a frame of about this size."""
        size = self._usable(size)
        if self.route.warps:
            return self._warped(size, framings.matrix_of(size, self._target))
        return Framing(size, framings.ordinary_box(size) if self.route.crops else None)

    def allowed(self, candidates: Iterable[Framing]) -> list[Framing]:
        return [framing for framing in dict.fromkeys(candidates) if self.plan(framing)]

    def plan(self, framing: Framing) -> Plan | None:
        """None unless right code must handle this framing."""
        size, only = framing.size, self.options.only_frame_sizes
        if min(size) < 1 or size != self._usable(size) or (only and size not in only):
            return None
        try:
            frame = Frame("rgb", (), size, matrix=framing.matrix)
            frame = frame.at_box(self.spec, framing.box) if framing.box else frame
        except InputError:
            return None
        if not (frame.matrix or is_fair(self._steps, frame.size)):
            return None
        plan = plan_if_possible(self.spec, frame.size, frame.matrix)
        return plan if plan and (only or math.prod(plan.shape) <= _LARGEST_TENSOR) else None

    def leaves_out(self, case: GeneratedCase) -> bool:
        """The other cases keep their numbers, so that files which were written with all containers still serve."""
        if self.route.format:
            return False
        format = CONTAINERS[case.storage].format
        is_unreadable = format == "webp" and not features.check("webp")  # by the spec too, on this machine
        is_left_out = CONTAINERS[case.storage].kind in self.kinds.left_out
        return is_unreadable or is_left_out or format not in ("png", *self.options.containers)

    def is_small(self, framing: Framing) -> bool:
        return framing.pixels <= max(LARGE, self.ordinary.framing.pixels)

    def may_refuse(self, case: GeneratedCase) -> str | None:
        """What is rare about the case, if code may raise on it. No wrong tensor then reaches the model."""
        if self.route.format:
            return f"the array is {case.storage}" if STRIDES[case.storage].is_rare else None
        if set(self.kinds.required) == set(KINDS):
            return None
        if CONTAINERS[case.storage].is_rare:
            return f"the file is {case.storage}"
        return f"the file's name {case.naming}" if NAMINGS[case.naming].is_rare else None

    def describe(self, case: GeneratedCase) -> str:
        traits = [] if case.content == DETAILED else [f"the frame is {case.content}"]
        if case.storage != self.ordinary.storage:
            traits.append(f"the {'array' if self.route.format else 'file'} is {case.storage}")
        if case.naming != PLAIN_NAME:
            traits.append(f"its name {case.naming}")
        return str(case.framing) + (f", where {' and '.join(traits)}" if traits else "")

    @property
    def _target(self) -> Size:
        assert self.spec.warp, "only such a spec has a route of warps"
        return self.spec.warp.size

    def _usable(self, size: Size) -> Size:
        """The nearest size that a frame of the route's format can have."""
        if self.route.format in YUV_FORMATS:
            return size[0] + size[0] % 2, size[1] + size[1] % 2
        least = SMALLEST_SIDE if self.route.format in BAYER_FORMATS else 0
        return max(size[0], least), max(size[1], least)

    def _warped(self, size: Size, matrix: Any, tilt: float = 0.2) -> Framing:
        return Framing(size, matrix=framings.in_perspective(matrix, size, tilt) if self.route.perspective else matrix)

    def _ordinary_framing(self) -> Framing:
        if sizes := self.options.only_frame_sizes:
            for size in sizes:
                if size != self._usable(size) or not self.plan(self.of_size(size)):
                    raise InputError(f"the spec takes no {self.route.format} frame of {size[0]}x{size[1]}")
            return self.of_size(min(sizes, key=math.prod))
        scale = 1.6 if self.route.crops else 1.2
        height, width = (max(side // 16 * 16, 48) for side in scaled_size(self.spec, scale, scale * 4 / 3))
        sizes = (height, max(width, height + 16)), (480, 640), (1080, 1920), (2160, 3840)
        for framing in self.allowed(map(self.of_size, sizes)):
            return framing
        raise UnavailableError(f"the spec takes no usual size of {self.route}", "check it with cases=0 (--cases 0)")

    def _framings(self) -> Iterator[Framing]:
        ordinary = self.ordinary.framing
        cameras = self.options.only_frame_sizes or (*framings.CAMERAS, *framings.LARGE_CAMERAS)
        named = list(dict.fromkeys(filter(None, (natural_size(self.spec.steps), fixed_size(self.spec)))))
        sizes = [size for size in framings.special_sizes(ordinary.size, named) if math.prod(size) <= 4 * LARGE]
        yield ordinary
        if self.route.crops:
            yield from (Framing(ordinary.size, box) for box in framings.special_boxes(ordinary.size))
            yield from self._boxes_of_sizes([*sizes, *(each.shown for each in self.recorded if self.is_small(each))])
            yield from (Framing(size, framings.far_box(size, ordinary.shown)) for size in cameras)
        elif self.route.warps:
            matrices = framings.special_matrices(ordinary.size, self._target)
            for matrix, tilt in zip(matrices, itertools.cycle((0.2, 0, -0.4))):
                yield self._warped(ordinary.size, matrix, tilt)
            for size in cameras:
                yield self._warped(size, framings.matrix_of(size, self._target, zoom=6, center=(0.85, 0.9)))
        else:
            yield from map(self.of_size, [*sizes, *cameras])
        yield from itertools.islice(self.any_framings(self.draw("framings")), _ARBITRARY_FRAMINGS)

    def _boxes_of_sizes(self, sizes: Iterable[Size]) -> Iterator[Framing]:
        for size in sizes:
            frame, box = crop_of_size(size)
            if self.options.only_frame_sizes:
                frame = max(self.options.only_frame_sizes, key=math.prod)
            if self.is_small(Framing(size)):
                yield Framing(frame, box)

    def _strides(self) -> Iterator[str]:
        has_channels = PACKED.get(str(self.route.format), 1) > 1
        for name, strides in STRIDES.items():
            if self.route.format == "i420" and name != CONTIGUOUS:  # whose chroma rows lie two to a row of the array
                continue
            if not (self.of_files and strides.is_rare) and (has_channels or not strides.needs_channels):
                yield name

    def _namings(self) -> Iterator[str]:
        for name, naming in NAMINGS.items():
            if not (self.of_files and (naming.is_rare or not naming.keeps_stem)) and _can_be_named(naming.name("", "")):
                yield name


def _can_be_named(name: str) -> bool:
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return False
    return True
