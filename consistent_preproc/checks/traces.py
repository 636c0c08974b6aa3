"""The lines of a training run's trace. docs/training.md defines the format."""

from pathlib import Path
from typing import Dict, Literal, NamedTuple, Optional, Type, TypeVar

from .._support import jsontext
from .._support.files import decode_text, read_bytes
from ..errors import InputError, SpecError
from ..spec.base import Model

FORMAT = 1
Record = TypeVar("Record", bound=Model)


class Header(Model):
    """A trace's first line."""

    format: Literal[1]
    environment: Dict[str, str]
    weights: str


class StepRecord(Model):
    """Each further line. All but `step` and `loss_value` are hashes."""

    step: int
    inputs: str
    loss: str
    loss_value: str
    weights: Optional[str] = None
    generators: str


class Trace(NamedTuple):
    header: Header
    steps: Dict[int, StepRecord]


def read_trace(path: Path) -> Trace:
    lines = decode_text(read_bytes(path), path).split("\n")[:-1]  # a run that was killed can leave half a line
    if not lines:
        raise InputError("has no whole line, so it is no trace", "check the path", path)
    header = _record(Header, lines[0], f"{path}: line 1")
    steps = (_record(StepRecord, line, f"{path}: line {number}") for number, line in enumerate(lines[1:], 2))
    return Trace(header, {record.step: record for record in steps})


def _record(kind: Type[Record], line: str, where: str) -> Record:
    fields = jsontext.parse(line, where)
    if isinstance(fields, dict) and fields.get("format", FORMAT) != FORMAT:
        raise InputError(f"this release reads traces of format {FORMAT}", "upgrade consistent-preproc", where)
    try:
        return kind(**fields)
    except (SpecError, TypeError) as error:
        raise InputError(f"is not what RunTrace writes ({error})", "check the path", where) from None
