"""Writing a bundle's files. The expected values come from the reference backend, which is the definition."""

from __future__ import annotations

import io
import re
import unicodedata
from pathlib import Path
from typing import Callable, Iterable, Mapping

import numpy as np
from PIL import Image

from .. import jsontext
from ..backends.reference import run_stages, write_tensor
from ..environment import describe_environment
from ..errors import InputError, LimitError
from ..files import read_bytes
from ..inputs import Frame
from ..inputs.decoding import decode_frame, reader_for
from ..inputs.folders import ImageFile
from ..plan import Size, make_plan
from ..plan.tables import lookup_table
from ..probes import Probe, camera_probe, jpeg_probes, lossless_probes, plan_if_possible, scaled_size, sized_probes
from ..spec import Spec
from ..spec.storage import spec_text
from ..tensorfiles import npy_bytes
from .manifest import (
    ATTRIBUTES,
    FORMAT,
    MANIFEST,
    SEAL,
    SPEC,
    TABLE,
    Case,
    Manifest,
    ModelRecord,
    RawLayout,
    array_digest,
    file_digest,
    seal_of,
)
from .rawframes import generated_frames, raw_frame

RunModel = Callable[[np.ndarray], Mapping[str, np.ndarray]]

_SUFFIXES = {"Jpeg": ".jpg", "Tiff": ".tif"}
_LOSSY = ("Jpeg", "WebP")
# Decoded, a large photo would take ten times its file's space.
_LARGEST_STORED_DECODE = 2_000_000


class Recorder:
    """Fills an empty folder, case by case. `run_model` takes a batch of one."""

    def __init__(self, folder: Path, spec: Spec, run_model: RunModel | None = None) -> None:
        self._folder = folder
        self._spec = spec
        self._run_model = run_model
        self._cases: dict[str, Case] = {}

    def add_all_probes(self) -> None:
        self.add_probes(lossless_probes(self._spec))
        self.add_probes(jpeg_probes(self._spec))
        self.add_probes(camera_probe(self._spec))
        self._add_frames_and_crops()

    def add_probes(self, probes: Iterable[Probe]) -> None:
        for probe in probes:
            self._add_file(probe.name, probe.encoded(), "probe", probe.file_name)

    def add_probes_of_size(self, size: Size, format: str) -> None:
        """Cases for a graph that takes only this size and format."""
        if format != "nv12":
            self.add_probes(sized_probes(size))
            return
        _, layout, content = next(frame for frame in generated_frames(size) if frame[1].format == format)
        path = self._write("inputs/input-size-nv12.raw", content)
        self._add("input-size-nv12", path, raw_frame(content, layout), "probe", raw=layout)

    def add_images(self, images: Iterable[ImageFile]) -> None:
        for image in images:
            origin = image.name.encode("utf-8", "replace").decode()
            self._add_file(self._unused_name(image.name), read_bytes(image.path), origin, str(image.path))

    def finish(self, model: ModelRecord | None = None) -> None:
        """Checksums everything in the folder. Until its last write, the folder does not verify."""
        self._write(SPEC, spec_text(self._spec).encode())
        self._write(TABLE, npy_bytes(lookup_table(self._spec.normalize, self._spec.output)))
        self._write(ATTRIBUTES, b"* -text\n")
        names = sorted(path.relative_to(self._folder).as_posix() for path in self._folder.rglob("*") if path.is_file())
        manifest = Manifest(
            format=FORMAT,
            fingerprint=self._spec.fingerprint,
            environment=describe_environment(),
            model=model,
            cases=list(self._cases.values()),
            files={name: file_digest(self._folder, name) for name in names},
        )
        content = jsontext.dump(manifest.model_dump(exclude_none=True)).encode()
        self._write(MANIFEST, content)
        self._write(SEAL, seal_of(content))

    def _add_file(self, name: str, content: bytes, origin: str, shown_as: str) -> None:
        frame = decode_frame(content, self._spec.decode, shown_as)
        kind = reader_for(content[:16]) or ""
        path = self._write(f"inputs/{name}{_SUFFIXES.get(kind, '.' + kind.lower())}", content)
        decoded = None
        if kind in _LOSSY and (origin == "probe" or frame.size[0] * frame.size[1] <= _LARGEST_STORED_DECODE):
            decoded = self._write_png(f"expected/{name}.decoded.png", frame.rgb())
        try:
            self._add(name, path, frame, origin, decoded=decoded)
        except (InputError, LimitError) as error:
            raise type(error)(f"{shown_as}: {error}") from error

    def _add_frames_and_crops(self) -> None:
        for name, layout, content in generated_frames(scaled_size(self._spec, 0.8, 1.1)):
            height, width = layout.size
            # Edges on a half, which round to even, and a box that starts on odd pixels and leaves the frame.
            boxes = {
                "frame-bgr": (width // 8 + 0.5, height // 8 + 0.5, width * 7 // 8 + 1.5, height * 7 // 8 + 1.5),
                "frame-nv12-bt601-limited": (width // 4 | 1, -3.2, width + 5.7, height * 3 // 4 + 1),
            }
            frame = raw_frame(content, layout)
            if not plan_if_possible(self._spec, frame.size):
                continue
            path = self._write(f"inputs/frame-{layout.format}.raw", content)
            self._add(name, path, frame, "probe", raw=layout)
            if name in boxes and plan_if_possible(self._spec, frame.crop(boxes[name]).size):
                self._add(f"crop-{layout.format}", path, frame, "probe", raw=layout, box=boxes[name])

    def _add(
        self,
        name: str,
        path: str,
        frame: Frame,
        origin: str,
        *,
        decoded: str | None = None,
        raw: RawLayout | None = None,
        box: tuple[float, float, float, float] | None = None,
    ) -> None:
        source = frame.crop(box) if box else frame
        plan = make_plan(self._spec, source.size)
        pixels = run_stages(source.rgb(), plan)
        tensor = np.empty(plan.shape, plan.table.dtype)
        write_tensor(pixels, plan, tensor)
        outputs = self._run_model(tensor[None]) if self._run_model else {}
        for output, values in outputs.items():
            if not np.isfinite(values).all():
                raise InputError(f"the model's output {output!r} is NaN or infinite on {name}; mend the model first")
        self._cases[name] = Case(
            name=name,
            input=path,
            origin=origin,
            raw=raw,
            box=box,
            decoded_size=frame.size,
            decoded_sha256=array_digest(frame.rgb()),
            decoded=decoded,
            pixels_sha256=array_digest(pixels),
            pixels=self._write_png(f"expected/{name}.pixels.png", pixels),
            tensor_shape=tensor.shape,
            tensor_sha256=array_digest(tensor),
            outputs={
                output: self._write(f"expected/{name}.output-{index}.npy", npy_bytes(values))
                for index, (output, values) in enumerate(outputs.items())
            },
        )

    def _unused_name(self, file_name: str) -> str:
        """Lower-case ASCII, so that it survives any file system and locale."""
        stem = unicodedata.normalize("NFKD", file_name.rpartition(".")[0] or file_name).encode("ascii", "ignore")
        name = "image-" + (re.sub(r"[^a-z0-9_]+", "-", stem.decode().lower())[-80:].strip("-") or "unnamed")
        while name in self._cases:
            name = f"{name}-{len(self._cases)}"
        return name

    def _write_png(self, name: str, pixels: np.ndarray) -> str:
        stream = io.BytesIO()
        Image.fromarray(np.ascontiguousarray(pixels)).save(stream, "PNG")
        return self._write(name, stream.getvalue())

    def _write(self, name: str, content: bytes) -> str:
        path = self._folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return name
