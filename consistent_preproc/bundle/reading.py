"""Opening a bundle. Nothing in it is used before every checksum has held."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from pathlib import Path
from typing import Callable, Iterable, Iterator

import numpy as np

from .._support import jsontext
from .._support.files import PathLike, as_path, decode_text, read_bytes
from .._support.tensorfiles import read_npy
from ..backends.reference import run_stages
from ..errors import UPGRADE, BundleError, InputError, UnavailableError, UnknownNameError, first_line, without_caveats
from ..inputs import Frame, to_frame
from ..pipeline import Pipeline
from ..plan import Size, make_plan
from ..plan.ops.normalize import lookup_table
from ..results.report import Check
from ..runtimes import Runtime
from ..spec import Decode, Spec
from ..spec.storage import read_spec
from .manifest import (
    ATTRIBUTES,
    FORMAT,
    MANIFEST,
    SEAL,
    SPEC,
    TABLE,
    Case,
    Manifest,
    array_digest,
    file_digest,
    seal_of,
)
from .output_files import read_output
from .rawframes import as_frame, generated_array, raw_array
from .upgrade import upgrade

_PLAIN_MODELS = ".onnx", ".tflite", ".xml", ".param", ".mnn"
_FIX = "copy the bundle again, or record a new one"


def shipped_bundles() -> list[Path]:
    """The bundles that come with the package: inside it when installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    root = package / "golden" if (package / "golden").is_dir() else package.parent / "golden"
    folders = sorted(path for path in root.glob("[!_.]*") if path.is_dir())
    if not folders:
        raise BundleError("the bundles that ship with the package are missing", "install it again", root)
    return folders


def _written_by_a_newer_release(error: UnknownNameError, source: str) -> UnknownNameError:
    """The file's checksum has held, so a name that we don't know is neither damage nor a typing mistake."""
    return UnknownNameError(error.problem, error.field, source, f"a newer release wrote it, so {UPGRADE}")


def _as_bundle_error(error: InputError) -> BundleError:
    error.advice = ""  # which is for a file of the user's own
    return BundleError(error.without_source, _FIX, error.source)


