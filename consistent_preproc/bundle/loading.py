"""A pipeline from wherever a spec is stored."""

from __future__ import annotations

from .._support.files import PathLike, as_path
from ..errors import InputError
from ..pipeline import Pipeline
from ..spec.storage import read_spec


def load(path: PathLike, *, backend: str | None = None) -> Pipeline:
    """The pipeline of a spec file, a bundle's folder, or an ONNX file that this package exported."""
    location = as_path(path)
    if location.is_dir():
        from .reading import Bundle

        return Pipeline(Bundle(location).spec, backend=backend)
    if location.suffix.lower() == ".onnx":
        from ..runtimes.onnx_file import read_model_info

        spec = read_model_info(location).spec
        if spec is None:
            raise InputError("has no spec in its metadata; only export() and export-onnx write one there", source=path)
        return Pipeline(spec, backend=backend)
    return Pipeline(read_spec(location), backend=backend)
