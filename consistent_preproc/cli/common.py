"""What all commands share: one line for an error, the exit status, and the files that a check writes."""

import contextlib
import io
import re
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, Iterator, NoReturn, Optional, Tuple

import typer

from .. import jsontext
from ..errors import Caveat, Error, InputError
from ..files import write_bytes
from ..views.data import as_json
from ..views.terminal import say

JSON_OPTION = typer.Option(None, "--json", metavar="FILE", help="Also write the result as JSON.")
OVERWRITE_OPTION = typer.Option(False, "--overwrite", "--force", help="Replace what is there already.")
MATRIX_OPTION = typer.Option(None, metavar="bt601|bt709", help="For YUV input. The default is bt601.")
RANGE_OPTION = typer.Option(None, "--range", metavar="limited|full", help="For YUV input. The default is limited.")
SPEC_ARGUMENT = typer.Argument(..., metavar="SPEC", help="A spec file, a bundle, or an ONNX file that we exported.")


def run(app: typer.Typer, name: str) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file's name in an ASCII locale
    show_other_warnings = warnings.showwarning

    def show_warning(message: Any, category: Any, *details: Any, **more: Any) -> None:
        if issubclass(category, Caveat):
            say(("note: ", "yellow"), str(message), error=True)
        else:
            show_other_warnings(message, category, *details, **more)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            app(prog_name=name)
    except Error as error:
        show_error(error)
        sys.exit(error.exit_status)
    except MemoryError:
        show_error(Error("out of memory; use smaller images, or lower the limits to refuse such input early"))
        sys.exit(4)
    except Exception:
        # Python's own status for a crash is 1, which here would claim a mismatch.
        traceback.print_exc()
        show_error(Error("this is a fault in consistent-preproc, and nothing was checked; please report it"))
        sys.exit(4)


def show_error(error: Error) -> None:
    say(("error: ", "bold red"), str(error), error=True)


@contextlib.contextmanager
def replacing_stale_results(json_file: Optional[Path]) -> Iterator[None]:
    """If the check raises, its result files say so, rather than go on showing an earlier pass."""
    try:
        yield
    except Error as error:
        write_json(json_file, {"ok": False, "exit_status": error.exit_status, "error": str(error)})
        raise


def write_json(path: Optional[Path], result: Any) -> None:
    if path is not None:
        write_bytes(path, jsontext.dump(as_json(result)).encode())


def finish(exit_status: int) -> NoReturn:
    raise typer.Exit(exit_status)


def parse_size(text: str, option: str) -> Tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX,\u00d7]\s*(\d{1,9})\s*", text)
    if not sides:
        raise InputError(f"{option} takes HEIGHTxWIDTH, such as 480x640, not {text!r}")
    return int(sides[1]), int(sides[2])
