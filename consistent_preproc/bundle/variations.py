"""Variations of the user's images: a few hundred cases for the model, which are made again from the stored ones."""

from __future__ import annotations

import functools
import io
import itertools
import math
import random
import zipfile
import zlib
from typing import Iterator, Mapping, Sequence

import numpy as np

from .._support.bounds import limits
from .._support.tensorfiles import npy_bytes
from ..errors import BundleError, UnavailableError, first_line
from ..inputs import Frame
from ..mistakes.probes import plan_if_possible
from ..outputs.comparator import Varied
from ..outputs.excerpts import Excerpt
from ..pipeline import Pipeline
from ..plan import Size
from ..plan.extent import natural_size
from ..spec import Exact, Output, Resize, Spec, Step
from .manifest import Case, Variation
from .reading import Bundle

FILE = "expected/variations.npz"
USUAL_COUNT = 400
_MOST_SOURCES = 40  # which stay in memory
_EXAMPLES = 12
_BLANKS = {"black": (0, 0), "white": (255, 255), "gray": (128, 128), "nearly black": (0, 7)}
# Each few in a row are a fair sample, since a slow model gets only the first.
_KINDS = (
    *("crop", "tall crop", "dark crop", "crop", "small crop", "wide crop", "crop", "bright crop", "shifted", "crop"),
    *("small crop", "tall crop", "crop", "tinted crop", "crop", "wide crop", "crop", "small crop", "crop"),
)


