"""What Ultralytics says of a model in the files that it exports."""

from __future__ import annotations

import json
import re

# Where it names the data set: by the key, the pattern of that place.
_DATA_SET = {
    "description": re.compile(" trained on .*", re.DOTALL),
    "args": re.compile(r"""(?<='data': )(\w*Path\()?('[^']*'|"[^"]*")\)?"""),
}


def metadata_in(text: bytes) -> dict[str, str]:
    """From JSON, in the form that an ONNX file has it. Raises ValueError if it is no JSON object."""
    fields = json.loads(text)
    if not isinstance(fields, dict):
        raise ValueError("it is not an object")
    return {key: str(value) for key, value in fields.items()}


def without_data_set(key: str, value: str) -> str:
    return _DATA_SET[key].sub("None" if key == "args" else "", value) if key in _DATA_SET else value