class Bundle:
    """A bundle whose files have been checked. Raises BundleError if it is damaged or mixed up.

    `cases` are those with stored pixels, and `model_cases` those of them with the model's outputs. `all_cases` adds
    those that keep only a hash.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = as_path(folder)
        if not self.folder.is_dir():
            found = "is a file, not a bundle's folder" if self.folder.exists() else "no such folder"
            raise InputError(found, "check the path, or record a bundle with make-golden", folder)
        if not any(os.path.lexists(self.folder / name) for name in (MANIFEST, SEAL, TABLE)):
            raise InputError(f"is not a bundle, having no {MANIFEST}", "record one with make-golden", folder)
        self.manifest = self._read_manifest()
        # .gitattributes is only for git, and many ways of copying a folder leave hidden files out.
        self.checked_files = [name for name in self.manifest.files if name != ATTRIBUTES]
        with self._as_damage():
            self._check_files()
            self.spec: Spec = read_spec(self.folder / SPEC)
            self._table = read_npy(self.folder / TABLE)
            own_table = lookup_table(self.spec.normalize, self.spec.output)
            same_form = (self._table.shape, self._table.dtype) == (own_table.shape, own_table.dtype)
            if self.spec.fingerprint != self.manifest.fingerprint or not same_form:
                raise self._damage(SPEC, "is not the spec that the cases were recorded with")
            self._check_models()
            contents = upgrade(self.manifest, self.spec, self.folder)
        cases, self.model, self.kind_rules, self.turned_by_xmp = contents
        self._take_cases(cases)

    def _take_cases(self, cases: Iterable[Case]) -> None:
        self.all_cases = tuple(cases)
        self.cases = tuple(case for case in self.all_cases if case.pixels)
        self.model_cases = tuple(case for case in self.cases if case.outputs)

    @property
    def files_check(self) -> Check:
        """A Bundle exists only once its checksums have held."""
        return Check("files", "passed", f"{len(self.checked_files)} checksums match", len(self.checked_files))

    def converted(self, spec: Spec, convert: Callable[[np.ndarray], np.ndarray]) -> Bundle:
        """The same cases for a spec with the same steps, whose tensors `convert` makes of the recorded ones."""
        other = copy.copy(self)
        vars(other).pop("oracle", None)
        other.spec, other._table = spec, lookup_table(spec.normalize, spec.output)
        tensors = ((case, convert(self.tensor(case))) for case in self.all_cases)
        other._take_cases(
            [case.replace(tensor_shape=new.shape, tensor_sha256=array_digest(new)) for case, new in tensors]
        )
        return other

    def path(self, case: Case) -> Path:
        assert case.input is not None, "a generated frame has no file"
        return self.folder / case.input

    def array(self, case: Case) -> np.ndarray:
        """A frame's samples, with its rows `pitch` apart."""
        assert case.raw is not None, "an image file has no layout"
        with self._as_damage():
            if case.seed is None:
                return raw_array(read_bytes(self.path(case)), case.raw)
            return generated_array(case.raw, case.seed)

    def frame(self, case: Case) -> Frame:
        """The case's input as this machine reads it, before any crop."""
        if case.raw is not None:
            with self._as_damage():
                return as_frame(self.array(case), case.raw, self.spec.decode)
        policy = self.spec.decode
        with without_caveats():
            is_turned = case.name in self.turned_by_xmp
            return to_frame(self.path(case), policy.replace(exif="apply_with_xmp") if is_turned else policy)

    def recorded_frame(self, case: Case) -> Frame | None:
        """The input as it was read when it was recorded. None if it isn't stored and decodes otherwise here."""
        if case.raw:
            return self.frame(case)
        if case.decoded:
            return Frame.of_pixels(self._stored_pixels(case.decoded, case.decoded_sha256))
        with contextlib.suppress(InputError, UnavailableError):
            frame = self.frame(case)
            if self.decodes_as_recorded(case, frame):
                return frame
        return None

    def decodes_as_recorded(self, case: Case, frame: Frame) -> bool:
        """A generated frame has no hash of its own. Its tensor's covers it."""
        has_no_hash = case.decoded_sha256 is None
        return frame.size == case.decoded_size and (has_no_hash or array_digest(frame.rgb()) == case.decoded_sha256)

    def pixels(self, case: Case) -> np.ndarray:
        """The RGB pixels after the last step, as they were recorded."""
        if case.pixels:
            return self._stored_pixels(case.pixels, case.pixels_sha256)
        pipeline, _ = self.recomputed(case)
        return pipeline.with_spec(self.spec.geometry_only()).run_frame(self._source(case))

    def tensor(self, case: Case) -> np.ndarray:
        """The recorded tensor: put together from the recorded pixels and table, or else computed again."""
        if case.pixels is None:
            return self.recomputed(case)[1]
        with self._as_damage():
            _, lookup, on_values = make_plan(self.spec, self.source_size(case), case.warp).split()
        # The recorded table is the whole formula's, of which a float resize takes only a part.
        stages = [lookup if self.spec.floats else lookup._replace(table=self._table), *on_values]
        with contextlib.suppress(ValueError):  # pixels of another shape
            tensor = np.ascontiguousarray(run_stages(self.pixels(case), stages))
            if self.is_recorded_tensor(case, tensor):
                return tensor
        raise self._damage(case.pixels, "does not give the recorded tensor")

    def recomputed(self, case: Case) -> tuple[Pipeline, np.ndarray]:
        """The fastest backend whose tensor has the recorded hash on this machine, and that tensor."""
        source = self._source(case)
        for backend in (None, "reference"):
            pipeline = Pipeline(self.spec, backend=backend)
            with self._as_damage():
                tensor = pipeline.run_frame(source)
            if self.is_recorded_tensor(case, tensor):
                return pipeline, tensor
        raise UnavailableError(f"no backend on this machine gives the recorded tensor of {case.name}")

    @functools.cached_property
    def oracle(self) -> Pipeline:
        """The fastest backend that gives every recorded tensor on this machine, and so speaks for other inputs too."""
        for backend in (None, "reference"):
            pipeline = Pipeline(self.spec, backend=backend)
            frames = ((case, self.recorded_frame(case)) for case in self.all_cases)
            tensors = ((case, pipeline.run_frame(self.cropped(case, frame))) for case, frame in frames if frame)
            if all(self.is_recorded_tensor(case, tensor) for case, tensor in tensors):
                return pipeline
        raise UnavailableError("no backend on this machine gives the recorded tensors, so none can judge other cases")

    def _source(self, case: Case) -> Frame:
        frame = self.recorded_frame(case)
        if frame is None:
            raise UnavailableError(f"{case.name} decodes differently here, and its recorded pixels are not stored")
        return self.cropped(case, frame)

    def is_recorded_tensor(self, case: Case, tensor: np.ndarray) -> bool:
        same_form = (tensor.shape, tensor.dtype) == (case.tensor_shape, self._table.dtype)
        return same_form and array_digest(tensor) == case.tensor_sha256

    def outputs(self, case: Case) -> dict[str, np.ndarray]:
        """The model's recorded outputs for a batch of one."""
        names = self.model.outputs if self.model and case.outputs else ()
        with self._as_damage():
            return {name: read_output(self.folder / case.outputs[name]) for name in names}

    def cropped(self, case: Case, frame: Frame) -> Frame:
        with self._as_damage():
            return frame.at_box(self.spec, case.box) if case.box else frame._replace(matrix=case.warp)

    def source_size(self, case: Case) -> Size:
        return self.cropped(case, Frame("rgb", (), case.decoded_size)).size

    def _stored_pixels(self, name: str, digest: str | None) -> np.ndarray:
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
            problem = f"this release reads formats up to {FORMAT}, not {fields['format']}"
            raise UnknownNameError(problem, ["format"], self.folder / MANIFEST, UPGRADE)
        try:
            return Manifest(**fields)
        except UnknownNameError as error:
            raise _written_by_a_newer_release(error, str(self.folder / MANIFEST)) from None
        except InputError as error:
            raise _as_bundle_error(error.at(self.folder / MANIFEST)) from None

    def _check_files(self) -> None:
        for name in self.checked_files:
            self._checked_path(name)
            if file_digest(self.folder, name) != self.manifest.files[name]:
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
            is_plain = "/" not in name and name.endswith(_PLAIN_MODELS)
            info = Runtime().describe(self.folder / name) if is_plain else None
            if info is None or info.loads_code:
                raise self._damage(name, "is not a plain model at the top of the bundle, without compiled code")
            for side_file in info.side_files - self.manifest.files.keys():
                raise self._damage(name, f"takes weights from {side_file!r}, which is not a file of the bundle")
            if info.has_other_spec_than(self.spec):
                raise self._damage(name, "was exported for another spec")

    def _damage(self, name: str, problem: str) -> BundleError:
        return BundleError(problem, _FIX, self.folder / name)

    @contextlib.contextmanager
    def _as_damage(self) -> Iterator[None]:
        """Inside a bundle, a file that can't be read is damage and not bad usage."""
        try:
            yield
        except UnknownNameError as error:
            raise _written_by_a_newer_release(error, error.source) from None
        except InputError as error:
            raise _as_bundle_error(error) from error
        except OSError as error:
            raise BundleError(f"can't be read ({first_line(error)})", _FIX, error.filename) from error