class Variator:
    """Draws variations, and makes their tensors."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._pipeline = bundle, Pipeline(bundle.spec)
        self._cases = {case.name: case for case in bundle.model_cases}
        self._source = functools.lru_cache(maxsize=_MOST_SOURCES)(self._pixels_of)

    def drawn(self) -> Iterator[Variation]:
        """Without end, unless the bundle has none of the user's images. They are the same in every run."""
        images = [case for case in self._bundle.model_cases if not case.is_probe]
        count = min(len(images), _MOST_SOURCES)
        sources = [images[index * len(images) // count] for index in range(count)]
        if not sources:
            return
        height, width = self._size_of(sources[0])
        for kind, (black, white) in _BLANKS.items():
            yield Variation(
                of=sources[0].name, kind=kind, box=(0, 0, width, height), black=[black] * 3, white=[white] * 3
            )
        for number in itertools.count():
            rounds = number // (len(_KINDS) * count // math.gcd(len(_KINDS), count))
            case = sources[(number + rounds) % count]
            yield self._drawn(case, _KINDS[number % len(_KINDS)], random.Random(number))

    def _drawn(self, case: Case, kind: str, draw: random.Random) -> Variation:
        height, width = self._size_of(case)
        low, high = (0.2, 0.45) if kind == "small crop" else (0.45, 1)
        rows, columns = height * draw.uniform(low, high), width * draw.uniform(low, high)
        if kind == "tall crop":
            columns = min(columns, rows / draw.uniform(1.3, 2))
        if kind == "wide crop":
            rows = min(rows, columns / draw.uniform(1.6, 2.4))
        top, left = (height - rows) * draw.random(), (width - columns) * draw.random()
        if kind == "shifted":  # so that black comes in at two edges
            rows, columns, top, left = (
                height,
                width,
                height * draw.uniform(-0.15, 0.15),
                width * draw.uniform(-0.15, 0.15),
            )
        size = max(round(rows), 1), max(round(columns), 1)
        box = int(left), int(top), int(left) + size[1], int(top) + size[0]
        levels = {
            "dark crop": {"white": [int(draw.uniform(70, 150))] * 3},
            "bright crop": {"black": [int(draw.uniform(70, 130))] * 3},
            "tinted crop": {"white": [int(draw.uniform(160, 255)) for _ in range(3)]},
        }
        if not plan_if_possible(self._bundle.spec, size):
            box = 0, 0, width, height
        return Variation(of=case.name, kind=kind, box=box, mirrored=draw.random() < 0.5, **levels.get(kind, {}))

    def pixels(self, variation: Variation) -> np.ndarray:
        """Raises UnavailableError if its image decodes differently here."""
        part = Frame.of_pixels(self._source(variation.of)).crop(variation.box).rgb()
        part = part[:, ::-1] if variation.mirrored else part
        if (variation.black, variation.white) == ((0, 0, 0), (255, 255, 255)):
            return part
        levels = zip(variation.black, variation.white)
        tables = [(black + (white - black) * np.arange(256) // 255).astype(np.uint8) for black, white in levels]
        return np.dstack([table.take(part[..., channel]) for channel, table in enumerate(tables)])

    def tensor(self, variation: Variation) -> np.ndarray:
        tensor = self._pipeline.run_frame(Frame.of_pixels(self.pixels(variation)))
        if variation.tensor_crc not in (None, checksum(tensor)):
            raise UnavailableError("this machine does not make its tensor as it was recorded")
        return tensor

    def picture(self, variation: Variation) -> np.ndarray:
        return Pipeline(self._bundle.spec.geometry_only()).run_frame(Frame.of_pixels(self.pixels(variation)))

    def _size_of(self, case: Case) -> Size:
        """A photo is first shrunk by a whole ratio, to no less than three times the size that the spec resizes to."""
        spec = self._bundle.spec
        if spec.warp and (case.box or case.warp):
            return spec.warp.size
        height, width = self._bundle.source_size(case)
        is_resized = any(isinstance(step, Resize) for step in spec.steps)
        ratio = max(min(height, width) // (3 * max(natural_size(spec.steps))), 1) if is_resized else 1
        return height // ratio, width // ratio

    def _pixels_of(self, name: str) -> np.ndarray:
        case = self._cases[name]
        frame = self._bundle.recorded_frame(case)
        if frame is None:
            raise UnavailableError(f"{case.name} decodes differently here")
        frame = self._bundle.cropped(case, frame)
        warp = self._bundle.spec.warp
        steps: list[Step] = [warp] if warp and frame.matrix else []
        steps.append(Resize(kernel="pillow.bilinear", to=Exact(size=self._size_of(case))))
        return Pipeline(Spec(steps=steps, output=Output(layout="hwc", dtype="uint8"))).run_frame(frame)


def checksum(tensor: np.ndarray) -> int:
    return zlib.crc32(tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).tobytes())


def name_of(number: int, variation: Variation) -> str:
    return f"variation-{number:03}-{variation.kind.replace(' ', '-')}" + (
        "" if variation.is_probe else f"-of-{variation.of}"
    )


def excerpt_file(names: Sequence[str], excerpts: Sequence[Excerpt], scales: Mapping[str, np.ndarray]) -> bytes:
    """Outputs go by their numbers, since a name may hold any character. docs/bundle-format.md defines the members."""
    arrays = {
        "parts": np.array(list(scales)),
        **{f"scale-{index}": scale for index, scale in enumerate(scales.values())},
    }
    for number, (values, picks, floor) in enumerate(excerpts):
        arrays.update({f"{number}-output-{index}": values[name] for index, name in enumerate(names)})
        arrays.update({f"{number}-picks-{names.index(name)}-{axis}": picks[name, axis] for name, axis in picks})
        arrays.update({} if floor is None else {f"{number}-floor": np.array([floor])})
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), npy_bytes(array), zipfile.ZIP_DEFLATED)
    return stream.getvalue()


class RecordedVariations:
    """Those that a bundle holds, which may be none."""

    def __init__(self, bundle: Bundle) -> None:
        record = bundle.manifest.variations
        self.cases: Sequence[Variation] = record.cases if record and bundle.model else ()
        self._names = bundle.model.outputs if bundle.model else ()
        self._path = bundle.folder / record.file if record else None

    @functools.cached_property
    def _archive(self) -> zipfile.ZipFile:
        assert self._path
        return zipfile.ZipFile(io.BytesIO(self._path.read_bytes()))

    def _array(self, name: str, kinds: str = "biuf") -> np.ndarray:
        try:
            limits.check(
                "output_bytes", self._archive.getinfo(f"{name}.npy").file_size, "size in bytes", source=self._path
            )
            array = np.lib.format.read_array(io.BytesIO(self._archive.read(f"{name}.npy")), allow_pickle=False)
            if array.dtype.kind not in kinds:
                raise ValueError(f"{name} has the type {array.dtype}")
            return np.asarray(array)
        except (KeyError, ValueError, OSError, zipfile.BadZipFile, zlib.error) as error:
            raise BundleError(f"can't be read ({first_line(error)})", "copy the bundle again", self._path) from error

    def excerpt(self, number: int) -> Excerpt:
        values = {name: self._array(f"{number}-output-{index}") for index, name in enumerate(self._names)}
        members = self._archive.NameToInfo
        picks = {}
        for index, name in enumerate(self._names):
            for axis in range(values[name].ndim):
                if f"{number}-picks-{index}-{axis}.npy" in members:
                    picks[name, axis] = self._array(f"{number}-picks-{index}-{axis}", "iu")
        return Excerpt(
            values, picks, self._array(f"{number}-floor").item() if f"{number}-floor.npy" in members else None
        )

    def varied(self) -> Varied | None:
        if not self.cases:
            return None
        scales = {str(part): self._array(f"scale-{index}") for index, part in enumerate(self._array("parts", "U"))}
        numbers = [number for number, variation in enumerate(self.cases) if not variation.is_probe][:_EXAMPLES]
        return Varied(scales, [self.excerpt(number).values for number in numbers])
