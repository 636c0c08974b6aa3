"""The manifest's fields, and the checksums that tie a bundle together."""

import hashlib
import re
from pathlib import Path
from typing import Dict, Iterator, Literal, Optional, Tuple

import numpy as np
from pydantic import AfterValidator, Field, model_validator
from typing_extensions import Annotated

from .._support.files import sha256_of
from .._support.host import contiguous
from ..adapters.other_inputs import OtherInput
from ..errors import SpecError
from ..inputs.frames import Format
from ..inputs.kinds import Kind
from ..outputs.tasks.heads import Head, TaskName
from ..spec.base import Length, Model, Real, Share, Size
from ..spec.warps import Rows

FORMAT = 3
SEED = "frames"
MANIFEST, SEAL, SPEC, TABLE, ATTRIBUTES = "manifest.json", "manifest.sha256", "spec.json", "table.npy", ".gitattributes"
_TEXT_FILES = (MANIFEST, SEAL, SPEC, ATTRIBUTES)


def inside_path(path: str) -> str:
    """A relative path that stays inside its folder on every system."""
    if any(part in ("", ".", "..") for part in path.split("/")) or re.search(r"[\\:\x00-\x1f\ud800-\udfff]", path):
        raise ValueError(f"the path {path!r} could reach outside the bundle")
    return path


PrecisionName = Literal["fp32", "tf32", "fp16", "bf16", "int8"]
RegionKind = Literal["affine", "perspective", "boxes"]  # the last for a spec that warps each box
InsidePath = Annotated[str, AfterValidator(inside_path)]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
NotNegative = Annotated[Real, Field(ge=0)]


class RawLayout(Model):
    """A camera frame's bytes: rows `pitch` apart, and for nv12 and i420 the chroma right after the Y rows."""

    format: Format
    size: Size
    pitch: Length
    matrix: Optional[Literal["bt601", "bt709"]] = None
    range: Optional[Literal["limited", "full"]] = None


class FoundBox(Model):
    """Where a crop comes from: a case of the detector's bundle, and the box in that case's pixels."""

    case: str
    box: Tuple[Real, Real, Real, Real]


class CropsRecord(Model):
    """The bundle whose boxes were cropped, by its manifest's checksum, and which of them."""

    detector: Digest
    classes: Optional[Tuple[int, ...]] = None
    margin: NotNegative = 0.0


class TiledBox(Model):
    box: Tuple[Real, Real, Real, Real]
    angle: Optional[Real] = None
    score: Real
    number: int  # of its class


class Case(Model):
    """An image file, or with `raw` a camera frame, and with `box` a crop of either, or with `warp` a warp.

    A frame is stored as `input`, or generated from `seed`. A case without `pixels` keeps only its tensor's hash.
    """

    name: Annotated[str, Field(pattern="^[a-z0-9][a-z0-9._-]*$", max_length=200)]
    input: Optional[InsidePath] = None
    seed: Optional[str] = None
    origin: str
    kind: Optional[Kind] = None
    raw: Optional[RawLayout] = None
    box: Optional[Tuple[Real, Real, Real, Real]] = None
    warp: Optional[Rows] = None
    found: Optional[FoundBox] = None
    decoded_size: Size
    decoded_sha256: Optional[Digest] = None
    decoded: Optional[InsidePath] = None
    pixels_sha256: Optional[Digest] = None
    pixels: Optional[InsidePath] = None
    tensor_shape: Tuple[Length, Length, Length]
    tensor_sha256: Digest
    outputs: Dict[str, InsidePath] = Field(default_factory=dict)
    tiled: Optional[Tuple[TiledBox, ...]] = None  # what the checkpoint found in its tiles

    @property
    def is_file(self) -> bool:
        return self.raw is None and self.box is None

    @property
    def is_probe(self) -> bool:
        return self.origin == "probe"

    @property
    def frame_number(self) -> Optional[str]:
        """The origin of a video's frame is stored as NAME#NUMBER."""
        found = re.fullmatch(r".*#([0-9]+)", self.origin, re.DOTALL)
        return found and found[1]

    @model_validator(mode="after")
    def _has_one_input(self) -> "Case":
        is_stored = self.input is not None and self.seed is None and self.decoded_sha256 is not None
        is_generated = self.input is None and self.seed is not None and self.raw is not None
        if not (is_stored or is_generated):
            raise SpecError("a case has either an input with its hash, or a seed with a frame's layout")
        if (self.pixels is None) != (self.pixels_sha256 is None) or (self.outputs and self.pixels is None):
            raise SpecError("pixels go with their hash, and outputs with pixels")
        return self


class Coverage(Model):
    """The mistakes that a port of the spec could make: how many the cases catch, and which they don't."""

    told: int
    told_only_by_odd_sizes: Tuple[str, ...]
    untold: Tuple[str, ...]
    sizes_searched: int


class Tolerance(Model):
    """How format 1 recorded a precision. `of_peak` tells which one it was."""

    absolute: NotNegative = 1e-3
    relative: NotNegative = 1e-3
    of_peak: NotNegative = 0.0
    changed_predictions: Share = 0.0


class ConvertedModel(Model):
    """A model that is no ONNX file of the spec's own tensors: how it was read, and the precision that it ran in."""

    model_input: Optional[str] = None
    model_boxes: Literal["shares", "pixels"] = "pixels"
    precision: Optional[PrecisionName] = None


