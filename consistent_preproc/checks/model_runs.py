"""What a result says of a model that ran."""

from __future__ import annotations

import os
from pathlib import Path

from .._support.files import sha256_of
from ..adapters import AdaptedModel
from ..results.report import ModelRun, median_ms
from ..runtimes.onnx_file import OnnxInfo


def run_of(model: AdaptedModel) -> ModelRun:
    info, path = model.info, Path(model.info.name)
    files = [path.name, *sorted(info.side_files)] if os.path.isfile(path) else []
    hashes = {name: sha256_of(path.parent / name) for name in files}
    session = model.session
    return ModelRun(info.name, hashes, session.description, model.contract, session.precision, median_ms(model.seconds))


def notes_on_contract(model: AdaptedModel) -> list[str]:
    """None for an ONNX file that takes and gives just what was recorded."""
    is_plain = isinstance(model.info, OnnxInfo) and not (model.is_adapted or model.inputs.others)
    return [] if is_plain else [f"{Path(model.info.name).name} {model.contract}."]
