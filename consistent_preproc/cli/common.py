"""What all commands share: one line for an error, the exit status, and the files that a check writes."""

import functools
import inspect
import io
import os
import re
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Union

import typer

from .._support import jsontext
from .._support.files import check_new_file, write_bytes
from ..errors import Caveat, Error, InputError, UnavailableError
from ..report import junit
from ..report.html import POLICY, page
from ..report.json import result_as_json
from ..report.results import layout_of
from ..report.terminal import say, show
from ..results import Result
from . import options

# Each takes the result and the device's name.
_RENDERERS: Dict[str, Callable[[Union[Result, Error], Optional[str]], bytes]] = {
    "--json": lambda result, device_name: jsontext.dump(result_as_json(result, device_name)).encode(),
    "--html": lambda result, device_name: page(layout_of(result)),
    "--junit": lambda result, device_name: junit.junit(layout_of(result), device_name),
}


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
        show_error(Error("out of memory", "use smaller images, or lower the limits to refuse such input early"))
        sys.exit(4)
    except Exception:
        # Python's own status for a crash is 1, which here would claim a mismatch.
        traceback.print_exc()
        show_error(Error("this is a fault in consistent-preproc, and nothing was checked", "please report it"))
        sys.exit(4)


def _withdraw_earlier_results(arguments: List[str]) -> None:
    """Before the options are even parsed: neither a mistyped one nor a crash may leave an earlier pass standing."""
    if {"-h", "--help"} & set(arguments):
        return
    words = [word for argument in arguments for word in _option_and_value(argument)]
    unfinished = UnavailableError("the last run did not finish")
    for option, path in zip(words, map(Path, words[1:])):
        if option in _RENDERERS and _is_a_result(path):
            _write({option: path}, unfinished)


def _option_and_value(argument: str) -> List[str]:
    return argument.split("=", 1) if argument.startswith("--") else [argument]


def _is_a_result(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as stream:
            start = stream.read(400)
    except OSError:
        return False
    is_our_json = re.match(rb'{\n  "ok": \w+,\n  "exit_status":', start)
    return (
        bool(is_our_json)
        or start.startswith(junit.START)
        or (start.startswith(b"<!doctype html") and POLICY.encode() in start)
    )


def show_error(error: Error) -> None:
    say(("error: ", "bold red"), str(error), error=True)


def reporting(
    command: Callable[..., Optional[Result]], speaks: Callable[[], bool] = lambda: True
) -> Callable[..., None]:
    """Makes a command of a check: it shows the result, writes it to its files, and exits with its status.

    If the check raises, the files say so, rather than go on showing an earlier pass. Where processes share a check,
    only the one that `speaks` touches the files.
    """

    @functools.wraps(command)
    def with_files(*, overwrite: bool, device_name: Optional[str], **arguments: Any) -> None:
        paths = {option: arguments.pop(f"{option[2:]}_file") for option in _RENDERERS}
        files = {option: path for option, path in paths.items() if path and speaks()}
        if files and (arguments.get("write_inputs") or arguments.get("write_probes")):
            raise InputError(
                "writing the inputs checks nothing, so there is no result", f"leave out {next(iter(files))}"
            )
        for path in files.values():
            _check_result_file(path, arguments, overwrite)
        try:
            result = command(**arguments)
        except BaseException as error:
            stopped = error if isinstance(error, Error) else UnavailableError(f"stopped by {type(error).__name__}")
            _write(files, stopped, device_name)
            raise
        if result is not None:
            show(layout_of(result))
            _write(files, result, device_name)
            raise typer.Exit(result.exit_status)

    own = inspect.signature(command).parameters.values()
    added = inspect.signature(_result_options).parameters.values()
    with_files.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    with_files.__annotations__ = {**command.__annotations__, **_result_options.__annotations__}
    return with_files


def _result_options(
    overwrite: bool = options.OVERWRITE,
    json_file: Optional[Path] = options.JSON,
    html_file: Optional[Path] = options.HTML,
    junit_file: Optional[Path] = options.JUNIT,
    device_name: Optional[str] = options.DEVICE_NAME,
) -> None:
    """Typer reads a command's options from its signature."""


def _write(files: Dict[str, Path], result: Union[Result, Error], device_name: Optional[str] = None) -> None:
    for option, path in files.items():
        write_bytes(path, _RENDERERS[option](result, device_name))


def _check_result_file(path: Path, arguments: Dict[str, Any], overwrite: bool) -> None:
    if os.path.isdir(path):
        raise InputError("is a folder", "--json, --html and --junit take the name of a file to write", path)
    values = (value for given in arguments.values() for value in (given if isinstance(given, list) else [given]))
    inputs = [*(value for value in values if isinstance(value, Path)), arguments.get("labels")]  # a path or a word
    if any(_would_destroy(path, Path(source)) for source in inputs if source):
        raise InputError(f"{path} is an input of this command", "choose another name for the result")
    check_new_file(path, overwrite or _is_a_result(path))


def _would_destroy(result: Path, source: Path) -> bool:
    target, folder = Path(os.path.realpath(result)), Path(os.path.realpath(source))
    return os.path.isfile(target) and folder in (target, *target.parents) and not _is_a_result(target)
