"""OpenMMLab's config files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._support import jsontext
from .._support.extras import require
from .._support.files import decode_text, read_bytes
from ..errors import InputError, first_line


def read_config(name: str) -> list[Any]:
    """The test pipeline and the data preprocessor."""
    path = Path(name)
    text = decode_text(read_bytes(path), path)
    if path.suffix.lower() == ".json":
        config = jsontext.parse(text, path)
    else:
        reader = require("mmengine", "a config that is not JSON").Config
        try:
            config = reader.fromfile(str(path)).to_dict()
        except Exception as error:  # a config is a program
            raise InputError(f"{path}: can't be read as a config ({first_line(error)})") from error
    pipeline = pipeline_of(config) if isinstance(config, dict) else None
    if not pipeline:
        raise InputError(f"{path}: test_pipeline: this key is required", "add it")
    return [pipeline, preprocessor_of(config)]


def pipeline_of(config: dict[str, Any]) -> Any:
    """What the test loader's data set runs, which may be wrapped in others, or else the top-level test_pipeline."""
    part = config.get("test_dataloader") or config.get("val_dataloader")
    while isinstance(part, (dict, list, tuple)) and part:
        if isinstance(part, dict) and part.get("pipeline"):
            return part["pipeline"]
        part = part.get("dataset") or part.get("datasets") if isinstance(part, dict) else part[0]
    return config.get("test_pipeline")


def preprocessor_of(config: dict[str, Any]) -> Any:
    """As in MMEngine's runner, the model's own wins over the top-level one."""
    model = config["model"] if isinstance(config.get("model"), dict) else {}
    passes_bytes = {"type": "BaseDataPreprocessor"} if model.get("type") == "Detectron2Wrapper" else None
    return model.get("data_preprocessor") or config.get("data_preprocessor") or passes_bytes
