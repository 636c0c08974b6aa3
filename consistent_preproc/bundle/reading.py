"""Opening a bundle. Nothing in it is used before every checksum has held."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Iterator

import numpy as np

from .. import jsontext
from ..backends.reference import write_tensor
from ..errors import BundleError, InputError, first_line
from ..files import PathLike, as_path, decode_text, read_bytes
from ..inputs import Frame, to_frame
from ..models.onnxfile import read_model_info
from ..plan import Size, make_plan
from ..plan.tables import lookup_table
from ..spec import Decode, Spec
from ..spec.storage import read_spec
from ..tensorfiles import read_npy
from .manifest import FORMAT, MANIFEST, SEAL, SPEC, TABLE, Case, Manifest, array_digest, file_digest, seal_of
from .rawframes import raw_frame

_MEND = "copy the bundle again, or record a new one"
# Its attributes name files for the runtime to load, which could be anywhere and hold compiled code.
_LOADS_CODE = "com.microsoft.EPContext"


def shipped_bundles() -> list[Path]:
    """The bundles that come with the package: inside it when installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    root = package / "golden" if (package / "golden").is_dir() else package.parent / "golden"
    folders = sorted(path for path in root.glob("[!_.]*") if path.is_dir())
    if not folders:
        raise BundleError(f"{root}: the bundles that ship with the package are missing; install it again")
    return folders


