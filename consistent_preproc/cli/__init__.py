"""The commands `consistent-preproc` and `verify-golden`."""

from typing import Optional

import typer

from .._support.version import __version__
from .checking import check_parity, verify_golden, verify_stages
from .common import run
from .explaining import audit, compare_bundles, compare_runs, diagnose
from .exporting import example, export_c, export_onnx, make_golden
from .help import Command, Commands
from .predicting import predict
from .specs import init
from .tensors import apply

_COMMANDS = (
    init,
    apply,
    predict,
    make_golden,
    verify_golden,
    export_onnx,
    check_parity,
    verify_stages,
    export_c,
    diagnose,
    audit,
    compare_bundles,
    compare_runs,
    example,
)
_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


def _new_app() -> typer.Typer:
    return typer.Typer(cls=Commands, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _root(
    version: Optional[bool] = typer.Option(None, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Image preprocessing that gives the same bytes in training and on the device.

    A spec describes a model's preprocessing. A bundle is a folder with a spec, test cases and, if you like, the model.

    Every command exits with 0 if it passed, 1 on a mismatch, 2 on bad usage or input, 3 on a damaged bundle, and 4 if
    a check could not run or could not tell.

    \b
    Example:
      consistent-preproc init --preset torchvision-imagenet -o preproc.json
    """


def _whole_app() -> typer.Typer:
    app = _new_app()
    app.callback(context_settings=_SETTINGS, no_args_is_help=True)(_root)
    for command in _COMMANDS:
        app.command(command.__name__.replace("_", "-"), cls=Command, context_settings=_SETTINGS)(command)
    return app


def main() -> None:
    run(_whole_app(), "consistent-preproc")


def verify_golden_main() -> None:
    app = _new_app()
    app.command(cls=Command, context_settings=_SETTINGS)(verify_golden)
    run(app, "verify-golden")
