"""A pipeline from wherever a spec is stored."""

from __future__ import annotations

from .._support.files import PathLike, as_path
from ..errors import InputError
from ..pipeline import Pipeline
from ..spec import Spec
from ..spec.storage import read_spec


def load(
    path: PathLike, *, backend: str | None = None, model: PathLike | None = None, model_input: str | None = None
) -> Pipeline:
    """The pipeline of a spec file, a bundle's folder, or an ONNX file that this package exported.

    With a bundle and a `model`, its tensor is that file's input: in its layout, with its type and quantisation.
    `model_input` is as in `check_parity`.
    """
    if model is None and model_input is not None:
        raise InputError("model_input says how to read a file", "name that with model=")
    if model is None:
        return Pipeline(_spec_at(path), backend=backend)
    from ..adapters import Reading
    from .models import ModelChoice, inputs_of
    from .reading import Bundle

    inputs = inputs_of(Bundle(path), ModelChoice(model, reading=Reading.of(model_input)))
    return Pipeline(inputs.image.exact_spec(), backend=backend)


def _spec_at(path: PathLike) -> Spec:
    location = as_path(path)
    if location.is_dir():
        from .reading import Bundle

        return Bundle(location).spec
    if location.suffix.lower() == ".onnx":
        from ..runtimes.onnx_file import read_model_info

        spec = read_model_info(location).spec
        if spec is None:
            raise InputError("has no spec in its metadata; only export() and export-onnx write one there", source=path)
        return spec
    return read_spec(location)
