"""The command that copies a shipped example."""

from pathlib import Path

import typer

from .._support.files import write_bytes
from ..errors import InputError, choice
from ..report.terminal import say

_EXAMPLES = Path(__file__).parents[1] / "examples"


def example(
    name: str = typer.Argument(..., metavar="two-stage", help="Video to boxes to crops to labels, in Python and C++."),
    folder: Path = typer.Argument(..., metavar="DIR", help="Where its files go."),
) -> None:
    """Copy a complete example application.

    \b
    Example:
      consistent-preproc example two-stage my-application
    """
    source = _EXAMPLES / choice("example", name, (path.name for path in _EXAMPLES.iterdir()))
    files = sorted(path for path in source.iterdir() if path.is_file())
    for file in files:
        if (folder / file.name).exists():
            raise InputError(f"{folder / file.name} exists already", "choose another folder")
    for file in files:
        write_bytes(folder / file.name, file.read_bytes())
    say((str(folder), "bold"), f": {', '.join(file.name for file in files)}")