class Bundle:
    """A bundle whose files have been checked. Raises BundleError if it is damaged or mixed up."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = as_path(folder)
        if not self.folder.is_dir():
            found = "is a file, not a bundle's folder" if self.folder.exists() else "no such folder"
            raise InputError(f"{folder}: {found}; check the path, or record a bundle with make-golden")
        if not any(os.path.lexists(self.folder / name) for name in (MANIFEST, SEAL, TABLE)):
            raise InputError(f"{folder}: is not a bundle, having no {MANIFEST}; record one with make-golden")
        self.manifest = self._read_manifest()
        self.cases = self.manifest.cases
        with self._as_damage():
            self._check_files()
            self.spec: Spec = read_spec(self.folder / SPEC)
            self._table = read_npy(self.folder / TABLE)
            own_table = lookup_table(self.spec.normalize, self.spec.output)
            same_form = (self._table.shape, self._table.dtype) == (own_table.shape, own_table.dtype)
            if self.spec.fingerprint != self.manifest.fingerprint or not same_form:
                raise self._damage(SPEC, "is not the spec that the cases were recorded with")
            self._check_models()

    def frame(self, case: Case) -> Frame:
        """The case's input as this machine reads it, before any crop."""
        if case.raw is None:
            return to_frame(self.folder / case.input, self.spec.decode)
        with self._as_damage():
            return raw_frame(read_bytes(self.folder / case.input), case.raw)

    def recorded_frame(self, case: Case) -> Frame | None:
        """The input as it was read when it was recorded. None if it isn't stored and decodes otherwise here."""
        if case.raw:
            return self.frame(case)
        if case.decoded:
            return Frame.of_pixels(self._stored_pixels(case.decoded, case.decoded_sha256))
        with contextlib.suppress(InputError):
            frame = self.frame(case)
            if self.decodes_as_recorded(case, frame):
                return frame
        return None

    def decodes_as_recorded(self, case: Case, frame: Frame) -> bool:
        return frame.size == case.decoded_size and array_digest(frame.rgb()) == case.decoded_sha256

    def pixels(self, case: Case) -> np.ndarray:
        """The recorded RGB pixels after the last step."""
        return self._stored_pixels(case.pixels, case.pixels_sha256)

    def tensor(self, case: Case) -> np.ndarray:
        """The recorded tensor, put together from the recorded pixels and table."""
        with self._as_damage():
            plan = dataclasses.replace(make_plan(self.spec, self.source_size(case)), table=self._table)
        tensor = np.empty(plan.shape, plan.table.dtype)
        with contextlib.suppress(ValueError):  # pixels of another shape
            write_tensor(self.pixels(case), plan, tensor)
            if self.is_recorded_tensor(case, tensor):
                return tensor
        raise self._damage(case.pixels, "does not give the recorded tensor")

    def is_recorded_tensor(self, case: Case, tensor: np.ndarray) -> bool:
        same_form = (tensor.shape, tensor.dtype) == (case.tensor_shape, self._table.dtype)
        return same_form and array_digest(tensor) == case.tensor_sha256

    def outputs(self, case: Case) -> dict[str, np.ndarray]:
        """The model's recorded outputs for a batch of one."""
        names = self.manifest.model.outputs if self.manifest.model else ()
        with self._as_damage():
            return {name: read_npy(self.folder / case.outputs[name]) for name in names}

    def cropped(self, case: Case, frame: Frame) -> Frame:
        with self._as_damage():
            return frame.crop(case.box) if case.box else frame

    def source_size(self, case: Case) -> Size:
        return self.cropped(case, Frame("rgb", (), case.decoded_size)).size

    def _stored_pixels(self, name: str, digest: str) -> np.ndarray:
        with self._as_damage():
            pixels = to_frame(self.folder / name, Decode()).rgb()
        if array_digest(pixels) != digest:
            raise self._damage(name, "does not hold the recorded pixels")
        return pixels

    def _read_manifest(self) -> Manifest:
        with self._as_damage():
            content = read_bytes(self._checked_path(MANIFEST), "manifest_bytes")
            if read_bytes(self._checked_path(SEAL), "spec_bytes").replace(b"\r\n", b"\n") != seal_of(content):
                raise self._damage(MANIFEST, f"does not match its checksum in {SEAL}")
            fields = jsontext.parse(decode_text(content, self.folder / MANIFEST), self.folder / MANIFEST)
        if not isinstance(fields, dict):
            raise self._damage(MANIFEST, "is not a JSON object")
        if type(fields.get("format")) is int and fields["format"] > FORMAT:
            raise InputError(
                f"{self.folder / MANIFEST}: format: this release reads format {FORMAT}, not {fields['format']}; "
                "upgrade consistent-preproc"
            )
        try:
            return Manifest(**fields)
        except InputError as error:
            raise self._damage(MANIFEST, str(error).partition(";")[0]) from None

    def _check_files(self) -> None:
        for name, digest in self.manifest.files.items():
            self._checked_path(name)
            if file_digest(self.folder, name) != digest:
                raise self._damage(name, "does not match its checksum")

    def _checked_path(self, name: str) -> Path:
        path = self.folder / name
        if Path(os.path.realpath(self.folder)) not in Path(os.path.realpath(path)).parents:
            raise self._damage(name, "is a link that leads outside the bundle")
        if not path.is_file():
            raise self._damage(name, "is missing")
        return path

    def _check_models(self) -> None:
        record = self.manifest.model
        for name in filter(None, (record.file, record.joined) if record else ()):
            info = read_model_info(self.folder / name)
            if "/" in name or not name.endswith(".onnx") or _LOADS_CODE in info.operators:
                raise self._damage(name, "is not a plain ONNX graph at the top of the bundle")
            for side_file in info.side_files - self.manifest.files.keys():
                raise self._damage(name, f"takes weights from {side_file!r}, which is not a file of the bundle")
            if info.has_other_spec_than(self.spec):
                raise self._damage(name, "was exported for another spec")

    def _damage(self, name: str, problem: str) -> BundleError:
        return BundleError(f"{self.folder / name}: {problem}; {_MEND}")

    @contextlib.contextmanager
    def _as_damage(self) -> Iterator[None]:
        """Inside a bundle, a file that can't be read is damage and not bad usage."""
        try:
            yield
        except InputError as error:
            raise BundleError(f"{str(error).partition(';')[0]}; {_MEND}") from error
        except OSError as error:
            raise BundleError(f"{error.filename}: can't be read ({first_line(error)}); {_MEND}") from error
