"""What all commands share: one line for an error, the exit status, and the files that a check writes."""

import io
import os
import re
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, Dict, List, NoReturn, Optional, Tuple, Union

import typer

from .._support import jsontext
from .._support.files import check_new_file, write_bytes
from ..errors import Caveat, Error, InputError, UnavailableError
from ..inputs.kinds import KINDS
from ..models.tasks import TASKS
from ..twostage.crops import Crops
from ..views.data import result_as_json
from ..views.html import POLICY, page
from ..views.terminal import say

JSON_OPTION = typer.Option(None, "--json", metavar="FILE", help="Also write the result as JSON.")
HTML_OPTION = typer.Option(None, "--html", metavar="FILE", help="Also write the result as a page with pictures.")
FORMAT_OPTION = typer.Option(None, metavar="FORMAT", help="Hand the candidate arrays, not files: bgr, nv12, ...")
PROVIDER_OPTION = typer.Option(None, metavar="NAME", help="Such as cuda or tensorrt. The default is cpu.")
RUNTIME_OPTION = typer.Option(
    None, metavar="KEY=VALUE", help="A setting that your own program gives the runtime. May be repeated."
)
TASK_OPTION = typer.Option(None, metavar="NAME", help=f"How predictions are compared: {', '.join(TASKS)}.")
THRESHOLD_OPTION = typer.Option(None, metavar="SCORE", help="The score over which your application keeps a box.")
MAX_CHANGED_OPTION = typer.Option(None, metavar="SHARE", help="Predictions that may change, 0 to 1.")
FILE_KINDS_OPTION = typer.Option(None, metavar="KIND,...", help=f"Check only these, of {', '.join(KINDS)}; or jpeg.")
ALL_FILE_KINDS_OPTION = typer.Option(False, "--all-file-kinds", help="Your code must read every kind of file.")
OVERWRITE_OPTION = typer.Option(False, "--overwrite", help="Replace what is there already.")
MATRIX_OPTION = typer.Option(None, metavar="bt601|bt709", help="Of YUV frames, unless a video or bundle names it.")
RANGE_OPTION = typer.Option(None, "--range", metavar="limited|full", help="Of YUV frames, likewise.")
ROTATION_OPTION = typer.Option(None, metavar="apply|ignore", help="Whether to turn a phone's video upright.")
ARRAY_FORMAT_OPTION = typer.Option(None, "--format", metavar="FORMAT", help="Of .npy arrays: rgb, bgr, nv12, ...")
CROPS_OF_OPTION = typer.Option(None, metavar="BUNDLE", help="Take the crops that this detector finds.")
CROP_CLASS_OPTION = typer.Option(None, metavar="NUMBER", help="Only its boxes of this class. May be repeated.")
CROP_MARGIN_OPTION = typer.Option(None, metavar="SHARE", help="Of a box's side, added on each of its sides.")
SPEC_ARGUMENT = typer.Argument(..., metavar="SPEC", help="A spec file, a bundle, or an ONNX file that we exported.")


def frames_option(default: int) -> Any:
    return typer.Option(None, metavar="N", help=f"How many to take of each video, evenly spaced. Default: {default}.")


def crops_from(detector: Optional[Path], classes: Optional[List[int]], margin: Optional[float]) -> Optional[Crops]:
    if detector is None and (classes or margin is not None):
        raise InputError("--crop-class and --crop-margin go with --crops-of")
    return None if detector is None else Crops(detector, classes or None, margin or 0)


def runtime_options_from(pairs: Optional[List[str]]) -> Dict[str, str]:
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError(f"--runtime-option takes KEY=VALUE, not {pair!r}")
        settings[key] = value
    return settings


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
            _withdraw_earlier_results(sys.argv[1:])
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


def _withdraw_earlier_results(arguments: List[str]) -> None:
    """Before the options are even parsed: neither a mistyped one nor a crash may leave an earlier pass standing."""
    if {"-h", "--help"} & set(arguments):
        return
    words = [word for argument in arguments for word in argument.split("=", argument.startswith("--"))]
    unfinished = UnavailableError("the last run did not finish")
    for option, path in zip(words, map(Path, words[1:])):
        if option in ("--json", "--html") and _is_a_result(path):
            ResultFiles(*((path, None) if option == "--json" else (None, path)), overwrite=False).write(unfinished)


def _is_a_result(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as stream:
            start = stream.read(400)
    except OSError:
        return False
    is_our_json = re.match(rb'{\n  "ok": \w+,\n  "exit_status":', start)
    return bool(is_our_json) or (start.startswith(b"<!doctype html") and POLICY.encode() in start)


def show_error(error: Error) -> None:
    say(("error: ", "bold red"), str(error), error=True)


class ResultFiles:
    """If the check in its block raises, the files say so, rather than go on showing an earlier pass."""

    def __init__(
        self, json_file: Optional[Path], html_file: Optional[Path], *inputs: Union[str, Path, None], overwrite: bool
    ) -> None:
        self._json_file, self._html_file = json_file, html_file
        for result in filter(None, (json_file, html_file)):
            if os.path.isdir(result):
                raise InputError(f"{result}: is a folder; --json and --html take the name of a file to write")
            if any(_would_destroy(result, Path(source)) for source in filter(None, inputs)):
                raise InputError(f"{result} is an input of this command; choose another name for the result")
            check_new_file(result, overwrite or _is_a_result(result))

    def __enter__(self) -> "ResultFiles":
        return self

    def __exit__(self, kind: object, error: Optional[BaseException], trace: object) -> None:
        if error is not None:
            known = error if isinstance(error, Error) else UnavailableError(f"stopped by {type(error).__name__}")
            self.write(known)

    def write(self, result: Any) -> None:
        if self._json_file is not None:
            write_bytes(self._json_file, jsontext.dump(result_as_json(result)).encode())
        if self._html_file is not None:
            write_bytes(self._html_file, page(result))


def _would_destroy(result: Path, source: Path) -> bool:
    target, folder = Path(os.path.realpath(result)), Path(os.path.realpath(source))
    return os.path.isfile(target) and folder in (target, *target.parents) and not _is_a_result(target)


def finish(exit_status: int) -> NoReturn:
    raise typer.Exit(exit_status)


def parse_shape(text: str, option: str, form: str) -> Tuple[int, ...]:
    """`form` is the pattern and an example, which has as many sides as the text must."""
    sides = re.split(r"[xX,\u00d7]", text)
    if len(sides) != len(form.split()[-1].split("x")) or not all(re.fullmatch(r"\s*[0-9]{1,9}\s*", s) for s in sides):
        raise InputError(f"{option} takes {form}, not {text!r}")
    return tuple(map(int, sides))


def parse_size(text: str, option: str) -> Tuple[int, int]:
    height, width = parse_shape(text, option, "HEIGHTxWIDTH, such as 480x640")
    return height, width
