"""Writing a bundle's files. The expected values come from the reference backend, which is the definition."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import re
import unicodedata
import warnings
from pathlib import Path, PurePosixPath
from typing import Any, Callable, Iterable, Mapping, Sequence

import numpy as np

from .._support import jsontext
from .._support.environment import describe_environment
from .._support.files import read_bytes
from .._support.tensorfiles import npy_bytes
from ..backends.reference import run_stages
from ..errors import Caveat, InputError, LimitError, without_caveats
from ..inputs import FORMATS, Frame
from ..inputs.decoding import decode_frame
from ..inputs.encoding import encoded
from ..inputs.kinds import Kind, KindRules, UnmatchedError, in_order, kinds_of, usual_kinds
from ..inputs.loaders import require_known_loader
from ..inputs.readers import SIGNATURE_BYTES, reader_for
from ..inputs.samples import Sample
from ..inputs.stripping import without_metadata
from ..mistakes import probes
from ..mistakes.kind_probes import kind_probes, size_for_kinds
from ..plan import Size, make_plan
from ..plan.matrices import Matrix
from ..plan.ops.normalize import lookup_table
from ..spec import Spec
from ..spec.storage import spec_text
from ..spec.wording import by
from . import choosing, rawframes
from .choosing import Box
from .manifest import (
    ATTRIBUTES,
    FORMAT,
    MANIFEST,
    SEAL,
    SEED,
    SPEC,
    TABLE,
    Case,
    Coverage,
    CropsRecord,
    FoundBox,
    Manifest,
    ModelRecord,
    RawLayout,
    RegionKind,
    TiledBox,
    Variations,
    array_digest,
    file_digest,
    seal_of,
)
from .output_files import output_file

RunModel = Callable[[np.ndarray, Size], Mapping[str, np.ndarray]]

_MATRIX_KINDS: tuple[RegionKind, ...] = ("affine", "perspective")
_SUFFIXES = {"Jpeg": ".jpg", "Tiff": ".tif"}
_LOSSY = ("Jpeg", "WebP", "Heic", "Avif")
# Decoded, a large photo would take ten times its file's space.
_LARGEST_STORED_DECODE = 2_000_000
_SMALLEST_FRAME = 32  # that has room for every box
# A YOLO head has 3 MB of outputs. The user's images always get theirs, and the probes what is left of this.
_OUTPUT_BYTES, _FEWEST_PROBES_WITH_OUTPUTS = 32_000_000, 2


class Recorder:
    """Fills an empty folder, case by case. `run_model` takes a tensor and its source's size.

    The cases that are for mistakes and kinds of file are many, so they keep only a hash, and the model skips them.
    """

    def __init__(self, folder: Path, spec: Spec, run_model: RunModel | None = None, image_count: int = 0) -> None:
        self.folder = folder
        self._spec = spec
        self._run_model = run_model
        self._image_count = image_count
        self._probes_with_outputs = self._output_bytes = 0
        self._cases: dict[str, Case] = {}
        self._coverage: Coverage | None = None
        self._warp_coverage: dict[RegionKind, Coverage] = {}
        self._kinds_seen: set[Kind] = set()
        self._frame_files: dict[bytes, str] = {}

    def add_all_probes(self, frame_sizes: Sequence[Size] = ()) -> None:
        for size in frame_sizes:
            make_plan(self._spec, size)  # says why, if the spec can't take it
        self.add_probes(probes.lossless_probes(self._spec))
        self.add_probes(probes.jpeg_probes(self._spec))
        self.add_probes(probes.camera_probe(self._spec))
        self._add_stored_frames()
        self._add_kinds_of_file()
        search = choosing.exposing_sizes(self._spec.geometry_only().steps, tuple(frame_sizes), bool(self._spec.floats))
        self._coverage = choosing.coverage_of(search)
        for size in search.sizes:
            self._add_on_every_route(size)
        self._add_other_formats_and_boxes()
        self.add_warps()
        self._add_exposing_warps(frame_sizes)
        if not any(case.pixels for case in self._cases.values()):
            raise InputError("the spec's steps leave nothing of any probe image", "check its crops")

    def add_probes(self, images: Iterable[probes.Probe]) -> None:
        for probe in images:
            self._add_file(probe.name, probe.encoded(), kind="exif" if probe.orientation != 1 else None)

    def add_warps(self) -> None:
        """Cases that bring their own matrix, if the spec has a warp to take it."""
        warp, size = self._spec.warp, self._frame_size()
        if warp:
            for kind in _MATRIX_KINDS:
                self._add_regions(choosing.plain_matrices(size, warp.size, kind), ("bgr", "nv12"))

    def _add_exposing_warps(self, frame_sizes: Sequence[Size]) -> None:
        warp = self._spec.warp
        kinds: list[RegionKind] = [*_MATRIX_KINDS, "boxes"]
        for kind in kinds:
            if warp and (kind != "boxes" or warp.by.rule == "box"):
                regions, self._warp_coverage[kind] = choosing.exposing_regions(self._spec, kind, frame_sizes)
                self._add_regions(regions, ("bgr",))

    def _add_regions(self, regions: Iterable[choosing.Region], formats: Sequence[str]) -> None:
        for (label, size, matrix, box), format in itertools.product(regions, formats):
            self._add_generated(rawframes.camera_layout(format, size), box, label, warp=None if box else matrix)

    def add_probes_of_size(self, size: Size, matrix: str | None, yuv_range: str | None) -> None:
        """Cases for a graph that takes only this size. With a matrix and range, it takes NV12."""
        if matrix is None:
            self.add_probes(probes.sized_probes(size))
            return
        wanted = rawframes.camera_layout("nv12", size, matrix, yuv_range)
        _, layout, content = next(frame for frame in rawframes.stored_frames(size) if frame[1] == wanted)
        self._add_stored_frame("input-size-nv12", self._write("inputs/input-size-nv12.raw", content), layout)

    def add_images(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            try:
                self._add_image(sample)
                require_known_loader(sample, self._spec.decode)
            except (InputError, LimitError) as error:
                raise error.at(sample.where) from None

    def _add_image(self, sample: Sample) -> None:
        bare = dataclasses.replace(sample, source=PurePosixPath(sample.source).name)  # a folder's name may be private
        name, origin = self._unused_name("image", bare.stem), bare.name.encode("utf-8", "replace").decode()
        if sample.path and sample.is_image_file:
            content = read_bytes(sample.path)
            frame = decode_frame(content, self._spec.decode, str(sample.path))
            content = without_metadata(content, frame, self._spec.decode, str(sample.path))
            self._add_decoded(name, content, frame, origin=origin, in_full=True)
            self._kinds_seen.update(kinds_of(content))
            return
        frame = sample.frame(self._spec.decode)
        if rawframes.is_stored_raw(frame):
            self._add_own_frame(name, *rawframes.stored_form(frame), origin=origin)
            return
        if frame.yuv:
            warnings.warn(f"{sample.source}: has an odd side, so the bundle keeps it as RGB", Caveat, stacklevel=2)
        self._add_decoded(name, encoded(frame.rgb(), "PNG"), frame, origin=origin, in_full=True)

    def set_tiled(self, name: str, boxes: Sequence[TiledBox]) -> None:
        self._cases[name] = self._cases[name].replace(tiled=boxes)

    def add_crop(self, frame: Frame, origin: str, found: FoundBox) -> None:
        """Of the frame it keeps only what the box needs. That starts at even places, so the box rounds as it did."""
        rows, columns = slice(0, None), slice(0, None)
        if not self._spec.warp:  # which looks beyond the box
            rows, columns = frame.with_context(*frame.crop(found.box).covered())
        left, top, right, bottom = found.box
        box = left - columns.start, top - rows.start, right - columns.start, bottom - rows.start
        name = self._unused_name("box", origin)
        try:
            self._add_own_frame(name, *rawframes.stored_form(frame, rows, columns), box, origin=origin, found=found)
        except (InputError, LimitError) as error:
            raise error.at(origin) from None

    def _add_own_frame(
        self, name: str, array: np.ndarray, layout: RawLayout, box: Box | None = None, **fields: Any
    ) -> None:
        content = rawframes.raw_bytes(array, layout)
        digest = hashlib.sha256(content).digest()
        if digest not in self._frame_files:  # a spec that warps each box needs the whole frame for all of them
            self._frame_files[digest] = self._write(f"inputs/{name}.raw", content)
        self._add_stored_frame(name, self._frame_files[digest], layout, box, **fields)

    def finish(
        self,
        model: ModelRecord | None = None,
        kinds: KindRules | None = None,
        crops: CropsRecord | None = None,
        variations: Variations | None = None,
    ) -> None:
        """Checksums everything in the folder. Until its last write, the folder does not verify."""
        self._write(SPEC, spec_text(self._spec).encode())
        self._write(TABLE, npy_bytes(lookup_table(self._spec.normalize, self._spec.output)))
        self._write(ATTRIBUTES, b"* -text\n")
        names = sorted(path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*") if path.is_file())
        names = [name for name in names if name not in (MANIFEST, SEAL)]
        is_new = variations or (kinds and kinds.left_out) or (model and model.needs_format_3)
        kinds = kinds or KindRules(usual_kinds(self._spec))
        manifest = Manifest(
            format=FORMAT if is_new else 2,  # the oldest that holds it, which older devices read too
            fingerprint=self._spec.fingerprint,
            environment=describe_environment(),
            model=model,
            variations=variations,
            crops=crops,
            file_kinds=kinds.required,
            file_kinds_left_out=kinds.left_out or None,
            file_kinds_seen=in_order(self._kinds_seen),
            coverage=self._coverage,
            warp_coverage=self._warp_coverage or None,
            cases=list(self._cases.values()),
            files={name: file_digest(self.folder, name) for name in names},
        )
        content = jsontext.dump(manifest.model_dump(exclude_none=True)).encode()
        self._write(MANIFEST, content)
        self._write(SEAL, seal_of(content))

    def _add_kinds_of_file(self) -> None:
        size = size_for_kinds(self._spec)
        if size:
            for probe in kind_probes(size, self._spec.decode.window):
                self._add_file(probe.name, probe.content, kind=probe.kind, in_full=False)

    def _add_on_every_route(self, size: Size) -> None:
        if size == choosing.LARGE_FRAME and probes.plan_if_possible(self._spec, choosing.PHOTO):
            file = probes.photo_probe(choosing.PHOTO)
        else:
            file = probes.size_probe(size, SEED)
        self._add_file(file.name, file.encoded(), in_full=False)
        self._add_generated(rawframes.camera_layout("bgr", size))
        if size[0] % 2 == size[1] % 2 == 0:
            self._add_generated(rawframes.camera_layout("nv12", size))
        frame, box = choosing.crop_of_size(size)
        self._add_generated(rawframes.camera_layout("bgr", frame), box, by(size))

    def _add_other_formats_and_boxes(self) -> None:
        height, width = self._frame_size()
        for format in FORMATS:
            self._add_generated(rawframes.camera_layout(format, (height, width)))
        self._add_generated(rawframes.camera_layout("bgr", (height, width)), label="flat", seed=probes.FLAT_SEED)
        if probes.plan_if_possible(self._spec, (height, width)):
            flat = probes.Probe("flat", probes.pattern((height, width), 3, probes.FLAT_SEED))
            self._add_file("flat", flat.encoded(), in_full=False)
        frame, box = choosing.crop_of_size((height, width))
        self._add_generated(rawframes.camera_layout("bgr", frame), box, "flat", probes.FLAT_SEED)
        for label, box in choosing.exposing_boxes((height, width)):
            for format in ("bgr", "nv12"):
                self._add_generated(rawframes.camera_layout(format, (height, width)), box, label)

    def _frame_size(self) -> Size:
        height, width = (max(side // 2 * 2, _SMALLEST_FRAME) for side in probes.scaled_size(self._spec, 1.2, 1.6))
        return height, width

    def _add_generated(
        self, layout: RawLayout, box: Box | None = None, label: str = "", seed: str = SEED, warp: Matrix | None = None
    ) -> None:
        array = rawframes.generated_array(layout, seed)
        frame = rawframes.as_frame(array, layout, self._spec.decode)._replace(matrix=warp)
        kind = "crop" if box else "warp" if warp else "frame"
        name = f"{kind}-{rawframes.layout_words(layout)}-{label or by(layout.size)}"
        if probes.plan_if_possible(self._spec, frame.at_box(self._spec, box).size if box else frame.size, warp):
            self._add(name, frame, box, in_full=False, origin="probe", seed=seed, raw=layout, warp=warp)

    def _add_stored_frames(self) -> None:
        for name, layout, content in rawframes.stored_frames(probes.scaled_size(self._spec, 0.8, 1.1)):
            height, width = layout.size
            # Edges on a half, which round to even, and a box that starts on odd pixels and leaves the frame.
            boxes = {
                "frame-bgr": (width // 8 + 0.5, height // 8 + 0.5, width * 7 // 8 + 1.5, height * 7 // 8 + 1.5),
                "frame-nv12-bt601-limited": (width // 4 | 1, -3.2, width + 5.7, height * 3 // 4 + 1),
            }
            if not probes.plan_if_possible(self._spec, layout.size):
                continue
            path = self._write(f"inputs/frame-{layout.format}.raw", content)
            frame = self._add_stored_frame(name, path, layout)
            if name in boxes and probes.plan_if_possible(self._spec, frame.at_box(self._spec, boxes[name]).size):
                self._add_stored_frame(f"crop-{layout.format}", path, layout, boxes[name])

    def _add_stored_frame(
        self, name: str, path: str, layout: RawLayout, box: Box | None = None, origin: str = "probe", **fields: Any
    ) -> Frame:
        array = rawframes.raw_array(read_bytes(self.folder / path), layout)
        frame = rawframes.as_frame(array, layout, self._spec.decode)
        digest = array_digest(frame.rgb())
        self._add(
            name, frame, box, in_full=True, origin=origin, input=path, raw=layout, decoded_sha256=digest, **fields
        )
        return frame

    def _add_file(self, name: str, content: bytes, kind: Kind | None = None, in_full: bool = True) -> None:
        try:
            with without_caveats():
                frame = decode_frame(content, self._spec.decode, name)
        except UnmatchedError:  # the spec has no right answer for this probe
            return
        self._add_decoded(name, content, frame, origin="probe", kind=kind, in_full=in_full)

    def _add_decoded(
        self, name: str, content: bytes, frame: Frame, *, origin: str, in_full: bool, kind: Kind | None = None
    ) -> None:
        reader = reader_for(content[:SIGNATURE_BYTES]) or ""
        path = self._write(f"inputs/{name}{_SUFFIXES.get(reader, '.' + reader.lower())}", content)
        is_small = origin == "probe" or frame.size[0] * frame.size[1] <= _LARGEST_STORED_DECODE
        decoded = None
        if in_full and reader in _LOSSY and is_small:
            decoded = self._write_png(f"expected/{name}.decoded.png", frame.rgb())
        fields = {"input": path, "decoded": decoded, "decoded_sha256": array_digest(frame.rgb())}
        self._add(name, frame, None, in_full=in_full, origin=origin, kind=kind, **fields)

    def _add(self, name: str, frame: Frame, box: Box | None, *, in_full: bool, **fields: Any) -> None:
        source = frame.at_box(self._spec, box) if box else frame
        on_pixels, lookup, on_values = make_plan(self._spec, source.size, source.matrix).split()
        pixels = run_stages(source.rgb(), on_pixels)
        tensor = np.ascontiguousarray(run_stages(pixels, [lookup, *on_values]))
        if in_full:
            fields["pixels"] = self._write_png(f"expected/{name}.pixels.png", pixels)
            fields["pixels_sha256"] = array_digest(pixels)
            if fields["origin"] != "probe" or self._has_room_for_a_probes_outputs():
                fields["outputs"] = self._write_outputs(name, tensor, source.size)
                self._probes_with_outputs += fields["origin"] == "probe"
        self._cases[name] = Case(
            name=name,
            box=box,
            decoded_size=frame.size,
            tensor_shape=tensor.shape,
            tensor_sha256=array_digest(tensor),
            **fields,
        )

    def _has_room_for_a_probes_outputs(self) -> bool:
        total = (self._probes_with_outputs + 1 + self._image_count) * self._output_bytes
        return total <= _OUTPUT_BYTES or self._probes_with_outputs < _FEWEST_PROBES_WITH_OUTPUTS

    def _write_outputs(self, name: str, tensor: np.ndarray, source_size: Size) -> dict[str, str]:
        outputs = self._run_model(tensor, source_size) if self._run_model else {}
        self._output_bytes = sum(values.nbytes for values in outputs.values())
        paths = {}
        for index, (output, values) in enumerate(outputs.items()):
            if not np.isfinite(values).all():
                raise InputError(f"the model's output {output!r} is NaN or infinite on {name}", "fix the model first")
            suffix, content = output_file(values)
            paths[output] = self._write(f"expected/{name}.output-{index}{suffix}", content)
        return paths

    def _unused_name(self, kind: str, stem: str) -> str:
        """Lower-case ASCII, so that it survives any file system and locale."""
        plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
        name = f"{kind}-" + (re.sub(r"[^a-z0-9_]+", "-", plain)[-80:].strip("-") or "unnamed")
        while name in self._cases:
            name = f"{name}-{len(self._cases)}"
        return name

    def _write_png(self, name: str, pixels: np.ndarray) -> str:
        return self._write(name, encoded(pixels, "PNG"))

    def _write(self, name: str, content: bytes) -> str:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return name