class Tiling(Model):
    """A large frame is cut into tiles of this size, which share `overlap` of each side with their neighbours."""

    size: Size
    overlap: Annotated[Real, Field(ge=0, lt=1)]


class ModelRecord(Model):
    file: Optional[InsidePath] = None  # none if it is a function, or could hold compiled code
    outputs: Annotated[Tuple[str, ...], Field(min_length=1)]
    task: TaskName
    task_is_guess: bool = False
    head: Optional[Head] = None
    precision: PrecisionName = "fp32"
    tolerance: Optional[Tolerance] = None
    score_threshold: Optional[Share] = None
    recorded_by: str
    joined: Optional[InsidePath] = None
    # From format 3 on:
    other_inputs: Optional[Tuple[OtherInput, ...]] = None
    converted: Optional[ConvertedModel] = None
    classes: Optional[Tuple[str, ...]] = None
    tiling: Optional[Tiling] = None

    @property
    def needs_format_3(self) -> bool:
        has_new_head = self.head and (self.head.needs_format_3 or (self.head.sigmoid and self.task == "classifier"))
        has_new_fields = self.other_inputs or self.converted or self.classes or self.tiling
        return bool(has_new_head or has_new_fields or self.precision == "bf16")


Level = Annotated[int, Field(ge=0, le=255)]


class Variation(Model):
    """A `box` in one of the user's images, with its levels mapped so that 0 gives `black` and 255 gives `white`."""

    of: str  # the case
    kind: str
    box: Tuple[int, int, int, int]
    mirrored: bool = False
    black: Tuple[Level, Level, Level] = (0, 0, 0)
    white: Tuple[Level, Level, Level] = (255, 255, 255)
    tensor_crc: Optional[int] = None

    @property
    def size(self) -> Tuple[int, int]:
        left, top, right, bottom = self.box
        return bottom - top, right - left

    @property
    def is_probe(self) -> bool:
        """Hardly anything is left of the image, so it is no fairer to a quantised model than a probe is."""
        return max(abs(white - black) for black, white in zip(self.black, self.white)) < 32


class Variations(Model):
    file: InsidePath  # with excerpts of the model's outputs
    cases: Annotated[Tuple[Variation, ...], Field(min_length=1)]


class Manifest(Model):
    format: Literal[1, 2, 3]
    fingerprint: Digest
    environment: Dict[str, str]
    model: Optional[ModelRecord] = None
    variations: Optional[Variations] = None  # from format 3 on
    crops: Optional[CropsRecord] = None
    file_kinds: Tuple[Kind, ...] = ()  # those that code must read
    file_kinds_left_out: Optional[Tuple[Kind, ...]] = None  # from format 3 on
    file_kinds_seen: Tuple[Kind, ...] = ()  # among the user's images
    coverage: Optional[Coverage] = None
    warp_coverage: Optional[Dict[RegionKind, Coverage]] = None
    cases: Annotated[Tuple[Case, ...], Field(min_length=1)]
    files: Dict[InsidePath, Digest]

    def _used_files(self) -> Iterator[Optional[str]]:
        yield from (SPEC, TABLE, ATTRIBUTES)
        if self.model:
            yield from (self.model.file, self.model.joined)
        if self.variations:
            yield self.variations.file
        for case in self.cases:
            yield from (case.input, case.decoded, case.pixels, *case.outputs.values())

    @model_validator(mode="after")
    def _whole(self) -> "Manifest":
        for path in self._used_files():
            if path is not None and path not in self.files:
                raise SpecError(f"{path} is used but has no checksum", ["files"])
        if not any(case.pixels for case in self.cases):
            raise SpecError("no case has its pixels stored", ["cases"])
        if len({case.name for case in self.cases}) != len(self.cases):
            raise SpecError("two cases have the same name", ["cases"])
        for index, case in enumerate(self.cases):
            may_have_none = not case.pixels or (case.is_probe and self.format > 1)
            has_all = set(case.outputs) == set(self.model.outputs if self.model else ())
            if not (has_all or (may_have_none and not case.outputs)):
                raise SpecError("these are not the model's outputs", ["cases", index, "outputs"])
        images = {case.name for case in self.cases if case.outputs}
        if self.variations and not {variation.of for variation in self.variations.cases} <= images:
            raise SpecError("a variation is of no case with outputs", ["variations"])
        if self.model and not any(case.outputs for case in self.cases):
            raise SpecError("no case has the model's outputs", ["cases"])
        return self


def array_digest(array: np.ndarray) -> str:
    """SHA-256 of the values in row-major order, little-endian."""
    digest = hashlib.sha256()
    for start in range(0, len(array), 256):  # so that a view of a large photo is never copied whole
        digest.update(contiguous(array[start : start + 256]).astype(array.dtype.newbyteorder("<"), copy=False).data)
    return digest.hexdigest()


def text_digest(content: bytes) -> str:
    """CRLF counts as LF, so that a checkout on Windows is no damage."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def seal_of(manifest: bytes) -> bytes:
    """The line that `sha256sum manifest.json` prints."""
    return f"{text_digest(manifest)}  {MANIFEST}\n".encode()


def file_digest(folder: Path, name: str) -> str:
    if name not in _TEXT_FILES:
        return sha256_of(folder / name)
    with (folder / name).open("rb") as stream:
        return text_digest(stream.read(2**26))
