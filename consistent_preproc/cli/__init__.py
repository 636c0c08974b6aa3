"""The commands `consistent-preproc` and `verify-golden`."""

from typing import Optional

import typer

from .._support.version import __version__
from .checking import check_parity, verify_golden, verify_stages
from .common import run
from .explaining import audit, compare_bundles, compare_runs, diagnose
from .exporting import example, export_c, export_onnx, make_golden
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
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _root(
    version: Optional[bool] = typer.Option(None, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """One spec, the same bytes in training and on the device.

    Exit status: 0 passed, 1 mismatch, 2 bad usage or input, 3 damaged bundle, 4 a check could not run.

    \b
    Example:
      consistent-preproc init --preset torchvision-imagenet -o preproc.json
    """


def _whole_app() -> typer.Typer:
    app = _new_app()
    app.callback(context_settings=_SETTINGS, no_args_is_help=True)(_root)
    for command in _COMMANDS:
        app.command(command.__name__.replace("_", "-"), context_settings=_SETTINGS)(command)
    return app


def main() -> None:
    run(_whole_app(), "consistent-preproc")


def verify_golden_main() -> None:
    app = _new_app()
    app.command(context_settings=_SETTINGS)(verify_golden)
    run(app, "verify-golden")
