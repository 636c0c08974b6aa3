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
    if not isinstance(config, dict) or "test_pipeline" not in config:
        raise InputError(f"{path}: test_pipeline: this key is required; add it")
    # As MMEngine's runner does, the model's own preprocessor wins over the top-level one.
    model = config.get("model") if isinstance(config.get("model"), dict) else {}
    return [config["test_pipeline"], (model or {}).get("data_preprocessor") or config.get("data_preprocessor")]
